package stream

import (
	"errors"
	"time"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/operators"
)

// Changing is a table of Go values that is kept up to date. When a value leaves the table, the functions run on it again to
// retract all that was computed from it. A function must therefore give the same result for a value for as long as the
// checkpoint lives, and a new executable needs the user's consent unless the job calls [engine.Pipeline.FunctionVersion].
type Changing[T any] struct{ changes Stream[change[T]] }

// change adds Weight copies of a value, or retracts them if Weight is negative.
type change[T any] struct {
	Value  T
	Weight int64
}

// Added returns the table to which each value of a stream is added.
func Added[T any](s Stream[T]) Changing[T] {
	s.check("added", s.needFinal())
	return Changing[T]{Map(s, func(value T) change[T] { return change[T]{value, 1} })}
}

// Upserts says what each value of a stream does to a table.
type Upserts[T, K any] struct {
	// Key is the primary key. A value replaces the earlier value that has the same key.
	Key func(T) K
	// Deletes is optional. If it returns true, the value deletes its key from the table and is not added.
	Deletes func(T) bool
	// TTL, unless it is 0, deletes a value that has not been replaced for so long by the clock.
	TTL time.Duration
}

// NewUpserts returns an Upserts whose types are inferred from its key function. Set its optional fields before calling [Latest].
func NewUpserts[T, K any](key func(T) K) Upserts[T, K] { return Upserts[T, K]{Key: key} }

// Latest returns the table that has the last value of each key. The name identifies it in the checkpoint.
func Latest[T, K any](s Stream[T], name string, u Upserts[T, K]) Changing[T] {
	s.watch(name, u)
	rows, err := newKeyedRows(u.Key)
	op := &operators.Table[*chunk[T], *chunk[change[T]]]{TTL: u.TTL, NewDecoder: changeDecoderOf(rows.values)}
	op.NewEncoder = func() operators.TableEncoder[*chunk[T]] {
		return upsertEncoder[T, K]{rowEncoder[T, K]{newKeyer(rows.keyOf, rows.keys), rows.values}, u.Deletes}
	}
	if s.check(name, err) {
		op.Layout = []string{rows.values.Shape() + " by " + rows.keys.Shape()}
	}
	view := changesView(op, func(value T) stateRow { return stateRow{Key: asText(u.Key(value)), Value: asText(value)} })
	return changingOf(engine.Stateful(s.flow, engine.ByName(name), op, view))
}

// changesView shows an operator's state as the result that the state holds.
func changesView[T any](op operators.ResultHolder[*chunk[change[T]]], show func(T) stateRow) engine.View {
	return engine.ViewOf(func(stored *state.Group, _ operators.Mark, add func(stateRow)) error {
		return op.ScanResult(stored, func(chunks []*chunk[change[T]]) error {
			for _, x := range chunks[0].rows {
				add(show(x.Value))
			}
			return nil
		})
	})
}

// heldView shows the values that a join or a ranking holds. Each side has a function that shows one.
func heldView(op operators.RowHolder, sides ...func(row []byte) (stateRow, error)) engine.View {
	return engine.ViewOf(func(stored *state.Group, _ operators.Mark, add func(stateRow)) error {
		for held := range op.HeldRows(stored) {
			row, err := sides[held.Side](held.Row)
			if err != nil {
				return err
			}
			for range held.Copies {
				add(row)
			}
		}
		return nil
	})
}

func (r changeRows[T, K]) show(row []byte) (stateRow, error) {
	value, err := r.values.Decode(row)
	return stateRow{Key: asText(r.keyOf(value)), Value: asText(value)}, err
}

// changingOf returns a table whose values may be retracted.
func changingOf[T any](flow *engine.Flow[*chunk[change[T]]]) Changing[T] {
	flow.Pipeline().RetractsThroughGo()
	return Changing[T]{Stream[change[T]]{flow: flow}}
}

type upsertEncoder[T, K any] struct {
	rowEncoder[T, K]
	deletes func(T) bool
}

func (e upsertEncoder[T, K]) Edit(row int) (edit operators.Edit) {
	if e.deletes != nil && e.deletes(e.loaded.rows[row]) {
		edit.Change = connector.Remove
	}
	return edit
}

// Filter returns the table of the values for which keep is true.
func (c Changing[T]) Filter(keep func(T) bool) Changing[T] {
	c.changes.watch("filter", keep)
	return Changing[T]{Filter(c.changes, func(x change[T]) bool { return keep(x.Value) })}
}

// Union returns the table that has the values of all the tables.
func (c Changing[T]) Union(others ...Changing[T]) Changing[T] {
	for _, other := range others {
		c.changes = Union(c.changes, other.changes)
	}
	return c
}

// MapChanging returns the table that has f of each value.
func MapChanging[T, U any](c Changing[T], f func(T) U) Changing[U] {
	c.changes.watch("map", f)
	return Changing[U]{Map(c.changes, func(x change[T]) change[U] { return change[U]{f(x.Value), x.Weight} })}
}

