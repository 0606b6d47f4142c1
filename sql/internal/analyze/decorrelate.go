package analyze

import (
	"math"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// outerColumns returns the columns that n reads from the queries around it.
func outerColumns(n plan.Node) []*expr.Column {
	var outer, given []*expr.Column
	for _, input := range plan.Inputs(n) {
		outer, given = append(outer, outerColumns(input)...), append(given, input.Columns()...)
	}
	for _, c := range expr.Columns(plan.Reads(n)...) {
		if !slices.Contains(given, c) {
			outer = append(outer, c)
		}
	}
	return expr.Columns(expr.Of(outer)...)
}

func among(columns, others []*expr.Column) []*expr.Column {
	return slices.DeleteFunc(slices.Clone(columns), func(c *expr.Column) bool { return !slices.Contains(others, c) })
}

// decorrelate rewrites a subquery so that it does not read the block's columns. It also returns the join
// condition that picks, from the new plan, the subquery's rows for one row of the block.
func (b *block) decorrelate(at syntax.Pos, subquery plan.Node) (plan.Node, expr.Expr) {
	c := b.correlation(at, subquery)
	if n, on, ok := c.lift(subquery); ok {
		return n, on
	}
	if plan.Any(b.node, drawsValues) { // the outer rows are read twice, for the domain too, and must have the same random values
		b.node = &plan.Shared{Identity: &plan.Identity{Name: "the outer query"}, Input: b.node}
	}
	return c.apart(c.forEach(subquery))
}

func drawsValues(n plan.Node) bool { return slices.ContainsFunc(plan.Reads(n), expr.IsRandom) }

// correlation is the columns through which a subquery depends on a block.
type correlation struct {
	syntax.Pos
	columns []*expr.Column
	block   *block
}

func (b *block) correlation(at syntax.Pos, subquery plan.Node) correlation {
	outer := outerColumns(subquery)
	b.provide(outer)
	b.checkGrouped(outer)
	return correlation{at, among(outer, b.node.Columns()), b}
}

func (c correlation) affects(n plan.Node) bool { return len(among(outerColumns(n), c.columns)) > 0 }
func (c correlation) in(e expr.Expr) bool      { return len(among(expr.Columns(e), c.columns)) > 0 }

// lift handles the usual subquery, which depends on the outer row only through
// filters near its top. These become the join's condition.
func (c correlation) lift(n plan.Node) (plan.Node, expr.Expr, bool) {
	if !c.affects(n) {
		return n, expr.True, true
	}
	switch n := n.(type) {
	case *plan.Filter:
		input, on, ok := c.lift(n.Input)
		if !ok {
			break
		}
		var local []expr.Expr
		for _, e := range expr.Conjuncts(n.Condition) {
			if c.in(e) || expr.CanFail(e) && on != expr.Expr(expr.True) {
				on = function.And(on, e)
			} else {
				local = append(local, e)
			}
		}
		return plan.Where(input, function.And(local...)), on, true
	case *plan.Project:
		if input, on, ok := c.lift(n.Input); ok && !slices.ContainsFunc(n.Exprs, c.in) {
			return passing(n, input, among(expr.Columns(on), input.Columns())), on, true
		}
	default:
		return c.liftLookup(n)
	}
	return nil, nil, false
}

// passing returns a copy of the projection p on a new input, which also passes the columns in more through.
func passing(p *plan.Project, input plan.Node, more []*expr.Column) plan.Node {
	more = slices.DeleteFunc(slices.Clone(more), func(c *expr.Column) bool { return slices.Contains(p.Out, c) })
	return &plan.Project{Input: input, Out: slices.Concat(p.Out, more), Exprs: slices.Concat(p.Exprs, expr.Of(more))}
}

// domain gives each distinct value of the correlated columns in the outer query.
func (c correlation) domain() plan.Node {
	return &plan.Aggregate{Pos: c.Pos, Input: c.block.node, Keys: c.columns}
}

// apart replaces the correlated columns of n by copies, and returns the condition that the copies equal the outer query's columns.
func (c correlation) apart(n plan.Node) (plan.Node, expr.Expr) {
	n, copies := c.copied(n)
	return n, allSame(c.columns, copies)
}

func (c correlation) copied(n plan.Node) (plan.Node, []*expr.Column) {
	copies := expr.NewColumns(expr.Schema(c.columns))
	p := &plan.Project{Input: n, Out: slices.Clone(n.Columns()), Exprs: expr.Of(n.Columns())}
	for i, column := range p.Out {
		if at := slices.Index(c.columns, column); at >= 0 {
			p.Out[i] = copies[at]
		}
	}
	return p, copies
}

// forEach rewrites n to run for every value of the domain at once. Each of its rows gains the value that it is for.
func (c correlation) forEach(n plan.Node) plan.Node {
	if !c.affects(n) {
		return &plan.Join{Pos: c.Pos, Kind: syntax.Inner, Left: n, Right: c.domain(), Condition: expr.True}
	}
	switch n := n.(type) {
	case *plan.Project:
		return passing(n, c.forEach(n.Input), c.columns)
	case *plan.Join:
		return c.eachJoin(*n)
	case *plan.Aggregate:
		return c.eachAggregate(*n)
	case *plan.Limit:
		return c.forEach(byRowNumber(n))
	case *plan.Distinct:
		distinct := *n
		distinct.Input, distinct.Keys = c.forEach(n.Input), slices.Concat(n.Keys, c.columns)
		return &distinct
	case *plan.Over:
		over := *n
		over.Input, over.Partition = c.forEach(n.Input), slices.Concat(n.Partition, c.columns)
		return &over
	case *plan.Union:
		u := &plan.Union{Pos: n.Pos, Out: slices.Concat(n.Out, c.columns)}
		for _, part := range n.Parts {
			u.Parts = append(u.Parts, plan.Pick(c.forEach(part), slices.Concat(part.Columns(), c.columns)))
		}
		return u
	}
	return plan.MapInputs(n, c.forEach)
}

func (c correlation) eachJoin(n plan.Join) plan.Node {
	if n.Kind == syntax.Right || n.Kind == syntax.Full {
		return c.eachOuterJoin(n)
	}
	n.Left = c.forEach(n.Left)
	if c.affects(n.Right) {
		right, same := c.apart(c.forEach(n.Right))
		n.Right, n.Condition = right, function.And(same, n.Condition)
	}
	return &n
}

// eachOuterJoin is forEach for a right or full join. Both sides need the domain's value, since a row may come from either side alone.
func (c correlation) eachOuterJoin(n plan.Join) plan.Node {
	own := n.Columns()
	var left, right []*expr.Column
	n.Left, left = c.copied(c.forEach(n.Left))
	n.Right, right = c.copied(c.forEach(n.Right))
	n.Condition = function.And(allSame(left, right), expr.Substitute(n.Condition, c.columns, expr.Of(left)))
	p := &plan.Project{Input: &n, Out: slices.Concat(own, c.columns), Exprs: expr.Of(own)}
	for i := range c.columns {
		p.Exprs = append(p.Exprs, function.Must("coalesce", right[i], left[i]))
	}
	return p
}

// ofNoRows returns what an aggregate gives for an empty group.
func ofNoRows(at syntax.Pos, m plan.Measure) *expr.Literal {
	empty := &expr.Literal{Value: record.NewVector(m.Out.T)}
	accumulator := function.NewAccumulator(m.Call)
	accumulator.Resize(1)
	check(at, accumulator.Result(empty.Value, 0))
	return empty
}

func (c correlation) eachAggregate(n plan.Aggregate) plan.Node {
	global := n.IsGlobal()
	n.Input, n.Keys = c.forEach(n.Input), slices.Concat(n.Keys, c.columns)
	if !global {
		return &n
	}
	p := c.withEmptyGroups(&n, c.columns)
	groups, same := c.apart(&n)
	p.Input = &plan.Join{Pos: c.Pos, Kind: syntax.Left, Left: c.domain(), Right: groups, Condition: same}
	return p
}

// withEmptyGroups returns the projection to put above a left join to the aggregate n. It passes some columns
// through, and gives n's measures. An unmatched row gets the aggregates of no rows, so a count is 0 and not null. It
// changes the output columns of n, and the caller must set the projection's input.
func (c correlation) withEmptyGroups(n *plan.Aggregate, passed []*expr.Column) *plan.Project {
	p := &plan.Project{Out: slices.Clone(passed), Exprs: expr.Of(passed)}
	n.Measures = slices.Clone(n.Measures)
	for i, m := range n.Measures {
		found := &expr.Column{Name: m.Out.Name, T: m.Out.T}
		n.Measures[i].Out, p.Out, p.Exprs = found, append(p.Out, m.Out), append(p.Exprs, function.Must("coalesce", found, ofNoRows(c.Pos, m)))
	}
	return p
}

// byRowNumber turns a limit into a filter on row_number, which can then be partitioned.
func byRowNumber(n *plan.Limit) plan.Node {
	input := n.Input
	if p, ok := input.(*plan.Project); ok {
		if _, sorted := p.Input.(*plan.Sort); sorted {
			input = p.Input // ORDER BY drops its own columns, which are needed here
		}
	}
	var order []plan.Order
	if sort, ok := input.(*plan.Sort); ok {
		input, order = sort.Input, sort.Order
	}
	input, number := numbered(n.Pos, input, nil, order)
	rank := func(n int64) expr.Expr { return expr.Int(record.Int, min(n, math.MaxInt32)) } // a cast would hide the top-N from the optimiser
	input = plan.Where(input, function.Must("between", number, rank(n.Offset+1), rank(n.Offset+n.Count)))
	if p, ok := n.Input.(*plan.Project); ok && order != nil {
		return passing(p, input, nil)
	}
	return input
}
