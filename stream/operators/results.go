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

func framesOf(all [][]byte) frames {
	return func(yield func([]byte, error) bool) {
		for _, frame := range all {
			if !yield(frame, nil) {
				return
			}
		}
	}
}

// collector takes the results of one task. A join, or a window that closes, can give far more than
// fits in memory, so they are kept as map output is: on disk once its share of memory is used up.
type collector struct {
	task *rdd.Task // nil if the results are few, and stay in memory
	// byBucket has the results between two flushes come out by rising bucket. The reducer then flushes only
	// where each key's later results have later buckets. Otherwise they are in the order of put.
	byBucket bool

	pending byBucket
	size    int // of the pending results
	frame   state.Writer
	output  *shuffle.Output
	kept    [][]byte
}

// Results are passed on in frames of about resultFrame bytes. Those that are sorted by bucket wait until they come to mostPending.
const resultFrame, mostPending = 64 << 10, 1 << 20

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
	switch frame := c.frame.Frame(); {
	case len(frame) == 0:
	case c.task == nil:
		c.kept = append(c.kept, bytes.Clone(frame))
	default:
		if c.output == nil {
			c.output = shuffle.NewOutput(1, c.task.Memory().Output(), &c.task.Memory().Scratch)
		}
		c.output.Add(0, frame)
	}
	c.frame.Reset()
}

// flushIfFull passes on the results that wait to be sorted, once they are many.
func (c *collector) flushIfFull() {
	if c.size >= mostPending {
		c.flush()
	}
}

func (c *collector) flush() {
	for _, bucket := range c.pending.buckets() {
		for r := state.Read(c.pending.frame(bucket)); r.Next(); {
			c.add(bucket, r.Key, r.Value)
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

// cancelled is for the loops that may give a great many results for one key group.
func (c *collector) cancelled() error { return c.context().Err() }

// finish returns the results, and how many bytes they take.
func (c *collector) finish() (frames, int64, error) {
	c.flush()
	if c.output == nil {
		return framesOf(c.kept), 0, nil
	}
	return c.output.Frames(0), c.output.Bytes(), c.output.Seal()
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

// decodeCollected gives the results that a collector with no task has.
func decodeCollected[Out any](c *collector, start func() decoder[Out], emit rdd.Emit[Out]) error {
	c.flush()
	return decodeAll(c.context(), framesOf(c.kept), start, emit)
}

// mostRunBytes makes the chunks of large results, such as sketches, shorter.
const mostRunBytes = 1 << 20

func decodeAll[Out any](ctx context.Context, results frames, start func() decoder[Out], emit rdd.Emit[Out]) error {
	var decode decoder[Out]
	var run []state.Entry
	size := 0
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
	for frame, err := range results {
		for r := state.Read(frame); err == nil && r.Next(); {
			run, size = append(run, r.Entry), size+len(r.Value)
			if len(run) == record.BatchRows || size >= mostRunBytes {
				err = flush()
			}
		}
		if err != nil {
			return err
		}
	}
	return flush()
}
