package stream

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// Folder says how values of type T add up to a total of type A for each key of type K.
// Keys and totals are stored, so they hold no interfaces, functions or channels.
type Folder[T, K, A any] struct {
	Key func(T) K
	// Add adds a value to a total, which starts as the zero A.
	Add func(total *A, value T)
	// Merge adds to a total another, of other values. Neither is of no values.
	Merge func(total *A, other A)

	// Window, unless it is the zero value, gives each key a total for each window.
	Window windows.Tumbling
	// Mode is operators.Append by default: a window's total comes once, when the
	// window closes, and a total without a window with each batch that adds to it.
	Mode operators.Mode
}

// Total is one result of a Fold. Its event time is the last instant of its window.
type Total[K, A any] struct {
	Start, End time.Time // of the window, if there is one
	Key        K
	Value      A
}

// Fold keeps totals by key. The name identifies them in the checkpoint.
func Fold[T, K, A any](s Stream[T], name string, f Folder[T, K, A]) Stream[Total[K, A]] {
	keys, keyErr := codec.ForKey[K]()
	totals, totalErr := codec.For[A]()
	a := &operators.Aggregation[*chunk[T], *chunk[Total[K, A]]]{Mode: f.Mode}
	if f.Window != (windows.Tumbling{}) {
		a.Window = &f.Window
	}
	if err := errors.Join(keyErr, totalErr, f.check(s)); err != nil {
		s.flow.pipeline.fail(fmt.Errorf("%s: %w", name, err))
	} else {
		a.Measures = []string{totals.Shape() + " by " + keys.Shape()}
	}
	a.New = func() operators.Aggregator[*chunk[T], *chunk[Total[K, A]]] {
		return &folding[T, K, A]{Folder: f, keyCodec: keys, totalCodec: totals, keys: record.NewVector(record.Type{Kind: record.Binary})}
	}
	return Stream[Total[K, A]]{Aggregate(s.flow, name, a)}
}

func (f Folder[T, K, A]) check(s Stream[T]) error {
	if f.Key == nil || f.Add == nil || f.Merge == nil {
		return errors.New("a Folder needs Key, Add and Merge")
	}
	if slices.ContainsFunc(s.flow.operators, func(op *operator) bool { return op.revises }) {
		return errors.New("it would add up every revision of an earlier Fold's totals; fold only the totals of closed windows")
	}
	if f.Window != (windows.Tumbling{}) && slices.ContainsFunc(s.flow.readers, func(r *reader) bool { return r.eventTime == nil }) {
		return errors.New("windows need event times; read the source with FromTimed")
	}
	return nil
}

// folding is a Folder at work in one task. It is its own only accumulator.
type folding[T, K, A any] struct {
	Folder[T, K, A]
	keyCodec   codec.Codec[K]
	totalCodec codec.Codec[A]

	loaded *chunk[T]
	keys   *record.Vector
	totals []A
	filled []bool
	out    chunk[Total[K, A]]

	// The codecs take pointers, and these are on the heap already.
	key   K
	other A
}

func (f *folding[T, K, A]) Accumulators() []operators.Accumulator { return []operators.Accumulator{f} }

func (f *folding[T, K, A]) Load(c *chunk[T]) (operators.Rows, error) {
	f.loaded = c
	f.keys.Reset()
	for i := range c.rows {
		f.key = f.Key(c.rows[i])
		f.keys.Data = f.keyCodec.Append(f.keys.Data, &f.key)
		f.keys.EndBytes()
	}
	return operators.Rows{Keys: f.keys, Times: c.times, Origin: c.origin}, nil
}

func (f *folding[T, K, A]) Add(slots []int32) error {
	for i, slot := range slots {
		f.Folder.Add(&f.totals[slot], f.loaded.rows[i])
		f.filled[slot] = true
	}
	return nil
}

func (f *folding[T, K, A]) Resize(n int) {
	more := max(0, n-len(f.totals))
	f.totals, f.filled = append(f.totals, make([]A, more)...)[:n], append(f.filled, make([]bool, more)...)[:n]
}

func (f *folding[T, K, A]) Append(dst []byte, slot int32) []byte {
	return f.totalCodec.Append(dst, &f.totals[slot])
}

func (f *folding[T, K, A]) Merge(slots []int32, partials [][]byte) error {
	for i, slot := range slots {
		if _, err := f.totalCodec.Read(partials[i], &f.other); err != nil {
			return err
		}
		if f.filled[slot] {
			f.Folder.Merge(&f.totals[slot], f.other)
		} else {
			f.totals[slot], f.filled[slot] = f.other, true
		}
	}
	return nil
}

func (f *folding[T, K, A]) Results(keys [][]byte, spans []windows.Span) (*chunk[Total[K, A]], error) {
	f.out.rows, f.out.times = f.out.rows[:0], f.out.times[:0]
	for slot, key := range keys {
		if _, err := f.keyCodec.Read(key, &f.key); err != nil {
			return nil, err
		}
		total := Total[K, A]{Key: f.key, Value: f.totals[slot]}
		if spans != nil {
			total.Start, total.End = time.UnixMicro(spans[slot].Start).UTC(), time.UnixMicro(spans[slot].End).UTC()
			f.out.times = append(f.out.times, spans[slot].End-1)
		}
		f.out.rows = append(f.out.rows, total)
	}
	return &f.out, nil
}
