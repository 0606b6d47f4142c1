package analyze

import (
	"slices"
	"strconv"
	"strings"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// A block is one SELECT while it is being bound. All its expressions are first bound to the columns of FROM. Each part that needs an
// operator of its own (an aggregate, a window function, a subquery or a generator) is recorded, and replaced by a placeholder: the
// column that the operator will make. Then the operators are added to the plan in SQL's order.
type block struct {
	analyzer
	relation
	place

	items  []item
	used   map[*expr.Column]syntax.Pos // where each column was last named
	titles map[expr.Expr]string        // for each inlined body of a function, the text of its call

	draws   map[*syntax.Call]expr.Expr // the calls of rand and uuid that have been bound
	lambdas lambdaScope

	groupKeys     []expr.Expr
	timeWindow    *plan.Measure
	measures      []plan.Measure
	groupingCalls []groupingCall
	overs         []*over
	subqueries    map[*expr.Column]*subquery
	generators    []*generator
	distinctOn    []expr.Expr // its keys, then its time if it has one

	grouped *grouping // once the aggregate is on the plan
}

// place is where in a block an expression stands.
type place struct {
	clause                string
	aggregates, analytics bool // what is allowed there
	aliasesFirst          bool // the select list hides columns of the same name
}

type item struct {
	syntax.Pos
	name  string
	value expr.Expr
}

func (a analyzer) block(r relation) *block {
	return &block{analyzer: a, relation: r, place: place{clause: "FROM"}, used: map[*expr.Column]syntax.Pos{},
		subqueries: map[*expr.Column]*subquery{}, draws: map[*syntax.Call]expr.Expr{}, titles: map[expr.Expr]string{}}
}

func (a analyzer) selectBlock(s *syntax.Select, orderBy []syntax.Order) relation {
	a.windows = withWindows(a.windows, s.Windows)
	from := oneRow()
	if s.From != nil {
		from = a.relation(s.From)
	}
	b := a.block(from)
	if s.Where != nil {
		b.filter(b.condition(s.Where, "WHERE"))
	}
	for _, key := range s.GroupBy {
		if c, ok := key.(*syntax.Call); ok && b.isBuiltIn(c, function.Grouping) {
			b.plain(c, "GROUP BY") // makes the column that the select list may name
		}
	}
	for _, written := range s.Items {
		if s.Operator == syntax.PipeSelect {
			b.item(written, place{clause: "|> SELECT", analytics: true})
		} else {
			b.item(written, place{clause: "SELECT", aggregates: true, analytics: true})
		}
	}
	if s.Operator == syntax.PipeAggregate {
		b.checkAggregates(b.items[len(s.GroupBy):], "AGGREGATE")
	}
	groupBy := b.groupBy(s)
	b.groupKeys = groupBy
	var having expr.Expr
	if s.Having != nil {
		having = asCondition(s.Having.Position(), b.bindIn(place{clause: "HAVING", aggregates: true, aliasesFirst: true}, s.Having))
	}
	var qualify expr.Expr
	if s.Qualify != nil {
		qualify = asCondition(s.Qualify.Position(), b.bindIn(place{"QUALIFY", true, true, true}, s.Qualify))
		if len(b.overs) == 0 {
			syntax.Failf(s.Qualify.Position(), "QUALIFY filters on window functions, and this query has none; use WHERE or HAVING")
		}
	}
	orderBy = b.expandAll(orderBy)
	var sortKeys []item
	for _, o := range orderBy {
		sortKeys = append(sortKeys, item{Pos: o.Expr.Position(), value: b.key(o.Expr, place{"ORDER BY", true, true, true})})
	}

	b.bindDistinctOn(s.On)

	b.expandTimeWindow(groupBy)
	if len(b.groupingCalls) > 0 && len(s.GroupingSets) == 0 {
		syntax.Failf(b.groupingCalls[0].Pos, "%s needs GROUP BY with ROLLUP, CUBE or GROUPING SETS", b.groupingCalls[0].out.Name)
	}
	if len(groupBy) > 0 || len(b.measures) > 0 || having != nil || s.GroupingSets != nil {
		b.aggregate(s.Pos, groupBy, s.GroupingSets)
	}
	if having != nil {
		b.filter(having)
	}
	if qualify == nil { // QUALIFY picks the rows that generators then take
		b.generateBeforeOvers()
	}
	b.stackBackwardOvers()
	if qualify != nil {
		b.qualify(qualify)
	}
	return b.output(s, orderBy, sortKeys)
}

func (b *block) item(written syntax.Item, p place) {
	at := written.Expr.Position()
	var made []field
	switch e := written.Expr.(type) {
	case *syntax.Star:
		if written.Aliases != nil {
			syntax.Failf(written.Aliases[0].Pos, "* cannot have an alias%s", suggest.Hint(written.Aliases[0].Name, []string{"FROM"}))
		}
		b.items = append(b.items, b.star(e)...)
		return
	case *syntax.Ordinal:
		it := b.ordinal(e)
		if written.Aliases != nil {
			it.name = written.Aliases[0].Name
		}
		b.items = append(b.items, it)
		return
	case *syntax.Call:
		if b.isBuiltIn(e, function.Generator) {
			b.place = place{clause: e.Name, aggregates: p.aggregates}
			columns := b.generate(e, false)
			made = renamed(at, "", columns, expr.Schema(columns).Names(), written.Aliases)
		}
	}
	for _, f := range made {
		b.items = append(b.items, item{at, f.name, f.column})
	}
	if made != nil {
		return
	}
	value := b.bindIn(p, written.Expr)
	name, isName := written.Expr.(*syntax.Name)
	switch {
	case len(written.Aliases) > 1:
		syntax.Failf(at, "there are %d names for one column", len(written.Aliases))
	case written.Aliases != nil:
		b.items = append(b.items, item{at, written.Aliases[0].Name, value})
	case isName:
		b.items = append(b.items, item{at, name.Parts[len(name.Parts)-1], value})
	default:
		b.items = append(b.items, item{at, b.title(value), value})
	}
}

// title returns the default name of a column that has no alias. It spells columns by the names that they have in FROM.
func (b *block) title(e expr.Expr) string {
	return expr.Title(expr.Replace(e, func(part expr.Expr) expr.Expr {
		if title, ok := b.titles[part]; ok {
			return &expr.Column{Name: title, T: part.Type()}
		}
		if at := slices.IndexFunc(b.fields, func(f field) bool { return f.column == part }); at >= 0 {
			return &expr.Column{Name: b.fields[at].name, T: part.Type()}
		}
		return nil
	}))
}

// expandAll turns ORDER BY ALL into ORDER BY 1, 2, ... for the whole select list.
func (b *block) expandAll(orderBy []syntax.Order) []syntax.Order {
	if len(orderBy) != 1 {
		return orderBy
	}
	name, ok := orderBy[0].Expr.(*syntax.Name)
	if !ok || len(name.Parts) != 1 || !strings.EqualFold(name.Parts[0], "all") || b.find("", "all") != nil {
		return orderBy
	}
	all := slices.Repeat(orderBy, len(b.items))
	for i := range all {
		all[i].Expr = &syntax.Literal{Pos: name.Pos, Kind: record.Decimal, Text: strconv.Itoa(i + 1)}
	}
	return all
}

// key binds an entry of GROUP BY or ORDER BY, in which a number is a position in the select list.
func (b *block) key(e syntax.Expr, p place) expr.Expr {
	if l, ok := e.(*syntax.Literal); ok && l.Kind == record.Decimal {
		if n, err := strconv.Atoi(l.Text); err == nil {
			if n < 1 || n > len(b.items) {
				syntax.Failf(l.Pos, "%s %d is not in the select list, which has %d columns", p.clause, n, len(b.items))
			}
			return b.items[n-1].value
		}
	}
	return b.bindIn(p, e)
}

// filter applies the plain parts of a condition first, and then those with subqueries.
func (b *block) filter(condition expr.Expr) {
	var plain, later []expr.Expr
	for _, e := range expr.Conjuncts(b.regroup(condition)) {
		if slices.ContainsFunc(expr.Columns(e), func(c *expr.Column) bool { return b.subqueries[c] != nil }) || later != nil && expr.CanFail(e) {
			later = append(later, e)
		} else {
			plain = append(plain, e)
		}
	}
	b.node = plan.Where(b.node, function.And(plain...))
	for _, e := range later {
		if !b.filterBySubquery(e) {
			e = b.realize(e)
			b.node = plan.Where(b.node, e)
		}
	}
}

// realize adds to the plan the subqueries and window functions whose placeholders e has, and returns e in terms of the plan's columns.
func (b *block) realize(e expr.Expr) expr.Expr {
	return expr.Replace(b.regroup(e), func(part expr.Expr) expr.Expr {
		c, ok := part.(*expr.Column)
		if !ok {
			return nil
		}
		if s := b.subqueries[c]; s != nil {
			return b.subqueryValue(s)
		}
		b.stackOver(c)
		return c
	})
}

// columns realizes expressions as columns of the plan.
func (b *block) columns(exprs ...expr.Expr) (columns []*expr.Column) {
	exprs = slices.Clone(exprs)
	for i, e := range exprs {
		exprs[i] = b.realize(e)
	}
	b.node, columns = plan.Extend(b.node, exprs...)
	return columns
}

func (b *block) realizeItems() (values []expr.Expr, names []string) {
	for _, it := range b.items {
		values, names = append(values, b.realize(it.value)), append(names, it.name)
	}
	return values, names
}

// output computes the select list, with DISTINCT and ORDER BY.
func (b *block) output(s *syntax.Select, orderBy []syntax.Order, sortKeys []item) relation {
	values, names := b.realizeItems()
	sortBy := make([]expr.Expr, len(sortKeys))
	for i, key := range sortKeys {
		sortBy[i] = b.realize(key.value)
	}
	for i, key := range b.distinctOn {
		b.distinctOn[i] = b.realize(key)
	}
	b.finishGenerators()
	b.firstOfEach(s, orderBy, sortBy)
	r := project(b.node, values, names)
	p := r.node.(*plan.Project)
	out := p.Out
	for i, it := range b.items {
		if at := slices.IndexFunc(b.fields, func(f field) bool { return f.column == it.value && strings.EqualFold(f.name, it.name) }); at >= 0 {
			r.fields[i].selectedFrom = b.fields[at].table
			// A column that is selected twice is still one, so its name is not ambiguous.
			r.fields[i].column = out[slices.IndexFunc(b.items, func(first item) bool { return first.value == it.value && first.name == it.name })]
		}
	}

	// A sort key is computed from the selected columns if it can be, and otherwise becomes a hidden column of the projection.
	for i, key := range sortBy {
		sortBy[i] = expr.InTermsOf(key, values, out, expr.Equal)
		if expr.Within(sortBy[i], out) {
			continue
		}
		if s.Distinct {
			syntax.Failf(sortKeys[i].Pos, "with DISTINCT, ORDER BY can use only what is selected")
		}
		hidden := &expr.Column{Name: expr.Title(key), T: key.Type()}
		p.Out, p.Exprs, sortBy[i] = append(slices.Clip(p.Out), hidden), append(slices.Clip(p.Exprs), key), hidden
	}
	if s.Distinct {
		r.node = &plan.Aggregate{Pos: s.Pos, View: b.named, Input: r.node, Keys: out}
	}
	if orderBy != nil {
		input, columns := plan.Extend(r.node, sortBy...)
		r.node = plan.Pick(&plan.Sort{Pos: sortKeys[0].Pos, Input: input, Order: orderOf(orderBy, columns), Top: plan.Unlimited}, out)
	}
	return r
}

func orderOf(written []syntax.Order, columns []*expr.Column) []plan.Order {
	order := make([]plan.Order, len(written))
	for i, o := range written {
		order[i] = plan.Order{Column: columns[i], Direction: keys.Direction{Descending: o.Descending, NullsFirst: o.NullsFirst}}
	}
	return order
}
