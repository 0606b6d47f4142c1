package operators

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/windows"
)

// Table holds the rows of a changing table. It takes what the source gives, in order, and gives each batch's net changes.
type Table[In, Out any] struct {
	// Layout says what the rows are made of.
	Layout []string
	// Keyless says that the table has no primary key. A row is then its own key, and may be there several times.
	// The removal of a row that is not there gives that row with the weight 0, unless it may have expired.
	Keyless bool
	// TTL, unless it is 0, removes a row that has not been put for so long by the clock. It may stay a hundredth longer.
	TTL time.Duration

	NewEncoder func() TableEncoder[In]
	NewDecoder func() ChangeDecoder[Out]
	// NewPatch returns one task's function that completes a partial row from the one that it
	// replaces, which is nil if there is none. Its result is valid until the next call.
	NewPatch func() func(partial, old []byte) []byte
}

// A TableEncoder takes a source's changes from chunks of type C, for one task.
type TableEncoder[C any] interface {
	Encoder[C]
	// Edit says what one row of the loaded chunk does.
	Edit(row int) Edit
}

// An Edit is what a row from a source does to its table.
type Edit struct {
	connector.Change
	Position Position
	Partial  bool // some of the row's columns keep their values
}

func (e Edit) append(dst []byte) []byte {
	flags := byte(e.Change) << 1
	if e.Partial {
		flags |= 1
	}
	return e.Position.append(append(dst, flags))
}

func takeEdit(value []byte) (e Edit, row []byte) {
	e.Change, e.Partial = connector.Change(value[0]>>1), value[0]&1 != 0
	e.Position, row = takePosition(value[1:])
	return e, row
}

// Traits implements Operator.
func (t *Table[In, Out]) Traits() (Traits, error) {
	traits := Traits{Kind: KindTable, Layout: slices.Clip(t.Layout), Retracts: true}
	if t.TTL < 0 {
		return traits, errors.New("the time to live is negative")
	}
	if t.TTL > 0 { // the rows are stored with their expiries
		traits.Layout = append(traits.Layout, "a time to live of "+t.TTL.String())
	}
	return traits, nil
}

// Step implements Operator.
func (t *Table[In, Out]) Step(before *rdd.RDD[State], input *rdd.RDD[In], marks Marks) *rdd.RDD[State] {
	marks.After.Ended = false // rows do not expire because the input has ended
	return step(before, t.route(input, before.Partitions()), func(out *collector) reducer { return t.reducer(marks, out) })
}

// Results implements Operator.
func (t *Table[In, Out]) Results(after *rdd.RDD[State], _ Mark) *rdd.RDD[Out] {
	return results(after, changeDecoder(t.NewDecoder))
}

// Batch returns the rows that all of input leaves, in at most state.Groups partitions.
func (t *Table[In, Out]) Batch(input *rdd.RDD[In], partitions int) *rdd.RDD[Out] {
	return reduceOnce(t.route(input, min(partitions, state.Groups)), "table", t.reducer, changeDecoder(t.NewDecoder))
}

// Scan gives the rows in one group of the state.
func (t *Table[In, Out]) Scan(stored *state.Group, _ Mark, emit rdd.Emit[Out]) error {
	out := changeWriter{results: new(collector)}
	var held tableRow
	for key, value := range Keys(stored) {
		held.decode(value)
		if t.Keyless {
			held.row = key
		}
		out.emit(held.row, held.count())
	}
	return decodeCollected(out.results, changeDecoder(t.NewDecoder), emit)
}

// route sends each edit to its key, and a truncate to every group.
func (t *Table[In, Out]) route(input *rdd.RDD[In], partitions int) *rdd.RDD[[]byte] {
	return rdd.Shuffle(input, "route", partitions, func(_ *rdd.Task, in rdd.Partition[In], out *shuffle.Output) error {
		encoder, router := t.NewEncoder(), newRouter(out)
		var value []byte
		err := in.Each(func(chunk In) error {
			rows, err := encoder.Load(chunk)
			if err != nil {
				return err
			}
			rows.Origin.MarkUsed()
			for i := range rows.Keys.Len() {
				edit := encoder.Edit(i)
				value = edit.append(value[:0])
				if edit.Change == connector.Truncate {
					for group := range state.Groups {
						router.putIn(group, state.Forever, nil, value)
					}
					continue
				}
				if edit.Change == connector.Put && !t.Keyless {
					value = encoder.Append(value, i)
				}
				router.put(state.Forever, rows.Keys.Bytes(i), value)
			}
			return nil
		})
		if err == nil {
			router.finish()
		}
		return err
	})
}

