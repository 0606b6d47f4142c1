// Package syntax turns a script in Spark's SQL dialect into syntax trees. It
// knows nothing of tables, functions or the types of expressions.
package syntax

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
)

// The limits of a script. Each link of a chain, such as a + b + c or a run of
// joins or unions, is a level of nesting.
const (
	MaxBytes = 4 << 20
	MaxDepth = 1000
)

// ErrTooLarge refuses a script of more than MaxBytes.
var ErrTooLarge = fmt.Errorf("the script is larger than the limit of %d MiB", MaxBytes>>20)

// Parse returns the statements of a script, with its variables filled in. Its
// error is an [*Error].
func Parse(text string, lookup Lookup) ([]Statement, error) {
	return parse(lexer{text: text, lookup: lookup})
}

// ParseOffline is Parse for a script whose tables will not be opened, so that a variable
// inside OPTIONS need not be set.
func ParseOffline(text string, lookup Lookup) ([]Statement, error) {
	return parse(lexer{text: text, lookup: lookup, optionsUnused: true})
}

func parse(l lexer) (statements []Statement, err error) {
	defer Catch(&err)
	p := newParser(l)
	for p.peek().kind != endToken {
		if p.accept(";") {
			continue
		}
		statements = append(statements, p.statement())
		if p.peek().kind != endToken && !p.accept(";") {
			p.fail("the end of the statement")
		}
	}
	return statements, nil
}

// ParseType reads a type, or a list of columns such as "a INT, b STRING" as a struct.
func ParseType(text string) (t record.Type, err error) {
	defer Catch(&err)
	p := newParser(lexer{text: text})
	p.ignoresNotNull = true
	if second := p.ahead(1); second.kind == wordToken || second.text == ":" {
		t = record.StructOf(p.fields())
	} else {
		t = p.dataType()
	}
	if p.peek().kind != endToken {
		p.fail("the end of the type")
	}
	return t, nil
}

type parser struct {
	text   string
	tokens []token
	at     int
	depth  int
	tried  []string // the keywords that would have fitted the current token

	ignoresNotNull bool // as Spark does in the schema of from_json

	afterGroup map[int]int   // for each "(", the token after its ")"
	placed     map[Pos]Value // for each "?"
}

func newParser(l lexer) *parser {
	text := l.text
	if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
		Failf(0, "this is UTF-16; save the script as UTF-8")
	}
	p := &parser{text: text, tokens: withIdentifiers(l.tokens()), afterGroup: map[int]int{}}
	var open []int
	for i, t := range p.tokens {
		if t.is("(") {
			open = append(open, i)
		} else if last := len(open) - 1; t.is(")") && last >= 0 {
			p.afterGroup[open[last]], open = i+1, open[:last]
		}
	}
	return p
}

func (p *parser) ahead(n int) token { return p.tokens[min(p.at+n, len(p.tokens)-1)] }
func (p *parser) peek() token       { return p.ahead(0) }
func (p *parser) pos() Pos          { return p.peek().pos }

func (p *parser) next() token {
	t := p.peek()
	p.at, p.tried = p.at+1, p.tried[:0]
	return t
}

func (t token) is(text string) bool {
	return (t.kind == wordToken || t.kind == symbolToken) && strings.EqualFold(t.text, text)
}

func (t token) isName() bool { return t.kind == wordToken || t.kind == quotedToken }

// sees reports whether these keywords or symbols come next.
func (p *parser) sees(texts ...string) bool {
	for i, text := range texts {
		if !p.ahead(i).is(text) {
			if i == 0 {
				p.tried = append(p.tried, text)
			}
			return false
		}
	}
	return true
}

// accept skips these keywords or symbols if they all come next.
func (p *parser) accept(texts ...string) bool {
	if !p.sees(texts...) {
		return false
	}
	for range texts {
		p.next()
	}
	return true
}

// acceptAny skips one of the choices and returns it, or returns "".
func (p *parser) acceptAny(choices ...string) string {
	for _, choice := range choices {
		if p.accept(choice) {
			return choice
		}
	}
	return ""
}

func (p *parser) expect(texts ...string) {
	for _, text := range texts {
		if !p.accept(text) {
			p.fail(fmt.Sprintf("%q", text))
		}
	}
}

func (p *parser) fail(wanted string) {
	t := p.peek()
	if t.kind == endToken {
		Failf(t.pos, "expected %s, but the text ends", wanted)
	}
	Failf(t.pos, "expected %s, not %.40q%s", wanted, p.text[t.pos:t.end], p.hint())
}

// hint looks for a mistyped keyword in the current token, or in the token before, which the parser may have taken for an alias.
func (p *parser) hint() string {
	t := p.peek()
	if hint := suggest.Hint(t.text, p.tried); t.kind == wordToken && !reserved(t) && hint != "" {
		return hint
	}
	if before := p.tokens[max(p.at-1, 0)]; before.kind == wordToken && !reserved(before) && len(before.text) > 3 {
		return suggest.Hint(before.text, []string{"FROM", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "JOIN", "UNION"})
	}
	return ""
}

// descend counts one more level of nesting. Callers defer p.restore(p.depth) first.
func (p *parser) descend() {
	p.depth++
	if p.depth > MaxDepth {
		Failf(p.pos(), "this is nested deeper than the limit of %d levels", MaxDepth)
	}
}

func (p *parser) restore(depth int) { p.depth = depth }

// reservedWords need AS before them to be an alias.
var reservedWords = strings.Fields(`AND ANTI AS CROSS ELSE EXCEPT FROM FULL GROUP HAVING INNER INTERSECT JOIN LATERAL
	LEFT LIMIT MINUS NATURAL OFFSET ON OR ORDER RIGHT SELECT SEMI THEN UNION USING WATERMARK WHEN WHERE WINDOW`)

// Keywords returns the words that are worth completing.
func Keywords() []string {
	return append(strings.Fields(`ALL ASC ASOF BETWEEN BY CACHE CASE CAST CLEAR CREATE CURRENT DELAY DESC DESCRIBE DISTINCT DROP END
		EXISTS EXPLAIN EXTENDED FALSE FILTER FOLLOWING IN INSERT INTERVAL INTO IS LIKE NOT NULL NULLS OF OPTIONS OUTER OVER PARTITION
		DEFINE MATCH_RECOGNIZE MEASURES PATTERN AGGREGATE EXTEND FUNCTION PIVOT RETURN RETURNS TABLESAMPLE UNPIVOT
		DECLARE PRECEDING QUALIFY RANGE REPLACE ROWS SHOW STREAM TABLE TABLES TRUE UNBOUNDED UNCACHE VALUES VIEW WITH WITHIN`), reservedWords...)
}

func reserved(t token) bool { return slices.ContainsFunc(reservedWords, t.is) }

func (p *parser) ident() Ident {
	if !p.peek().isName() {
		p.fail("a name")
	}
	t := p.next()
	return Ident{t.pos, t.text}
}

func (p *parser) name() *Name {
	n := &Name{p.pos(), []string{p.ident().Name}}
	for p.accept(".") {
		n.Parts = append(n.Parts, p.ident().Name)
	}
	return n
}

func (p *parser) dottedName() Ident {
	n := p.name()
	return Ident{n.Pos, strings.Join(n.Parts, ".")}
}

// list reads items separated by commas.
func list[T any](p *parser, item func() T) []T {
	items := []T{item()}
	for p.accept(",") {
		items = append(items, item())
	}
	return items
}

// enclosed reads a list in parentheses.
func enclosed[T any](p *parser, item func() T) []T {
	p.expect("(")
	items := list(p, item)
	p.expect(")")
	return items
}
