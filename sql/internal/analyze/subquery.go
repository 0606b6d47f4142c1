package analyze

import (
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// subquery is a query inside an expression, before it is joined to its block.
type subquery struct {
	syntax.Subquery
	outer   []*expr.Column // the columns that it reads from the enclosing queries
	node    plan.Node
	results []*expr.Column
	values  []expr.Expr // the operands to the left of IN
	value   expr.Expr   // the value of the whole expression, once the subquery is joined
}

var boolean = record.Type{Kind: record.Boolean}

func (b *block) subquery(written *syntax.Subquery) expr.Expr {
	inner := b.analyzer
	inner.outer = b
	r := inner.relation(written.Query)
	s := &subquery{Subquery: *written, node: r.node, outer: outerColumns(r.node)}
	s.results, _ = r.visible()
	for _, e := range written.Values {
		s.values = append(s.values, b.bind(e))
	}
	if len(s.values) > 1 && len(s.results) == 1 && s.results[0].T.Kind == record.Struct {
		s.values = []expr.Expr{b.bind(&syntax.Call{Pos: s.Pos, Name: "struct", Args: written.Values})}
	}
	if selected := b.selectedAs(s); selected != nil {
		return selected
	}
	if wanted := max(len(s.values), 1); s.Kind != syntax.Exists && len(s.results) != wanted {
		syntax.Failf(s.Pos, "this subquery gives %d columns, but must give %d", len(s.results), wanted)
	}
	standIn := &expr.Column{Name: "subquery", T: boolean}
	if s.Kind == syntax.Scalar {
		standIn.T = s.results[0].T
	}
	b.subqueries[standIn] = s
	return standIn
}

// selectedAs handles a subquery in GROUP BY. If the select list has the same subquery, it returns that one's placeholder, and otherwise nil.
func (b *block) selectedAs(s *subquery) *expr.Column {
	if b.clause != "GROUP BY" {
		return nil
	}
	for _, it := range b.items {
		for _, c := range expr.Columns(it.value) {
			other := b.subqueries[c]
			sameQuery := other != nil && other.Kind == s.Kind && other.Query.WrittenAs(s.Query)
			if sameQuery && slices.EqualFunc(other.values, s.values, expr.Equal) && slices.Equal(other.outer, s.outer) {
				return c
			}
		}
	}
	return nil
}

// filterBySubquery makes a semi or anti join of a condition that is just IN, EXISTS or NOT EXISTS.
func (b *block) filterBySubquery(condition expr.Expr) bool {
	kind := syntax.Semi
	if c, ok := condition.(*expr.Call); ok && c.Name == "not" {
		kind, condition = syntax.Anti, c.Args[0]
	}
	c, _ := condition.(*expr.Column)
	s := b.subqueries[c]
	if s == nil || s.Kind == syntax.Scalar || s.Kind == syntax.In && kind == syntax.Anti {
		return false
	}
	equal := b.equalities(s)
	right, on := b.decorrelate(s.Pos, s.node)
	b.stackJoin(s, kind, right, function.And(append(equal, on)...))
	return true
}

func (b *block) equalities(s *subquery) []expr.Expr {
	equal := make([]expr.Expr, len(s.values))
	for i, value := range b.columns(s.values...) {
		equal[i] = apply(s.Pos, "=", value, s.results[i])
	}
	return equal
}

// stackJoin joins the block to a subquery. It returns the column that a Mark join makes.
func (b *block) stackJoin(s *subquery, kind syntax.JoinKind, right plan.Node, on expr.Expr) expr.Expr {
	n := &plan.Join{Pos: s.Pos, View: b.named, Kind: kind, Left: b.node, Right: right, Condition: on}
	if kind == plan.Mark {
		n.Matched = &expr.Column{Name: "exists", T: boolean}
	}
	b.node = n
	checkSize(s.Pos, n, b.relations)
	return n.Matched
}

func (b *block) subqueryValue(s *subquery) expr.Expr {
	if s.value != nil {
		return s.value
	}
	if s.Kind == syntax.Scalar && isTotals(s.node) {
		if c := b.correlation(s.Pos, s.node); c.isLookup(s.node) {
			b.node, s.value = c.beside(s.node), s.results[0]
			return s.value
		}
	}
	equal := b.equalities(s)
	right, on := b.decorrelate(s.Pos, s.node)
	exists := func(conditions ...expr.Expr) expr.Expr {
		return b.stackJoin(s, plan.Mark, right, function.And(append(conditions, on)...))
	}
	switch s.Kind {
	case syntax.Scalar:
		b.stackJoin(s, plan.Single, right, on)
		s.value = s.results[0]
	case syntax.Exists:
		s.value = exists()
	default:
		// With no match, IN is null if some comparison is null. The joins below find that out without comparing every pair.
		found, unknown := exists(equal...), expr.Expr(nil)
		switch {
		case len(equal) == 1:
			sides := equal[0].(*expr.Call).Args
			unknown = function.Must("or", exists(function.Must("isnull", sides[1])), function.And(function.Must("isnull", sides[0]), exists()))
		case plan.IsStream(b.node) && !plan.IsStream(right): // keep this form, since stored state is identified by the lookup joins beneath it
			unknown = exists(function.Must("isnull", function.And(equal...)))
		default:
			// Only a pair in which one row has a null is compared. An equality with a column of TRUE picks the left rows that do.
			isNull := function.Must("isnull", function.And(equal...))
			unknown = exists(anyNull(equal, 1), isNull)
			marked, always := plan.Extend(right, expr.True)
			right = marked
			unknown = function.Must("or", unknown, exists(function.Must("=", anyNull(equal, 0), always[0]), isNull))
		}
		s.value = function.Must("case", found, expr.True, unknown, expr.Null(boolean), expr.False)
	}
	return s.value
}

// anyNull returns the condition that one side, 0 for the left or 1 for the right, of any of the equalities is null.
func anyNull(equalities []expr.Expr, side int) (found expr.Expr) {
	for _, e := range equalities {
		isNull := function.Must("isnull", e.(*expr.Call).Args[side])
		if found != nil {
			isNull = function.Must("or", found, isNull)
		}
		found = isNull
	}
	return found
}

func (b *block) reads(e expr.Expr, n plan.Node) bool {
	return len(among(b.waitsFor(e), n.Columns())) > 0
}

func (b *block) subqueryReadsBothSides(n *plan.Join) bool {
	for c := range b.subqueries {
		if b.reads(c, n.Left) && b.reads(c, n.Right) {
			return true
		}
	}
	return false
}

// joinCondition joins each subquery of an ON to the side that it depends on.
func (b *block) joinCondition(condition expr.Expr, n *plan.Join) expr.Expr {
	return expr.Replace(condition, func(part expr.Expr) expr.Expr {
		c, _ := part.(*expr.Column)
		s := b.subqueries[c]
		if s == nil {
			return nil
		}
		side := &n.Left
		if b.reads(c, n.Right) {
			side = &n.Right
			if b.reads(c, n.Left) {
				syntax.Failf(s.Pos, "unless a join is inner, a subquery in its ON can use only one of its sides")
			}
		}
		b.node = *side
		value := b.subqueryValue(s)
		*side = b.node
		return value
	})
}
