package syntax

import (
	"slices"
	"strings"
)

var (
	queryStarts    = []string{"SELECT", "WITH", "VALUES", "TABLE"}
	afterQueryTerm = []string{"UNION", "INTERSECT", "EXCEPT", "MINUS", "ORDER", "LIMIT", "OFFSET"}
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
	q := p.query()
	p.expect(")")
	return q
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
	return list(p, func() CreateView { return p.namedQuery(Create{Ident: p.ident()}, p.subquery) })
}

func (p *parser) queryAfter(at Pos, with []CreateView) *Query {
	q := &Query{Pos: at, With: with}
	q.Body = p.setOps(func() Relation { return p.setOps(p.queryTerm, "INTERSECT") }, "UNION", "EXCEPT", "MINUS")
	q.OrderBy = p.orderBy()
	if p.accept("LIMIT") && !p.accept("ALL") {
		q.Limit = p.expr()
	}
	if p.accept("OFFSET") {
		q.Offset = p.expr()
	}
	return q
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

func (p *parser) setOps(operand func() Relation, ops ...string) Relation {
	defer p.restore(p.depth)
	left := operand()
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
	}
	return p.selectBlock()
}

func (p *parser) values() Relation {
	return &Values{p.next().pos, list(p, func() []Expr { return spread(p.expr()) })}
}

func (p *parser) selectBlock() Relation {
	s := &Select{Pos: p.pos()}
	p.expect("SELECT")
	if p.accept("DISTINCT", "ON") {
		s.On = p.distinctOn()
	} else {
		s.Distinct = p.acceptAny("ALL", "DISTINCT") == "DISTINCT"
	}
	s.Items = list(p, p.item)
	if p.accept("FROM") {
		s.From = p.from()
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
	if p.accept("WINDOW") {
		s.Windows = map[string]*Window{}
		for more := true; more; more = p.accept(",") {
			name := p.ident()
			p.expect("AS")
			s.Windows[strings.ToLower(name.Name)] = p.window()
		}
	}
	if s.Qualify == nil && p.accept("QUALIFY") {
		s.Qualify = p.expr()
	}
	return s
}

func (p *parser) distinctOn() *DistinctOn {
	on := &DistinctOn{Keys: enclosed(p, p.expr)}
	if p.sees("WITHIN", "INTERVAL") {
		p.next()
		on.Within = p.primary()
		p.expect("OF")
		name := p.dottedName() // an expression would run on into the select list
		on.Time = &Name{Pos: name.Pos, Parts: strings.Split(name.Name, ".")}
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
	return p.accept("AS") || p.peek().isName() && !reserved(p.peek()) && !p.seesMatch() && !p.seesAsOf() && !p.seesQualify()
}

// seesAsOf and seesQualify tell their words from aliases by what follows, so that neither is reserved.

func (p *parser) seesAsOf() bool {
	return p.peek().is("ASOF") && slices.ContainsFunc([]string{"JOIN", "INNER", "LEFT", "RIGHT", "FULL"}, p.ahead(1).is)
}

func (p *parser) seesQualify() bool {
	next := p.ahead(1)
	return p.peek().is("QUALIFY") && next.kind != endToken && !reserved(next) && !next.is(",") && !next.is(")") && !next.is(";")
}

func (p *parser) from() Relation {
	defer p.restore(p.depth)
	p.descend()
	left := p.joins()
	for at := p.pos(); p.accept(","); at = p.pos() {
		if p.descend(); p.accept("LATERAL") {
			v := &LateralView{Of: left, Call: p.call()}
			if alias, ok := p.aliased(v).(*Alias); ok {
				v.Table, v.Columns = alias.Name, alias.Columns
			}
			left = v
		} else {
			left = &Join{Pos: at, Kind: Inner, Left: left, Right: p.joins()}
		}
	}
	return left
}

func (p *parser) joins() Relation {
	defer p.restore(p.depth)
	for left := p.relation(); ; p.descend() {
		if p.accept("LATERAL", "VIEW") {
			left = p.watermarked(p.lateralView(left))
			continue
		}
		j := &Join{Pos: p.pos(), Left: left, Natural: p.accept("NATURAL")}
		j.AsOf = p.seesAsOf() && p.accept("ASOF")
		if j.Kind = p.joinKind(); j.Kind == "" && !j.Natural {
			return left
		}
		if j.AsOf && (j.Natural || j.Kind != Inner && j.Kind != Left) {
			Failf(j.Pos, "write ASOF JOIN or ASOF LEFT JOIN, with ON or USING")
		}
		p.expect("JOIN")
		j.Right = p.relation()
		switch {
		case j.Natural:
		case p.accept("ON"):
			j.On = p.expr()
		case p.accept("USING"):
			j.Using = enclosed(p, p.ident)
		}
		left = j
	}
}

func (p *parser) joinKind() JoinKind {
	switch word := p.acceptAny("INNER", "CROSS", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"); word {
	case "":
		if !p.sees("JOIN") {
			return ""
		}
		return Inner
	case "CROSS":
		return Inner
	case "LEFT":
		if kind := p.acceptAny("SEMI", "ANTI"); kind != "" {
			return JoinKind(strings.ToLower(kind))
		}
		fallthrough
	default:
		p.accept("OUTER")
		return JoinKind(strings.ToLower(word))
	}
}

func (p *parser) lateralView(of Relation) Relation {
	v := &LateralView{Of: of, Outer: p.accept("OUTER")}
	v.Call = p.call()
	if !p.sees("AS") {
		v.Table = p.ident().Name
	}
	if p.seesAlias() {
		v.Columns = list(p, p.ident)
	}
	return v
}

func (p *parser) relation() Relation {
	p.refuseFlinkWindowTable()
	r := p.bareRelation()
	p.refuseFlinkTemporalJoin(r)
	r = p.watermarked(r)
	r = p.aliased(r)
	if p.seesMatch() {
		r = p.aliased(p.match(r))
	}
	if p.sees("WATERMARK") {
		Failf(p.pos(), "the WATERMARK clause comes before the table's alias")
	}
	return r
}

// watermarked reads the WATERMARK clause of a relation, if it has one.
func (p *parser) watermarked(r Relation) Relation {
	at := p.pos()
	if !p.accept("WATERMARK") {
		return r
	}
	w := &Watermark{Pos: at, Of: r, Time: Item{Expr: p.expr()}}
	if p.accept("AS") {
		w.Time.Aliases = []Ident{p.ident()}
	}
	p.expect("DELAY", "OF")
	w.Delay = p.primary()
	p.refuseFlinkTemporalJoin(r)
	return w
}

func (p *parser) bareRelation() Relation {
	switch {
	case p.seesSubquery():
		return p.subquery()
	case p.accept("("):
		r := p.from()
		p.expect(")")
		return r
	case p.sees("VALUES"):
		return p.values()
	case p.accept("STREAM", "("):
		t := &Table{p.dottedName(), true}
		p.expect(")")
		return t
	case p.sees("STREAM") && p.ahead(1).isName() && !reserved(p.ahead(1)):
		p.next()
		return &Table{p.dottedName(), true}
	case !p.peek().isName() || reserved(p.peek()):
		p.fail("a table")
	case p.ahead(1).is("("):
		return &TableFunc{p.call()}
	}
	return &Table{Ident: p.dottedName()}
}

func (p *parser) aliased(r Relation) Relation {
	if !p.seesAlias() {
		return r
	}
	alias := &Alias{Ident: p.ident(), Of: r}
	if p.sees("(") {
		alias.Columns = enclosed(p, p.ident)
	}
	return alias
}
