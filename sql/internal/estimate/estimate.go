// Package estimate guesses how many rows each node of a batch query gives. It knows only the sizes
// of the tables. So it assumes that a join's key is the primary key of the smaller table, and that
// each kind of condition keeps a fixed share of the rows. A wrong guess costs time, and never changes a result.
package estimate

import (
	"maps"
	"math"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/connector"
)

// Unknown is the size that is assumed for a table whose source cannot give one.
var Unknown = connector.Size{Records: 1e5}

// Estimator remembers its estimates, so a node must not change once it has been asked about.
type Estimator struct {
	measure func(*plan.Table) connector.Size
	tables  map[*plan.Table]connector.Size
	sizes   map[plan.Node]size
	widths  map[*expr.Column]float64 // of the columns that come from a table with long values
	shares  map[expr.Expr]float64    // of the rows that some conditions are known to keep
}

// New returns an estimator that asks a function for the sizes of tables.
func New(measure func(*plan.Table) connector.Size) *Estimator {
	return &Estimator{measure, map[*plan.Table]connector.Size{}, map[plan.Node]size{}, map[*expr.Column]float64{}, map[expr.Expr]float64{}}
}

// Learn notes the share of rows that a condition keeps.
func (e *Estimator) Learn(condition expr.Expr, share float64) { e.shares[condition] = share }

type size struct {
	rows float64
	// domains has, for each column, how many different values it would have if no row were filtered out.
	domains map[*expr.Column]float64
}

func (s size) domain(e expr.Expr) float64 {
	domain := 1.0
	for _, c := range expr.Columns(e) {
		domain = max(domain, s.domains[c])
	}
	return domain
}

// Rows returns about how many rows n gives.
func (e *Estimator) Rows(n plan.Node) float64 { return e.of(n).rows }

// Bytes returns about how much memory the rows of n take.
func (e *Estimator) Bytes(n plan.Node) float64 {
	rows, width := e.Rows(n), 1.0
	for _, c := range n.Columns() {
		width += e.width(c)
	}
	return width * rows
}

func hasFixedWidth(t record.Type) bool {
	return t.Layout() == record.InInts || t.Layout() == record.InFloats
}

func (e *Estimator) width(of expr.Expr) float64 {
	const numberBytes, otherBytes = 8, 24
	if hasFixedWidth(of.Type()) {
		return numberBytes
	}
	width := float64(otherBytes)
	for _, c := range expr.Columns(of) {
		width = max(width, e.widths[c])
	}
	return width
}

// scan returns the rows of a table, and shares its bytes evenly among its columns of varying width.
func (e *Estimator) scan(n *plan.Scan) float64 {
	size, known := e.tables[n.Table]
	if !known {
		size = e.measure(n.Table)
		e.tables[n.Table] = size
	}
	varying := slices.DeleteFunc(slices.Clone(n.Table.Columns), func(f record.Field) bool { return hasFixedWidth(f.Type) })
	for _, c := range n.Out {
		e.widths[c] = size.Bytes / max(size.Records, 1) / float64(max(len(varying), 1))
	}
	return size.Records
}

// Domain returns about how many different values an expression would have in the rows of n, if none were filtered out.
func (e *Estimator) Domain(n plan.Node, of expr.Expr) float64 { return e.of(n).domain(of) }

func (e *Estimator) of(n plan.Node) size {
	s, known := e.sizes[n]
	if known {
		return s
	}
	s = size{domains: map[*expr.Column]float64{}}
	for _, input := range plan.Inputs(n) {
		in := e.of(input)
		s.rows += in.rows
		maps.Copy(s.domains, in.domains)
	}
	e.adjust(&s, n)
	s.rows = max(s.rows, 1)
	for _, c := range n.Columns() {
		if s.domains[c] == 0 {
			s.domains[c] = s.rows
		}
	}
	e.sizes[n] = s
	return s
}

