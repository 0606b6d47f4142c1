package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
)

// output is where a flow ends: in a sink, or in a program's own actions.
type output struct {
	name string
	ancestry
	action     func(*Batch) *rdd.Action[written]
	schema     record.Schema
	sink       connector.Sink
	properties connector.SinkProperties // of the sink, if there is one
	meaning    Meaning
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

// outputsAfter returns the outputs that an operator feeds, including those without a sink.
func (p *Pipeline) outputsAfter(op *operator) []*output {
	return slices.DeleteFunc(slices.Clone(p.outputs), func(o *output) bool { return !slices.Contains(o.operators, op) })
}

func outputNames(outputs []*output) (names []string) {
	for _, o := range outputs {
		names = append(names, o.name)
	}
	return names
}

// Write sends a flow to a sink. The name identifies the output's markers in the
// sink, and is unique in the pipeline.
func Write(flow *Flow[*record.Batch], name string, schema record.Schema, sink connector.Sink) {
	writeTo(flow, name, schema, sink, false)
}

// WriteChanges is Write to a sink that replaces rows by key. A row with a negative weight deletes the one that has its key.
func WriteChanges(flow *Flow[*record.Batch], name string, schema record.Schema, sink connector.Sink) {
	writeTo(flow, name, schema, sink, true)
}

func writeTo(flow *Flow[*record.Batch], name string, schema record.Schema, sink connector.Sink, deletes bool) {
	p := Named(flow, schema).pipeline
	corrects := slices.ContainsFunc(flow.operators, func(op *operator) bool { return op.Revises && op.Lateness > 0 }) &&
		!slices.ContainsFunc(flow.operators, func(op *operator) bool { return op.RetractsRevised })
	o := &output{name: name, ancestry: flow.ancestry, schema: schema, sink: sink, properties: sink.Properties(schema), deletes: deletes}
	o.meaning.Key = o.properties.Key
	if corrects && !o.properties.Upserts {
		p.Fail(fmt.Errorf("with an allowed lateness a window is written again when a late row corrects it, "+
			"so %s must replace rows by key; give it a key of the window and the grouping columns", name))
	}
	if p.options.Redirect != nil {
		o.sink, o.redirected = p.options.Redirect(name), true
		o.properties = o.sink.Properties(schema)
	}
	o.action = func(b *Batch) *rdd.Action[written] {
		var rows *rdd.RDD[*record.Batch]
		if o.canRefill() && slices.Contains(b.plan.Refill, name) {
			rows = whole(flow, b)
		} else {
			rows = flow.at(b)
		}
		if c, ok := b.plan.Corrections[name]; ok {
			rows = o.corrected(b, c, rows)
		}
		return o.write(b, rows)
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
	return connector.Output{Pipeline: run.Pipeline, Name: o.name, Epoch: run.Epoch, Schema: o.schema, Deletes: o.deletes, OnlyChanges: o.netted}
}

// write returns the action that writes the rows of r, and deletes those that are retracted.
func (o *output) write(b *Batch, r *rdd.RDD[*record.Batch]) *rdd.Action[written] {
	return rdd.NewAction(r, "write "+o.name, func(t *rdd.Task, in rdd.Partition[*record.Batch]) (result written, err error) {
		var signs bySign
		put := func(w connector.Writer, changes *record.Batch) error {
			rows, retracted := signs.split(changes, o.schema)
			if retracted != nil {
				if err := o.delete(w, retracted); err != nil || rows == nil {
					return err
				}
			}
			result.Rows += int64(rows.Len)
			rows.Origin.MarkUsed()
			if b.plan.Sample && result.Sample == nil {
				result.Sample = sample(o.schema, rows)
			}
			if o.deletes && rows.Origin.Known() {
				return o.replace(w, rows)
			}
			return o.writeRows(w, rows)
		}
		sink := o.sink
		if b.published {
			sink = published{}
		}
		result.Receipt, err = WritePartition(t, sink, o.describe(b.identity), b.plan.Batch, in, put)
		return result, err
	})
}

// bySign splits batches of changes into additions and retractions, and reuses its memory.
type bySign struct {
	rows    [2][]int32
	batches [2]*record.Batch
}

// split returns the rows that are added and those that are retracted. Either is nil if there are none.
func (s *bySign) split(changes *record.Batch, schema record.Schema) (added, retracted *record.Batch) {
	s.rows[0], s.rows[1] = s.rows[0][:0], s.rows[1][:0]
	for row, weight := range changes.Weights {
		sign := uint64(weight) >> 63
		s.rows[sign] = append(s.rows[sign], int32(row))
	}
	if len(s.rows[1]) == 0 {
		return changes, nil
	}
	if len(s.rows[0]) == 0 {
		return nil, changes
	}
	for i, rows := range s.rows {
		if s.batches[i] == nil {
			s.batches[i] = record.NewBatch(schema)
		}
		s.batches[i].Take(changes, rows)
	}
	return s.batches[0], s.batches[1]
}

// WritePartition makes one attempt to write a task's partition of a batch to a sink, and returns the receipt for the commit. It
// passes each chunk that has rows to put, which may simply be connector.Writer.Write. An attempt that fails or panics is
// aborted.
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

// replace upserts rows. If the sink refuses a row, its key is deleted, since the key's old row would otherwise stay.
func (o *output) replace(w connector.Writer, rows *record.Batch) error {
	raw := rows.Origin.Raw
	earlier := len(raw.Rejections)
	if err := o.writeRows(w, rows); err != nil || len(raw.Rejections) == earlier {
		return err
	}
	var refused []int32
	for row, index := range rows.Origin.Index {
		if slices.ContainsFunc(raw.Rejections[earlier:], func(r record.Rejection) bool { return r.Index == int(index) }) {
			refused = append(refused, int32(row))
		}
	}
	gone := record.NewBatch(o.schema)
	gone.Take(rows, refused)
	return o.delete(w, gone)
}

// delete removes rows from the sink by their keys. In a dry run, a sink that cannot delete ignores them.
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

// corrected returns the rows that a sink gets in the first batch after a rebuild or a rewind: the corrections, merged with that
// batch's own rows.
func (o *output) corrected(b *Batch, c ledger.Correction, own *rdd.RDD[*record.Batch]) *rdd.RDD[*record.Batch] {
	merged := o.outline().Table().Merge(b.store, c, own, b.Partitions())
	if o.netted && !o.properties.PublishesAtCommit { // its readers must not see a part of the batch
		merged = rdd.Coalesce(merged, 1)
	}
	return rejectableAs(b, "the rebuild of "+o.name, func(other *output) bool { return other == o }, o.schema, merged)
}
