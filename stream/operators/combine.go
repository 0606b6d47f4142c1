package operators

import (
	"fmt"
	"sync"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// A map task combines up to maxSlots groups before it writes them out. If that
// did not shrink the rows by a third, hashing costs more than it saves, and the
// next passRows rows are written as they come.
const (
	maxSlots = 1 << 16
	passRows = 16 * maxSlots
)

// combine is the map side. Each frame of the shuffle is the number of a key
// group in one byte, then that group's partial results as state entries.
func (a *Aggregation[In, Out]) combine(input *rdd.RDD[In], partitions int, closed int64) *rdd.RDD[[]byte] {
	return rdd.Shuffle(input, "combine", partitions, func(_ *rdd.Task, in rdd.Partition[In], out *shuffle.Output) error {
		aggregator, measures := a.start()
		c := combiners.Get().(*combiner)
		c.measures, c.window, c.closed, c.combined, c.passing = measures, a.Window, closed, 0, 0
		c.table.reset(a.Window != nil)
		err := in.Each(func(chunk In) error {
			rows, err := aggregator.Load(chunk)
			if err != nil {
				return err
			}
			return c.add(rows, aggregator.Add)
		})
		if err != nil {
			return err
		}
		c.finish(out)
		combiners.Put(c)
		return nil
	})
}

var combiners = sync.Pool{New: func() any { return new(combiner) }}

type combiner struct {
	*measures
	window   *windows.Tumbling
	closed   int64
	combined int // rows in the table
	passing  int // rows still to be written as they come

	table   slotTable
	buckets []int64
	slots   []int32
	groups  [state.Groups]state.Writer
	frame   []byte
}

func (c *combiner) add(rows Rows, accumulate func(slots []int32) error) error {
	if err := c.assign(rows); err != nil {
		return err
	}
	c.slots = c.slots[:0]
	if c.passing > 0 {
		return c.pass(rows, accumulate)
	}
	for i, bucket := range c.buckets {
		slot, _ := c.table.intern(bucket, rows.Keys.Bytes(i))
		c.slots = append(c.slots, slot)
	}
	c.combined += len(c.slots)
	c.resize(c.table.len())
	if err := accumulate(c.slots); err != nil {
		return err
	}
	if c.table.len() >= maxSlots {
		if 2*c.combined < 3*c.table.len() {
			c.passing = passRows
		}
		c.flush()
	}
	return nil
}

func (c *combiner) pass(rows Rows, accumulate func(slots []int32) error) error {
	for i := range int32(len(c.buckets)) {
		c.slots = append(c.slots, i)
	}
	c.passing -= len(c.slots)
	c.resize(len(c.slots))
	if err := accumulate(c.slots); err != nil {
		return err
	}
	for i, bucket := range c.buckets {
		c.write(bucket, rows.Keys.Bytes(i), int32(i))
	}
	c.resize(0)
	return nil
}

// assign finds each row's bucket, and rejects the late rows. Those still get a
// slot, which keeps a test out of every accumulator's loop, but it is never written.
func (c *combiner) assign(rows Rows) error {
	c.buckets = c.buckets[:0]
	if c.window == nil {
		for range rows.Keys.Len() {
			c.buckets = append(c.buckets, state.Forever)
		}
		return nil
	}
	var span windows.Span
	for i, t := range rows.Times {
		if t < span.Start || t >= span.End {
			span = c.window.Of(t)
		}
		c.buckets = append(c.buckets, span.End)
		if span.End <= c.closed {
			late := lateError{t, span.End}
			if !rows.Origin.Known() {
				return late
			}
			rows.Origin.Reject(i, record.Late, late)
		}
	}
	return nil
}

type lateError struct{ time, end int64 }

func (e lateError) Error() string {
	text := func(t int64) string { return time.UnixMicro(t).UTC().Format(time.RFC3339Nano) }
	return fmt.Sprintf("the event time %s is in a window that has closed, ending at %s", text(e.time), text(e.end))
}

func (c *combiner) write(bucket int64, key []byte, slot int32) {
	if bucket > c.closed {
		c.groups[state.GroupOf(shuffle.Hash(key))].Put(bucket, key, c.value(slot))
	}
}

func (c *combiner) flush() {
	for slot := range int32(c.table.len()) {
		bucket, key := c.table.at(slot)
		c.write(bucket, key, slot)
	}
	c.table.reset(c.window != nil)
	c.resize(0)
	c.combined = 0
}

func (c *combiner) finish(out *shuffle.Output) {
	c.flush()
	for group := range c.groups {
		if w := &c.groups[group]; len(w.Frame()) > 0 {
			c.frame = append(append(c.frame[:0], byte(group)), w.Frame()...)
			out.Add(state.PartitionOf(group, out.Partitions()), c.frame)
			w.Reset()
		}
	}
	c.measures = nil
}
