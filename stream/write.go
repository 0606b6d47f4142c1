package stream

import (
	"fmt"
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
)

type output struct {
	name   string
	schema record.Schema
	flow   *Flow[*record.Batch]
	sink   Sink
}

// Write sends a flow to a sink. The name identifies the output's markers in the
// sink, and is unique in the pipeline.
func Write(flow *Flow[*record.Batch], name string, schema record.Schema, sink Sink) {
	p := flow.pipeline
	if slices.ContainsFunc(p.outputs, func(o *output) bool { return o.name == name }) {
		p.fail(fmt.Errorf("two outputs are named %q", name))
	}
	if p.options.Redirect != nil {
		sink = p.options.Redirect(name)
	}
	p.outputs = append(p.outputs, &output{name, schema, flow, sink})
}

// written is the result of one partition of an output.
type written struct {
	Rows    int64
	Receipt []byte
}

func (o *output) describe(run identity) Output {
	return Output{Pipeline: run.Pipeline, Name: o.name, Epoch: run.Epoch, Schema: o.schema}
}

func (o *output) action(b *Batch) *rdd.Action[written] {
	return rdd.NewAction(o.flow.at(b), "write "+o.name, func(t *rdd.Task, in rdd.Partition[*record.Batch]) (result written, err error) {
		var w Writer = published{}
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
			if result.Rows += int64(rows.Len); rows.Len == 0 {
				return nil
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

// published stands in for the sink in the replay of a batch that it already has.
type published struct{}

func (published) Write(*record.Batch) error { return nil }
func (published) Finish() ([]byte, error)   { return nil, nil }
func (published) Abort()                    {}
