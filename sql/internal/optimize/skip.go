package optimize

import (
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
)

// SkipInput tells each scan of a batch query what the filter above it wants, so that its source need not read the rest.
func SkipInput(root plan.Node) plan.Node {
	return plan.Rewrite(root, func(n plan.Node) plan.Node {
		if f, ok := n.(*plan.Filter); ok {
			f.Input = skipping(f.Input, func(number numbering) record.Predicate { return number.predicateOf(f.Condition) })
		}
		return n
	})
}

// A numbering gives the position of a column in its table.
type numbering func(*expr.Column) int

// skipping adds a predicate to a scan's Wanted, and leaves any other node alone. A changing
// table must be read whole, since an unwanted row may replace a wanted one.
func skipping(n plan.Node, wanted func(numbering) record.Predicate) plan.Node {
	switch n := n.(type) {
	case *plan.Scan:
		scan := *n
		if n.Changes == nil {
			scan.Wanted = n.Wanted.And(wanted(func(c *expr.Column) int { return n.Table.Columns.Index(c.Name) }))
		}
		return &scan
	case *plan.Cached:
		cached := *n
		cached.Wanted = n.Wanted.And(wanted(func(c *expr.Column) int { return slices.Index(n.All, c) }))
		return &cached
	}
	return n
}

// comparisons has the operator for a column on the left, and for one on the right.
var comparisons = map[string][2]record.Op{
	"=":  {record.In, record.In},
	"<":  {record.Less, record.Greater},
	"<=": {record.LessOrEqual, record.GreaterOrEqual},
	">":  {record.Greater, record.Less},
	">=": {record.GreaterOrEqual, record.LessOrEqual},
}

// predicateOf returns a predicate that is true wherever a condition is.
func (number numbering) predicateOf(condition expr.Expr) record.Predicate {
	c, ok := condition.(*expr.Call)
	if !ok {
		return number.compare(condition, record.In, expr.True)
	}
	switch c.Name {
	case "and":
		return number.predicateOf(c.Args[0]).And(number.predicateOf(c.Args[1]))
	case "or":
		parts := mapped(c.Args, number.predicateOf)
		if !slices.ContainsFunc(parts, record.Predicate.IsTrue) {
			return record.Predicate{Op: record.Any, Parts: parts}
		}
	case "isnull":
		return number.compare(c.Args[0], record.IsNull)
	case "not":
		if inner, ok := c.Args[0].(*expr.Call); ok && inner.Name == "isnull" {
			return number.compare(inner.Args[0], record.IsNotNull)
		}
		return number.compare(c.Args[0], record.In, expr.False)
	case "in":
		return number.compare(c.Args[0], record.In, c.Args[1:]...)
	}
	if ops, ok := comparisons[c.Name]; ok {
		return number.compare(c.Args[0], ops[0], c.Args[1]).And(number.compare(c.Args[1], ops[1], c.Args[0]))
	}
	return record.Predicate{}
}

// compare returns the predicate for a column compared with constants that are not null.
// For anything else, it returns the predicate that every row meets.
func (number numbering) compare(e expr.Expr, op record.Op, with ...expr.Expr) record.Predicate {
	column := StoredAs(e)
	if column == nil {
		return record.Predicate{}
	}
	values := record.NewVector(column.T)
	for _, other := range with {
		l, ok := other.(*expr.Literal)
		if !ok || l.Value.IsNull(0) || !l.Type().Holds(column.T) && !column.T.Holds(l.Type()) {
			return record.Predicate{}
		}
		values.AppendRange(l.Value, 0, 1)
	}
	return record.Predicate{Op: op, Column: number(column), Values: values}
}

// StoredAs returns the column that e is, or that e casts without changing how its values
// are stored, as from INT to BIGINT. Otherwise it returns nil.
func StoredAs(e expr.Expr) *expr.Column {
	if c, ok := e.(*expr.Call); ok && c.Name == "cast" && c.T.Holds(c.Args[0].Type()) {
		return StoredAs(c.Args[0])
	}
	column, _ := e.(*expr.Column)
	return column
}
