package syntax

// Fragment is a part of a query that a Go program gives, with a ? for each of its values.
type Fragment struct {
	Text   string
	Lookup Lookup
	Values []Value
}

// Value makes the constant that stands where a ? does. It is never read as SQL.
type Value func(at Pos) Expr

// Query reads the fragment as a whole query. Like the other methods, it fails with [Failf].
func (f Fragment) Query() *Query {
	return whole(f, func(p *parser) *Query {
		q := p.query()
		p.accept(";")
		return q
	})
}

// Expr reads one expression.
func (f Fragment) Expr() Expr { return whole(f, (*parser).expr) }

// Items reads a select list.
func (f Fragment) Items() []Item {
	return whole(f, func(p *parser) []Item { return list(p, p.item) })
}

// Order reads what follows ORDER BY.
func (f Fragment) Order() []Order { return whole(f, (*parser).sortKeys) }

func whole[T any](f Fragment, read func(*parser) T) T {
	p := newParser(lexer{text: f.Text, lookup: f.Lookup, placeholders: true})
	p.placed = map[Pos]Value{}
	for _, t := range p.tokens {
		if !t.is("?") {
			continue
		}
		if len(p.placed) == len(f.Values) {
			Failf(t.pos, "no value was given for this ?")
		}
		p.placed[t.pos] = f.Values[len(p.placed)]
	}
	if len(p.placed) < len(f.Values) {
		Failf(0, "%d values were given for %d question marks", len(f.Values), len(p.placed))
	}
	part := read(p)
	if p.peek().kind != endToken {
		p.fail("the end of the text")
	}
	return part
}