func (t *Table[In, Out]) reducer(marks Marks, out *collector) reducer {
	r := &tableReducer{keyless: t.Keyless, expiry: Never, out: changeWriter{results: out}}
	r.keyReducer = &keyReducer{results: out, marks: marks, unsorted: true, alarm: Never, handle: func(k *Key) error {
		r.edit(k)
		return nil
	}}
	if t.NewPatch != nil {
		r.patch = t.NewPatch()
	}
	if t.TTL > 0 {
		grain := max(t.TTL.Microseconds()/100, 1)
		r.expiry = (windows.Floor(windows.Add(marks.After.Clock, t.TTL), grain) + 1) * grain
	}
	return r
}

// tableRow is the state of one key of a table. It is stored as the position, the number of runs,
// each run's expiry and count, and then the row, unless that is the key.
type tableRow struct {
	position Position
	copies   []copies // oldest first
	row      []byte
}

// copies is a run of equal rows that expire together.
type copies struct{ expiry, count int64 }

func (h *tableRow) decode(value []byte) {
	var runs int64
	h.position, value = takePosition(value)
	runs, value, _ = wire.Int(value)
	h.copies = h.copies[:0]
	for range runs {
		var c copies
		c.expiry, value, _ = wire.Int(value)
		c.count, value, _ = wire.Int(value)
		h.copies = append(h.copies, copies{c.expiry ^ Never, c.count})
	}
	h.row = value
}

func (h *tableRow) append(dst []byte) []byte {
	dst = binary.AppendVarint(h.position.append(dst), int64(len(h.copies)))
	for _, c := range h.copies {
		dst = binary.AppendVarint(binary.AppendVarint(dst, c.expiry^Never), c.count)
	}
	return append(dst, h.row...)
}

func (h *tableRow) count() (n int64) {
	for _, c := range h.copies {
		n += c.count
	}
	return n
}

func (h *tableRow) add(expiry int64) {
	if last := len(h.copies) - 1; last >= 0 && h.copies[last].expiry >= expiry {
		h.copies[last].count++
	} else {
		h.copies = append(h.copies, copies{expiry, 1})
	}
}

// remove takes away the n oldest copies, or all if there are fewer.
func (h *tableRow) remove(n int64) {
	for i := range h.copies {
		taken := min(n, h.copies[i].count)
		h.copies[i].count, n = h.copies[i].count-taken, n-taken
	}
	h.copies = slices.DeleteFunc(h.copies, func(c copies) bool { return c.count == 0 })
}

type tableReducer struct {
	*keyReducer
	keyless bool
	expiry  int64 // of the rows that this batch puts
	patch   func(partial, old []byte) []byte
	out     changeWriter

	truncation
	held           tableRow
	patched, value []byte
}

func (r *tableReducer) group(stored *state.Group, frames [][]byte, w *state.Writer) error {
	frames = r.truncate(stored, frames, w)
	r.everyKey = len(r.truncates) > 0
	return r.keyReducer.group(stored, frames, w)
}

func (r *tableReducer) edit(k *Key) {
	h := &r.held
	h.decode(k.State)
	oldRow, oldCount := h.row, h.count()
	if r.undoes(h.position, -1) {
		h.copies = h.copies[:0]
	}
	if r.keyless {
		r.editCopies(k)
	} else {
		r.editRow(k.Events)
	}
	for len(h.copies) > 0 && h.copies[0].expiry != Never && h.copies[0].expiry <= k.Marks.After.Clock {
		h.remove(h.copies[0].count)
	}
	switch count := h.count(); {
	case r.keyless && count != oldCount:
		r.out.emit(k.Bytes, count-oldCount)
	case !r.keyless && (count != oldCount || count > 0 && string(h.row) != string(oldRow)):
		if oldCount > 0 {
			r.out.emit(oldRow, -1)
		}
		if count > 0 {
			r.out.emit(h.row, 1)
		}
	}
	k.State = nil
	if len(h.copies) > 0 {
		r.value = h.append(r.value[:0])
		k.State, k.Alarm = r.value, h.copies[0].expiry
	}
}

func (r *tableReducer) editRow(events []Event) {
	h := &r.held
	for _, e := range events {
		edit, row := takeEdit(e.Value)
		if edit.Partial && edit.Change == connector.Put {
			if len(h.copies) == 0 {
				h.row = nil
			}
			r.patched = append(r.patched[:0], r.patch(row, h.row)...)
			row = r.patched
		}
		h.position, h.copies, h.row = edit.Position, h.copies[:0], row
		if edit.Change == connector.Put {
			h.add(r.expiry)
		}
	}
}

// editCopies removes last, since records without keys may reach the topic's partitions in any order.
func (r *tableReducer) editCopies(k *Key) {
	var removed int64
	for _, e := range k.Events {
		edit, _ := takeEdit(e.Value)
		r.held.position = edit.Position
		if edit.Change == connector.Put {
			r.held.add(r.expiry)
		} else {
			removed++
		}
	}
	if removed > r.held.count() && r.expiry == Never {
		r.out.emit(k.Bytes, 0)
	}
	r.held.remove(removed)
}
