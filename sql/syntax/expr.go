package syntax

import (
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
)

func apply(at Pos, name string, args ...Expr) *Call { return &Call{Pos: at, Name: name, Args: args} }

// Spread returns the parts of (a, b, ...), or any other expression alone.
func Spread(e Expr) []Expr {
	if c, ok := e.(*Call); ok && c.Name == "struct" && c.Args != nil {
		parts := slices.Clone(c.Args)
		for i, part := range parts {
			if aliased, ok := part.(*Call); ok && aliased.Name == "=>" {
				parts[i] = aliased.Args[1]
			}
		}
		return parts
	}
	return []Expr{e}
}

// The binary operators, loosest first. Predicates such as = and IN bind between the two lists.
var (
	logicalLevels = [][]string{{"OR"}, {"AND"}}
	valueLevels   = [][]string{{"|"}, {"^"}, {"&"}, {"<<", ">>", ">>>"}, {"+", "-", "||"}, {"*", "/", "%", "DIV"}}
)

func (p *parser) expr() Expr {
	defer p.restore(p.depth)
	p.descend()
	return p.binary(logicalLevels, p.negation)
}

func (p *parser) value() Expr { return p.binary(valueLevels, p.unary) }

func (p *parser) binary(levels [][]string, operand func() Expr) Expr {
	if len(levels) == 0 {
		return operand()
	}
	defer p.restore(p.depth)
	for left := p.binary(levels[1:], operand); ; p.descend() {
		at, op := p.pos(), p.operator(levels[0])
		if op == "" {
			return left
		}
		left = apply(at, op, left, p.binary(levels[1:], operand))
	}
}

// operator skips one of the choices, joining the tokens of a shift.
func (p *parser) operator(choices []string) string {
	t, n := p.peek(), 1
	for (t.is("<") || t.is(">")) && p.ahead(n).is(t.text) && p.ahead(n).pos == t.pos+Pos(n) {
		n++
	}
	if shift := strings.Repeat(t.text, n); n > 1 && slices.Contains(choices, shift) {
		p.expect(strings.Split(shift, "")...)
		return shift
	}
	return strings.ToLower(p.acceptAny(choices...))
}

func (p *parser) negation() Expr {
	defer p.restore(p.depth)
	if at := p.pos(); p.acceptAny("NOT", "!") != "" {
		p.descend()
		return apply(at, "not", p.negation())
	}
	for left := p.value(); ; p.descend() {
		test := p.predicate(left)
		if test == nil {
			return left
		}
		left = test
	}
}

// predicate reads a test of left, or returns nil if none follows.
func (p *parser) predicate(left Expr) Expr {
	at := p.pos()
	switch op := p.acceptAny("=", "==", "<>", "!=", "<=>", "<", "<=", ">", ">="); op {
	case "":
	case "==":
		return apply(at, "=", left, p.value())
	case "!=":
		return apply(at, "<>", left, p.value())
	default:
		return apply(at, op, left, p.value())
	}
	is := p.accept("IS")
	negated := p.accept("NOT")
	var test Expr
	switch {
	case is:
		test = p.isTest(at, left)
	case p.accept("BETWEEN"):
		low := p.value()
		p.expect("AND")
		test = apply(at, "between", left, low, p.value())
	case p.accept("IN"):
		if p.seesSubquery() {
			test = &Subquery{Pos: at, Kind: In, Values: Spread(left), Query: p.subquery()}
		} else {
			test = apply(at, "in", append([]Expr{left}, enclosed(p, p.expr)...)...)
		}
	case p.acceptAny("RLIKE", "REGEXP") != "":
		test = apply(at, "rlike", left, p.value())
	case p.sees("LIKE") || p.sees("ILIKE"):
		return p.like(at, left, negated)
	case negated:
		p.fail("IN, BETWEEN, LIKE, ILIKE or RLIKE")
	}
	if negated {
		return apply(at, "not", test)
	}
	return test
}

func (p *parser) like(at Pos, left Expr, negated bool) Expr {
	name := strings.ToLower(p.next().text)
	test := func() Expr {
		like := apply(at, name, left, p.value())
		if p.accept("ESCAPE") {
			like.Args = append(like.Args, p.stringLiteral(record.String))
		}
		p.descend()
		if negated {
			return apply(at, "not", like)
		}
		return like
	}
	joint := "or"
	if p.sees("ALL", "(") {
		joint = "and"
	} else if !p.sees("ANY", "(") && !p.sees("SOME", "(") {
		return test()
	}
	p.next()
	tests := enclosed(p, test)
	for _, next := range tests[1:] {
		tests[0] = apply(at, joint, tests[0], next)
	}
	return tests[0]
}

