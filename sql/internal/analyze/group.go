package analyze

import (
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// grouping records which of a block's columns and expressions are still available after GROUP BY.
type grouping struct {
	keys    []expr.Expr
	columns []*expr.Column // one for each key
	lost    []*expr.Column // the columns of FROM that are not keys
	inSets  bool           // there are grouping sets, so even a constant key may be null
}

// aggregateCall binds an aggregate or window function with its modifiers, and gives it a name.
func (b *block) aggregateCall(c *syntax.Call, inside place) plan.Measure {
	defer func(outer place) { b.place = outer }(b.place)
	b.place = inside
	args := b.args(c)
	call, order := b.applyAggregate(c, args)
	if c.IgnoreNulls {
		var err error
		call, err = function.IgnoringNulls(call)
		check(c.Pos, err)
	}
	title := b.title(&expr.Call{Name: c.Name, Args: args}) + order
	if c.Distinct {
		title = strings.Replace(title, "(", "(DISTINCT ", 1)
	}
	if c.Filter != nil {
		condition := asCondition(c.Filter.Position(), b.bind(c.Filter))
		call, title = function.Filtered(call, condition), title+" FILTER (WHERE "+b.title(condition)+")"
	}
	return plan.Measure{Out: &expr.Column{Name: title, T: call.T}, Call: call, Distinct: c.Distinct}
}

// applyAggregate resolves an aggregate call. It also returns the text of the call's WITHIN GROUP, if any, for the column's default name.
func (b *block) applyAggregate(c *syntax.Call, args []expr.Expr) (*expr.Call, string) {
	if c.WithinGroup == nil {
		return apply(c.Pos, c.Name, args...).(*expr.Call), ""
	}
	var order []function.SortKey
	var titles []string
	for _, o := range c.WithinGroup {
		key := function.SortKey{Value: b.bind(o.Expr), Direction: keys.Direction{Descending: o.Descending, NullsFirst: o.NullsFirst}}
		if c.Distinct && (len(args) == 0 || !expr.Equal(key.Value, args[0])) {
			syntax.Failf(o.Expr.Position(), "with DISTINCT, WITHIN GROUP can sort only by the first argument")
		}
		title := b.title(key.Value)
		if o.Descending {
			title += " DESC"
		}
		order, titles = append(order, key), append(titles, title)
	}
	call, err := function.ApplyWithin(c.Name, args, order)
	check(c.Pos, err)
	return call, " WITHIN GROUP (ORDER BY " + strings.Join(titles, ", ") + ")"
}

func (b *block) measure(c *syntax.Call) expr.Expr {
	if owner := b.ownerOf(c); owner != b {
		return owner.measure(c)
	}
	if !b.aggregates {
		hint := map[string]string{"WHERE": "; filter groups with HAVING", "|> SELECT": "; use |> AGGREGATE"}[b.clause]
		syntax.Failf(c.Pos, "%s is an aggregate, which cannot be used in %s%s", c.Name, b.clause, hint)
	}
	return b.addMeasure(b.aggregateCall(c, place{clause: "another aggregate"}))
}

// ownerOf returns the block whose rows an aggregate takes. In a subquery's WHERE, ON or HAVING, an
// aggregate that reads only the outer query's columns belongs to the outer query.
func (b *block) ownerOf(c *syntax.Call) *block {
	if b.outer == nil || !b.outer.aggregates || b.clause != "WHERE" && b.clause != "ON" && b.clause != "HAVING" {
		return b
	}
	trial := b.block(b.relation)
	trial.items = b.items
	read := expr.Columns(trial.aggregateCall(c, place{clause: "another aggregate"}).Call)
	if len(read) > 0 && len(among(read, b.outer.node.Columns())) == len(read) {
		return b.outer
	}
	return b
}

func (b *block) addMeasure(m plan.Measure) *expr.Column {
	for _, other := range b.measures {
		if other.Distinct == m.Distinct && expr.Equal(other.Call, m.Call) {
			return other.Out
		}
	}
	b.measures = append(b.measures, m)
	return m.Out
}

func (b *block) isMeasure(c *expr.Column) bool {
	return slices.ContainsFunc(b.measures, func(m plan.Measure) bool { return m.Out == c })
}

// window binds a call of window, session_window or their like, which makes a column of that name.
func (b *block) window(c *syntax.Call) expr.Expr {
	if !b.selects() && b.clause != "GROUP BY" && b.timeWindow == nil {
		syntax.Failf(c.Pos, "%s cannot be used in %s", c.Name, b.clause)
	}
	known := b.timeWindow
	b.timeWindow = nil // in window(window, ...), the inner one is the input's
	call := b.aggregateCall(c, place{clause: c.Name}).Call
	switch {
	case known == nil:
		known = &plan.Measure{Out: &expr.Column{Name: c.Name, T: call.T}, Call: call}
		b.used[known.Out] = c.Pos
	case !expr.Equal(known.Call, call):
		syntax.Failf(c.Pos, "a SELECT can have only one window of time")
	}
	b.timeWindow = known
	return known.Out
}

// expandTimeWindow repeats each row for each of its windows. It does nothing if GROUP BY
// has the window, since the aggregate then assigns windows itself.
func (b *block) expandTimeWindow(groupBy []expr.Expr) {
	w := b.timeWindow
	if w == nil || slices.Contains(groupBy, expr.Expr(w.Out)) {
		return
	}
	if w.Call.Name == "session_window" {
		syntax.Failf(b.used[w.Out], "%s must be a key of GROUP BY", w.Call.Name)
	}
	list := b.columns(function.Windows(w.Call))[0]
	b.node, b.timeWindow = &plan.Generate{Input: b.node, List: list, Entry: []*expr.Column{w.Out}}, nil
}

func (p place) selects() bool { return p.clause == "SELECT" || p.clause == "|> SELECT" }

func (b *block) groupBy(s *syntax.Select) (keys []expr.Expr) {
	b.place = place{clause: "GROUP BY"}
	if s.GroupByAll && b.find("", "all") != nil {
		return []expr.Expr{b.name(&syntax.Name{Pos: s.Pos, Parts: []string{"all"}})}
	}
	for _, written := range s.GroupBy {
		key := b.key(written, b.place)
		b.checkAllowed(written.Position(), key)
		if at := slices.IndexFunc(keys, func(other expr.Expr) bool { return commutesTo(key, other) }); at >= 0 && s.GroupingSets != nil {
			key = keys[at]
		}
		keys = append(keys, key)
	}
	for _, it := range b.items {
		if s.GroupByAll && !b.hasMeasure(it.value) {
			b.checkAllowed(it.Pos, it.value)
			keys = append(keys, it.value)
		}
	}
	return keys
}

func (b *block) aggregate(at syntax.Pos, groupBy []expr.Expr, sets [][]int) {
	n, g := &plan.Aggregate{Pos: at, View: b.named}, &grouping{}
	for _, key := range groupBy {
		// A key that is computed from the window alone, such as window.start, splits no group, so it is left out.
		if w := b.timeWindow; w == nil || !slices.Contains(expr.Columns(key), w.Out) {
			g.keys = append(g.keys, key)
		} else if !expr.Within(key, []*expr.Column{w.Out}) {
			syntax.Failf(b.used[w.Out], "a key of GROUP BY cannot mix the window with other columns")
		}
	}
	g.columns = b.columns(g.keys...)
	if len(sets) > 0 {
		g.inSets = true
		b.inSets(g, newSets(groupBy, sets))
	}
	n.Keys = expr.Columns(expr.Of(g.columns)...)
	if b.timeWindow != nil {
		w := b.onColumns(*b.timeWindow)
		n.Window, n.Pos = &w, b.used[w.Out]
		if _, ok := w.Call.Args[0].(*expr.Column); !ok {
			w.Call.Args[0] = b.columns(w.Call.Args[0])[0]
		}
		gap := function.RowGap(w.Call)
		if gap != nil {
			b.node = plan.Where(b.node, function.Must("isnotnull", gap))
		}
	}
	for _, m := range b.measures {
		n.Measures = append(n.Measures, b.onColumns(m))
	}
	g.lost = slices.DeleteFunc(slices.Clone(b.node.Columns()), func(c *expr.Column) bool { return slices.Contains(n.Keys, c) })
	if b.grouped != nil {
		g.lost = append(g.lost, b.grouped.lost...)
	}
	for _, s := range b.subqueries {
		s.value = nil // joined beneath the aggregate, and so gone
	}
	n.Input, b.node, b.grouped = b.node, n, g
}

// onColumns adds a measure's arguments to the plan as columns, and returns the measure rewritten to read those columns.
func (b *block) onColumns(m plan.Measure) plan.Measure {
	call := *m.Call
	call.Args = slices.Clone(call.Args)
	for i, arg := range call.Args {
		if _, ok := arg.(*expr.Literal); !ok {
			call.Args[i] = b.columns(arg)[0]
		}
	}
	m.Call = &call
	return m
}

// regroup returns e in terms of the group's keys, if the block has been grouped.
func (b *block) regroup(e expr.Expr) expr.Expr {
	g := b.grouped
	if g == nil {
		return e
	}
	if g.inSets {
		e = expr.Replace(e, g.constantKey)
	}
	regrouped := expr.InTermsOf(e, g.keys, g.columns, expr.Equal)
	if len(among(expr.Columns(regrouped), g.lost)) > 0 {
		regrouped = expr.InTermsOf(e, g.keys, g.columns, commutesTo)
	}
	b.checkGrouped(expr.Columns(regrouped))
	return regrouped
}

// constantKey returns the column of a constant that GROUP BY names by its alias or position, and otherwise nil.
func (g *grouping) constantKey(e expr.Expr) expr.Expr {
	if _, constant := e.(*expr.Literal); constant {
		if at := slices.Index(g.keys, e); at >= 0 {
			return g.columns[at]
		}
	}
	return nil
}

// commutesTo reports whether two expressions are equal but for the order of operands, as a + b and b + a are.
func commutesTo(a, b expr.Expr) bool {
	x, isCall := a.(*expr.Call)
	y, bothCalls := b.(*expr.Call)
	if !isCall || !bothCalls || x.Has(expr.Random) || x.Name != y.Name || !x.T.Equal(y.T) || x.Lambdas != nil {
		return expr.Equal(a, b)
	}
	commutes := len(x.Args) == 2 && slices.Contains([]string{"+", "*", "&", "|", "^", "=", "<>", "<=>", "and", "or"}, x.Name)
	return slices.EqualFunc(x.Args, y.Args, commutesTo) || commutes && commutesTo(x.Args[0], y.Args[1]) && commutesTo(x.Args[1], y.Args[0])
}

func (b *block) checkGrouped(columns []*expr.Column) {
	for _, c := range columns {
		if b.grouped != nil && slices.Contains(b.grouped.lost, c) {
			syntax.Failf(b.used[c], "%s is neither a key of GROUP BY nor inside an aggregate; group by it, or take one value, as in max(%[1]s)", c.Name)
		}
	}
}
