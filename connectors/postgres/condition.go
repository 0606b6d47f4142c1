package postgres

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/streamd/streamd/record"
)

// condition turns a predicate into a WHERE clause. It leaves out each test on which the server might
// disagree with streamd, so the clause lets through every wanted row, and perhaps more. Values go as parameters.
type condition struct {
	relation   relation
	table      record.Schema // the predicate refers to these columns by index
	unicode    bool          // the server's encoding is UTF-8, so it accepts any valid string
	parameters [][]byte
}

const always = "true"

var operators = map[record.Op]string{record.Less: "<", record.LessOrEqual: "<=", record.Greater: ">", record.GreaterOrEqual: ">="}

func (c *condition) spell(p record.Predicate) string {
	switch p.Op {
	case record.All:
		return c.join(p.Parts, " AND ", always)
	case record.Any:
		return c.join(p.Parts, " OR ", "false")
	}
	field := c.table[p.Column]
	columns, err := c.relation.match(record.Schema{field})
	if err != nil {
		return always
	}
	name, as := quote(columns[0].name), comparedAs(columns[0], field.Type)
	switch {
	case as == "":
		return always
	case p.Op == record.IsNull:
		return name + " IS NULL"
	case p.Op == record.IsNotNull:
		return name + " IS NOT NULL"
	}
	values, ok := c.texts(p.Values, as)
	switch {
	case !ok:
		return always
	case p.Op == record.In:
		return fmt.Sprintf("%s = ANY(%s::%s[])", name, c.parameter(textArray(values)), as)
	case field.Type.Kind == record.String: // the server orders text by its collation
		return always
	}
	return fmt.Sprintf("%s %s %s::%s", name, operators[p.Op], c.parameter(values[0]), as)
}

func (c *condition) join(parts []record.Predicate, operator, ifNone string) string {
	clauses := []string{ifNone}
	for _, part := range parts {
		clauses = append(clauses, c.spell(part))
	}
	return "(" + strings.Join(clauses, operator) + ")"
}

func (c *condition) parameter(value string) string {
	c.parameters = append(c.parameters, []byte(value))
	return fmt.Sprint("$", len(c.parameters))
}

var typeModifier = regexp.MustCompile(`\(.*\)`)

// comparedAs returns the PostgreSQL type to which constants are cast for a comparison with the column. It returns "" if reading the
// column as t may change its values, so that the filter cannot be pushed down.
func comparedAs(c column, t record.Type) string {
	stored, name := typeOf(c.typeName), typeModifier.ReplaceAllString(c.typeName, "")
	isInteger := func(t record.Type) bool { return record.TinyInt <= t.Kind && t.Kind <= record.BigInt }
	switch {
	case isInteger(stored) && isInteger(t):
		return "bigint"
	case stored.Kind != t.Kind:
		return ""
	case t.Kind == record.Decimal && name != c.typeName && stored.Scale <= t.Scale:
		return name
	case t.Kind == record.String && !c.loose && (name == "text" || name == "character varying"):
		return "text"
	case name == "boolean" || name == "uuid" || c.isTime(t):
		return name
	}
	return ""
}

var plainUUID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// texts returns the values as text for the server. It reports false if the server might read one differently than streamd does.
func (c *condition) texts(values *record.Vector, as string) (texts []string, ok bool) {
	for row := range values.Len() {
		text := string(record.AppendText(nil, values, row))
		switch as {
		case "bigint", "numeric", "boolean":
			ok = true
		case "uuid":
			ok = plainUUID.MatchString(text)
		case "text":
			ok = utf8.ValidString(text) && !strings.Contains(text, "\x00") && (c.unicode || utf8.RuneCountInString(text) == len(text))
		default: // the first and the last day also stand for the infinities
			day := text[:min(len(text), len(time.DateOnly))]
			_, err := time.Parse(time.DateOnly, day)
			ok = err == nil && firstDay < day && day < lastDay
		}
		if !ok {
			return nil, false
		}
		texts = append(texts, text)
	}
	return texts, true
}
