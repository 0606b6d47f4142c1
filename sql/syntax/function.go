package syntax

import (
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
)

// The statements about functions.
type (
	// CreateFunction names an expression, or a query, that has parameters.
	CreateFunction struct {
		Create
		Parameters []Parameter
		// A scalar function has a Body, and a table function a Query.
		Body  Expr
		Query *Query
		// Returns is the type of Body, or a struct of the columns of Query. It is nil if that is left to be inferred.
		Returns *record.Type
		// Text is the definition from its parameters on, with its variables not filled in.
		Text string
	}
	// Parameter is one input of a function. Default is nil if it must be given.
	Parameter struct {
		record.Field
		Default Expr
	}
	// DropFunction forgets a function.
	DropFunction struct {
		Ident
		IfExists bool
	}
	// DescribeFunction shows what a function takes and gives.
	DescribeFunction struct{ Ident }
	// ShowFunctions lists the functions whose names match a pattern, in which * matches any text and | separates alternatives.
	ShowFunctions struct {
		Pos
		User, System bool
		Pattern      string
	}
)

func (*CreateFunction) statement()   {}
func (*DropFunction) statement()     {}
func (*DescribeFunction) statement() {}
func (*ShowFunctions) statement()    {}

// characteristics may follow RETURNS. They have no effect, since a function's body says as much.
var characteristics = []string{"LANGUAGE SQL", "DETERMINISTIC", "NOT DETERMINISTIC", "CONTAINS SQL", "READS SQL DATA", "CALLED ON NULL INPUT"}

// IsSpecialCall reports whether name(...) has a syntax or a meaning of its own, so that no function can take the name.
func IsSpecialCall(name string) bool {
	return slices.Contains(strings.Fields("cast try_cast exists extract position struct trim identifier range grouping grouping_id"), strings.ToLower(name))
}

func (p *parser) createFunction(c Create) Statement {
	f := &CreateFunction{Create: c}
	if strings.Contains(c.Name, ".") {
		Failf(c.Pos, "a function's name has no dots")
	}
	if p.sees("AS") {
		Failf(p.pos(), "a function cannot be a Java class; write it in SQL, as CREATE FUNCTION %s(x INT) RETURNS INT RETURN x + 1, or in Go with sql.Define", c.Name)
	}
	f.Text = p.written(func() {
		p.parameters(f)
		givesRows := p.returns(f)
		for p.comment(); slices.ContainsFunc(characteristics, func(words string) bool { return p.accept(strings.Fields(words)...) }); {
			p.comment()
		}
		p.expect("RETURN")
		switch {
		case givesRows:
			f.Query = p.query()
		case p.seesQuery():
			f.Body = &Subquery{Pos: p.pos(), Kind: Scalar, Query: p.query()}
		default:
			f.Body = p.expr()
		}
	})
	return f
}

func (p *parser) parameters(f *CreateFunction) {
	p.expect("(")
	var declared record.Schema
	for more := !p.sees(")"); more; more = p.accept(",") {
		at, parameter := p.pos(), Parameter{Field: p.field(declared)}
		if p.accept("DEFAULT") {
			parameter.Default = p.expr()
			p.comment()
		} else if len(declared) > 0 && f.Parameters[len(declared)-1].Default != nil {
			Failf(at, "%s needs a DEFAULT, since the parameter before it has one", parameter.Name)
		}
		declared, f.Parameters = append(declared, parameter.Field), append(f.Parameters, parameter)
	}
	p.expect(")")
}

// returns reads the RETURNS clause, if there is one, and reports whether the function gives a table.
func (p *parser) returns(f *CreateFunction) bool {
	switch {
	case !p.accept("RETURNS"):
		return false
	case !p.accept("TABLE"):
		f.Returns = new(p.dataType())
		return false
	case p.accept("("):
		f.Returns = new(record.StructOf(p.fields()))
		p.expect(")")
	}
	return true
}

func (p *parser) showFunctions(at Pos) Statement {
	kind := p.acceptAny("USER", "SYSTEM", "ALL")
	if !p.accept("FUNCTIONS") {
		p.fail("TABLES, VIEWS, COLUMNS or FUNCTIONS")
	}
	return &ShowFunctions{Pos: at, User: kind != "SYSTEM", System: kind != "USER", Pattern: p.namePattern()}
}
