package operators

import (
	"bytes"
	"context"
	"iter"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
)

// frames gives an operator's encoded results.
type frames = iter.Seq2[[]byte, error]

// A resultSet is the entries of some frames. If mask is not nil, it has a bit for each entry, and only
// the entries whose bits are set are results.
type resultSet struct {
	frames frames
	mask   []uint64
}

func (s resultSet) has(entry int) bool { return s.mask == nil || s.mask[entry/64]>>(entry%64)&1 == 1 }

func framesOf(all [][]byte) frames {
	return func(yield func([]byte, error) bool) {
		for _, frame := range all {
			if !yield(frame, nil) {
				return
			}
		}
	}
}

// collector gathers the results of one task. A join, or a window that closes, can give far more than fits in memory,
// so results are kept as map output is: on disk once their share of memory is used up.
type collector struct {
	task *rdd.Task // nil if the results are few, and stay in memory
	// byBucket sorts the results between two flushes by bucket. The reducer must then flush only where each key's
	// later results have later buckets. Without byBucket, results stay in the order of put.
	byBucket bool

	pending byBucket
	size    int // of the pending results
	frame   state.Writer
	output  *shuffle.Output
	kept    [][]byte

	mask               []uint64 // a bit for each offered entry, set if it is a result
	offered, lastOffer int      // how many entries have been offered, and how many of them before the last offer
}

// Results are stored in frames of about resultFrame bytes. Results that are sorted by bucket wait until they take mostPending bytes.
const resultFrame, mostPending = 64 << 10, 512 << 10

func (c *collector) put(bucket int64, key, value []byte) {
	if c.byBucket {
		c.pending.put(bucket, key, value)
		c.size += 3 + len(key) + len(value)
	} else {
		c.add(bucket, key, value)
	}
}

func (c *collector) add(bucket int64, key, value []byte) {
	c.frame.Put(bucket, key, value)
	if len(c.frame.Frame()) >= resultFrame {
		c.endFrame()
	}
}

func (c *collector) endFrame() {
	frame := c.frame.Frame()
	switch {
	case len(frame) == 0:
	case c.task == nil:
		c.kept = append(c.kept, bytes.Clone(frame))
	default:
		c.opened().Add(0, frame)
	}
	c.frame.Reset()
}

func (c *collector) opened() *shuffle.Output {
	if c.output == nil {
		c.output = shuffle.NewOutput(1, c.task.Memory().Output(), &c.task.Memory().Scratch)
	}
	return c.output
}

// offer takes some frames from the shuffle, which hold so many entries. The reducer then calls forward for each entry that is a result, so
// wide rows are not copied. A collector that is offered frames must have a task, and must get no results by put.
func (c *collector) offer(frames [][]byte, entries int) {
	for _, frame := range frames {
		c.opened().Share(0, frame)
	}
	c.lastOffer, c.offered = c.offered, c.offered+entries
	c.mask = append(c.mask, make([]uint64, (c.offered+63)/64-len(c.mask))...)
}

// forward makes a result of one of the entries that were last offered.
func (c *collector) forward(entry int) {
	entry += c.lastOffer
	c.mask[entry/64] |= 1 << (entry % 64)
}

// flushIfFull passes on the results that wait to be sorted, once they are many.
func (c *collector) flushIfFull() {
	if c.size >= mostPending {
		c.flush()
	}
}

func (c *collector) flush() {
	for _, bucket := range c.pending.buckets() {
		pending := c.pending.writer(bucket)
		if len(c.frame.Frame())+len(pending.Frame()) < resultFrame {
			c.frame.Append(pending)
			continue
		}
		for e := range state.Entries(pending.Frame()) {
			c.add(bucket, e.Key, e.Value)
		}
	}
	c.endFrame()
	c.pending.reset()
	c.size = 0
}

func (c *collector) context() context.Context {
	if c.task == nil {
		return context.Background()
	}
	return c.task.Context()
}

// cancelled returns an error once the task is cancelled. Loops that may give a great many results for one key group call it.
func (c *collector) cancelled() error { return c.context().Err() }

// finish returns the results, and how many bytes they take.
func (c *collector) finish() (resultSet, int64, error) {
	c.flush()
	if c.output == nil {
		return resultSet{frames: framesOf(c.kept)}, 0, nil
	}
	return resultSet{c.output.Frames(0), c.mask}, c.output.Bytes(), c.output.Seal()
}

func (c *collector) discard() {
	if c.output != nil {
		c.output.Free()
	}
}

// A decoder turns a run of results into a chunk, which is valid until the next call.
type decoder[Out any] func(results []state.Entry) (Out, error)

func results[Out any](after *rdd.RDD[State], start func() decoder[Out]) *rdd.RDD[Out] {
	return rdd.Transform(after, "results", func(t *rdd.Task, in rdd.Partition[State], emit rdd.Emit[Out]) error {
		return in.Each(func(s State) error { return decodeAll(t.Context(), s.results, start, emit) })
	})
}

// decodeCollected decodes and emits the results of a collector that has no task.
func decodeCollected[Out any](c *collector, start func() decoder[Out], emit rdd.Emit[Out]) error {
	c.flush()
	return decodeAll(c.context(), resultSet{frames: framesOf(c.kept)}, start, emit)
}

// mostRunBytes makes the chunks of large results shorter, so that they stay in the processor's cache.
const mostRunBytes = 128 << 10

func decodeAll[Out any](ctx context.Context, results resultSet, start func() decoder[Out], emit rdd.Emit[Out]) error {
	var decode decoder[Out]
	var in state.Columns
	var run []state.Entry
	size, entries := 0, 0
	flush := func() error {
		if len(run) == 0 || ctx.Err() != nil {
			return ctx.Err()
		}
		if decode == nil {
			decode = start()
		}
		chunk, err := decode(run)
		if err != nil {
			return err
		}
		run, size = run[:0], 0
		return emit.One(chunk)
	}
	for frame, err := range results.frames {
		if err != nil {
			return err
		}
		in.Decode(frame)
		for i, bucket := range in.Buckets {
			entries++
			if !results.has(entries - 1) {
				continue
			}
			run = append(run, state.Entry{})
			e := &run[len(run)-1] // filled in place, since the processor is slow to copy a struct that it has just written
			e.Bucket, e.Key, e.Value = bucket, in.Keys.At(i), in.Values.At(i)
			size += len(e.Value)
			if len(run) < record.BatchRows && size < mostRunBytes {
				continue
			}
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}
