package stream

import (
	"cmp"
	"errors"
	"time"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/operators"
)

// Processor passes values of type T to code that keeps a state of type S for each key of type K, and emits results of type U.
// All four types are encoded, so they must not hold interfaces, functions or channels.
type Processor[T, K, S, U any] struct {
	Key     func(T) K
	OnValue func(turn *Turn[K, S, U], value T)
	// OnTimer is called for each timer and alarm, once it is due.
	OnTimer func(turn *Turn[K, S, U], timer Timer)

	// InOrder holds each value until the watermark passes it, and then gives the values and the timers in event-time order.
	// Results then do not depend on how the input was cut into batches, and values behind the watermark are rejected as late.
	// Without InOrder, each batch gives its own values at once, in event-time order, and then the timers that are due.
	InOrder bool
	// TTL, unless it is 0, clears a key's state and timers once the key has had no value for this long by the clock.
	TTL time.Duration
	// Initial gives the states that keys have before the operator's first batch.
	Initial func(*rdd.Context) *rdd.RDD[Seed[K, S]]
}

// NewProcessor returns a Processor whose types are inferred from its functions. Set its optional fields before calling [Process].
func NewProcessor[T, K, S, U any](key func(T) K, onValue func(*Turn[K, S, U], T)) Processor[T, K, S, U] {
	return Processor[T, K, S, U]{Key: key, OnValue: onValue}
}

// Seed is a key's initial state.
type Seed[K, S any] struct {
	Key   K
	State S
}

// Timer is a timer that was set with Turn.SetTimer, or an alarm that was set with Turn.SetAlarm.
type Timer struct {
	Time  time.Time
	Alarm bool
}

// Process runs a Processor. The name identifies its state in the checkpoint.
func Process[T, K, S, U any](s Stream[T], name string, p Processor[T, K, S, U]) Stream[U] {
	s.watch(name, p.Key, p.OnValue, p.OnTimer, p.InOrder, p.TTL)
	return process(s, name, p, nil)
}

// process declares the operator of a Processor. A key gets its encoded values in the given order, or by event time if order is nil.
func process[T, K, S, U any](s Stream[T], name string, p Processor[T, K, S, U], order func(a, b operators.Event) int) Stream[U] {
	values, valueErr := newKeyedRows(p.Key)
	seeds, seedErr := newKeyedRows(func(seed Seed[K, S]) K { return seed.Key })
	states, stateErr := codec.For[processState[S]]()
	results, resultErr := codec.For[U]()
	op := &operators.Keyed[operators.Either[*chunk[T], *chunk[Seed[K, S]]], *chunk[U]]{
		Timed: s.timed, OnTime: p.InOrder, NewDecoder: decoderOf(results, s.timed),
		NewEncoder: operators.EitherEncoder(values.encoder, seeds.encoder),
		NewHandler: func() func(*operators.Key) error {
			h := &processing[T, K, S, U]{Processor: p, values: values, seeds: seeds.values, states: states, order: order}
			h.turn.results, h.turn.timed = results, s.timed
			return h.handle
		},
	}
	if s.check(name, valueErr, cmp.Or(stateErr, seedErr), resultErr, s.needFinal(), p.check(s)) {
		op.Layout = []string{seeds.values.Shape()}
		if p.InOrder {
			op.Layout = append(op.Layout, "waiting "+values.values.Shape())
		}
	}
	var seeded func(*rdd.Context) *rdd.RDD[*chunk[Seed[K, S]]]
	if p.Initial != nil {
		seeded = func(rc *rdd.Context) *rdd.RDD[*chunk[Seed[K, S]]] { return chunksOf(p.Initial(rc)) }
	}
	initial := engine.Initial(s.flow.Pipeline(), name, seeded)
	return Stream[U]{engine.Stateful(engine.Both(s.flow, initial), engine.ByName(name), op, keyedView(values.keys, func(encoded []byte) (string, error) {
		kept, err := states.Decode(encoded)
		return asText(kept.State), err
	})), s.timed}
}

func (p Processor[T, K, S, U]) check(s Stream[T]) error {
	switch {
	case p.OnValue == nil || p.TTL < 0:
		return errors.New("a Processor needs OnValue, and its TTL cannot be negative")
	case p.InOrder:
		return s.needTimes()
	}
	return nil
}