// adjust turns the sum of the sizes of a node's inputs into the node's own.
func (e *Estimator) adjust(s *size, n plan.Node) {
	const entriesOfList = 4
	switch n := n.(type) {
	case *plan.Scan:
		s.rows = e.scan(n)
	case *plan.Cached:
		s.rows = e.Rows(n.Of)
	case *plan.Values:
		s.rows = float64(len(n.Rows))
	case *plan.Range:
		s.rows = (float64(n.End) - float64(n.Start)) / float64(n.Step)
	case *plan.Filter:
		s.rows *= e.selectivity(n.Condition)
	case *plan.Project:
		for i, c := range n.Out {
			s.domains[c], e.widths[c] = s.domain(n.Exprs[i]), e.width(n.Exprs[i])
		}
	case *plan.Union:
		for _, part := range n.Parts {
			for i, c := range part.Columns() {
				s.domains[n.Out[i]] = max(s.domains[n.Out[i]], e.Domain(part, c))
				e.widths[n.Out[i]] = max(e.widths[n.Out[i]], e.width(c))
			}
		}
	case *plan.Aggregate:
		s.rows = groups(*s, n)
	case *plan.Limit:
		s.rows = min(s.rows, float64(n.Count))
	case *plan.Generate:
		s.rows *= entriesOfList
	case *plan.Join:
		e.join(s, n)
	}
}

func groups(in size, n *plan.Aggregate) float64 {
	const rowsOfGroup = 2 // at least, or it would hardly be grouped
	possible := 1.0
	for _, key := range n.Keys {
		possible *= in.domains[key]
	}
	if n.Window != nil {
		possible = math.Inf(1)
	}
	return min(possible, in.rows/rowsOfGroup)
}

func (e *Estimator) join(s *size, n *plan.Join) {
	left, right, keys := e.of(n.Left), e.of(n.Right), plan.JoinKeys(n)
	// The keys together have no more values than the smaller of their tables has rows.
	combinations, leftTable, rightTable := 1.0, 1.0, 1.0
	for _, pair := range keys.Pairs {
		l, r := left.domain(pair.Left), right.domain(pair.Right)
		combinations, leftTable, rightTable = combinations*min(l, r), max(leftTable, l), max(rightTable, r)
		for _, c := range expr.Columns(pair.Left, pair.Right) {
			s.domains[c] = min(l, r)
		}
	}
	pairs := left.rows * right.rows / min(combinations, leftTable, rightTable)
	for _, condition := range keys.Rest {
		pairs *= e.selectivity(condition)
	}
	switch n.Kind {
	case syntax.Inner:
		s.rows = pairs
	case syntax.Left:
		s.rows = max(pairs, left.rows)
	case syntax.Right:
		s.rows = max(pairs, right.rows)
	case syntax.Full:
		s.rows = max(pairs, left.rows, right.rows)
	case syntax.Semi:
		s.rows = min(pairs, left.rows)
	default:
		s.rows = left.rows
	}
}

// selectivity returns the share of rows that a condition keeps.
func (e *Estimator) selectivity(condition expr.Expr) float64 {
	const equal, unequal, unknown = 0.05, 0.35, 0.2
	if share, known := e.shares[condition]; known {
		return share
	}
	c, ok := condition.(*expr.Call)
	if !ok {
		return unequal
	}
	switch c.Name {
	case "and":
		return e.selectivity(c.Args[0]) * e.selectivity(c.Args[1])
	case "or":
		return 1 - (1-e.selectivity(c.Args[0]))*(1-e.selectivity(c.Args[1]))
	case "not":
		return 1 - e.selectivity(c.Args[0])
	case "=", "<=>", "isnull":
		return equal
	case "<>":
		return 1 - equal
	case "in":
		return min(equal*float64(len(c.Args)-1), unequal)
	case "<", "<=", ">", ">=":
		return unequal
	}
	return unknown
}
