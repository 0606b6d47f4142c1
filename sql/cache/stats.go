package cache

import (
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/keys"
)

// stats describes one column of a block.
type stats struct {
	nulls  int
	bounds *record.Vector // the least and the greatest value; empty if all are null
}

func statsOf(v *record.Vector) stats {
	s, least, greatest := stats{bounds: record.NewVector(v.Type)}, -1, -1
	for row := range v.Len() {
		switch {
		case v.IsNull(row):
			s.nulls++
		case least < 0:
			least, greatest = row, row
		case keys.Compare(v, row, v, least) < 0:
			least = row
		case keys.Compare(v, row, v, greatest) > 0:
			greatest = row
		}
	}
	if least >= 0 {
		s.bounds.AppendRows(v, []int32{int32(least), int32(greatest)})
	}
	return s
}

var mirrored = map[string]string{"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

// mayMeet is false only if the condition is true of none of the block's rows.
func (b *Block) mayMeet(condition expr.Expr, columns []*expr.Column) bool {
	c, ok := condition.(*expr.Call)
	if !ok {
		return true
	}
	statsFor := func(e expr.Expr) *stats {
		if column, ok := e.(*expr.Column); ok {
			return &b.stats[slices.Index(columns, column)]
		}
		return nil
	}
	switch c.Name {
	case "and":
		return b.mayMeet(c.Args[0], columns) && b.mayMeet(c.Args[1], columns)
	case "or":
		return b.mayMeet(c.Args[0], columns) || b.mayMeet(c.Args[1], columns)
	case "isnull":
		s := statsFor(c.Args[0])
		return s == nil || s.nulls > 0
	case "not":
		inner, ok := c.Args[0].(*expr.Call)
		return !ok || inner.Name != "isnull" || statsFor(inner.Args[0]) == nil || statsFor(inner.Args[0]).nulls < b.rows
	case "in":
		return slices.ContainsFunc(c.Args[1:], func(e expr.Expr) bool { return statsFor(c.Args[0]).mayCompare("=", e) })
	case "=", "<", "<=", ">", ">=":
		return statsFor(c.Args[0]).mayCompare(c.Name, c.Args[1]) && statsFor(c.Args[1]).mayCompare(mirrored[c.Name], c.Args[0])
	}
	return true
}

func (s *stats) mayCompare(op string, with expr.Expr) bool {
	l, ok := with.(*expr.Literal)
	if s == nil || !ok {
		return true
	}
	if s.bounds.Len() == 0 || l.Value.IsNull(0) {
		return false
	}
	least, greatest := keys.Compare(s.bounds, 0, l.Value, 0), keys.Compare(s.bounds, 1, l.Value, 0)
	switch op {
	case "<":
		return least < 0
	case "<=":
		return least <= 0
	case ">":
		return greatest > 0
	case ">=":
		return greatest >= 0
	default:
		return least <= 0 && greatest >= 0
	}
}
