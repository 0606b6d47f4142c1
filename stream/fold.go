package stream

import (
	"errors"
	"time"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// Folder says how values of type T add up to a total of type A for each key of type K.
// Keys and totals are stored, so they hold no interfaces, functions or channels.
type Folder[T, K, A any] struct {
	Key func(T) K
	// Add adds a value to a total, which starts as the zero A.
	Add func(total *A, value T)
	// Merge adds another total to a total. The two cover different values, and each covers at least one.
	Merge func(total *A, other A)

	// Window, unless it is nil, gives each key a total for each window.
	Window windows.Kind
	// Mode is operators.Append by default. A window's total is then given once, when the window closes. A total without a
	// window is given in each batch that adds to it.
	Mode operators.Mode
	// Lateness is how long, in event time, a window still takes values after it has
	// closed. Its total then comes again, so the sink must replace rows by key.
	Lateness time.Duration

	// Batches can be set instead of Window. Each total then covers the last Batches batches, and every batch gives the totals
	// of all the keys in that range. An interval without input does not count as a batch.
	Batches int
	// Subtract is optional, and undoes a Merge. With it, a total over Batches is updated incrementally instead of being added
	// up again.
	Subtract func(total *A, other A)
}

// NewFolder returns a Folder whose types are inferred from its functions. Set its optional fields, such as Window, before calling [Fold].
func NewFolder[T, K, A any](key func(T) K, add func(total *A, value T), merge func(total *A, other A)) Folder[T, K, A] {
	return Folder[T, K, A]{Key: key, Add: add, Merge: merge}
}

// Total is one result of a Fold. Its event time is the last instant of its window.
type Total[K, A any] struct {
	Start, End time.Time // of the window, if there is one
	Key        K
	Value      A
}

// Fold keeps totals by key. The name identifies them in the checkpoint.
func Fold[T, K, A any](s Stream[T], name string, f Folder[T, K, A]) Stream[Total[K, A]] {
	s.watch(name, f)
	keys, keyErr := codec.ForKey[K]()
	totals, totalErr := codec.For[A]()
	a := &operators.Aggregation[*chunk[T], *chunk[Total[K, A]]]{Window: f.Window, Mode: f.Mode, Lateness: f.Lateness}
	if s.check(name, keyErr, totalErr, s.needFinal(), f.check(s)) {
		a.Measures = []string{totals.Shape() + " by " + keys.Shape()}
	}
	a.New = func() operators.Aggregator[*chunk[T], *chunk[Total[K, A]]] {
		return &folding[T, K, A]{Folder: f, keyer: newKeyer(f.Key, keys), totalCodec: totals}
	}
	if f.Batches > 0 {
		return foldBatches(s, name, f, a)
	}
	view := engine.ViewOf(func(stored *state.Group, mark operators.Mark, add func(stateRow)) error {
		return a.Scan(stored, mark, func(chunks []*chunk[Total[K, A]]) error {
			for _, t := range chunks[0].rows {
				row := stateRow{Key: asText(t.Key), Value: asText(t.Value)}
				if f.Window != nil {
					row.Start, row.End = &t.Start, &t.End
				}
				add(row)
			}
			return nil
		})
	})
	return Stream[Total[K, A]]{engine.Stateful(s.flow, engine.ByName(name), whole[*chunk[T], *chunk[Total[K, A]]]{a}, view), f.Window != nil}
}

// whole turns off the conversion of an operator's state after an edit. A Fold's only measure also describes the type of its
// keys, so no part of the state survives a change to it.
type whole[In, Out any] struct{ operators.Operator[In, Out] }

func (w whole[In, Out]) Traits() (operators.Traits, error) {
	t, err := w.Operator.Traits()
	t.Convert = nil
	return t, err
}

func (f Folder[T, K, A]) check(s Stream[T]) error {
	switch {
	case f.Key == nil || f.Add == nil || f.Merge == nil:
		return errors.New("a Folder needs Key, Add and Merge")
	case f.Batches < 0 || f.Batches > 0 && (f.Window != nil || f.Mode != operators.Append || f.Lateness != 0):
		return errors.New("a Folder's Batches must be positive, and goes with no Window, Mode or Lateness")
	case f.Window != nil:
		return s.needTimes()
	}
	return nil
}

// folding runs a Folder in one task. It is both the aggregator and that aggregator's only accumulator.
type folding[T, K, A any] struct {
	Folder[T, K, A]
	*keyer[T, K]
	totalCodec codec.Codec[A]

	totals []A
	filled []bool
	other  A // the codec takes a pointer, and this is on the heap already
	out    chunk[Total[K, A]]
}

func (f *folding[T, K, A]) Accumulators() []operators.Accumulator { return []operators.Accumulator{f} }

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

func (f *folding[T, K, A]) Merge(slots []int32, partials wire.List) error {
	for i, slot := range slots {
		if _, err := f.totalCodec.Read(partials.At(i), &f.other); err != nil {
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
