package exec

import (
	"context"
	"time"

	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/operators"
)

// shared gives every use of a shared plan the same RDD, and so the same random values. If its rows are few, they are computed only once.
func (q *Query) shared(ctx context.Context, n *plan.Shared) (*Rows, error) {
	if q.sharedRows[n.Identity] != nil {
		return q.sharedRows[n.Identity], nil
	}
	if q.sharedRows == nil {
		q.sharedRows = map[*plan.Identity]*Rows{}
	}
	s := &side{Node: n.Input}
	err := q.collect(ctx, s)
	q.sharedRows[n.Identity] = s.rows
	return s.rows, err
}

// sharedUse identifies the uses of a shared plan that can share one flow. The sink's options are part of it, since they change an aggregate's rows.
type sharedUse struct {
	*plan.Identity
	mode     operators.Mode
	lateness time.Duration
	changes  bool
}

// shared gives every use of a shared plan the same flow.
func (d *declarer) shared(n *plan.Shared, want demand) stage {
	want.timed = true // since any of the uses may need event times
	in := d.stage(n.Input, want)
	s, use := in, sharedUse{Identity: n.Identity}
	if plan.Any(n.Input, is[*plan.Aggregate]) {
		use.mode, use.lateness, use.changes = want.mode, want.lateness, want.changes
	}
	s.declare = func() *flow {
		if d.sharedFlows[use] == nil {
			d.sharedFlows[use] = in.flow()
		}
		return d.sharedFlows[use]
	}
	return s
}

// checkSharedTables refuses a shared plan that two lookups would each compute.
func (d *declarer) checkSharedTables(at syntax.Pos, table plan.Node, lookup string) {
	plan.Any(table, func(n plan.Node) bool {
		if s, ok := n.(*plan.Shared); ok {
			if other, used := d.sharedTables[s.Identity]; used && other != lookup {
				syntax.Failf(at, "a stream is joined to %s in two ways, and each would get other values from its rand or uuid; store it as a table first", s.Name)
			}
			d.sharedTables[s.Identity] = lookup
		}
		return false
	})
}
