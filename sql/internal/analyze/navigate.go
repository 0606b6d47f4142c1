package analyze

import (
	"slices"
	"strconv"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/internal/rowpattern"
	"github.com/streamd/streamd/sql/syntax"
)

// maxOffset is how many rows FIRST, LAST and PREV may count.
const maxOffset = 1000

// matchScope binds the expressions of MEASURES, or one condition of DEFINE. Each part that takes a value from the rows of a
// match, such as A.price or sum(B.price), is recorded in values and replaced by a placeholder column.
type matchScope struct {
	matchBinder
	clause   string
	defining int // the variable whose condition it is, or measuring
	values   []rowValue
}

const measuring = -1

// rowValue is a plan.MatchValue whose expressions are not yet columns of the input.
type rowValue struct {
	plan.MatchValue
	value expr.Expr // in place of Column
}

func (m matchBinder) newScope(clause string, defining int) *matchScope {
	return &matchScope{matchBinder: m, clause: clause, defining: defining}
}

func (s *matchScope) bind(written syntax.Expr) expr.Expr {
	written = rewrite(written, func(e syntax.Expr) syntax.Expr {
		v, ok := s.valueOf(e)
		if !ok {
			return nil
		}
		return &syntax.Name{Pos: e.Position(), Parts: []string{strconv.Itoa(s.add(v))}}
	})
	b := s.rows.block(relation{})
	for i, v := range s.values {
		b.fields = append(b.fields, field{name: strconv.Itoa(i), column: v.Out})
	}
	return b.plain(written, s.clause)
}

// add returns the index of v in s.values, and appends v first unless an equal value is there.
func (s *matchScope) add(v rowValue) int {
	at := slices.IndexFunc(s.values, func(other rowValue) bool {
		sameCall := other.Call == v.Call || other.Call != nil && v.Call != nil && other.Distinct == v.Distinct && expr.Equal(other.Call, v.Call)
		return other.Kind == v.Kind && other.Of == v.Of && other.Offset == v.Offset && other.Back == v.Back && sameCall && expr.Equal(other.value, v.value)
	})
	if at < 0 {
		at, s.values = len(s.values), append(s.values, v)
	}
	return at
}

// rewrite rebuilds an expression from the top. Where with returns nil, it goes on to the parts.
func rewrite(e syntax.Expr, with func(syntax.Expr) syntax.Expr) syntax.Expr {
	other := with(e)
	if other != nil {
		return other
	}
	switch e := e.(type) {
	case *syntax.Field:
		return &syntax.Field{Ident: e.Ident, Of: rewrite(e.Of, with)}
	case *syntax.Cast:
		return &syntax.Cast{Pos: e.Pos, Of: rewrite(e.Of, with), To: e.To, Try: e.Try}
	case *syntax.Subquery:
		syntax.Failf(e.Pos, "MATCH_RECOGNIZE cannot hold a subquery; compute it in a query beneath")
	case *syntax.Call:
		if e.Name == "->" {
			syntax.Failf(e.Pos, "MATCH_RECOGNIZE cannot hold a lambda; compute it in a query beneath or above")
		}
		call := *e
		names := 0 // in name => value, the first operand names a parameter and not a column
		if e.Name == "=>" {
			names = 1
		}
		call.Args = slices.Clone(e.Args[:names])
		for _, arg := range e.Args[names:] {
			call.Args = append(call.Args, rewrite(arg, with))
		}
		call.WithinGroup = slices.Clone(e.WithinGroup)
		for i, o := range e.WithinGroup {
			call.WithinGroup[i].Expr = rewrite(o.Expr, with)
		}
		if e.Filter != nil {
			call.Filter = rewrite(e.Filter, with)
		}
		return &call
	}
	return e
}

// valueOf binds an expression that takes a value from the rows of a match.
func (s *matchScope) valueOf(e syntax.Expr) (v rowValue, ok bool) {
	c, isCall := e.(*syntax.Call)
	switch e := e.(type) {
	case *syntax.Name:
		return s.inOneRow(rowpattern.Last, e, 0, 0), true
	case *syntax.Star:
		syntax.Failf(e.Pos, "* cannot be used here")
	}
	switch {
	case !isCall || c.Over != nil:
		return v, false
	case isNavigation(c):
		return s.navigation(c), true
	case c.Name == "match_rowtime":
		return s.rowTime(c), true
	case c.Name == "classifier" && len(c.Args) == 0:
		v.Kind, v.Of, v.Out = rowpattern.Classifier, rowpattern.All, &expr.Column{Name: "classifier()", T: record.Type{Kind: record.String}}
		return v, true
	case unsupportedInMatch[c.Name] != "":
		syntax.Failf(c.Pos, "%s", unsupportedInMatch[c.Name])
	case classOf(c) == function.Aggregate:
		return s.aggregate(c), true
	}
	return v, false
}

var unsupportedInMatch = map[string]string{
	"next":           "NEXT is not supported; give the next row a variable of its own, and look back from it with PREV",
	"match_number":   "MATCH_NUMBER is not supported; number the matches with row_number() in the query above",
	"match_proctime": "MATCH_PROCTIME is not supported; use current_timestamp(), or MATCH_ROWTIME() for the event time",
}

