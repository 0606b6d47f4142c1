package exec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/operators"
)

// Output is one INSERT of a pipeline.
type Output struct {
	syntax.Pos
	Name string
	Plan plan.Node // optimised
	Mode operators.Mode
	// Lateness is how long a closed window still takes rows.
	Lateness time.Duration
	Sink     connector.Sink
	Keyed    bool // the sink replaces rows by key
	// Place names the table or topic of a keyed sink, and that or the path of a sink of envelopes. It leaves out the server, whose address may change.
	Place string
	// Key has the positions of that key's columns, if they are known.
	Key []int
	// Unique says that streamd must check that the result has at most one row for each key of the sink.
	Unique bool
	// Replaces says that the user lets several rows of the result have one key.
	Replaces bool
	// Envelope says that the sink takes each change as a row of connector.Envelope. Key then only says which changes are updates.
	Envelope bool
	// ExpectsRevisions says that the user needs no warning if the sink gets a group's row again each time the group changes.
	ExpectsRevisions bool
	// Offline says that the pipeline will not run, and that little is known of the sink.
	Offline bool
}

func (o Output) demand() demand {
	return demand{at: o.Pos, sink: o.Name, mode: o.Mode, lateness: o.Lateness, mirrored: o.Keyed && o.Mode == operators.Append}
}

func (o Output) keyColumns() (key []*expr.Column) {
	for _, at := range o.Key {
		key = append(key, o.Plan.Columns()[at])
	}
	return key
}

type flow = engine.Flow[*record.Batch]

// Declare adds outputs to a pipeline. If one cannot run as a stream, a
// [*syntax.Error] says why. Those of one name share the first one's sink.
func Declare(p *engine.Pipeline, outputs []Output) (err error) {
	defer syntax.Catch(&err)
	d, outputs := newDeclarer(p), mendSeams(p, outputs)
	var writes []func()
	deletes := map[string]bool{}
	for i, o := range outputs {
		p.Context().Watch("INSERT INTO "+o.Name, definedCalls(o.Plan)...)
		toOtherSink := func(other Output) bool { return other.Name != o.Name }
		if !slices.ContainsFunc(outputs[:i], func(earlier Output) bool { return earlier.Name == o.Name }) {
			write, mayDelete := d.sink(slices.DeleteFunc(slices.Clone(outputs), toOtherSink))
			writes, deletes[o.Name] = append(writes, write), mayDelete
		}
	}
	p.NameExpressions(func(meaning string) (name string) {
		for _, o := range outputs {
			name = cmp.Or(name, plan.NameOf(o.Plan, meaning))
		}
		return name
	})
	checkOverlaps(outputs, deletes)
	checkKeysStay(p, outputs, deletes)
	d.breakTies()
	if d.retractsThroughGo {
		p.RetractsThroughGo()
	}
	for _, write := range writes {
		write()
	}
	return nil
}

// sink plans all the INSERTs into one sink. It returns the function that declares them, and whether they may delete rows.
func (d *declarer) sink(inserts []Output) (declare func(), deletes bool) {
	if retractsAny(inserts) {
		return d.writeChanges(inserts), true
	}
	var stages []stage
	meaning := meaningOf(inserts, inserts[0].keyColumns())
	for i, o := range inserts {
		if o.Envelope {
			inserts[i].Plan, inserts[i].Key = Created(o.Plan), nil
		}
		s := d.output(inserts[i])
		stages = append(stages, s)
		if s.revised && !o.Keyed && !o.Envelope && !o.ExpectsRevisions && o.Lateness == 0 {
			d.pipeline.Warn(fmt.Sprintf("the sink %q only appends, so it gets another row for a group in each batch that changes the group's running total; "+
				"for one row for each group, group by window(...) or write to a table with a key. To keep every row without this warning, "+
				"give the sink mode 'update'", o.Name))
		}
		deletes = deletes || o.Mode == operators.Complete && len(o.Key) > 0 && s.mayLose(o.keyColumns())
	}
	return func() {
		o, rows := inserts[0], concat(stages)
		if deletes {
			engine.WriteChanges(engine.Concat(rows, departures(rows, o)), o.Name, expr.Schema(o.Plan.Columns()), o.Sink)
		} else {
			engine.Write(rows, o.Name, expr.Schema(o.Plan.Columns()), o.Sink)
		}
		d.pipeline.Describe(meaning)
	}, deletes
}

