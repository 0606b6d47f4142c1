package engine

import (
	"slices"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/scheduler"
)

// Role is an operator's part in a pipeline.
type Role string

// The roles.
const (
	RoleRead      Role = "read"
	RoleStateless Role = "stateless"
	RoleStateful  Role = "stateful"
	RoleWrite     Role = "write"
)

// Effort is what one operator did in a batch.
type Effort struct {
	Operator string // for a stateful one, its name in Report.State
	Role     Role
	// In is 0 for RoleRead, and Out for RoleWrite. Rows that are computed for several outputs count once.
	In, Out int64
	Took    time.Duration // in all of its tasks together
}

// measured is one operator of a batch. It covers its last node, and all the nodes that were built since the previous operator.
type measured struct {
	node *scheduler.Node
	name string
	role Role
}

// measure makes r the last RDD of an operator, unless it already ends one or its rows cannot be counted.
func measure[C any](b *Batch, r *rdd.RDD[C], name string, role Role) *rdd.RDD[C] {
	var rows func(C) int
	switch any(*new(C)).(type) {
	case *record.Batch:
		rows = func(c C) int { return any(c).(*record.Batch).Len }
	case Values:
		rows = func(c C) int { return any(c).(Values).Len() }
	}
	if rows == nil || b.operatorEndingIn(r.Node()) >= 0 {
		return r
	}
	b.measured = append(b.measured, measured{r.Node(), name, role})
	return r.Measure(rows)
}

func (b *Batch) operatorEndingIn(n *scheduler.Node) int {
	return slices.IndexFunc(b.measured, func(m measured) bool { return m.node == n })
}

// efforts adds up the reports of the batch's tasks by operator. Each operator is listed after those that feed it.
func (b *Batch) efforts() []Effort {
	efforts, rows := make([]Effort, len(b.measured)), map[scheduler.Part]int64{}
	for _, run := range b.runs {
		for _, e := range run.Efforts {
			at := slices.IndexFunc(b.measured, func(m measured) bool { return m.node.ID.Scope == e.Node.Scope && m.node.ID.N >= e.Node.N })
			if at >= 0 {
				efforts[at].Took += e.Took
				efforts[at].Out += max(0, e.Rows-rows[e.Part])
				rows[e.Part] = max(rows[e.Part], e.Rows)
			}
		}
	}
	var rowsInto func(n *scheduler.Node) int64
	rowsInto = func(n *scheduler.Node) (sum int64) {
		for _, d := range n.Dependencies() {
			if at := b.operatorEndingIn(d.Parent); at >= 0 {
				sum += efforts[at].Out
			} else if d.Parent.ID.Scope == n.ID.Scope {
				sum += rowsInto(d.Parent)
			}
		}
		return sum
	}
	for i, m := range b.measured {
		efforts[i].Operator, efforts[i].Role, efforts[i].In = m.name, m.role, rowsInto(m.node)
	}
	return efforts
}
