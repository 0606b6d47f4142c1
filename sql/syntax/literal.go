package syntax

import (
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
)

var typedLiterals = map[string]record.Kind{
	"DATE": record.Date, "TIMESTAMP": record.Timestamp, "TIMESTAMP_LTZ": record.Timestamp, "TIMESTAMP_NTZ": record.Timestamp, "X": record.Binary,
}

// literal returns nil if no literal comes next.
func (p *parser) literal() *Literal {
	t := p.peek()
	typed, isTyped := typedLiterals[strings.ToUpper(t.text)]
	switch {
	case t.kind == stringToken:
		return p.stringLiteral(record.String)
	case t.kind == numberToken || p.seesNegativeNumber():
		return &Literal{Pos: t.pos, Kind: record.Decimal, Text: p.acceptAny("-") + p.next().text}
	case p.accept("NULL"):
		return &Literal{Pos: t.pos, Kind: record.Null}
	case p.acceptAny("TRUE", "FALSE") != "":
		return &Literal{Pos: t.pos, Kind: record.Boolean, Text: strings.ToLower(t.text)}
	case t.kind == wordToken && isTyped && p.ahead(1).kind == stringToken:
		p.next()
		l := p.stringLiteral(typed)
		l.NoZone = t.is("TIMESTAMP_NTZ")
		return l
	case t.is("INTERVAL") && p.seesAmount(1):
		return p.interval()
	}
	return nil
}

// stringLiteral joins strings that stand side by side.
func (p *parser) stringLiteral(kind record.Kind) *Literal {
	if p.peek().kind != stringToken {
		p.fail("a string")
	}
	l := &Literal{Pos: p.pos(), Kind: kind}
	var text spelling
	for p.peek().kind == stringToken {
		text.add(p.next())
	}
	return text.fill(l)
}

// spelling joins tokens into a literal's text, and into its masked text, which shows variables as ${NAME}.
type spelling struct {
	text, masked strings.Builder
	filled       []Span
}

// Span is a range of bytes in a literal's text.
type Span struct{ From, To int }

func (s *spelling) add(t token) {
	for _, f := range t.filled {
		s.filled = append(s.filled, Span{s.text.Len() + f.From, s.text.Len() + f.To})
	}
	s.text.WriteString(t.text)
	if t.masked == "" {
		t.masked = t.text
	}
	s.masked.WriteString(t.masked)
}

func (s *spelling) fill(l *Literal) *Literal {
	l.Text = s.text.String()
	if s.masked.String() != l.Text {
		l.Masked, l.Filled = s.masked.String(), s.filled
	}
	return l
}

var (
	intervalFields = []string{"YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"}
	intervalUnits  = append([]string{"WEEK", "MILLISECOND", "MICROSECOND"}, intervalFields...)
)

func isUnit(t token) bool {
	return t.kind == wordToken && slices.Contains(intervalUnits, strings.TrimSuffix(strings.ToUpper(t.text), "S"))
}

// seesAmount reports whether the token n ahead starts an amount of time.
func (p *parser) seesAmount(n int) bool {
	if p.ahead(n).is("-") || p.ahead(n).is("+") {
		return isAmount(p.ahead(n+1)) && isUnit(p.ahead(n+2))
	}
	return isAmount(p.ahead(n))
}

func isAmount(t token) bool { return t.kind == stringToken || t.kind == numberToken }

func (p *parser) interval() *Literal {
	l := &Literal{Pos: p.next().pos, Kind: record.Interval}
	for sign := range 2 {
		if p.ahead(sign).kind == stringToken && p.ahead(sign+2).is("TO") {
			return p.intervalRange(l)
		}
	}
	var text spelling
	if p.peek().kind == stringToken && !isUnit(p.ahead(1)) {
		text.add(p.next())
		return text.fill(l)
	}
	for space := ""; p.seesAmount(0); space = " " {
		text.add(token{text: space + p.acceptAny("-", "+")})
		text.add(p.next())
		if !isUnit(p.peek()) {
			p.tried = append(p.tried, intervalUnits...)
			p.fail("a unit of time")
		}
		text.add(token{text: " " + p.next().text})
	}
	return text.fill(l)
}

// intervalRange reads the form '1 02:30' DAY TO MINUTE, which may have a sign before it.
func (p *parser) intervalRange(l *Literal) *Literal {
	var text spelling
	text.add(token{text: p.acceptAny("-", "+") + "'"})
	text.add(p.next())
	text.add(token{text: "' " + strings.TrimPrefix(p.intervalType().String(), "INTERVAL ")})
	return text.fill(l)
}

var takesUnit = strings.Fields("timestampadd dateadd date_add timestampdiff datediff date_diff timediff")

// quoteUnit makes a string of the unit in a call such as timestampadd(DAY, 1, t).
func quoteUnit(c *Call) {
	if len(c.Args) != 3 || !slices.Contains(takesUnit, c.Name) {
		return
	}
	if unit, ok := c.Args[0].(*Name); ok && len(unit.Parts) == 1 {
		c.Args[0] = &Literal{Pos: unit.Pos, Kind: record.String, Text: unit.Parts[0]}
	}
}