// meaningOf describes all the INSERTs into one sink. Changes to an envelope are updates if they agree in the columns of updateKey.
func meaningOf(inserts []Output, updateKey []*expr.Column) engine.Meaning {
	o := inserts[0]
	m := engine.Meaning{Place: o.Place, Key: o.Key, Envelope: o.Envelope}
	for _, insert := range inserts {
		m.Digest += fmt.Sprint(insert.resultDigest(), insert.Mode, insert.Lateness)
		for _, scan := range plan.Scans(insert.Plan) {
			m.Digest += scan.Table.Decoding + scan.Table.Input
		}
		m.Volatile = m.Volatile || plan.Any(insert.Plan, func(n plan.Node) bool { return slices.ContainsFunc(plan.Reads(n), expr.IsVolatile) })
	}
	for at, column := range o.Plan.Columns() {
		// The rows of a stream that has no key are told apart by all their columns.
		if slices.Contains(updateKey, column) || updateKey == nil {
			m.UpdateKey = append(m.UpdateKey, at)
		}
	}
	return m
}

// declarer works in two steps. It first makes a stage for each node, which checks the query
// and leaves the pipeline alone. It then declares the stages' flows.
type declarer struct {
	pipeline  *engine.Pipeline
	stores    []*store
	lookups   map[string]*engine.Lookup[*joinTable]
	tables    map[*plan.Table]*heldTable
	operators uint64

	holdsAllColumns   bool // of changing tables
	retractsThroughGo bool // a function of sql.Define gets changing rows

	sharedFlows  map[sharedUse]*flow
	sharedTables map[*plan.Identity]string // the name of the lookup table that computes each shared plan
}

func newDeclarer(p *engine.Pipeline) *declarer {
	return &declarer{
		pipeline: p, lookups: map[string]*engine.Lookup[*joinTable]{},
		sharedFlows: map[sharedUse]*flow{}, sharedTables: map[*plan.Identity]string{},
	}
}

func concat(stages []stage) *flow {
	flows := make([]*flow, len(stages))
	for i, s := range stages {
		flows[i] = s.flow()
	}
	if len(flows) == 1 {
		return flows[0]
	}
	return engine.Concat(flows[0], flows[1:]...)
}

// environment returns what a new operator's expressions see in each batch. It all comes from the logged plan.
func (d *declarer) environment() func(*engine.Batch) expr.Env {
	d.operators++
	operator := d.operators
	return func(b *engine.Batch) expr.Env {
		now := b.Time().UnixMicro()
		return expr.Env{Now: now, Seed: uint64(now)<<12 ^ operator, Batch: b.Number()}
	}
}

func (d *declarer) derive(in *flow, n plan.Node, run func(*engine.Batch) task) *flow {
	name, env := plan.Describe(n), d.environment()
	return engine.Label(engine.Derive(in, func(b *engine.Batch, r *Rows) *Rows { return transform(r, name, env(b), run(b)) }), name)
}

func input(n *plan.Scan) engine.Input[*record.Batch] {
	source, err := n.Table.Source(true)
	if err != nil {
		syntax.Failf(n.Pos, "%w", err)
	}
	return engine.Input[*record.Batch]{
		Name: strings.ToLower(n.Table.Name), Source: source, Columns: n.Schema(),
		Convert: func(_ *engine.Batch, _ engine.Admit, next push) push { return next },
	}
}
