package analyze

import (
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/expr"
	"github.com/streamd/streamd/sql/plan"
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

// firstOfEach applies DISTINCT ON. A batch query keeps each key's first row in the order
// of ORDER BY, and has no need of WITHIN.
func (b *block) firstOfEach(s *syntax.Select, orderBy []syntax.Order, sortBy []expr.Expr) {
	if s.On == nil {
		return
	}
	input, columns := plan.Extend(b.node, b.distinctOn...)
	n := &plan.Distinct{Pos: s.Pos, Input: input, Keys: expr.Columns(expr.Of(columns[:len(s.On.Keys)])...)}
	if s.On.Time != nil {
		n.Time, n.Within = columns[len(columns)-1], b.length(s.On.Within, "WITHIN")
	}
	if b.node = n; !plan.IsStream(n) {
		input, columns = plan.Extend(input, sortBy...)
		over, number := numbered(s.Pos, input, n.Keys, orderOf(orderBy, columns))
		b.node = plan.Where(over, apply(s.Pos, "=", number, expr.Int(record.Int, 1)))
	}
}
