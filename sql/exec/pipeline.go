package exec

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/expr"
	"github.com/streamd/streamd/sql/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/operators"
)

// Output is one INSERT of a pipeline.
type Output struct {
	syntax.Pos
	Name string
	Plan plan.Node // optimised
	Mode operators.Mode
	Sink stream.Sink
}

type flow = stream.Flow[*record.Batch]

// Declare adds outputs to a pipeline. If one cannot run as a stream, a
// [*syntax.Error] says why. Those of one name share the first one's sink.
func Declare(p *stream.Pipeline, outputs []Output) (err error) {
	defer syntax.Catch(&err)
	for _, o := range outputs {
		checkOutput(o)
	}
	d := &declarer{
		pipeline: p, names: nameStates(outputs),
		aggregates: map[string]*flow{}, lookups: map[string]*stream.Lookup[*joinTable]{},
	}
	for i, o := range outputs {
		if slices.ContainsFunc(outputs[:i], func(other Output) bool { return other.Name == o.Name }) {
			continue
		}
		var flows []*flow
		for _, same := range outputs[i:] {
			if same.Name == o.Name {
				flows = append(flows, d.flow(same.Plan, same.Mode))
			}
		}
		stream.Write(concat(flows), o.Name, expr.Schema(o.Plan.Columns()), o.Sink)
	}
	return nil
}

type declarer struct {
	pipeline   *stream.Pipeline
	names      map[string]string // of the state of each aggregate, by its computation
	aggregates map[string]*flow  // by computation
	lookups    map[string]*stream.Lookup[*joinTable]
	operators  uint64
}

func concat(flows []*flow) *flow {
	if len(flows) == 1 {
		return flows[0]
	}
	return stream.Concat(flows[0], flows[1:]...)
}

// environment returns what a new operator's expressions see in each batch. It all comes from the logged plan.
func (d *declarer) environment() func(*stream.Batch) expr.Env {
	d.operators++
	operator := d.operators
	return func(b *stream.Batch) expr.Env {
		now := b.Time().UnixMicro()
		return expr.Env{Now: now, Seed: uint64(now)<<12 ^ operator, Batch: b.Number()}
	}
}

func (d *declarer) derive(in *flow, n plan.Node, run func(*stream.Batch) task) *flow {
	name, env := plan.Describe(n), d.environment()
	return stream.Derive(in, func(b *stream.Batch, r *Rows) *Rows { return transform(r, name, env(b), run(b)) })
}

func (d *declarer) flow(n plan.Node, mode operators.Mode) *flow {
	return stream.Named(d.unnamed(n, mode), uniquely(expr.Schema(n.Columns())))
}

// uniquely numbers the columns that have the name of an earlier one.
func uniquely(s record.Schema) record.Schema {
	for i, f := range s {
		for n := 2; s[:i].Index(s[i].Name) >= 0; n++ {
			s[i].Name = fmt.Sprint(f.Name, "_", n)
		}
	}
	return s
}

func (d *declarer) unnamed(n plan.Node, mode operators.Mode) *flow {
	switch n := n.(type) {
	case *plan.Scan:
		return stream.Read(d.pipeline, input(n))
	case *plan.Watermark:
		return d.watermark(n)
	case *plan.Join:
		return d.lookup(n, mode)
	case *plan.Union:
		var flows []*flow
		for _, part := range n.Parts {
			flows = append(flows, d.flow(part, mode))
		}
		return concat(flows)
	case *plan.Aggregate:
		id := computation(n, mode)
		if d.aggregates[id] == nil {
			a := newAggregation(n)
			a.Mode = mode
			d.aggregates[id] = stream.Stateful(d.flow(n.Input, operators.Append), d.names[id], a, stream.View{Columns: uniquely(expr.Schema(n.Columns())), Read: a.Scan})
		}
		return d.aggregates[id]
	}
	op, from := rowwise(n)
	return d.derive(d.flow(from, mode), n, func(*stream.Batch) task { return op.task })
}

func input(n *plan.Scan) stream.Input[*record.Batch] {
	source, err := n.Table.Source()
	if err != nil {
		syntax.Failf(n.Pos, "%w", err)
	}
	return stream.Input[*record.Batch]{
		Name: strings.ToLower(n.Table.Name), Source: source, Columns: expr.Schema(n.Out),
		Convert: func(*stream.Batch, stream.Admit) func(*record.Batch) (*record.Batch, error) {
			return func(b *record.Batch) (*record.Batch, error) { return b, nil }
		},
	}
}

