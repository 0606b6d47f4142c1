package expr

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
)

func (c *Column) String() string  { return c.Name }
func (l *Literal) String() string { return Format(l, nil) }
func (c *Call) String() string    { return Format(c, nil) }

// Format spells e as SQL. Given a way to name columns it is exact, for telling
// expressions apart: it then also spells the type of each constant and the casts
// that the user did not write.
func Format(e Expr, name func(*Column) string) string {
	f := formatter{name: name}
	f.expr(e)
	return f.String()
}

// FormatType spells a type for the descriptors of state. It leaves out an interval's units, which do not affect stored values.
func FormatType(t record.Type) string { return t.WithAllUnits().String() }

// Title returns the name of the column that e makes when it has no alias.
func Title(e Expr) string {
	switch e := e.(type) {
	case *Column:
		return e.Name
	case *Call:
		switch e.Name {
		case ".":
			return string(e.Args[1].(*Literal).Value.Bytes(0))
		case "cast", "try_cast":
			if c, ok := e.Args[0].(*Column); ok {
				return c.Name
			}
		}
	}
	f := formatter{bare: true}
	f.expr(e)
	return f.String()
}

type formatter struct {
	strings.Builder
	name func(*Column) string
	bare bool // strings go without quotes

	params []string // how to spell those of the lambda that is being written
	depth  int      // of that lambda within others
}

var infix = strings.Fields("+ - * / % div & | ^ = <> < <= > >= <=> and or")

func (f *formatter) expr(e Expr) {
	switch e := e.(type) {
	case *Column:
		if f.name != nil {
			f.WriteString(f.name(e))
		} else {
			f.WriteString(e.Name)
		}
	case *Literal:
		f.literal(e)
		if f.name != nil {
			f.WriteString("::" + FormatType(e.Type()))
		}
	case *Parameter:
		if f.depth == 0 { // an error names a part of a body
			f.WriteString(e.Name)
		} else {
			f.WriteString(f.params[e.Position])
		}
	case *Call:
		f.call(e)
	}
}

func (f *formatter) call(c *Call) {
	switch {
	case c.Has(Implicit) && (f.name == nil || FormatType(c.T) == FormatType(c.Args[0].Type())):
		f.expr(c.Args[0])
	case c.Name == "cast" || c.Name == "try_cast":
		f.list(strings.ToUpper(c.Name)+"(", c.Args, "", f.unitsRead(c)+" AS "+c.T.String()+")")
	case slices.Contains(infix, c.Name):
		f.list("(", c.Args, " "+strings.ToUpper(c.Name)+" ", ")")
	case c.Name == "not":
		f.list("(NOT ", c.Args, "", ")")
	case c.Name == "isnull":
		f.list("(", c.Args, "", " IS NULL)")
	case c.Name == "in":
		f.list("(", c.Args[:1], "", " IN ")
		f.list("(", c.Args[1:], ", ", "))")
	case c.Name == "[]":
		f.list("", c.Args, "[", "]")
	case c.Name == ".":
		f.list("", c.Args[:1], "", "."+Title(c))
	case c.Name == "case":
		f.WriteString("CASE")
		for pair := range slices.Chunk(c.Args[:len(c.Args)-1], 2) {
			f.list(" WHEN ", pair, " THEN ", "")
		}
		f.list(" ELSE ", c.Args[len(c.Args)-1:], "", " END")
	case c.Lambdas != nil:
		written := len(c.Args)
		for _, l := range c.Lambdas {
			written -= len(l.Captures)
		}
		f.list(c.Name+"(", c.Args[:written], ", ", "")
		for _, l := range c.Lambdas {
			f.WriteString(", " + f.lambda(l, c.Args))
		}
		f.WriteString(")")
	default:
		f.list(c.Name+"(", c.Args, ", ", ")")
	}
}

// unitsRead spells the units of an interval that is cast to text or a number, since the result depends on them.
// It returns nothing for a subtraction, whose units follow from its operands.
func (f *formatter) unitsRead(cast *Call) string {
	from := cast.Args[0].Type()
	c, isCall := cast.Args[0].(*Call)
	if f.name == nil || from.Kind == cast.T.Kind || FormatType(from) == from.String() || isCall && c.Name == "-" {
		return ""
	}
	return " OF " + from.String()
}

// lambda spells a lambda, with each captured value written out in its body. The exact form
// numbers the parameters, since their names make no difference.
func (f *formatter) lambda(l *Lambda, args []Expr) string {
	body := formatter{name: f.name, bare: f.bare, depth: f.depth + 1}
	for i, p := range l.Params[:l.Declared()] {
		body.params = append(body.params, p.Name)
		if f.name != nil {
			body.params[i] = fmt.Sprintf("$%d.%d", f.depth, i)
		}
	}
	head := strings.Join(body.params, ", ")
	if len(body.params) != 1 {
		head = "(" + head + ")"
	}
	for _, arg := range l.Captures {
		captured := formatter{name: f.name, bare: f.bare, params: f.params, depth: f.depth}
		captured.expr(args[arg])
		body.params = append(body.params, captured.String())
	}
	body.expr(l.Body)
	return head + " -> " + body.String()
}

func (f *formatter) list(before string, args []Expr, between, after string) {
	f.WriteString(before)
	for i, arg := range args {
		if i > 0 {
			f.WriteString(between)
		}
		f.expr(arg)
	}
	f.WriteString(after)
}

func (f *formatter) literal(l *Literal) {
	spell := record.AppendShown
	if f.name != nil {
		spell = record.AppendText
	}
	text := string(spell(nil, l.Value, 0))
	switch kind := l.Type().Kind; {
	case l.Masked != "":
		text = l.Masked
	case l.Value.IsNull(0):
		text = "NULL"
	case kind == record.String && !f.bare:
		text = Quote(text)
	case kind == record.Binary:
		text = fmt.Sprintf("X'%X'", l.Value.Bytes(0))
	case kind == record.Date || kind == record.Timestamp:
		text = l.Type().String() + " " + Quote(text)
	}
	f.WriteString(text)
}

var escaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`, "\r", `\r`)

// Quote spells text as a SQL string.
func Quote(text string) string { return "'" + escaper.Replace(text) + "'" }
