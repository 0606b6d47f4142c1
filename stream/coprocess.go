package stream

import (
	"cmp"
	"errors"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/stream/operators"
)

// CoProcessor is a [Processor] with two inputs, of types L and R. The values of both inputs that
// have the same key share that key's state and timers.
type CoProcessor[L, R, K, S, U any] struct {
	LeftKey  func(L) K
	RightKey func(R) K
	OnLeft   func(turn *Turn[K, S, U], value L)
	OnRight  func(turn *Turn[K, S, U], value R)

	// The remaining fields are optional, and mean the same as in a Processor.
	OnTimer func(turn *Turn[K, S, U], timer Timer)
	InOrder bool
	TTL     time.Duration
	Initial func(*rdd.Context) *rdd.RDD[Seed[K, S]]
}

// NewCoProcessor returns a CoProcessor whose types are inferred from its functions. Set its optional fields before calling [CoProcess].
func NewCoProcessor[L, R, K, S, U any](
	leftKey func(L) K, onLeft func(*Turn[K, S, U], L),
	rightKey func(R) K, onRight func(*Turn[K, S, U], R),
) CoProcessor[L, R, K, S, U] {
	return CoProcessor[L, R, K, S, U]{LeftKey: leftKey, RightKey: rightKey, OnLeft: onLeft, OnRight: onRight}
}

// CoProcess runs a CoProcessor. The name identifies its state in the checkpoint.
//
// If both streams have event times, the watermark is the lesser of theirs, and a right value comes before a left value that has the
// same time. Otherwise no value has an event time, and each batch gives its right values first. So a stream of rules or rates belongs
// on the right.
func CoProcess[L, R, K, S, U any](left Stream[L], right Stream[R], name string, c CoProcessor[L, R, K, S, U]) Stream[U] {
	left.watch(name, c.LeftKey, c.RightKey, c.OnLeft, c.OnRight, c.OnTimer, c.InOrder, c.TTL)
	if c.LeftKey == nil || c.RightKey == nil || c.OnLeft == nil || c.OnRight == nil {
		left.check(name, errors.New("a CoProcessor needs LeftKey, RightKey, OnLeft and OnRight"))
	}
	both := Union(
		pointTo(left, "left", func(value *L) either[L, R] { return either[L, R]{Left: value} }),
		pointTo(right, "right", func(value *R) either[L, R] { return either[L, R]{Right: value} }))
	p := Processor[either[L, R], K, S, U]{OnTimer: c.OnTimer, InOrder: c.InOrder, TTL: c.TTL, Initial: c.Initial}
	p.Key = func(e either[L, R]) K {
		if e.Left != nil {
			return c.LeftKey(*e.Left)
		}
		return c.RightKey(*e.Right)
	}
	p.OnValue = func(turn *Turn[K, S, U], e either[L, R]) {
		if e.Left != nil {
			c.OnLeft(turn, *e.Left)
		} else {
			c.OnRight(turn, *e.Right)
		}
	}
	if !both.timed {
		return process(both, name, p, rightFirst)
	}
	return process(both, name, p, func(a, b operators.Event) int { return cmp.Or(byEventTime(a, b), rightFirst(a, b)) })
}

// either is a value of one input of a CoProcessor. Exactly one field is set.
type either[L, R any] struct {
	Left  *L
	Right *R
}

// rightFirst orders values of type either by the first byte of their encoding, which is 0 if Left is nil.
func rightFirst(a, b operators.Event) int { return cmp.Compare(a.Value[0], b.Value[0]) }

// pointTo wraps a pointer to each value. The pointers lead into the input chunk, so the consumer must encode them before the next chunk comes.
func pointTo[T, U any](s Stream[T], name string, wrap func(*T) U) Stream[U] {
	return derive(s, name, expand[T, U](func(in *chunk[T], out *derived[U]) error {
		for i := range in.rows {
			out.add(i, wrap(&in.rows[i]))
		}
		return nil
	}).always)
}
