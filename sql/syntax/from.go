package syntax

import (
	"strconv"
	"strings"

	"github.com/streamd/streamd/record"
)

func (p *parser) from() Relation {
	defer p.restore(p.depth)
	p.descend()
	left := p.joins(p.relation())
	for at := p.pos(); p.accept(","); at = p.pos() {
		p.descend()
		first := p.relation()
		left = &Comma{Pos: at, Left: left, First: first, Right: p.joins(first)}
	}
	return left
}

// joins reads the joins that follow a relation, and the clauses that bind as joins do: LATERAL VIEW, PIVOT and UNPIVOT.
func (p *parser) joins(left Relation) Relation {
	defer p.restore(p.depth)
	for ; ; p.descend() {
		switch {
		case p.accept("LATERAL", "VIEW"):
			left = p.watermarked(p.lateralView(left))
		case p.seesReshaping():
			left = p.aliased(p.reshaping(left))
		default:
			j := p.join(left)
			if j == nil {
				return left
			}
			left = j
		}
	}
}

// join returns nil if no join comes next.
func (p *parser) join(left Relation) *Join {
	j := &Join{Pos: p.pos(), Left: left, Natural: p.accept("NATURAL")}
	j.AsOf = p.seesAsOf() && p.accept("ASOF")
	j.Kind = p.joinKind()
	if j.Kind == "" && !j.Natural {
		return nil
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
	return j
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
	if p.accept("LATERAL") {
		return &Lateral{p.aliased(p.bareRelation())}
	}
	p.refuseFlinkWindowTable()
	r := p.bareRelation()
	p.refuseFlinkTemporalJoin(r)
	r = p.sampled(p.aliased(p.sampled(p.watermarked(r))))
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

func (p *parser) seesSample() bool {
	amount := p.ahead(2)
	return p.peek().is("TABLESAMPLE") && p.ahead(1).is("(") && (!amount.isName() || !p.ahead(3).is(",") && !p.ahead(3).is(")"))
}

// sampled reads the TABLESAMPLE clause of a relation, if it has one, and turns it into a LIMIT or a filter on rand().
func (p *parser) sampled(r Relation) Relation {
	at := p.pos()
	if !p.seesSample() {
		return r
	}
	p.expect("TABLESAMPLE", "(")
	var rows Expr
	var share float64
	switch {
	case p.accept("BUCKET"):
		share = float64(p.integer())
		p.expect("OUT", "OF")
		share /= float64(p.integer())
	case p.peek().kind == numberToken && p.ahead(1).is("PERCENT"):
		percent, err := strconv.ParseFloat(p.peek().text, 64)
		if err != nil {
			p.fail("a plain number")
		}
		share = percent / 100
		p.next()
		p.next()
	default:
		rows = p.expr()
		if !p.accept("ROWS") {
			p.fail("ROWS, or a number from 0 to 100 and PERCENT")
		}
	}
	p.expect(")")
	draw := apply(at, "rand")
	if p.accept("REPEATABLE") {
		draw.Args = enclosed(p, p.expr)
	}
	switch {
	case rows != nil:
		return &Query{Pos: at, Body: r, Limit: rows}
	case share >= 0 && share <= 1:
		return &Filter{r, apply(at, "<", draw, &Literal{Pos: at, Kind: record.Decimal, Text: strconv.FormatFloat(share, 'e', -1, 64)})}
	}
	Failf(at, "a sample has from none to all of the rows")
	return nil
}
