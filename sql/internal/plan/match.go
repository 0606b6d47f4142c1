package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/rowpattern"
	"github.com/streamd/streamd/sql/syntax"
)

// Match gives a row for each match of a pattern: its partition, then the values that the measures are computed from.
type Match struct {
	syntax.Pos
	Input     Node
	Partition []*expr.Column
	Order     []Order
	rowpattern.Search
	Definitions []Definition // by variable
	// Tested is the values that the definitions read, and Measured is the values that the node gives.
	Tested, Measured []MatchValue
	View             string // the innermost view that it is written in, or ""
}

// Definition is the condition of a pattern variable, in two parts. Either may be nil.
type Definition struct {
	// Fits is the input's column that holds the part of the condition which reads only the current row.
	Fits *expr.Column
	// Rest is the part that reads other rows too, through the columns of Match.Tested.
	Rest expr.Expr
}

// MatchValue is a value that is taken from the rows of a match, as a [rowpattern.Slot] says.
type MatchValue struct {
	Measure      // its Call is nil, unless it is an aggregate
	Kind         rowpattern.Kind
	Of           rowpattern.Set
	Column       *expr.Column // of the input; nil for an aggregate or a classifier
	Offset, Back int
}

// Columns implements Node.
func (n *Match) Columns() []*expr.Column {
	return slices.Concat(n.Partition, MatchColumns(n.Measured))
}

// MatchColumns returns the column of each value.
func MatchColumns(values []MatchValue) (columns []*expr.Column) {
	for _, v := range values {
		columns = append(columns, v.Out)
	}
	return columns
}

// Args returns what the value takes from each row of the input.
func (v MatchValue) Args() []expr.Expr {
	switch {
	case v.Call != nil:
		return v.Call.Args
	case v.Column != nil:
		return []expr.Expr{v.Column}
	}
	return nil
}

func (n *Match) reads() []expr.Expr {
	reads := slices.Concat(expr.Of(n.Partition), orderReads(n.Order))
	for _, v := range slices.Concat(n.Tested, n.Measured) {
		reads = append(reads, v.Args()...)
	}
	var nulls []expr.Expr // stand for the tested values, which are not columns of the input
	for _, v := range n.Tested {
		nulls = append(nulls, expr.Null(v.Out.T))
	}
	for _, d := range n.Definitions {
		if d.Fits != nil {
			reads = append(reads, d.Fits)
		}
		if d.Rest != nil {
			reads = append(reads, expr.Substitute(d.Rest, MatchColumns(n.Tested), nulls))
		}
	}
	return reads
}

// variableName spells a variable by its number if the describer is exact, since renaming it changes nothing.
func (d describer) variableName(n *Match, variable int) string {
	if d.exact != nil {
		return fmt.Sprint("$", variable+1)
	}
	return n.Variables[variable]
}

func (d describer) matchValue(n *Match, v MatchValue) string {
	var text string
	switch v.Kind {
	case rowpattern.Classifier:
		return "classifier of " + each(n.Variables, strings.Clone)
	case rowpattern.Aggregate:
		text = d.measure(v.Measure)
	default:
		text = fmt.Sprintf("%s(%s%s)%s", v.Kind, d.expr(v.Column), when(v.Offset > 0, fmt.Sprint(", ", v.Offset)), when(v.Back > 0, fmt.Sprint(" back ", v.Back)))
	}
	for variable := range n.Variables {
		text += when(v.Of != rowpattern.All && v.Of.Has(variable), " of "+d.variableName(n, variable))
	}
	return text
}

// search spells all that decides which rows match.
func (d describer) search(n *Match) string {
	name := func(variable int) string { return d.variableName(n, variable) }
	text := n.Format(name) + when(n.Within > 0, fmt.Sprint(" within ", n.Within)) + ", skip " + strings.ToLower(string(n.Skip))
	if n.SkipTo >= 0 {
		text += " " + name(n.SkipTo)
	}
	var tested []expr.Expr
	inner := describer{}
	for _, v := range n.Tested {
		tested = append(tested, &expr.Column{Name: d.matchValue(n, v), T: v.Out.T})
	}
	if d.exact != nil {
		inner.exact = (*expr.Column).String
	}
	for variable, def := range n.Definitions {
		var parts []string
		if def.Fits != nil {
			parts = append(parts, d.expr(def.Fits))
		}
		if def.Rest != nil {
			parts = append(parts, inner.expr(expr.Substitute(def.Rest, MatchColumns(n.Tested), tested)))
		}
		text += when(parts != nil, ", "+name(variable)+" as "+strings.Join(parts, " and "))
	}
	return text
}

func (d describer) match(n *Match) string {
	values := each(n.Measured, func(v MatchValue) string { return d.matchValue(n, v) })
	return "Match " + values + " by " + each(n.Partition, d.column) + " in order " + each(n.Order, d.order) + " of " + d.search(n)
}

// OfSearch returns the meaning of all that decides which rows of a partition match.
func (m Meanings) OfSearch(n *Match) string {
	d := describer{exact: m.column}
	var conditions []expr.Expr
	for _, def := range n.Definitions {
		if def.Rest != nil {
			conditions = append(conditions, def.Rest)
		}
	}
	return d.search(n) + variables(conditions...) + " in order " + each(n.Order, d.order)
}

// OfMatchValue returns the meaning of a value within a match. It leaves out which rows match, which OfSearch has.
func (m Meanings) OfMatchValue(n *Match, v MatchValue) string {
	return brief(describer{exact: m.column}.matchValue(n, v) + variables(v.Args()...))
}

// match gives meanings to the columns that n makes.
func (m Meanings) match(n *Match) {
	matches := " in matches " + hash(m.OfSearch(n)) + " by " + each(m.Sorted(n.Partition), m.column)
	for _, v := range n.Measured {
		m[v.Out] = brief(m.OfMatchValue(n, v) + matches)
	}
}
