package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// output is where a flow ends: in a sink, or in a program's own actions.
type output struct {
	name string
	ancestry
	action     func(*Batch) *rdd.Action[written]
	schema     record.Schema
	sink       connector.Sink
	properties connector.SinkProperties // of the sink, if there is one
	deletes    bool
	redirected bool // the sink stands in for the declared one, as in a dry run
}

func (p *Pipeline) addOutput(o *output) {
	if slices.ContainsFunc(p.outputs, func(other *output) bool { return other.name == o.name }) {
		p.Fail(fmt.Errorf("two outputs are named %q", o.name))
	}
	p.outputs = append(p.outputs, o)
}

func (p *Pipeline) sinks() []*output {
	return slices.DeleteFunc(slices.Clone(p.outputs), func(o *output) bool { return o.sink == nil })
}

// Write sends a flow to a sink. The name identifies the output's markers in the
// sink, and is unique in the pipeline.
func Write(flow *Flow[*record.Batch], name string, schema record.Schema, sink connector.Sink) {
	WriteAndDelete(flow, nil, name, schema, sink)
}

// WriteAndDelete is Write to a sink that replaces rows by key. It also deletes from the sink the rows
// that have the keys of those in deletions, unless that is nil.
func WriteAndDelete(flow, deletions *Flow[*record.Batch], name string, schema record.Schema, sink connector.Sink) {
	p := Named(flow, schema).pipeline
	corrects := slices.ContainsFunc(flow.operators, func(op *operator) bool { return op.Lateness > 0 })
	o := &output{name: name, ancestry: flow.ancestry, schema: schema, sink: sink, properties: sink.Properties(schema), deletes: deletions != nil}
	if corrects && !o.properties.Upserts {
		p.Fail(fmt.Errorf("with an allowed lateness a window is written again when a late row corrects it, "+
			"so %s must replace rows by key; give it a key of the window and the grouping columns", name))
	}
	if p.options.Redirect != nil {
		o.sink, o.redirected = p.options.Redirect(name), true
		o.properties = o.sink.Properties(schema)
	}
	o.action = func(b *Batch) *rdd.Action[written] {
		rows := flow.at(b)
		if deletions == nil {
			return o.write(b, rows, rows.Partitions())
		}
		return o.write(b, rdd.Union(rows, deletions.at(b)), rows.Partitions())
	}
	if deletions != nil {
		o.operators = slices.Concat(o.operators, Named(deletions, schema).operators)
	}
	p.addOutput(o)
}

// written is the result of one partition of an output.
type written struct {
	Rows    int64
	Receipt []byte
	Sample  []string
}

func (o *output) describe(run identity) connector.Output {
	return connector.Output{Pipeline: run.Pipeline, Name: o.name, Epoch: run.Epoch, Schema: o.schema, Deletes: o.deletes}
}

// write returns the action that writes the rows of the first so many partitions of r, and deletes those of the others.
func (o *output) write(b *Batch, r *rdd.RDD[*record.Batch], writing int) *rdd.Action[written] {
	return rdd.NewAction(r, "write "+o.name, func(t *rdd.Task, in rdd.Partition[*record.Batch]) (result written, err error) {
		put := func(w connector.Writer, rows *record.Batch) error {
			if t.Partition() >= writing {
				return o.delete(w, rows)
			}
			result.Rows += int64(rows.Len)
			rows.Origin.MarkUsed()
			if b.plan.Sample && result.Sample == nil {
				result.Sample = sample(o.schema, rows)
			}
			return w.Write(rows)
		}
		sink := o.sink
		if b.published {
			sink = published{}
		}
		result.Receipt, err = WritePartition(t, sink, o.describe(b.identity), b.plan.Batch, in, put)
		return result, err
	})
}

// WritePartition makes one attempt to write a task's partition of a batch to a sink, and returns the receipt for
// the commit. It calls put, such as connector.Writer.Write, with each chunk that has rows. An attempt that fails
// or panics is aborted.
func WritePartition(t *rdd.Task, sink connector.Sink, out connector.Output, batch int64,
	in rdd.Partition[*record.Batch], put func(connector.Writer, *record.Batch) error,
) (receipt []byte, err error) {
	w, err := sink.Begin(t.Context(), out, batch, t.Partition())
	if err != nil {
		return nil, err
	}
	finished := false
	defer func() {
		if !finished {
			w.Abort()
		}
	}()
	err = in.Each(func(rows *record.Batch) error {
		if rows.Len == 0 {
			return nil
		}
		return put(w, rows)
	})
	if err != nil {
		return nil, err
	}
	receipt, err = w.Finish()
	finished = err == nil
	return receipt, err
}

// delete removes rows from the sink by their keys. The console of a dry run need not be able to.
func (o *output) delete(w connector.Writer, rows *record.Batch) error {
	deleter, ok := w.(connector.Deleter)
	switch {
	case ok:
		return deleter.Delete(rows)
	case o.redirected:
		return nil
	}
	return fmt.Errorf("a row has left the result, but the sink %s cannot delete rows, so it would keep that one; "+
		"give its Writer a Delete method (connector.Deleter), or write to another sink", o.name)
}

// published stands in for the sink, and for its writers, in the replay of a batch that the sink already has.
type published struct{ connector.Sink }

func (p published) Begin(context.Context, connector.Output, int64, int) (connector.Writer, error) {
	return p, nil
}
func (published) Write(*record.Batch) error  { return nil }
func (published) Delete(*record.Batch) error { return nil }
func (published) Finish() ([]byte, error)    { return nil, nil }
func (published) Abort()                     {}
