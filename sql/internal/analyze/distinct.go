package analyze

import (
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

func (b *block) bindDistinctOn(on *syntax.DistinctOn) {
	if on == nil {
		return
	}
	where := place{"DISTINCT ON", true, true, true}
	for _, key := range on.Keys {
		b.distinctOn = append(b.distinctOn, b.key(key, where))
	}
	if on.Time != nil {
		time := b.bindIn(where, on.Time)
		if time.Type().Kind != record.Timestamp {
			syntax.Failf(on.Time.Position(), "WITHIN takes a TIMESTAMP, not %s", time.Type())
		}
		b.distinctOn = append(b.distinctOn, time)
	}
}

// firstOfEach applies DISTINCT ON. It keeps each key's first row by ORDER BY. A stream with no ORDER BY keeps the first row to arrive.
func (b *block) firstOfEach(s *syntax.Select, orderBy []syntax.Order, sortBy []expr.Expr) {
	if s.On == nil {
		return
	}
	input, columns := plan.Extend(b.node, b.distinctOn...)
	n := &plan.Distinct{Pos: s.Pos, View: b.named, Input: input, Keys: expr.Columns(expr.Of(columns[:len(s.On.Keys)])...)}
	if s.On.Time != nil {
		n.Time, n.Within = columns[len(columns)-1], b.length(s.On.Within, "WITHIN")
	}
	b.node = n
	if plan.IsStream(n) && (len(orderBy) == 0 || n.Time != nil) {
		return
	}
	input, columns = plan.Extend(input, sortBy...)
	order := orderOf(orderBy, columns)
	switch {
	case n.Time == nil:
		over, number := numbered(s.Pos, input, n.Keys, order)
		b.node = plan.Where(over, apply(s.Pos, "=", number, expr.Int(record.Int, 1)))
	case len(order) > 0:
		n.Input = &plan.Sort{Pos: s.Pos, Input: input, Order: order, Top: plan.Unlimited}
	}
}