func (p *parser) isTest(at Pos, left Expr) Expr {
	switch {
	case p.acceptAny("NULL", "UNKNOWN") != "":
		return apply(at, "isnull", left)
	case p.sees("TRUE") || p.sees("FALSE"):
		return apply(at, "<=>", left, p.primary())
	case !p.accept("DISTINCT", "FROM"):
		p.fail("NULL, TRUE, FALSE or DISTINCT FROM")
	}
	return apply(at, "not", apply(at, "<=>", left, p.value()))
}

func (p *parser) unary() Expr {
	defer p.restore(p.depth)
	at := p.pos()
	if p.seesNegativeNumber() {
		return p.postfix()
	}
	name := map[string]string{"-": "negative", "+": "positive", "~": "~"}[p.acceptAny("-", "+", "~")]
	if name == "" {
		return p.postfix()
	}
	p.descend()
	return apply(at, name, p.unary())
}

// A minus sign is read as part of its number, or the least BIGINT could not be written.
func (p *parser) seesNegativeNumber() bool {
	return p.sees("-") && p.ahead(1).kind == numberToken && p.ahead(1).text[0] != '-'
}

func (p *parser) postfix() Expr {
	defer p.restore(p.depth)
	for e := p.primary(); ; p.descend() {
		switch at := p.pos(); {
		case p.accept("["):
			e = apply(at, "[]", e, p.expr())
			p.expect("]")
		case p.accept("."):
			e = &Field{p.ident(), e}
		case p.accept("::"):
			e = &Cast{Pos: at, Of: e, To: p.castType()}
		default:
			return e
		}
	}
}

// clauseWords cannot start an expression, unless they are in backticks.
var clauseWords = strings.Fields("AND AS ELSE FROM HAVING JOIN ON OR SELECT THEN UNION WHEN WHERE")

func (p *parser) primary() Expr {
	if literal := p.literal(); literal != nil {
		return literal
	}
	p.skipSemantics()
	t := p.peek()
	switch {
	case t.is("?"):
		return p.placed[p.next().pos](t.pos)
	case p.sees("*"):
		return p.star(t.pos, nil)
	case p.seesSubquery():
		return &Subquery{Pos: t.pos, Kind: Scalar, Query: p.subquery()}
	case p.sees("("):
		return p.parenthesized()
	case p.accept("CASE"):
		return p.caseExpr(t.pos)
	case !t.isName() || slices.ContainsFunc(clauseWords, t.is):
		p.fail("an expression")
	case p.ahead(1).is("("):
		return p.function()
	case p.acceptAny("CURRENT_TIMESTAMP", "CURRENT_DATE") != "":
		return &Call{Pos: t.pos, Name: strings.ToLower(t.text), Bare: true}
	}
	name := &Name{t.pos, []string{p.ident().Name}}
	for p.accept(".") {
		if p.sees("*") {
			return p.star(t.pos, name.Parts)
		}
		name.Parts = append(name.Parts, p.ident().Name)
	}
	return name
}

// parenthesized reads an expression in parentheses, or a struct such as (a, b AS c).
func (p *parser) parenthesized() Expr {
	at := p.pos()
	parts := enclosed(p, func() Item {
		item := Item{Expr: p.expr()}
		if p.accept("AS") {
			item.Aliases = []Ident{p.ident()}
		}
		return item
	})
	if len(parts) == 1 && parts[0].Aliases == nil {
		return parts[0].Expr
	}
	return structOf(at, parts)
}

func (p *parser) star(at Pos, of []string) Expr {
	p.expect("*")
	s := &Star{Pos: at, Of: of}
	if p.sees("EXCEPT", "(") && !slices.ContainsFunc(queryStarts, p.ahead(2).is) {
		p.next()
		s.Except = enclosed(p, p.name)
	}
	return s
}

func (p *parser) caseExpr(at Pos) Expr {
	var subject Expr
	if !p.sees("WHEN") {
		subject = p.expr()
	}
	c := apply(at, "case")
	for more := true; more; more = p.sees("WHEN") {
		p.expect("WHEN")
		condition := p.expr()
		if subject != nil {
			condition = apply(condition.Position(), "=", subject, condition)
		}
		p.expect("THEN")
		c.Args = append(c.Args, condition, p.expr())
	}
	var otherwise Expr = &Literal{Pos: at, Kind: record.Null}
	if p.accept("ELSE") {
		otherwise = p.expr()
	}
	p.expect("END")
	c.Args = append(c.Args, otherwise)
	return c
}
