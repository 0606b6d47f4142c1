package stream

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// operator is a stateful operator, as the batch loop sees it.
type operator struct {
	id      string            // what it computes, which finds its state in a checkpoint
	layout  []string          // what its state holds for each key
	window  *windows.Tumbling // nil unless the watermark closes its windows
	revises bool              // a later result may replace an earlier one
	readers []*reader         // whose watermarks it follows

	state *rdd.RDD[operators.State] // as of the last batch that was built
}

// Aggregate returns the results of an aggregation whose state lasts from batch to
// batch. The name says which rows are grouped and by what, and with the window it
// finds the state after a restart or an edit. It is unique in the pipeline.
func Aggregate[In, Out any](in *Flow[In], name string, a *operators.Aggregation[In, Out]) *Flow[Out] {
	p, op := in.pipeline, &operator{id: name, layout: a.Layout(), readers: in.readers}
	op.revises = a.Window == nil || a.Mode != operators.Append
	if a.Window != nil {
		if err := a.Window.Check(); err != nil {
			p.fail(fmt.Errorf("%s: %w", name, err))
		} else {
			op.id += " in " + a.Window.String()
		}
	}
	if a.Closes() {
		op.window = a.Window
		if at := slices.IndexFunc(in.readers, func(r *reader) bool { return r.eventTime == nil }); at >= 0 {
			p.fail(fmt.Errorf("%s: the windows would never close, since %s has no watermark", name, in.readers[at].source))
		}
	} else if a.Window != nil {
		op.id += " that never close"
	}
	if slices.ContainsFunc(p.operators, func(other *operator) bool { return other.id == op.id }) {
		p.fail(fmt.Errorf("two operators are both %q, so their state cannot be told apart", op.id))
	}
	p.operators = append(p.operators, op)

	results := Derive(in, func(b *Batch, input *rdd.RDD[In]) *rdd.RDD[Out] {
		op.state = a.Step(op.state, input, b.plan.marksOf(op))
		b.states[op] = op.state
		return a.Results(witnessed(op.state))
	})
	results.ancestry = in.with(ancestry{operators: []*operator{op}})
	return results
}

// witnessed tells the driver the checksum of each partition's changes, by which
// a replay is compared with the first run.
func witnessed(r *rdd.RDD[operators.State]) *rdd.RDD[operators.State] {
	return rdd.New(r.Context(), "checksum", r.Partitions(), func(t *rdd.Task, p int, emit rdd.Emit[operators.State]) error {
		return r.Partition(t, p).Each(func(s operators.State) error {
			t.Note(scheduler.Part{Node: r.Node().ID, Partition: p}, binary.LittleEndian.AppendUint64(nil, s.Checksum()))
			return emit.One(s)
		})
	}, r.OneToOne())
}

// digest is a short name for some text, fit for a file name.
func digest(text string) string { return fmt.Sprintf("%016x", xxh3.HashString(text)) }