// watermark reads a table, and computes the event time as part of the reading.
func (d *declarer) watermark(n *plan.Watermark) *flow {
	var projections []operator
	beneath, columns := n.Input, n.Columns()
	for p, ok := beneath.(*plan.Project); ok; p, ok = beneath.(*plan.Project) {
		projections, beneath = append(projections, project(p)), p.Input
	}
	in, environment, time := input(beneath.(*plan.Scan)), d.environment(), slices.Index(columns, n.Time)
	in.EventTime = &stream.EventTime{Name: plan.MeaningsOf(n)[n.Time], Delay: n.Delay}
	in.Convert = func(batch *stream.Batch, admit stream.Admit) func(*record.Batch) (*record.Batch, error) {
		var out *record.Batch
		admitted := newPicker(columns, columns)
		first := func(b *record.Batch) error { //nolint:unparam // it is a push
			keep, all := admit(b.Columns[time], b.Origin)
			if out = b; !all {
				out = admitted.pick(b, keep)
			}
			return nil
		}
		for _, op := range projections {
			first = op(environment(batch), first)
		}
		return func(b *record.Batch) (*record.Batch, error) {
			err := first(b)
			return out, err
		}
	}
	return stream.Read(d.pipeline, in)
}

// maxLookupBytes bounds a table that a stream is joined to, which every process holds.
const maxLookupBytes = 1 << 30

func (d *declarer) lookup(n *plan.Join, mode operators.Mode) *flow {
	if !plan.IsStream(n.Left) {
		n = flipped(n)
	}
	j := newHashJoin(n)
	keyed, keys := plan.Extend(n.Right, j.rightKeys...)
	identity := fmt.Sprint(plan.Fingerprint(keyed), positions(keys, keyed.Columns()), j.nullsMatch)
	name := fmt.Sprintf("%s-%016x", strings.Join(tablesOf(n.Right, false), "-"), xxh3.HashString(identity))
	if d.lookups[name] == nil {
		d.lookups[name] = stream.NewLookup(d.pipeline, name,
			func(ctx context.Context, rc *rdd.Context) ([]byte, error) { return load(ctx, rc, n.Right) },
			func(encoded []byte) (*joinTable, error) { return j.build(decoding(n.Right.Columns(), encoded)) })
	}
	lookup := d.lookups[name]
	return d.derive(d.flow(n.Left, mode), n, func(b *stream.Batch) task {
		return func(t *rdd.Task, env expr.Env, in partition, next push) error {
			table, err := lookup.At(t, b)
			if err != nil {
				return err
			}
			return j.run(table, env, in, next)
		}
	})
}

func load(ctx context.Context, rc *rdd.Context, n plan.Node) ([]byte, error) {
	q, err := NewQuery(rc)
	if err != nil {
		return nil, err
	}
	defer q.Close()
	r, err := q.Build(ctx, n)
	if err != nil {
		return nil, err
	}
	encoded, whole, err := collect(ctx, r, maxLookupBytes)
	if err == nil && !whole {
		err = fmt.Errorf("a table that a stream is joined to is larger than the limit of %d GiB", maxLookupBytes>>30)
	}
	return encoded, err
}

// tablesOf names the tables that n reads as streams, or else those that it reads at once.
func tablesOf(n plan.Node, streams bool) (names []string) {
	for _, s := range plan.Scans(n) {
		if s.Stream == streams {
			names = append(names, strings.ToLower(s.Table.Name))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// computation is the same for aggregates that can share one operator.
func computation(n *plan.Aggregate, mode operators.Mode) string {
	return fmt.Sprint(mode, plan.Fingerprint(n))
}

// nameStates names each aggregate's state by its source tables and its keys. The
// stream adds its window. Where that leaves a tie, each also takes its sink's name.
func nameStates(outputs []Output) map[string]string {
	type state struct {
		syntax.Pos
		computation, name, window, sink string
	}
	var states []state
	var visit func(n plan.Node, mode operators.Mode, sink string)
	visit = func(n plan.Node, mode operators.Mode, sink string) {
		if a, ok := n.(*plan.Aggregate); ok && plan.IsStream(a) {
			s := state{Pos: a.Pos, computation: computation(a, mode), name: strings.Join(tablesOf(a, true), " and "), sink: sink}
			meanings, joint := plan.MeaningsOf(a.Input), " by "
			for _, key := range meanings.Sorted(a.Keys) {
				s.name, joint = s.name+joint+meanings[key], ", "
			}
			if a.Window != nil {
				s.name += " at " + meanings.Of(a.Window.Call.Args[0])
				s.window = fmt.Sprint(newAggregation(a).Window, mode == operators.Complete)
			}
			states, mode = append(states, s), operators.Append
		}
		for _, input := range plan.Inputs(n) {
			visit(input, mode, sink)
		}
	}
	for _, o := range outputs {
		visit(o.Plan, o.Mode, o.Name)
	}
	slices.SortStableFunc(states, func(a, b state) int { return strings.Compare(a.sink, b.sink) })
	names := map[string]string{}
	for _, s := range states {
		name := s.name
		for _, other := range states {
			if other.name != s.name || other.window != s.window || other.computation == s.computation {
				continue
			}
			if name = s.name + " for " + s.sink; other.sink == s.sink {
				syntax.Failf(other.Pos, "two aggregates that feed %s group the same tables by the same keys, so their state cannot be told apart; "+
					"make them one, with FILTER (WHERE ...) on each aggregate, or write them to different tables", s.sink)
			}
		}
		if names[s.computation] == "" {
			names[s.computation] = name
		}
	}
	return names
}
