package operators

import (
	"slices"

	"github.com/streamd/streamd/internal/memory"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/windows"
)

// A map task combines up to maxSlots groups, or maxKeyBytes of keys, before it writes them to the shuffle. If combining did not remove a
// third of the rows, it costs more than it saves, so the task writes the next passRows rows without combining them.
const (
	maxSlots    = 1 << 16
	maxKeyBytes = 32 * maxSlots
	passRows    = 64 * maxSlots
)

// combine is the map side of an aggregation.
func (a *Aggregation[In, Out]) combine(input *rdd.RDD[In], partitions int, mark Mark) *rdd.RDD[[]byte] {
	return rdd.Shuffle(input, "combine", partitions, func(_ *rdd.Task, in rdd.Partition[In], out *shuffle.Output) error {
		aggregator, measures := a.start()
		c := combiners.Get()
		c.measures, c.router = measures, newRouter(out)
		_, c.sessions = a.Window.(windows.Sessions)
		c.findBucket, c.mark, c.combined, c.passing = bucketFinder(a.Window, mark), mark, 0, 0
		err := in.Each(func(chunk In) error {
			rows, err := aggregator.Load(chunk)
			if err != nil {
				return err
			}
			if a.ByClock {
				rows.Times = c.notBefore(mark.Closed, rows.Times)
			}
			return c.add(rows, aggregator.Add)
		})
		if err == nil {
			err = c.drain(c.write)
		}
		if err != nil {
			return err
		}
		c.router.finish()
		c.measures, c.router = nil, nil
		combiners.Put(c)
		return nil
	})
}

// A timeBucket is the bucket for the rows whose event times are in some span, and whether those rows are late.
type timeBucket struct {
	windows.Span
	bucket int64
	late   bool
}

// nowhere is the bucket of rows that belong to no window. Such rows still get a slot, so that no
// accumulator has to test for them, but that slot is never written.
const nowhere = windows.Beginning

// bucketFinder returns the function that finds the timeBucket of an event time. It returns nil for sessions, and if there are no windows.
func bucketFinder(kind windows.Kind, mark Mark) func(t int64) timeBucket {
	switch w := kind.(type) {
	case windows.Disjoint:
		return func(t int64) timeBucket {
			span := w.Of(t)
			return timeBucket{span, span.End, span.End <= mark.Expired}
		}
	case windows.Overlapping:
		return func(t int64) timeBucket {
			pane, span := w.Pane(t)
			if first, last := w.Containing(pane); first <= last {
				return timeBucket{span, blockOf(pane, 0), w.Window(last).End <= mark.Expired}
			}
			return timeBucket{span, nowhere, false}
		}
	}
	return nil
}

var combiners memory.Recycler[combiner]

type combiner struct {
	totals
	router     *router
	findBucket func(t int64) timeBucket
	sessions   bool // each row's bucket is its time
	mark       Mark
	combined   int // how many rows have been added to the table
	passing    int // how many more rows are to be written without combining

	rowBuckets []int64 // each row's bucket
	assigned   []int32
	keys       keyList
	times      []int64
	withGap    []byte
}

// notBefore raises each time to at least closed. That keeps a batch's rows out of closed windows if the clock has been set back.
func (c *combiner) notBefore(closed int64, times []int64) []int64 {
	c.times = c.times[:0]
	for _, t := range times {
		c.times = append(c.times, max(t, closed))
	}
	return c.times
}

func (c *combiner) add(rows Rows, accumulate func(slots []int32) error) error {
	if err := c.assign(rows); err != nil {
		return err
	}
	rows.Origin.MarkUsed()
	if c.passing > 0 || rows.Gaps != nil { // rows with one time may differ in their gaps
		return c.pass(rows, accumulate)
	}
	slots, _ := c.internAll(c.rowBuckets, c.keys.of(rows))
	c.combined += len(slots)
	c.resize(c.len())
	if err := accumulate(slots); err != nil || !c.isFull() {
		return err
	}
	if 2*c.combined < 3*c.len() {
		c.passing = passRows
	}
	c.combined = 0
	return c.drain(c.write)
}

func (c *combiner) pass(rows Rows, accumulate func(slots []int32) error) error {
	c.assigned = c.assigned[:0]
	for i := range int32(len(c.rowBuckets)) {
		c.assigned = append(c.assigned, i)
	}
	c.passing -= len(c.assigned)
	c.resize(len(c.assigned))
	if err := accumulate(c.assigned); err != nil {
		return err
	}
	// Encoding, hashing and writing are separate loops, so that the cache misses of the writes to many groups overlap.
	c.encode(0, len(c.assigned))
	keys := c.keys.of(rows)
	for i := range c.assigned {
		c.assigned[i] = int32(state.GroupOf(shuffle.Hash(keys.At(i))))
	}
	for i, bucket := range c.rowBuckets {
		value := c.value(i)
		if rows.Gaps != nil {
			c.withGap = append(wire.AppendInt(c.withGap[:0], rows.Gaps[i]), value...)
			value = c.withGap
		}
		if bucket != nowhere {
			c.router.putIn(int(c.assigned[i]), bucket, keys.At(i), value)
		}
	}
	c.resize(0)
	return nil
}

// assign finds each row's bucket, and rejects the late rows.
func (c *combiner) assign(rows Rows) error {
	c.rowBuckets = slices.Grow(c.rowBuckets[:0], rows.Keys.Len())[:rows.Keys.Len()]
	switch {
	case c.sessions:
		return c.assignTimes(rows)
	case c.findBucket != nil:
		return c.assignBuckets(rows)
	}
	for i := range c.rowBuckets {
		c.rowBuckets[i] = state.Forever
	}
	return nil
}

// assignTimes rejects a row that is behind the watermark, since it might belong to a session that has been written.
func (c *combiner) assignTimes(rows Rows) error {
	copy(c.rowBuckets, rows.Times)
	for i, t := range c.rowBuckets {
		if t >= c.mark.Closed {
			continue
		}
		c.rowBuckets[i] = nowhere
		if err := rows.rejectLate(i, c.mark.Expired); err != nil {
			return err
		}
	}
	return nil
}

func (c *combiner) assignBuckets(rows Rows) error {
	// Rows that are a little out of order go back and forth between two buckets.
	var recent [2]timeBucket
	misses := 0
	for i, t := range rows.Times {
		at := 0
		if uint64(t-recent[1].Start) < uint64(recent[1].End-recent[1].Start) {
			at = 1
		}
		p := &recent[at]
		if t < p.Start || t >= p.End {
			p, misses = &recent[misses%len(recent)], misses+1
			*p = c.findBucket(t)
		}
		c.rowBuckets[i] = p.bucket
		if !p.late {
			continue
		}
		c.rowBuckets[i] = nowhere
		if err := rows.rejectLate(i, c.mark.Expired); err != nil {
			return err
		}
	}
	return nil
}

func (c *combiner) write(bucket int64, key, value []byte) {
	if bucket != nowhere {
		c.router.put(bucket, key, value)
	}
}
