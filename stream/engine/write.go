package engine

import (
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
	action  func(*Batch) *rdd.Action[written]
	schema  record.Schema
	sink    connector.Sink
	deletes bool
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
	if corrects && !sink.Properties(schema).Upserts {
		p.Fail(fmt.Errorf("with an allowed lateness a window is written again when a late row corrects it, "+
			"so %s must replace rows by key; give it a key of the window and the grouping columns", name))
	}
	if p.options.Redirect != nil {
		sink = p.options.Redirect(name)
	}
	o := &output{name: name, ancestry: flow.ancestry, schema: schema, sink: sink, deletes: deletions != nil}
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

// write returns the action that writes the first partitions of r, and deletes the rows of the others.
func (o *output) write(b *Batch, r *rdd.RDD[*record.Batch], writing int) *rdd.Action[written] {
	return rdd.NewAction(r, "write "+o.name, func(t *rdd.Task, in rdd.Partition[*record.Batch]) (result written, err error) {
		var w connector.Writer = published{}
		if !b.published {
			if w, err = o.sink.Begin(t.Context(), o.describe(b.identity), b.plan.Batch, t.Partition()); err != nil {
				return result, err
			}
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
			if t.Partition() >= writing {
				return remove(w, rows)
			}
			result.Rows += int64(rows.Len)
			rows.Origin.MarkUsed()
			if b.plan.Sample && result.Sample == nil {
				result.Sample = sample(o.schema, rows)
			}
			return w.Write(rows)
		})
		if err == nil {
			result.Receipt, err = w.Finish()
			finished = err == nil
		}
		return result, err
	})
}

// remove leaves the rows in a sink that cannot delete, such as the console of a dry run.
func remove(w connector.Writer, rows *record.Batch) error {
	if d, ok := w.(connector.Deleter); ok {
		return d.Delete(rows)
	}
	return nil
}

// published stands in for the sink in the replay of a batch that it already has.
type published struct{}

func (published) Write(*record.Batch) error { return nil }
func (published) Finish() ([]byte, error)   { return nil, nil }
func (published) Abort()                    {}

// properties returns those of the output's sink, if it has one.
func (o *output) properties() connector.SinkProperties {
	if o.sink == nil {
		return connector.SinkProperties{}
	}
	return o.sink.Properties(o.schema)
}
