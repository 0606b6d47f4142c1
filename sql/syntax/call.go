package syntax

import (
	"slices"
	"strconv"
	"strings"

	"github.com/streamd/streamd/record"
)

// function reads anything of the form name(...).
func (p *parser) function() Expr {
	at := p.pos()
	var e Expr
	switch try := p.sees("TRY_CAST"); {
	case p.seesExistsSubquery():
		p.next()
		return &Subquery{Pos: at, Kind: Exists, Query: p.subquery()}
	case p.accept("CAST", "(") || p.accept("TRY_CAST", "("):
		of := p.expr()
		p.expect("AS")
		e = &Cast{at, of, p.castType(), try}
	case p.ahead(3).is("FROM") && p.accept("EXTRACT", "("):
		field := p.ident()
		p.expect("FROM")
		e = apply(at, "extract", &Literal{Pos: field.Pos, Kind: record.String, Text: field.Name}, p.expr())
	case p.accept("POSITION", "("):
		c := apply(at, "position", p.value())
		if !p.accept("IN") {
			p.expect(",")
		}
		e, c.Args = c, append(c.Args, list(p, p.value)...)
	case p.accept("STRUCT", "(", ")"):
		return structOf(at, nil)
	case p.sees("STRUCT", "("):
		p.next()
		return structOf(at, enclosed(p, p.item))
	case p.accept("TRIM", "("):
		e = p.trim(at)
	default:
		return p.call()
	}
	p.expect(")")
	return e
}

// structOf returns the call of struct. A field that has an alias becomes the argument alias => value.
func structOf(at Pos, items []Item) Expr {
	c := apply(at, "struct")
	for _, item := range items {
		if item.Aliases != nil {
			item.Expr = apply(at, "=>", &Name{at, []string{item.Aliases[0].Name}}, item.Expr)
		}
		c.Args = append(c.Args, item.Expr)
	}
	return c
}

// FieldName returns the name that struct(...) gives to its field at a position.
func FieldName(e Expr, position int) string {
	if name, ok := e.(*Name); ok {
		return name.Parts[len(name.Parts)-1]
	}
	return "col" + strconv.Itoa(position+1)
}

// trim reads "[BOTH | LEADING | TRAILING] [characters] FROM text", or plain arguments.
func (p *parser) trim(at Pos) Expr {
	side := p.acceptAny("BOTH", "LEADING", "TRAILING")
	c := apply(at, map[string]string{"": "trim", "BOTH": "trim", "LEADING": "ltrim", "TRAILING": "rtrim"}[side])
	if !p.sees("FROM") {
		c.Args = list(p, p.expr)
	}
	if p.accept("FROM") {
		c.Args = append(c.Args, p.expr())
	}
	return c
}

func (p *parser) call() *Call {
	name := p.ident()
	c := apply(name.Pos, strings.ToLower(name.Name))
	p.expect("(")
	c.Distinct = p.acceptAny("ALL", "DISTINCT") == "DISTINCT"
	if !p.sees(")") {
		c.Args = list(p, p.argument)
	}
	if c.Name == "overlay" && p.accept("PLACING") {
		c.Args = append(c.Args, p.expr())
	}
	if (c.Name == "substring" || c.Name == "substr" || c.Name == "overlay") && p.accept("FROM") {
		c.Args = append(c.Args, p.expr())
		if p.accept("FOR") {
			c.Args = append(c.Args, p.expr())
		}
	}
	quoteUnit(c)
	c.IgnoreNulls = p.accept("IGNORE", "NULLS")
	p.expect(")")
	if p.accept("WITHIN", "GROUP", "(") {
		p.expect("ORDER", "BY")
		c.WithinGroup = p.sortKeys()
		p.expect(")")
	}
	if p.accept("FILTER", "(") {
		p.expect("WHERE")
		c.Filter = p.expr()
		p.expect(")")
	}
	if !p.accept("RESPECT", "NULLS") && p.accept("IGNORE", "NULLS") {
		c.IgnoreNulls = true
	}
	if p.accept("OVER") {
		c.Over = p.window()
	}
	return c
}

// seesExistsSubquery tells EXISTS (query) from the function exists(array, lambda).
func (p *parser) seesExistsSubquery() bool {
	if !p.sees("EXISTS") {
		return false
	}
	depth, comma := 0, false
	for i := 1; (i == 1 || depth > 0) && p.ahead(i).kind != endToken; i++ {
		switch t := p.ahead(i); {
		case t.is("("):
			depth++
		case t.is(")"):
			depth--
		case depth == 1 && comma && t.is("->"):
			return false
		case depth == 1 && t.is(","):
			comma = true
		}
	}
	return true
}

// argument reads an expression, a lambda or a named argument. A lambda is the
// call "->" of its parameters and its body, and name => value is the call "=>".
func (p *parser) argument() Expr {
	at := p.pos()
	name := func() Expr {
		id := p.ident()
		return &Name{id.Pos, []string{id.Name}}
	}
	switch {
	case p.peek().isName() && (p.ahead(1).is("->") || p.ahead(1).is("=>")):
		first := name()
		return apply(at, p.next().text, first, p.expr())
	case p.seesParameters():
		params := enclosed(p, name)
		p.expect("->")
		return apply(at, "->", append(params, p.expr())...)
	}
	return p.expr()
}

// seesParameters reports whether "(a, b, ...) ->" comes next.
func (p *parser) seesParameters() bool {
	last := 1
	for p.ahead(last).isName() && p.ahead(last+1).is(",") {
		last += 2
	}
	return p.sees("(") && p.ahead(last+1).is(")") && p.ahead(last+2).is("->")
}

func (p *parser) window() *Window {
	if !p.sees("(") {
		return &Window{Ident: p.ident()}
	}
	w := &Window{Ident: Ident{Pos: p.next().pos}}
	if p.peek().isName() && slices.ContainsFunc([]string{"PARTITION", "ORDER", "ROWS", "RANGE", ")"}, p.ahead(1).is) {
		w.Ident = p.ident()
	}
	if p.acceptAny("PARTITION", "DISTRIBUTE", "CLUSTER") != "" {
		p.expect("BY")
		w.PartitionBy = list(p, p.expr)
	}
	if p.acceptAny("ORDER", "SORT") != "" {
		p.expect("BY")
		w.OrderBy = p.sortKeys()
	}
	if at, unit := p.pos(), p.acceptAny("ROWS", "RANGE"); unit != "" {
		between := p.accept("BETWEEN")
		w.Frame = &Frame{Pos: at, Rows: unit == "ROWS", From: p.bound()}
		if between {
			p.expect("AND")
			w.Frame.To = p.bound()
		}
	}
	p.expect(")")
	return w
}

func (p *parser) bound() Bound {
	if p.accept("CURRENT", "ROW") {
		return Bound{}
	}
	b := Bound{Side: 1}
	if !p.accept("UNBOUNDED") {
		b.Offset = p.value()
	}
	if p.accept("PRECEDING") {
		b.Side = -1
	} else if !p.accept("FOLLOWING") {
		p.fail("PRECEDING or FOLLOWING")
	}
	return b
}
