package exec

import (
	"fmt"
	"slices"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
)

// ForTerminal returns the output for a streaming query whose rows are printed, or the error that [Declare] would give
// for it. A terminal cannot take a row back, so it shows each change of a changing result.
func ForTerminal(at syntax.Pos, n plan.Node) (o Output, err error) {
	defer syntax.Catch(&err)
	o = Output{Pos: at, Name: "query", Plan: n}
	o.Envelope = retractsAny([]Output{o})
	if o.Envelope {
		new(declarer).writeChanges([]Output{o})
	}
	return o, nil
}

// retractsAny reports whether any of the INSERTs into one sink must retract rows to keep the sink equal to its result.
func retractsAny(inserts []Output) bool {
	for _, o := range inserts {
		if !plan.IsStream(o.Plan) {
			syntax.Failf(o.Pos, "this INSERT reads no stream; put STREAM before the table to follow, or run it once with streamd sql")
		}
	}
	return slices.ContainsFunc(inserts, func(o Output) bool {
		want := o.demand()
		want.changes = o.Envelope
		o.Plan, _ = withoutStamps(o.Plan)
		s := new(declarer).stage(o.Plan, want)
		return s.changes || s.lapses
	})
}

// ranksByClock reports whether a node is Flink's way to drop duplicates: the first row by processing time.
func ranksByClock(n plan.Node) bool {
	over, ok := n.(*plan.Over)
	return ok && over.Top == 1 && len(over.Order) > 0 && !over.Order[0].Descending && isNow(over.Order[0].Column, over.Input)
}

// writeChanges returns the function that declares the writing of a changing result. The INSERTs are all those into one sink.
func (d *declarer) writeChanges(inserts []Output) (declare func()) {
	o := inserts[0]
	stamps := changingPlan(&o, inserts)
	want := o.demand()
	want.changes = true
	s := d.stage(o.Plan, want)
	unique := isUnique(o.Plan, o.keyColumns())
	o.Unique = !unique && !o.Replaces && !o.Envelope && !o.Offline
	o.checkStage(s)
	if !o.Envelope && (!o.Keyed || len(o.Key) == 0) && !o.Offline {
		if plan.Any(o.Plan, ranksByClock) {
			syntax.Failf(o.Pos, "a row_number in the order of current_timestamp() gives a result that can change, and %s cannot take a row back; "+
				"to keep the first row that arrives for each key, write SELECT DISTINCT ON (key)", o.Name)
		}
		syntax.Failf(o.Pos, "a row of this query's result can change or go, and %[1]s cannot take a row back; "+
			"add envelope 'debezium' to the OPTIONS of %[1]s to write each change, or write to a table that has a PRIMARY KEY", o.Name)
	}
	if nullable, ok := isFullJoinKey(o.Plan, expr.Of(o.keyColumns())); o.Unique && ok && nullable != nil {
		syntax.Failf(o.Pos, "both sides of the FULL JOIN may have a row in which %[1]s is null; those rows do not match, so they would have the same key in %[2]s. "+
			"Filter one side with WHERE %[1]s IS NOT NULL, or join with <=>, which matches nulls", nullable.Name, o.Name)
	}
	if o.Unique && !isGrouped(o.Plan) {
		syntax.Failf(o.Pos, "several rows of this query's result may have the same key, and %s has room for just one; add to its key the columns that tell "+
			"them apart, or choose one with row_number(). If the key is right, or any one of those rows will do, give the sink on_conflict 'replace'", o.Name)
	}
	key := o.keyColumns()
	switch {
	case o.Envelope && len(key) == 0:
		key = smallestKey(o.Plan)
	case !o.Envelope && !unique:
		// The sink has room for only one of the rows with a key. When that one goes, another takes its place.
		s = d.changingDistinct(&plan.Distinct{Pos: o.Pos, Input: o.Plan, Keys: key}, s, want)
	}
	return func() {
		d.pipeline.DescribeResult(o.Name, o.resultDigest())
		defer d.pipeline.Describe(meaningOf([]Output{o}, key))
		if o.Envelope {
			schema := connector.Envelope(expr.Schema(o.Plan.Columns()))
			engine.Write(net(s, key, o.Sink.Properties(schema), envelopeDecoder), o.Name, schema, o.Sink)
			return
		}
		schema := expr.Schema(o.Plan.Columns())
		changes := net(s, key, o.Sink.Properties(schema), upsertDecoder)
		if stamps != nil {
			changes = d.derive(changes, stamps, func(*engine.Batch) task { return project(stamps).task })
		}
		engine.WriteChanges(engine.Rejectable(changes, schema), o.Name, schema, o.Sink)
	}
}

