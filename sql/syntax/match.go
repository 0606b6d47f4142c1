package syntax

import (
	"slices"
	"strconv"
)

// Skip says where the search goes on after a match.
type Skip string

// The rules of AFTER MATCH SKIP.
const (
	PastLastRow Skip = "PAST LAST ROW"
	ToNextRow   Skip = "TO NEXT ROW"
	ToFirst     Skip = "TO FIRST"
	ToLast      Skip = "TO LAST"
)

// Unbounded is the most repeats of a quantifier that has no upper limit.
const Unbounded = -1

// MATCH_RECOGNIZE and its parts.
type (
	// Match gives a row for each run of a relation's rows that matches a pattern.
	Match struct {
		Pos
		Of          Relation
		PartitionBy []Expr
		OrderBy     []Order
		Measures    []Named
		Skip        Skip
		SkipTo      Ident // the variable of ToFirst and ToLast
		Pattern     Pattern
		Within      Expr // may be nil
		Define      []Named
	}
	// Named is a measure, or the condition of a variable.
	Named struct {
		Ident
		Expr Expr
	}
	// Pattern is a regular expression over rows: a *Variable, *Sequence, *Choice or *Repeat.
	Pattern interface {
		Node
		pattern()
	}
	// Variable matches one row.
	Variable struct{ Ident }
	// Sequence matches its parts one after another.
	Sequence struct {
		Pos
		Parts []Pattern
	}
	// Choice matches one of its parts, and prefers the earlier ones.
	Choice struct {
		Pos
		Parts []Pattern
	}
	// Repeat matches a pattern from Least to Most times. It prefers more, unless it is reluctant.
	Repeat struct {
		Pos
		Of          Pattern
		Least, Most int
		Reluctant   bool
	}
)

func (*Match) relation() {}

func (*Variable) pattern() {}
func (*Sequence) pattern() {}
func (*Choice) pattern()   {}
func (*Repeat) pattern()   {}

// patternScope tells the lexer when it is inside PATTERN (...), which has symbols of its own.
type patternScope struct {
	inMatch      bool // MATCH_RECOGNIZE has come, and its pattern has not
	afterKeyword bool // the last token was PATTERN
	depth        int  // of parentheses
}

func (s *patternScope) follow(t token) {
	switch {
	case t.is("(") && (s.afterKeyword || s.depth > 0):
		s.inMatch = false
		s.depth++
	case t.is(")") && s.depth > 0:
		s.depth--
	case t.is("MATCH_RECOGNIZE"):
		s.inMatch = true
	}
	s.afterKeyword = s.inMatch && t.is("PATTERN")
}

// acceptSymbol is accept for a symbol that only a pattern has.
func (p *parser) acceptSymbol(text string) bool {
	found := p.peek().kind == patternToken && p.peek().text == text
	if found {
		p.next()
	}
	return found
}

func (p *parser) seesMatch() bool { return p.sees("MATCH_RECOGNIZE", "(") }

func (p *parser) match(of Relation) Relation {
	m := &Match{Pos: p.next().pos, Of: of, Skip: PastLastRow}
	p.expect("(")
	if p.accept("PARTITION") {
		p.expect("BY")
		m.PartitionBy = list(p, p.expr)
	}
	m.OrderBy = p.orderBy()
	if p.accept("MEASURES") {
		m.Measures = list(p, p.measure)
	}
	if p.sees("ALL", "ROWS") {
		Failf(p.pos(), "ALL ROWS PER MATCH is not supported; use ONE ROW PER MATCH, with a measure such as collect_list(A.id) for the rows")
	}
	if p.accept("ONE") {
		p.expect("ROW", "PER", "MATCH")
	}
	if p.accept("AFTER") {
		p.expect("MATCH", "SKIP")
		p.skip(m)
	}
	p.expect("PATTERN")
	m.Pattern = p.patternGroup()
	if p.accept("WITHIN") {
		m.Within = p.primary()
	}
	if p.sees("SUBSET") {
		Failf(p.pos(), "SUBSET is not supported; name each variable, or none for all the rows of the match")
	}
	if p.accept("DEFINE") {
		m.Define = list(p, p.definition)
	}
	p.expect(")")
	return m
}

