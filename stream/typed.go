package stream

import (
	"errors"
	"fmt"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
)

// Stream is an endless series of Go values. The functions given to its operators
// run concurrently, on any process, and again after a failure: they must give the
// same result each time, and change nothing outside their arguments.
type Stream[T any] struct {
	flow  *engine.Flow[*chunk[T]]
	timed bool // its values have event times
}

// check records a mistake in declaring the operator of this name.
func (s Stream[T]) check(name string, mistakes ...error) bool {
	err := errors.Join(mistakes...)
	if err != nil {
		s.flow.Pipeline().Fail(fmt.Errorf("%s: %w", name, err))
	}
	return err == nil
}

// watch makes the pipeline check, before it starts, that the values which an operator's functions capture are the same in every
// process and have not changed.
func (s Stream[T]) watch(name string, arguments ...any) {
	s.flow.Pipeline().Context().Watch(name, arguments...)
}

func (s Stream[T]) needTimes() error {
	if !s.timed {
		return errors.New("it needs event times; read the source with FromTimed")
	}
	return nil
}

func (s Stream[T]) needFinal() error {
	if s.flow.Revises() {
		return errors.New("it would take every revision of an earlier Fold's totals for a new value; " +
			"give that Fold windows and write each once, or make a changing table of it with Latest")
	}
	return nil
}

// chunk is a slice of values, with their event times and their source records if they have any.
type chunk[T any] struct {
	rows   []T
	times  []int64
	origin record.Origin
}

// These methods implement [engine.Values].

func (c *chunk[T]) Len() int                  { return len(c.rows) }
func (c *chunk[T]) Text(row int) string       { return asText(c.rows[row]) }
func (c *chunk[T]) SetOrigin(o record.Origin) { c.origin = o }

// inherit gives the chunk's rows the times and origins of the given rows of another.
func inherit[U, T any](c *chunk[U], from *chunk[T], rows []int32) {
	c.origin.Take(from.origin, rows)
	c.times = c.times[:0]
	if len(from.times) > 0 {
		c.times = record.Gather(c.times, from.times, rows)
	}
}

// From returns the records of a source, decoded as [record.Mapping] describes.
// The name identifies the source's position in the checkpoint.
func From[T any](p *Pipeline, name string, source connector.Source) Stream[T] {
	return from[T](p, name, source, nil, nil)
}

// FromTimed is like [From], for records with an event time, which windows need. The watermark stays delay behind the latest
// event time. A record with the zero time is rejected as malformed.
func FromTimed[T any](p *Pipeline, name string, source connector.Source, eventTime func(T) time.Time, delay time.Duration) Stream[T] {
	p.Context().Watch(name, eventTime)
	return from(p, name, source, &engine.EventTime{Name: "event time", Delay: delay}, eventTime)
}

func from[T any](p *Pipeline, name string, source connector.Source, timing *engine.EventTime, eventTime func(T) time.Time) Stream[T] {
	if p.HasSource(name) {
		p.Fail(fmt.Errorf("two sources are named %q", name))
	}
	mapping, columns := mappingOf[T](p)
	return Stream[T]{engine.Read(p, engine.Input[*chunk[T]]{
		Name: name, Source: source, Columns: columns, EventTime: timing,
		Convert: func(_ *Batch, admit engine.Admit, next func(*chunk[T]) error) func(*record.Batch) error {
			var all, admitted chunk[T]
			times := record.NewVector(record.Type{Kind: record.Timestamp})
			return func(b *record.Batch) (err error) {
				all.rows, all.origin, err = mapping.Rows(all.rows[:0], b, record.Malformed)
				if err != nil {
					return err
				}
				if eventTime == nil {
					return next(&all)
				}
				times.Reset()
				for _, row := range all.rows {
					if t := eventTime(row); t.IsZero() {
						times.AppendNull()
					} else {
						times.Ints = append(times.Ints, t.UnixMicro())
					}
				}
				all.times = times.Ints
				keep, everyRow := admit(times, all.origin)
				if everyRow {
					return next(&all)
				}
				admitted.rows = record.Gather(admitted.rows[:0], all.rows, keep)
				inherit(&admitted, &all, keep)
				return next(&admitted)
			}
		},
	}), timing != nil}
}

