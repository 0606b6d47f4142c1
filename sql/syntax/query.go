package syntax

import (
	"cmp"
	"slices"
	"strings"
)

var (
	queryStarts    = []string{"SELECT", "WITH", "VALUES", "TABLE", "FROM"}
	afterQueryTerm = []string{"UNION", "INTERSECT", "EXCEPT", "MINUS", "ORDER", "SORT", "CLUSTER", "DISTRIBUTE", "LIMIT", "OFFSET", "|>"}
)

func (p *parser) seesQuery() bool {
	return slices.ContainsFunc(queryStarts, func(word string) bool { return p.sees(word) })
}

// seesSubquery tells a query in parentheses from an expression or a join that
// merely starts with one, as ((SELECT 1) + 2) does.
func (p *parser) seesSubquery() bool {
	if !p.sees("(") {
		return false
	}
	inner := p.ahead(1)
	if inner.is("(") {
		return slices.ContainsFunc(afterQueryTerm, p.tokens[p.afterGroup[p.at+1]].is)
	}
	return slices.ContainsFunc(queryStarts, inner.is)
}

func (p *parser) subquery() *Query {
	p.expect("(")
	start := p.at
	q := p.query()
	q.tokens = p.tokens[start:p.at]
	p.expect(")")
	return q
}

// WrittenAs reports whether two queries in parentheses have the same text, but for spaces and letter case.
func (q *Query) WrittenAs(other *Query) bool {
	return q.tokens != nil && slices.EqualFunc(q.tokens, other.tokens, func(a, b token) bool {
		return !a.is("?") && (a.kind == b.kind && a.text == b.text || a.isName() && b.isName() && strings.EqualFold(a.text, b.text))
	})
}

func (p *parser) query() *Query {
	defer p.restore(p.depth)
	p.descend()
	at := p.pos()
	return p.queryAfter(at, p.with())
}

func (p *parser) with() []CreateView {
	if !p.accept("WITH") {
		return nil
	}
	if p.sees("RECURSIVE") && p.ahead(1).isName() && !p.ahead(1).is("AS") {
		Failf(p.pos(), "recursive queries are not supported")
	}
	return list(p, func() CreateView {
		alias := &Alias{Ident: p.ident()}
		if p.sees("(") && !p.seesSubquery() {
			alias.Columns = enclosed(p, p.ident)
		}
		p.accept("AS")
		alias.Of = p.subquery()
		return CreateView{Create{Ident: alias.Ident}, alias}
	})
}

func (p *parser) queryAfter(at Pos, with []CreateView) *Query {
	defer p.restore(p.depth)
	q := p.arranged(at, p.setOps(p.queryTerm()))
	for p.accept("|>") {
		p.descend()
		q = p.arranged(at, p.setOps(p.pipeOperator(&Piped{q})))
	}
	q.With = with
	return q
}

// arranged reads the clauses that order and limit a query's rows.
func (p *parser) arranged(at Pos, body Relation) *Query {
	q := &Query{Pos: at, Body: body, OrderBy: p.orderBy()}
	if q.OrderBy == nil {
		p.distribution(q)
	}
	s, isSelect := q.Body.(*Select)
	if isSelect {
		p.windows(s)
	}
	if p.accept("LIMIT") && !p.accept("ALL") {
		q.Limit = p.expr()
	}
	if p.accept("OFFSET") {
		q.Offset = p.expr()
	}
	return q
}

// distribution reads CLUSTER BY, DISTRIBUTE BY and SORT BY. Each becomes ORDER BY, since a total sort both groups and orders the rows.
func (p *parser) distribution(q *Query) {
	together := func() Order { return Order{Expr: p.expr(), NullsFirst: true} }
	switch {
	case p.accept("CLUSTER", "BY"):
		q.OrderBy = list(p, together)
	case p.accept("DISTRIBUTE", "BY"):
		q.OrderBy = list(p, together)
		if p.accept("SORT", "BY") {
			q.OrderBy = append(q.OrderBy, p.sortKeys()...)
		}
	case p.accept("SORT", "BY"):
		q.OrderBy = p.sortKeys()
	}
}

func (p *parser) orderBy() []Order {
	if !p.accept("ORDER") {
		return nil
	}
	p.expect("BY")
	return p.sortKeys()
}

func (p *parser) sortKeys() []Order {
	return list(p, func() Order {
		o := Order{Expr: p.expr(), Descending: p.acceptAny("ASC", "DESC") == "DESC"}
		o.NullsFirst = p.accept("NULLS", "FIRST") || !p.accept("NULLS", "LAST") && !o.Descending
		return o
	})
}

// setOps reads the set operations that follow a query. INTERSECT binds tightest.
func (p *parser) setOps(first Relation) Relation {
	intersections := func(first Relation) Relation { return p.chain(first, p.queryTerm, "INTERSECT") }
	return p.chain(intersections(first), func() Relation { return intersections(p.queryTerm()) }, "UNION", "EXCEPT", "MINUS")
}