// FlatMapChanging calls f with each value, and returns the table of all the values that f emits.
func FlatMapChanging[T, U any](c Changing[T], f func(value T, emit func(U))) Changing[U] {
	c.changes.watch("flat map", f)
	return Changing[U]{FlatMap(c.changes, func(x change[T], emit func(change[U])) {
		f(x.Value, func(value U) { emit(change[U]{value, x.Weight}) })
	})}
}

// Update is one change to a table, as Debezium describes it. Op is "c" if there is no value before, "d" if there is none after, and otherwise "u".
type Update[T any] struct {
	Op     string `json:"op"`
	Before *T     `json:"before"`
	After  *T     `json:"after"`
}

// Updates returns the net changes of each batch, all in one partition. A retraction and an addition with the same key become
// one update.
func Updates[T, K any](c Changing[T], key func(T) K) Stream[Update[T]] {
	c.changes.watch("updates", key)
	rows, err := newChangeRows(key)
	c.changes.check("updates", err)
	net := &operators.Net[*chunk[change[T]], *chunk[Update[T]]]{NewEncoder: rows.encoder}
	net.NewDecoder = func() func(_, _ [][]byte) (*chunk[Update[T]], error) {
		var out chunk[Update[T]]
		return func(before, after [][]byte) (*chunk[Update[T]], error) {
			out.rows = out.rows[:0]
			for i := range before {
				u, beforeErr, afterErr := Update[T]{Op: "u"}, error(nil), error(nil)
				u.Before, beforeErr = decodeIfAny(rows.values, before[i])
				u.After, afterErr = decodeIfAny(rows.values, after[i])
				if err := errors.Join(beforeErr, afterErr); err != nil {
					return nil, err
				}
				if u.Before == nil {
					u.Op = "c"
				} else if u.After == nil {
					u.Op = "d"
				}
				out.rows = append(out.rows, u)
			}
			return &out, nil
		}
	}
	return Stream[Update[T]]{flow: engine.NetChanges(c.changes.flow, net, true)}
}

func decodeIfAny[T any](values codec.Codec[T], encoded []byte) (*T, error) {
	if encoded == nil {
		return nil, nil
	}
	value, err := values.Decode(encoded)
	return &value, err
}

// Mirror keeps a keyed sink equal to a table, by upserts and deletes. The key function must distinguish the same values as the
// sink's key does. If several values have the same key, the sink holds one of them. The name identifies the output and its
// state in the checkpoint.
func Mirror[T, K any](c Changing[T], name string, key func(T) K, sink connector.Sink) {
	p := c.changes.flow.Pipeline()
	mapping, columns := mappingOf[T](p)
	if mapping != nil && !sink.Properties(columns).Upserts {
		c.changes.check(name, errors.New("the sink does not replace rows by key; give it a key, or write Updates to it with To"))
	}
	one := Top(c, name, NewRanker(key, func(T) int { return 0 }, 1))
	last := Map(Updates(one, key), func(u Update[T]) change[T] {
		if u.After == nil {
			return change[T]{*u.Before, -1}
		}
		return change[T]{*u.After, 1}
	})
	engine.WriteChanges(engine.Rejectable(changeBatchesOf(Changing[T]{last}, mapping), columns), name, columns, sink)
}

// changeRows moves changes of values of type T, with keys of type K, to an operator.
type changeRows[T, K any] struct {
	keyedRows[T, K]
	sortKey func(dst []byte, value T) []byte // may be nil
}

func newChangeRows[T, K any](key func(T) K) (changeRows[T, K], error) {
	rows, err := newKeyedRows(key)
	return changeRows[T, K]{keyedRows: rows}, err
}

type changeEncoder[T, K any] struct {
	*keyer[change[T], K]
	rows  changeRows[T, K]
	value []byte
}

func (r changeRows[T, K]) encoder() operators.ChangeEncoder[*chunk[change[T]]] {
	return &changeEncoder[T, K]{keyer: newKeyer(func(x change[T]) K { return r.keyOf(x.Value) }, r.keys), rows: r}
}

func (e *changeEncoder[T, K]) Change(row int) (value []byte, count, note int64) {
	x := &e.loaded.rows[row]
	e.value = e.value[:0]
	if e.rows.sortKey != nil {
		e.value = e.rows.sortKey(e.value, x.Value)
	}
	sortKey := len(e.value)
	e.value = e.rows.values.Append(e.value, &x.Value)
	return e.value, x.Weight, int64(sortKey)
}

func changeDecoderOf[T any](values codec.Codec[T]) func() operators.ChangeDecoder[*chunk[change[T]]] {
	return func() operators.ChangeDecoder[*chunk[change[T]]] {
		var out chunk[change[T]]
		return func(rows [][]byte, weights []int64) (_ *chunk[change[T]], err error) {
			out.rows = append(out.rows[:0], make([]change[T], len(rows))...)
			for i := 0; i < len(rows) && err == nil; i++ {
				out.rows[i].Weight = weights[i]
				_, err = values.Read(rows[i], &out.rows[i].Value)
			}
			return &out, err
		}
	}
}