func mappingOf[T any](p *Pipeline) (*record.Mapping[T], record.Schema) {
	mapping, err := record.MappingOf[T]()
	p.Fail(err)
	if err != nil {
		return nil, nil
	}
	return mapping, mapping.Schema()
}

// derive declares a stateless operator. The function start returns one task's expand function, which appends each result to out
// together with the index of the input row that it came from.
func derive[T, U any](s Stream[T], name string, start func(*rdd.Task, *Batch) (expand[T, U], error)) Stream[U] {
	return Stream[U]{engine.Derive(s.flow, func(b *Batch, r *rdd.RDD[*chunk[T]]) *rdd.RDD[*chunk[U]] {
		unmatched := b.Unmatched()
		return rdd.Transform(r, name, func(t *rdd.Task, in rdd.Partition[*chunk[T]], emit rdd.Emit[*chunk[U]]) error {
			f, err := start(t, b)
			if err != nil {
				return err
			}
			var out derived[U]
			defer func() { unmatched(t, out.unmatched, out.dropped) }()
			return in.Each(func(c *chunk[T]) error {
				out.rows, out.from = out.rows[:0], out.from[:0]
				if err := f(c, &out); err != nil || len(out.rows) == 0 {
					return err
				}
				inherit(&out.chunk, c, out.from)
				return emit.One(&out.chunk)
			})
		})
	}), s.timed}
}

type expand[T, U any] func(in *chunk[T], out *derived[U]) error

func (f expand[T, U]) always(*rdd.Task, *Batch) (expand[T, U], error) { return f, nil }

type derived[U any] struct {
	chunk[U]
	from               []int32
	unmatched, dropped int64
}

func (d *derived[U]) add(from int, row U) {
	d.rows, d.from = append(d.rows, row), append(d.from, int32(from))
}

// Map gives f of each value.
func Map[T, U any](s Stream[T], f func(T) U) Stream[U] {
	s.watch("map", f)
	return derive(s, "map", expand[T, U](func(in *chunk[T], out *derived[U]) error {
		for i := range in.rows {
			out.add(i, f(in.rows[i]))
		}
		return nil
	}).always)
}

// TryMap is like [Map], with a function that may fail. If it fails, the value's source record is rejected as failed. After a
// stateful operator, that operator's result is rejected instead.
func TryMap[T, U any](s Stream[T], f func(T) (U, error)) Stream[U] {
	s.watch("map", f)
	return derive(s, "map", expand[T, U](func(in *chunk[T], out *derived[U]) error {
		for i := range in.rows {
			if row, err := f(in.rows[i]); err == nil {
				out.add(i, row)
			} else if err := in.origin.RejectOrFail(i, record.Failed, err); err != nil {
				return err
			}
		}
		return nil
	}).always)
}

// FlatMap calls f with each value, and gives all the values that f emits.
func FlatMap[T, U any](s Stream[T], f func(value T, emit func(U))) Stream[U] {
	s.watch("flat map", f)
	return derive(s, "flat map", expand[T, U](func(in *chunk[T], out *derived[U]) error {
		var i int
		emit := func(row U) { out.add(i, row) }
		for i = range in.rows {
			f(in.rows[i], emit)
		}
		return nil
	}).always)
}

// Union gives the values of all the streams. Its watermark is the least of their watermarks, and it has event times only if
// they all do.
func Union[T any](first Stream[T], rest ...Stream[T]) Stream[T] {
	flows := make([]*engine.Flow[*chunk[T]], len(rest))
	for i, s := range rest {
		flows[i], first.timed = s.flow, first.timed && s.timed
	}
	return Stream[T]{engine.Concat(first.flow, flows...), first.timed}
}

// Filter gives the values for which keep is true.
func Filter[T any](s Stream[T], keep func(T) bool) Stream[T] {
	s.watch("filter", keep)
	return derive(s, "filter", expand[T, T](func(in *chunk[T], out *derived[T]) error {
		for i := range in.rows {
			if keep(in.rows[i]) {
				out.add(i, in.rows[i])
			}
		}
		return nil
	}).always)
}

// To writes a stream to a sink, as the rows that [record.Mapping] describes. The
// name identifies the output's markers in the sink.
func To[T any](s Stream[T], name string, sink connector.Sink) {
	mapping, columns := mappingOf[T](s.flow.Pipeline())
	engine.Write(batchesOf(s, mapping, false), name, columns, sink)
}