func (p *parser) chain(left Relation, operand func() Relation, ops ...string) Relation {
	defer p.restore(p.depth)
	for {
		at, op := p.pos(), p.acceptAny(ops...)
		switch op {
		case "":
			return left
		case "MINUS":
			op = "EXCEPT"
		}
		p.descend()
		left = &SetOp{at, op, p.acceptAny("ALL", "DISTINCT") == "ALL", left, operand()}
	}
}

func (p *parser) queryTerm() Relation {
	switch {
	case p.sees("("):
		return p.subquery()
	case p.sees("VALUES"):
		return p.aliased(p.values())
	case p.accept("TABLE"):
		return &Table{Ident: p.dottedName()}
	case p.accept("FROM"):
		return p.selectsFrom(p.from())
	}
	return p.selectBlock(nil)
}

// selectsFrom reads what follows a FROM that starts a query: any number of SELECTs, which are combined by UNION ALL.
func (p *parser) selectsFrom(from Relation) Relation {
	if !p.sees("SELECT") {
		return &Piped{from}
	}
	defer p.restore(p.depth)
	all := p.selectBlock(from)
	for p.sees("SELECT") {
		p.descend()
		all = &SetOp{p.pos(), "UNION", true, all, p.selectBlock(from)}
	}
	return all
}

func (p *parser) values() Relation {
	return &Values{p.next().pos, list(p, func() []Expr { return Spread(p.expr()) })}
}

// selectList reads SELECT and its items.
func (p *parser) selectList(from Relation) *Select {
	s := &Select{Pos: p.pos(), From: from}
	p.expect("SELECT")
	switch {
	case p.accept("DISTINCT", "ON"):
		s.On = p.distinctOn()
	case !p.ahead(1).is(",") && !p.ahead(1).is("FROM"): // or else the word is a column
		s.Distinct = p.acceptAny("ALL", "DISTINCT") == "DISTINCT"
	}
	s.Items = list(p, p.item)
	return s
}

// selectBlock reads a SELECT. From is nil unless that clause came first.
func (p *parser) selectBlock(from Relation) Relation {
	s := p.selectList(from)
	switch {
	case from == nil && p.accept("FROM"):
		s.From = p.from()
	case p.sees("LATERAL", "VIEW"):
		s.From = p.joins(cmp.Or[Relation](from, &Values{Pos: s.Pos, Rows: [][]Expr{nil}}))
	}
	if p.accept("WHERE") {
		s.Where = p.expr()
	}
	if p.accept("GROUP") {
		p.expect("BY")
		p.groupBy(s)
	}
	if p.accept("HAVING") {
		s.Having = p.expr()
	}
	if p.accept("QUALIFY") {
		s.Qualify = p.expr()
	}
	p.windows(s)
	if s.Qualify == nil && p.accept("QUALIFY") {
		s.Qualify = p.expr()
	}
	return s
}

// windows reads a WINDOW clause, if one comes next.
func (p *parser) windows(s *Select) {
	if s.Windows != nil || !p.accept("WINDOW") {
		return
	}
	s.Windows = map[string]*Window{}
	for more := true; more; more = p.accept(",") {
		name := p.ident()
		if s.Windows[strings.ToLower(name.Name)] != nil {
			Failf(name.Pos, "the window %s is defined twice", name.Name)
		}
		p.expect("AS")
		s.Windows[strings.ToLower(name.Name)] = p.window()
	}
}

func (p *parser) distinctOn() *DistinctOn {
	on := &DistinctOn{Keys: enclosed(p, p.expr)}
	if p.sees("WITHIN", "INTERVAL") {
		p.next()
		on.Within = p.primary()
		p.expect("OF")
		on.Time = p.name() // an expression would run on into the select list
	}
	return on
}

func (p *parser) item() Item {
	item := Item{Expr: p.expr()}
	if p.accept("AS", "(") {
		item.Aliases = list(p, p.ident)
		p.expect(")")
	} else if p.seesAlias() {
		item.Aliases = []Ident{p.ident()}
	}
	return item
}

// seesAlias reports whether an alias comes next, and skips the AS before it.
func (p *parser) seesAlias() bool {
	return p.accept("AS") || p.peek().isName() && !reserved(p.peek()) && !p.seesMatch() && !p.seesAsOf() && !p.seesQualify() &&
		!p.seesDistribution() && !p.seesReshaping() && !p.seesSample()
}

// Each of these tells its keyword from an alias by the tokens that follow, so the keyword need not be reserved.

func (p *parser) seesDistribution() bool {
	return slices.ContainsFunc([]string{"SORT", "CLUSTER", "DISTRIBUTE"}, p.peek().is) && p.ahead(1).is("BY")
}

func (p *parser) seesAsOf() bool {
	return p.peek().is("ASOF") && slices.ContainsFunc([]string{"JOIN", "INNER", "LEFT", "RIGHT", "FULL"}, p.ahead(1).is)
}

func (p *parser) seesQualify() bool {
	next := p.ahead(1)
	return p.peek().is("QUALIFY") && next.kind != endToken && !reserved(next) && !next.is(",") && !next.is(")") && !next.is(";") && !next.is("|>")
}
