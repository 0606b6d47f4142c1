package analyze

import (
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/internal/rowpattern"
	"github.com/streamd/streamd/sql/syntax"
)

// matchBinder binds one MATCH_RECOGNIZE. Expressions of a single row are computed beneath the Match
// node, where they are vectorised, and the measures' expressions above it.
type matchBinder struct {
	*plan.Match
	rows *block // the input
}

func (a analyzer) match(written *syntax.Match) relation {
	input := a.relation(written.Of)
	if len(outerColumns(input.node)) > 0 {
		syntax.Failf(written.Pos, "MATCH_RECOGNIZE in a subquery cannot use the outer query's columns")
	}
	a.outer = nil
	m := matchBinder{&plan.Match{Pos: written.Pos, View: a.named}, a.block(input)}
	var values []expr.Expr
	var names []string
	for _, e := range written.PartitionBy {
		key := m.rows.plain(e, "PARTITION BY")
		name := m.rows.title(key)
		values, names = append(values, m.rows.columns(key)[0]), append(names, name)
	}
	m.Partition = expr.Columns(values...)
	var order []expr.Expr
	for _, o := range written.OrderBy {
		order = append(order, m.rows.plain(o.Expr, "ORDER BY"))
	}
	m.Order = orderOf(written.OrderBy, m.rows.columns(order...))
	m.bindSearch(written)
	m.define(written.Define)

	scope := m.newScope("MEASURES", measuring)
	for _, measure := range written.Measures {
		if slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, measure.Name) }) {
			syntax.Failf(measure.Pos, "two columns are named %q; the result has those of PARTITION BY, and then the measures", measure.Name)
		}
		values, names = append(values, scope.bind(measure.Expr)), append(names, measure.Name)
	}
	if len(names) == 0 {
		syntax.Failf(written.Pos, "the result would have no columns; add PARTITION BY or MEASURES")
	}
	m.Measured = m.onInput(scope.values)
	m.Input = m.rows.node
	return project(m.Match, values, names)
}

func (m matchBinder) bindSearch(written *syntax.Match) {
	m.Search = rowpattern.Search{Automaton: rowpattern.Compile(written.Pattern), Skip: written.Skip, SkipTo: -1}
	if written.SkipTo.Name != "" {
		m.SkipTo = m.variable(written.SkipTo)
	}
	if m.Skip == syntax.ToFirst && m.AlwaysStartsWith(m.SkipTo) {
		syntax.Failf(written.SkipTo.Pos, "every match starts with %s, so skipping to the first of those would find the same match for ever; "+
			"use AFTER MATCH SKIP TO NEXT ROW for matches that overlap", written.SkipTo.Name)
	}
	if written.Within == nil {
		return
	}
	m.eventTime(written.Within.Position(), "WITHIN")
	m.Within = m.rows.length(written.Within, "WITHIN")
	if m.Within == 0 {
		syntax.Failf(written.Within.Position(), "WITHIN takes a length of time above zero")
	}
}

func (m matchBinder) variable(name syntax.Ident) int {
	variable := m.Variable(name.Name)
	if variable < 0 {
		syntax.Failf(name.Pos, "the pattern has no variable %q%s", name.Name, suggest.Hint(name.Name, m.Variables))
	}
	return variable
}

// eventTime returns the first key of ORDER BY, which must be a rising TIMESTAMP. who names the clause that needs it, for the error.
func (m matchBinder) eventTime(at syntax.Pos, who string) *expr.Column {
	if len(m.Order) == 0 || m.Order[0].Column.T.Kind != record.Timestamp || m.Order[0].Descending {
		syntax.Failf(at, "%s needs an ORDER BY that starts with a TIMESTAMP, in rising order", who)
	}
	return m.Order[0].Column
}

func (m matchBinder) define(written []syntax.Named) {
	m.Definitions = make([]plan.Definition, len(m.Variables))
	byVariable := make([]syntax.Expr, len(m.Variables))
	for _, d := range written {
		variable := m.variable(d.Ident)
		if byVariable[variable] != nil {
			syntax.Failf(d.Pos, "%s is defined twice", d.Name)
		}
		byVariable[variable] = d.Expr
	}
	var tested []rowValue
	for variable, condition := range byVariable {
		if condition != nil {
			tested = append(tested, m.defineOne(variable, condition)...)
		}
	}
	m.Tested = m.onInput(tested)
}

// defineOne splits a variable's condition into Fits, which reads only the current row, and
// Rest, which reads other rows too. It returns the values that Rest reads.
func (m matchBinder) defineOne(variable int, written syntax.Expr) []rowValue {
	scope := m.newScope("DEFINE", variable)
	var ofRow []*expr.Column
	var inRow, fits, rest []expr.Expr
	condition := asCondition(written.Position(), scope.bind(written))
	for _, v := range scope.values {
		if v.Kind == rowpattern.Current && v.Back == 0 {
			ofRow, inRow = append(ofRow, v.Out), append(inRow, v.value)
		}
	}
	for _, part := range expr.Conjuncts(withConstants(condition)) {
		switch {
		case expr.Within(part, ofRow) && (rest == nil || !expr.CanFail(part)): // an earlier part may guard one that can fail
			fits = append(fits, expr.Substitute(part, ofRow, inRow))
		case expr.IsVolatile(part):
			syntax.Failf(written.Position(), "a condition that looks at other rows cannot depend on the clock or on chance; compute that value in a subquery beneath")
		default:
			rest = append(rest, part)
		}
	}
	if fits != nil {
		m.Definitions[variable].Fits = m.rows.columns(function.And(fits...))[0]
	}
	if rest != nil {
		m.Definitions[variable].Rest = function.And(rest...)
	}
	read := expr.Columns(rest...)
	return slices.DeleteFunc(scope.values, func(v rowValue) bool { return !slices.Contains(read, v.Out) })
}

// withConstants folds the constant parts of e into literals.
func withConstants(e expr.Expr) expr.Expr {
	return expr.Replace(e, func(part expr.Expr) expr.Expr {
		constant, err := expr.Constant(part)
		if err != nil {
			return nil
		}
		return constant
	})
}

// onInput adds to the input the columns that the values read from each row, and returns the values rewritten to read those columns.
func (m matchBinder) onInput(values []rowValue) (bound []plan.MatchValue) {
	for _, v := range values {
		switch {
		case v.Call != nil:
			call := *v.Call
			call.Args = nil
			for _, arg := range v.Call.Args {
				call.Args = append(call.Args, m.guarded(v, arg))
			}
			v.Call = &call
			v.Measure = m.rows.onColumns(v.Measure)
		case v.value != nil:
			v.Column = m.rows.columns(m.guarded(v, v.value))[0]
		}
		bound = append(bound, v.MatchValue)
	}
	return bound
}

// guarded makes e null on the rows that do not fit v's variable. For example, 1 / A.x must not fail on a row that is not an A.
func (m matchBinder) guarded(v rowValue, e expr.Expr) expr.Expr {
	for variable, d := range m.Definitions {
		if v.Of == rowpattern.Only(variable) && v.Back == 0 && d.Fits != nil && expr.CanFail(e) {
			return function.Must("if", d.Fits, e, expr.Null(e.Type()))
		}
	}
	return e
}
