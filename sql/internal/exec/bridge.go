package exec

import (
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/engine"
)

// Flow is [Declare] for one output that has no sink: it returns the rows.
func Flow(p *engine.Pipeline, o Output) (_ *engine.Flow[*record.Batch], err error) {
	defer syntax.Catch(&err)
	d := newDeclarer(p)
	if retractsAny([]Output{o}) {
		syntax.Failf(o.Pos, "a row of this query's result can change or go, and a stream of values cannot take a row back; write it to a sink")
	}
	s := d.output(o)
	d.breakTies()
	return s.flow(), nil
}

// scan follows a table, or a stream that the program has declared.
func (d *declarer) scan(n *plan.Scan) (s stage) {
	t := n.Table
	if n.Changes != nil {
		return d.changingScan(n)
	}
	if t.Flow == nil {
		return stage{declare: func() *flow { return engine.Read(d.pipeline, input(n)) }}
	}
	for _, c := range n.Out {
		if t.Timed && c.Name == stream.EventTimeColumn {
			s.clocks = clocks{c: {of: c}}
		}
	}
	s.declare = func() *flow {
		return engine.Derive(t.Flow, func(_ *engine.Batch, all *Rows) *Rows { return scanned(n, all) })
	}
	return s
}
