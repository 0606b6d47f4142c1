package stream

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"reflect"
	"strings"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// Tally says how the values of a changing table add up to a total of type A for each key of type K.
// For a least or a greatest value, which cannot be subtracted, use [Top].
type Tally[T, K, A any] struct {
	Key func(T) K
	// Add adds a value to a total the given number of times, which is negative for a retraction. A total starts as the zero A.
	Add func(total *A, value T, times int64)
	// Merge adds another total to a total.
	Merge func(total *A, other A)
}

// NewTally returns a Tally whose types are inferred from its functions.
func NewTally[T, K, A any](key func(T) K, add func(total *A, value T, times int64), merge func(total *A, other A)) Tally[T, K, A] {
	return Tally[T, K, A]{Key: key, Add: add, Merge: merge}
}

// FoldChanging returns the table that has a total for each key with values. The name identifies them in the checkpoint.
func FoldChanging[T, K, A any](c Changing[T], name string, t Tally[T, K, A]) Changing[Total[K, A]] {
	c.changes.watch(name, t)
	keys, keyErr := codec.ForKey[K]()
	totals, totalErr := codec.For[A]()
	var incomplete error
	if t.Key == nil || t.Add == nil || t.Merge == nil {
		incomplete = errors.New("a Tally needs Key, Add and Merge")
	}
	op := &operators.ChangeAggregation[*chunk[change[T]], *chunk[change[Total[K, A]]]]{}
	if c.changes.check(name, keyErr, totalErr, incomplete) {
		op.Measures = []string{totals.Shape() + " by " + keys.Shape()}
	}
	folder := Folder[change[T], K, A]{
		Key: func(x change[T]) K { return t.Key(x.Value) }, Merge: t.Merge,
		Add: func(total *A, x change[T]) { t.Add(total, x.Value, x.Weight) },
	}
	op.New = func() operators.ChangeAggregator[*chunk[change[T]], *chunk[change[Total[K, A]]]] {
		return &tallying[T, K, A]{folding: &folding[change[T], K, A]{Folder: folder, keyer: newKeyer(folder.Key, keys), totalCodec: totals}}
	}
	view := changesView(op, func(total Total[K, A]) stateRow { return stateRow{Key: asText(total.Key), Value: asText(total.Value)} })
	return changingOf(engine.Stateful(c.changes.flow, engine.ByName(name), op, view))
}

// tallying runs a Tally in one task.
type tallying[T, K, A any] struct {
	*folding[change[T], K, A]
	changes chunk[change[Total[K, A]]]
}

func (t *tallying[T, K, A]) Weight(row int) int64 { return t.loaded.rows[row].Weight }

func (t *tallying[T, K, A]) Results(keys [][]byte, _ []windows.Span) (*chunk[change[Total[K, A]]], error) {
	totals, err := t.folding.Results(keys, nil)
	t.changes.rows = t.changes.rows[:0]
	for i := 0; err == nil && i < len(totals.rows); i++ {
		t.changes.rows = append(t.changes.rows, change[Total[K, A]]{Value: totals.rows[i]})
	}
	return &t.changes, err
}

func (*tallying[T, K, A]) Weigh(results *chunk[change[Total[K, A]]], weights []int64) *chunk[change[Total[K, A]]] {
	for i, weight := range weights {
		results.rows[i].Weight = weight
	}
	return results
}

// Matcher says which values of two changing tables belong together.
type Matcher[L, R, K any] struct {
	LeftKey  func(L) K
	RightKey func(R) K
	// Where is an optional further condition on a pair.
	Where func(L, R) bool
	// OuterLeft also gives each left value for as long as it matches none. OuterRight does so for the right.
	OuterLeft, OuterRight bool
	// Semi gives each left value that has a match once, instead of the pairs. With OuterLeft it gives every left value, and
	// HasRight says whether the value has a match. Right is always the zero value.
	Semi bool
}

// NewMatcher returns a Matcher whose types are inferred from its key functions. Set its optional fields before calling [JoinChanging].
func NewMatcher[L, R, K any](leftKey func(L) K, rightKey func(R) K) Matcher[L, R, K] {
	return Matcher[L, R, K]{LeftKey: leftKey, RightKey: rightKey}
}

