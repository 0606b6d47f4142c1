package plan

import (
	"slices"
	"strings"

	"github.com/streamd/streamd/sql/internal/expr"
)

func clone[T any](n *T) *T {
	c := *n
	return &c
}

// edit returns a copy of n, and pointers to the copy's inputs.
func edit(n Node) (Node, []*Node) {
	switch n := n.(type) {
	case *Watermark:
		n = clone(n)
		return n, []*Node{&n.Input}
	case *Filter:
		n = clone(n)
		return n, []*Node{&n.Input}
	case *Project:
		n = clone(n)
		return n, []*Node{&n.Input}
	case *Aggregate:
		n = clone(n)
		return n, []*Node{&n.Input}
	case *Distinct:
		n = clone(n)
		return n, []*Node{&n.Input}
	case *Over:
		n = clone(n)
		return n, []*Node{&n.Input}
	case *Match:
		n = clone(n)
		return n, []*Node{&n.Input}
	case *Sort:
		n = clone(n)
		return n, []*Node{&n.Input}
	case *Limit:
		n = clone(n)
		return n, []*Node{&n.Input}
	case *Shared:
		n = clone(n)
		return n, []*Node{&n.Input}
	case *Generate:
		n = clone(n)
		return n, []*Node{&n.Input}
	case *Join:
		n = clone(n)
		return n, []*Node{&n.Left, &n.Right}
	case *Union:
		n = clone(n)
		n.Parts = slices.Clone(n.Parts)
		places := make([]*Node, len(n.Parts))
		for i := range places {
			places[i] = &n.Parts[i]
		}
		return n, places
	}
	return n, nil
}

// Inputs returns the nodes that n reads.
func Inputs(n Node) []Node {
	var inputs []Node
	MapInputs(n, func(input Node) Node {
		inputs = append(inputs, input)
		return input
	})
	return inputs
}

// MapInputs returns n with f applied to each input. Unless n has no inputs, the
// result is a copy, which the caller may go on to change.
func MapInputs(n Node, f func(Node) Node) Node {
	n, places := edit(n)
	for _, input := range places {
		*input = f(*input)
	}
	return n
}

// Rewrite applies f to every node, inputs first.
func Rewrite(n Node, f func(Node) Node) Node {
	return f(MapInputs(n, func(input Node) Node { return Rewrite(input, f) }))
}

// Any reports whether n or a node beneath it passes the test.
func Any(n Node, test func(Node) bool) bool {
	return test(n) || slices.ContainsFunc(Inputs(n), func(input Node) bool { return Any(input, test) })
}

// Scans returns the scans beneath n.
func Scans(n Node) []*Scan {
	var scans []*Scan
	Any(n, func(n Node) bool {
		if s, ok := n.(*Scan); ok {
			scans = append(scans, s)
		}
		return false
	})
	return scans
}

// IsStream reports whether n reads a stream.
func IsStream(n Node) bool {
	return slices.ContainsFunc(Scans(n), func(s *Scan) bool { return s.Stream })
}

// IsRandom reports whether the rows of n depend on chance.
func IsRandom(n Node) bool {
	return Any(n, func(n Node) bool { return slices.ContainsFunc(Reads(n), expr.IsRandom) })
}

// Reads returns the expressions that n itself computes or looks at.
func Reads(n Node) []expr.Expr {
	switch n := n.(type) {
	case *Values:
		return slices.Concat(n.Rows...)
	case *Watermark:
		return []expr.Expr{n.Time}
	case *Filter:
		return []expr.Expr{n.Condition}
	case *Project:
		return n.Exprs
	case *Join:
		return []expr.Expr{n.Condition}
	case *Aggregate:
		return append(expr.Of(n.Keys), measureReads(n.calls())...)
	case *Distinct:
		if n.Time != nil {
			return append(expr.Of(n.Keys), n.Time)
		}
		return expr.Of(n.Keys)
	case *Over:
		return slices.Concat(expr.Of(n.Partition), orderReads(n.Order), measureReads(n.Measures))
	case *Match:
		return n.reads()
	case *Sort:
		return orderReads(n.Order)
	case *Generate:
		return []expr.Expr{n.List}
	}
	return nil
}

func measureReads(measures []Measure) (reads []expr.Expr) {
	for _, m := range measures {
		reads = append(reads, m.Call.Args...)
		for _, b := range []Bound{m.Frame.From, m.Frame.To} {
			if b.Value != nil {
				reads = append(reads, b.Value, b.Order)
			}
		}
	}
	return reads
}

func orderReads(order []Order) (reads []expr.Expr) {
	for _, o := range order {
		reads = append(reads, o.Column)
	}
	return reads
}

// Pick returns just some columns of n, in the order given.
func Pick(n Node, columns []*expr.Column) Node {
	if slices.Equal(n.Columns(), columns) {
		return n
	}
	return &Project{Input: n, Out: columns, Exprs: expr.Of(columns)}
}

// Extend returns n with more columns, so that it has one for each expression.
func Extend(n Node, exprs ...expr.Expr) (Node, []*expr.Column) {
	had := n.Columns()
	p := &Project{Input: n, Out: slices.Clip(had), Exprs: expr.Of(had)}
	columns := make([]*expr.Column, len(exprs))
	for i, e := range exprs {
		at := slices.IndexFunc(p.Exprs, func(other expr.Expr) bool { return expr.Equal(e, other) })
		if at < 0 {
			at = len(p.Out)
			p.Out, p.Exprs = append(p.Out, &expr.Column{Name: expr.Title(e), T: e.Type()}), append(p.Exprs, e)
		}
		columns[i] = p.Out[at]
	}
	if len(p.Out) == len(had) {
		return n, columns
	}
	return p, columns
}

// Where filters n, unless the condition is TRUE.
func Where(n Node, condition expr.Expr) Node {
	if expr.Equal(condition, expr.True) {
		return n
	}
	return &Filter{Input: n, Condition: condition}
}

// TablesOf returns the sorted names of the tables that n reads as streams, or, if streams is false,
// of the other tables. The streams include those in each node's [Former].
func TablesOf(n Node, streams bool) []string {
	names := tablesRead(n, streams)
	Any(n, func(n Node) bool {
		if streams {
			names = append(names, formerOf(n).Streams...)
		}
		return false
	})
	slices.Sort(names)
	return slices.Compact(names)
}

func tablesRead(n Node, streams bool) (names []string) {
	for _, s := range Scans(n) {
		if s.Stream == streams {
			names = append(names, strings.ToLower(s.Table.Name))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