func (p *parser) measure() Named {
	value := p.expr()
	unnamed := !p.peek().isName() || p.sees("ONE", "ROW") || p.sees("ALL", "ROWS") || p.sees("AFTER", "MATCH") || p.sees("PATTERN", "(")
	if unnamed {
		Failf(value.Position(), "a measure needs a name; add AS and one")
	}
	p.accept("AS")
	return Named{p.ident(), value}
}

func (p *parser) definition() Named {
	name := p.ident()
	p.expect("AS")
	return Named{name, p.expr()}
}

// skipSemantics skips RUNNING or FINAL before a call. With one row for each match they mean the same.
func (p *parser) skipSemantics() {
	calls := []string{"FIRST", "LAST", "COUNT", "SUM", "AVG", "MIN", "MAX"}
	if (p.peek().is("RUNNING") || p.peek().is("FINAL")) && slices.ContainsFunc(calls, p.ahead(1).is) && p.ahead(2).is("(") {
		p.next()
	}
}

func (p *parser) skip(m *Match) {
	switch {
	case p.accept("PAST"):
		p.expect("LAST", "ROW")
	case p.accept("TO", "NEXT", "ROW"):
		m.Skip = ToNextRow
	case p.accept("TO"):
		m.Skip = ToLast
		if p.acceptAny("FIRST", "LAST") == "FIRST" {
			m.Skip = ToFirst
		}
		m.SkipTo = p.ident()
	default:
		p.fail("PAST LAST ROW, TO NEXT ROW, TO FIRST or TO LAST")
	}
}

func (p *parser) patternGroup() Pattern {
	defer p.restore(p.depth)
	p.descend()
	choice := &Choice{Pos: p.pos()}
	p.expect("(")
	for more := true; more; more = p.accept("|") {
		sequence := &Sequence{Pos: p.pos()}
		for len(sequence.Parts) == 0 || !p.sees("|") && !p.sees(")") {
			sequence.Parts = append(sequence.Parts, p.quantified(p.patternPrimary()))
		}
		choice.Parts = append(choice.Parts, alone(sequence.Parts, sequence))
	}
	p.expect(")")
	return alone(choice.Parts, choice)
}

// alone returns the only part of a pattern if it has just one, and otherwise whole.
func alone(parts []Pattern, whole Pattern) Pattern {
	if len(parts) == 1 {
		return parts[0]
	}
	return whole
}

func (p *parser) patternPrimary() Pattern {
	at := p.pos()
	switch {
	case p.sees("("):
		return p.patternGroup()
	case p.sees("PERMUTE", "("):
		Failf(at, "PERMUTE is not supported; write each order, as in (A B | B A)")
	case p.sees("^") || p.acceptSymbol("$"):
		Failf(at, "the anchors ^ and $ are not supported; for a partition's first row, test PREV(column) IS NULL")
	case p.acceptSymbol("{") && p.sees("-"):
		Failf(at, "{- ... -} is not supported; with one row for each match, ( ... ) means the same")
	case at != p.pos() || !p.peek().isName():
		Failf(at, "expected a pattern variable, or a pattern in parentheses")
	}
	return &Variable{p.ident()}
}

func (p *parser) quantified(of Pattern) Pattern {
	r := &Repeat{Pos: p.pos(), Of: of, Most: Unbounded}
	switch {
	case p.accept("*"):
	case p.accept("+"):
		r.Least = 1
	case p.acceptSymbol("?"):
		r.Most = 1
	case !p.ahead(1).is("-") && p.acceptSymbol("{"):
		p.repeatBounds(r)
	default:
		return of
	}
	r.Reluctant = p.acceptSymbol("?")
	return r
}

// repeatBounds reads what follows the brace of {n}, {n,}, {,m} or {n,m}.
func (p *parser) repeatBounds(r *Repeat) {
	if !p.sees(",") {
		r.Least = p.repeatCount()
	}
	switch {
	case !p.accept(","):
		r.Most = r.Least
	case p.peek().kind != patternToken:
		r.Most = p.repeatCount()
	}
	if !p.acceptSymbol("}") {
		p.fail(`"}"`)
	}
	if r.Most != Unbounded && r.Most < max(r.Least, 1) {
		Failf(r.Pos, "a quantifier's upper limit must be above 0, and not below its lower limit")
	}
}

func (p *parser) repeatCount() int {
	n, err := strconv.ParseUint(p.peek().text, 10, 31)
	if err != nil || p.peek().kind != numberToken {
		p.fail("a number of rows")
	}
	p.next()
	return int(n)
}