// JoinChanging returns the join of two tables. Its state holds all the values of both, and the name identifies that state in
// the checkpoint.
func JoinChanging[L, R, K any](left Changing[L], right Changing[R], name string, m Matcher[L, R, K]) Changing[Joined[L, R]] {
	left.changes.watch(name, m)
	lefts, leftErr := newChangeRows(m.LeftKey)
	rights, rightErr := newChangeRows(m.RightKey)
	op := &operators.ChangeJoin[*chunk[change[L]], *chunk[change[R]], *chunk[change[Joined[L, R]]]]{
		Pairs: !m.Semi, Unmatched: [2]bool{m.OuterLeft, m.OuterRight}, Matched: [2]bool{m.Semi}, NewLeft: lefts.encoder, NewRight: rights.encoder,
	}
	newPairing := func() *pairing[L, R] {
		return &pairing[L, R]{lefts: lefts.values, rights: rights.values, where: m.Where}
	}
	op.NewDecoder = func() func(*operators.Joined) (*chunk[change[Joined[L, R]]], error) {
		pairing := newPairing()
		var out chunk[change[Joined[L, R]]]
		return func(j *operators.Joined) (*chunk[change[Joined[L, R]]], error) {
			pairs, err := pairing.decode(j.Left, j.Right, nil)
			out.rows = out.rows[:0]
			for i := 0; err == nil && i < len(pairs.rows); i++ {
				pairs.rows[i].HasRight = pairs.rows[i].HasRight || j.Matched[i]
				out.rows = append(out.rows, change[Joined[L, R]]{pairs.rows[i], j.Weights[i]})
			}
			return &out, err
		}
	}
	if m.Where != nil {
		op.NewCondition = func() func(_, _ [][]byte) ([]int32, []operators.FailedPair, error) {
			pairing := newPairing()
			return func(left, right [][]byte) ([]int32, []operators.FailedPair, error) {
				matching, err := pairing.test(left, right)
				return matching, nil, err
			}
		}
	}
	if left.changes.check(name, leftErr, rightErr) {
		op.Layout = []string{"left " + lefts.values.Shape(), "right " + rights.values.Shape(), "by " + lefts.keys.Shape()}
	}
	view := heldView(op, lefts.show, rights.show)
	return changingOf(engine.Stateful(engine.Both(left.changes.flow, right.changes.flow), engine.ByName(name), op, view))
}

// Ranker says which values of each key come first.
type Ranker[T, K any, O cmp.Ordered] struct {
	Key func(T) K
	// By gives the sort key of a value. Values that tie are in an arbitrary order that depends only on the values.
	By         func(T) O
	Descending bool
	// N is how many values of each key are kept.
	N int
}

// NewRanker returns a Ranker whose types are inferred from its functions. It keeps the n least values of each key, unless Descending is then set.
func NewRanker[T, K any, O cmp.Ordered](key func(T) K, by func(T) O, n int) Ranker[T, K, O] {
	return Ranker[T, K, O]{Key: key, By: by, N: n}
}

// Top returns the table of the first values of each key. The name identifies its state in the checkpoint.
func Top[T, K any, O cmp.Ordered](c Changing[T], name string, r Ranker[T, K, O]) Changing[T] {
	c.changes.watch(name, r)
	rows, err := newChangeRows(r.Key)
	if r.By == nil || r.N < 1 {
		err = errors.Join(err, errors.New("a Ranker needs By, and an N of 1 or more"))
	}
	rows.sortKey = func(dst []byte, value T) []byte { return appendSortKey(dst, r.By(value), r.Descending) }
	op := &operators.Ranking[*chunk[change[T]], *chunk[change[T]]]{Top: int64(r.N), NewEncoder: rows.encoder}
	op.NewDecoder = func() func(*operators.Ranked) (*chunk[change[T]], error) {
		decode := changeDecoderOf(rows.values)()
		return func(ranked *operators.Ranked) (*chunk[change[T]], error) { return decode(ranked.Rows, ranked.Weights) }
	}
	if c.changes.check(name, err) {
		op.Layout = []string{rows.values.Shape() + " by " + rows.keys.Shape(), reflect.TypeFor[O]().Kind().String()}
		if r.Descending {
			op.Layout[1] += " descending"
		}
	}
	return changingOf(engine.Stateful(c.changes.flow, engine.ByName(name), op, heldView(op, rows.show)))
}

// appendSortKey appends bytes that sort in the order of cmp.Compare. No value's bytes are a prefix of another value's.
func appendSortKey[O cmp.Ordered](dst []byte, value O, descending bool) []byte {
	const sign = 1 << 63
	start := len(dst)
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		dst = binary.BigEndian.AppendUint64(dst, uint64(v.Int())^sign)
	case v.CanUint():
		dst = binary.BigEndian.AppendUint64(dst, v.Uint())
	case v.CanFloat() && math.IsNaN(v.Float()):
		dst = binary.BigEndian.AppendUint64(dst, 0)
	case v.CanFloat():
		bits := int64(math.Float64bits(v.Float() + 0))
		dst = binary.BigEndian.AppendUint64(dst, uint64(bits^bits>>63&math.MaxInt64)^sign)
	default:
		dst = append(append(dst, strings.ReplaceAll(v.String(), "\x00", "\x00\xff")...), 0, 0)
	}
	for i := start; descending && i < len(dst); i++ {
		dst[i] = ^dst[i]
	}
	return dst
}