// resultDigest changes with any edit after which the sink's rows would no longer be those of the result.
func (o Output) resultDigest() string {
	var stored string
	if !o.Envelope {
		stored = fmt.Sprint(o.Place, expr.Schema(o.Plan.Columns()).Names())
	}
	return ledger.Digest(fmt.Sprint(plan.Digest(o.Plan), o.Key, o.Envelope, stored))
}

// changingPlan sets o's plan to the union of several INSERTs. For a single INSERT, it removes the stamps
// (see withoutStamps), and returns the projection that adds them back, or nil.
func changingPlan(o *Output, inserts []Output) (stamps *plan.Project) {
	if len(inserts) > 1 {
		all := &plan.Union{Pos: o.Pos, Out: expr.NewColumns(expr.Schema(o.Plan.Columns()))}
		for _, insert := range inserts {
			all.Parts = append(all.Parts, insert.Plan)
		}
		o.Plan = all
		return nil
	}
	stripped, stamps := withoutStamps(o.Plan)
	inKey := func(at int) bool { return expr.IsVolatile(stamps.Exprs[at]) }
	if stamps == nil || o.Envelope || slices.ContainsFunc(o.Key, inKey) {
		return nil
	}
	o.Plan = stripped
	return stamps
}

// withoutStamps puts null in each stamp of a result. A stamp is a column that depends only on the clock or on chance, such as
// current_timestamp() AS updated. It also returns the projection that fills the stamps in, or nil if there are none.
func withoutStamps(n plan.Node) (plan.Node, *plan.Project) {
	out := n.Columns()
	base, exprs := n, expr.Of(out)
	isLarge := func(e expr.Expr) bool { return expr.Larger(e, maxKeyPart) }
	for p, ok := base.(*plan.Project); ok && !slices.ContainsFunc(exprs, isLarge); p, ok = base.(*plan.Project) {
		for i, e := range exprs {
			exprs[i] = expr.Substitute(e, p.Out, p.Exprs)
		}
		base = p.Input
	}
	stripped := &plan.Project{Input: base, Out: out, Exprs: exprs}
	stamps, found := &plan.Project{Input: stripped, Out: expr.NewColumns(expr.Schema(out)), Exprs: expr.Of(out)}, false
	for i, e := range exprs {
		if expr.IsVolatile(e) && expr.Within(e, nil) {
			stamps.Exprs[i], exprs[i], found = e, expr.Null(e.Type()), true
		}
	}
	if !found {
		return n, nil
	}
	return stripped, stamps
}

type updateDecoder = func(before, after [][]byte) (*record.Batch, error)

// net returns a batch's net changes by key. A sink that publishes each partition by itself gets them all in one,
// so that its readers never see a part of a batch.
func net(s stage, key []*expr.Column, sink connector.SinkProperties, decoder func([]*expr.Column) updateDecoder) *flow {
	columns := s.Columns()
	format := &rowFormat{input: columns, keys: expr.Of(key), values: columns}
	op := &operators.Net[*record.Batch, *record.Batch]{NewEncoder: format.changeEncoder(), NewDecoder: func() updateDecoder { return decoder(columns) }}
	return engine.NetChanges(s.flow(), op, !sink.PublishesAtCommit)
}

// upsertDecoder gives each key's new row, or retracts its old one if it has no other.
func upsertDecoder(columns []*expr.Column) updateDecoder {
	decode := changeDecoder(columns, columns)()
	var weights []int64
	return func(before, after [][]byte) (*record.Batch, error) {
		weights = weights[:0]
		for i := range after {
			weights = append(weights, 1)
			if after[i] == nil {
				after[i], weights[i] = before[i], -1
			}
		}
		return decode(after, weights)
	}
}

// envelopeDecoder gives rows of connector.Envelope.
func envelopeDecoder(columns []*expr.Column) updateDecoder {
	out := record.NewBatch(connector.Envelope(expr.Schema(columns)))
	return func(before, after [][]byte) (*record.Batch, error) {
		out.Reset()
		for i := range after {
			keys.AppendEnvelope(out, before[i], after[i])
		}
		return out, nil
	}
}

// Created returns the rows of n as the events that create them, for a sink with an envelope.
func Created(n plan.Node) plan.Node {
	var fields []expr.Expr
	for _, c := range n.Columns() {
		fields = append(fields, expr.Text(c.Name), c)
	}
	out := expr.NewColumns(connector.Envelope(expr.Schema(n.Columns())))
	return &plan.Project{Input: n, Out: out, Exprs: []expr.Expr{expr.Text("c"), expr.Null(out[1].T), function.Must("named_struct", fields...)}}
}