func isNavigation(c *syntax.Call) bool {
	return c.Name == "first" || c.Name == "last" || c.Name == "prev"
}

// navigation binds FIRST, LAST or PREV, or PREV around one of the others.
func (s *matchScope) navigation(c *syntax.Call) rowValue {
	back := 0
	if c.Name == "prev" {
		back = s.offset(c, 1)
		inner, ok := c.Args[0].(*syntax.Call)
		if !ok || inner.Name != "first" && inner.Name != "last" {
			return s.inOneRow(rowpattern.Last, c.Args[0], 0, back)
		}
		c = inner
	}
	offset := s.offset(c, 0)
	return s.inOneRow(rowpattern.Kind(c.Name), c.Args[0], offset, back)
}

func (s *matchScope) offset(c *syntax.Call, otherwise int) int {
	switch {
	case len(c.Args) < 1 || len(c.Args) > 2 || c.Distinct || c.IgnoreNulls || c.Filter != nil:
		syntax.Failf(c.Pos, "in MATCH_RECOGNIZE, %s takes a value and perhaps a number of rows, as in %[1]s(A.price, 1)", c.Name)
	case len(c.Args) == 1:
		return otherwise
	}
	offset := s.rows.count(c.Args[1], "the offset of "+c.Name)
	if offset > maxOffset {
		syntax.Failf(c.Args[1].Position(), "an offset has a limit of %d rows", maxOffset)
	}
	return int(offset)
}

func (s *matchScope) inOneRow(kind rowpattern.Kind, written syntax.Expr, offset, back int) rowValue {
	written, of := s.unqualified(written)
	v := rowValue{plan.MatchValue{Kind: kind, Of: of, Offset: offset, Back: back}, s.rows.plain(written, "FIRST, LAST or PREV")}
	if s.defining != measuring && kind == rowpattern.Last && offset == 0 && of.Has(s.defining) {
		v.Kind, v.Of = rowpattern.Current, rowpattern.Only(s.defining)
	}
	v.Out = &expr.Column{Name: s.title(v), T: v.value.Type()}
	return v
}

// title spells a value for plans and errors.
func (s *matchScope) title(v rowValue) string {
	title := s.rows.title(v.value)
	for variable, name := range s.Variables {
		if v.Of == rowpattern.Only(variable) {
			title = name + "." + title
		}
	}
	if v.Kind == rowpattern.First || v.Offset > 0 {
		title = string(v.Kind) + "(" + title + ", " + strconv.Itoa(v.Offset) + ")"
	}
	if v.Back > 0 {
		title = "prev(" + title + ", " + strconv.Itoa(v.Back) + ")"
	}
	return title
}

// rowTime binds MATCH_ROWTIME, which may be given the event time's column.
func (s *matchScope) rowTime(c *syntax.Call) rowValue {
	time := s.eventTime(c.Pos, "MATCH_ROWTIME")
	if len(c.Args) > 1 || len(c.Args) == 1 && s.inOneRow(rowpattern.Last, c.Args[0], 0, 0).value != expr.Expr(time) {
		syntax.Failf(c.Pos, "MATCH_ROWTIME takes nothing, or the first key of ORDER BY")
	}
	v := rowValue{plan.MatchValue{Kind: rowpattern.Last, Of: rowpattern.All}, time}
	v.Out = &expr.Column{Name: "match_rowtime()", T: time.T}
	return v
}

func (s *matchScope) aggregate(c *syntax.Call) rowValue {
	v := rowValue{MatchValue: plan.MatchValue{Kind: rowpattern.Aggregate}}
	var written syntax.Expr
	written, v.Of = s.unqualified(c)
	v.Measure = s.rows.aggregateCall(written.(*syntax.Call), place{clause: "another aggregate"})
	return v
}

// unqualified removes the pattern variable from each column of an expression, as in
// A.price. It returns that variable, or all variables if none was named.
func (s *matchScope) unqualified(whole syntax.Expr) (_ syntax.Expr, of rowpattern.Set) {
	withoutVariable := func(at syntax.Pos, parts []string, least int) []string {
		named := rowpattern.All
		if len(parts) > least && s.Variable(parts[0]) >= 0 {
			named, parts = rowpattern.Only(s.Variable(parts[0])), parts[1:]
		}
		if of != 0 && of != named {
			syntax.Failf(at, "the columns inside FIRST, LAST, PREV or an aggregate come from one row, so all must name the same pattern variable, or none")
		}
		of = named
		return parts
	}
	plain := rewrite(whole, func(e syntax.Expr) syntax.Expr {
		switch e := e.(type) {
		case *syntax.Name:
			return &syntax.Name{Pos: e.Pos, Parts: withoutVariable(e.Pos, e.Parts, 1)}
		case *syntax.Star:
			star := *e
			star.Of = append([]string(nil), withoutVariable(e.Pos, e.Of, 0)...)
			return &star
		case *syntax.Call:
			if isNavigation(e) {
				syntax.Failf(e.Pos, "%s cannot be used inside FIRST, LAST, PREV or an aggregate, except as in PREV(FIRST(A.price))", e.Name)
			}
		}
		return nil
	})
	if of == 0 {
		of = rowpattern.All
	}
	return plain, of
}
