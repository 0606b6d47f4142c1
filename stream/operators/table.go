package operators

import (
	"errors"
	"slices"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/windows"
)

// Table holds the rows of a changing table. It applies the source's upserts, deletes and truncates in
// order, and gives each batch's net changes.
type Table[In, Out any] struct {
	// Layout says what the rows are made of.
	Layout []string
	// Keyless says that the table has no primary key. A row is then its own key, and may be there several times.
	// The removal of a row that is not there gives that row with the weight 0, unless it may have expired.
	Keyless bool
	// TTL, unless it is 0, removes a row that has not been put for so long by the clock. A row may stay up to 1% longer.
	TTL time.Duration

	NewEncoder func() TableEncoder[In]
	NewDecoder func() ChangeDecoder[Out]
	// NewPatch returns one task's function that fills in a partial row's missing columns from the row that it replaces,
	// which is nil if there is none. The function's result is valid until its next call.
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

func (e *Edit) append(dst []byte) []byte {
	flags := byte(e.Change) << 1
	if e.Partial {
		flags |= 1
	}
	return e.Position.append(append(dst, flags))
}

// take reads what append wrote, and returns the row after it.
func (e *Edit) take(value []byte) (row []byte) {
	e.Change, e.Partial = connector.Change(value[0]>>1), value[0]&1 != 0
	e.Position, row = takePosition(value[1:])
	return row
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

// ScanResult implements ResultHolder.
func (t *Table[In, Out]) ScanResult(stored *state.Group, emit rdd.Emit[Out]) error {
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
		var edits []Edit
		appendEdit := func(dst []byte, row int) []byte {
			dst = edits[row].append(dst)
			if edits[row].Change == connector.Put && !t.Keyless {
				return encoder.Append(dst, row)
			}
			return dst
		}
		var every record.Sequence
		err := in.Each(func(chunk In) error {
			rows, err := encoder.Load(chunk)
			if err != nil {
				return err
			}
			rows.Origin.MarkUsed()
			all, from := every.First(rows.Keys.Len()), 0
			edits = edits[:0]
			for row := range all {
				edits = append(edits, encoder.Edit(row))
				if edits[row].Change == connector.Truncate {
					router.putRows(rows, all[from:row], appendEdit)
					sendTruncate(router, appendEdit(nil, row))
					from = row + 1
				}
			}
			router.putRows(rows, all[from:], appendEdit)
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
