// Package plan holds bound query plans. A plan is a tree whose nodes are never
// changed once built, and may be shared: a rewrite makes new ones.
package plan

import (
	"context"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/cache"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
)

// Node is one operator. A node that a stream may refuse carries its position in the script, for the error.
type Node interface {
	// Columns lists what the node gives, in order.
	Columns() []*expr.Column
}

// Table is something that a connector holds.
type Table struct {
	Name    string
	Columns record.Schema
	// Source returns a source that reads the table, for a batch query or as a stream. The caller closes it.
	Source func(stream bool) (connector.Source, error)
	// Changes, which may be nil, says how the table's rows change for a batch query or a stream. It returns nil if rows are only added.
	Changes func(stream bool) (*Changes, error)
	// Refresh is how often a stream that joins to the table reloads it, or 0 for never.
	Refresh time.Duration
	// Decoding is a digest of the options that say how a record is decoded. Input is a digest of those that choose the records.
	Decoding, Input string
	// Starred is set once a query has asked for its columns with *.
	Starred bool

	// A table that a Go program makes has one of these in place of a source.
	Rows *rdd.RDD[*record.Batch]
	Flow *engine.Flow[*record.Batch]
	// Timed says that the flow has a column of event times, and Weighted that its rows are changes.
	Timed, Weighted bool
}

// Changes describes a table whose rows may be replaced or deleted.
type Changes struct {
	// Key names the columns of its primary key, if it has one.
	Key []string
	// Edits says that the source gives connector.ChangeColumn, UnchangedColumn and PositionColumn. Otherwise every record is an upsert.
	Edits bool
	// TTL, unless it is 0, is how long a row stays after its last upsert.
	TTL time.Duration
}

// Scan reads some columns of a table, at once or as a stream.
type Scan struct {
	syntax.Pos
	Table  *Table
	Out    []*expr.Column
	Stream bool
	// Changes is nil if rows are only added.
	Changes *Changes
	Former  Former
	// Wanted lets the source skip input. It refers to columns by their positions in the table. Rows that do not meet it may still come.
	Wanted record.Predicate
	// Types has, for some struct columns in Out, a copy of the type in which the fields that nothing reads are marked Unread.
	Types map[*expr.Column]record.Type
}

// Schema returns the columns to ask of the table's source.
func (n *Scan) Schema() record.Schema {
	columns := expr.Schema(n.Out)
	for i, c := range n.Out {
		if marked, ok := n.Types[c]; ok {
			columns[i].Type = marked
		}
	}
	return columns
}

// Cached reads some columns of a plan whose rows are kept in memory.
type Cached struct {
	Name     string
	Load     func(context.Context) (*cache.Blocks, error)
	All, Out []*expr.Column
	// Of is the plan whose rows are cached.
	Of Node
	// Wanted lets whole blocks be skipped. It refers to columns by their positions in All. Rows that do not meet it may still come.
	Wanted record.Predicate
}

// Values is rows of expressions that read no column.
type Values struct {
	Out  []*expr.Column
	Rows [][]expr.Expr
}

// Range counts from Start, by Step, up to but not including End.
type Range struct {
	Out              []*expr.Column // one, or none once pruned
	Start, End, Step int64
}

// Watermark makes a column the event time of a stream.
type Watermark struct {
	syntax.Pos
	Input Node
	Time  *expr.Column
	Delay time.Duration
	// Unordered says that a backlog may have any times, so the watermark waits until it has been read.
	Unordered bool
}

// Filter gives the rows for which Condition is true.
type Filter struct {
	Input     Node
	Condition expr.Expr
	Keep
}

// Keep lists the only columns that a node gives, unless it is nil. Nodes that copy rows have it, so that they copy no unneeded column.
type Keep []*expr.Column

func (k Keep) or(all func() []*expr.Column) []*expr.Column {
	if k != nil {
		return k
	}
	return all()
}

// Project computes Exprs[i] as Out[i]. A column passes through as its own expression.
type Project struct {
	Input  Node
	Out    []*expr.Column
	Exprs  []expr.Expr
	Former Former
}

// The kinds of join that only subqueries make.
const (
	// Mark gives each left row once, with a column that says whether it has a match.
	Mark syntax.JoinKind = "mark"
	// Single is a left join in which a second match is an error.
	Single syntax.JoinKind = "single"
)

// Join pairs rows for which Condition is true.
type Join struct {
	syntax.Pos
	Kind        syntax.JoinKind
	Left, Right Node
	Condition   expr.Expr
	Matched     *expr.Column // of a Mark join
	View        string       // the innermost view that it is written in, or ""
	Keep
}

// Aggregate gives a row for each group: its keys, its window, then its measures.
// With no keys and no window, a batch query has one group even if it has no rows.
type Aggregate struct {
	syntax.Pos
	Input    Node
	Keys     []*expr.Column
	View     string   // the innermost view that it is written in, or ""
	Window   *Measure // a call of window, day_window or session_window, or nil
	Measures []Measure
}

// Distinct gives the first row to arrive for each key of a stream. If Time is not nil,
// only rows whose times are at most Within apart count as duplicates.
type Distinct struct {
	syntax.Pos
	Input  Node
	Keys   []*expr.Column
	Time   *expr.Column
	Within time.Duration
	View   string // the innermost view that it is written in, or ""
	Keep
}

// Measure is a call that takes many rows. Its arguments are columns and literals.
type Measure struct {
	Out      *expr.Column
	Call     *expr.Call
	Distinct bool
	Frame    Frame // in an [Over]
	Exact    bool  // floats are added without rounding, so that their order makes no difference
}

// Frame is the rows around one that a window function takes.
type Frame struct {
	Rows     bool // bounds count rows, and not values of the order
	From, To Bound
}

// Bound is one end of a frame.
type Bound struct {
	Unbounded bool
	Rows      int          // after the current row; before it if negative
	Value     *expr.Column // the ORDER BY value at which a RANGE ends; nil for the current row's peers
	Order     *expr.Column // the order's key in the type of Value, which may be finer
	// Fixed says that Value is a time that is always Micros after the current row's, or before it if that is negative.
	Fixed  bool
	Micros int64
}

// Over adds window functions that share a partitioning and an order.
type Over struct {
	syntax.Pos
	Input     Node
	Partition []*expr.Column
	Order     []Order
	Measures  []Measure
	// Top, unless it is 0, says that rows of a greater rank may be left out.
	Top int
	// AsTheyCome takes each partition's rows in the order of their source, in place of an Order. The frames then count rows.
	AsTheyCome bool
	// Wanted, unless it is nil, has the only columns that anything reads. The others may be given as nulls.
	Wanted Keep
	View   string // the innermost view that it is written in, or ""
}

// WantedColumns returns the columns that must have their values.
func (n *Over) WantedColumns() []*expr.Column { return n.Wanted.or(n.Columns) }

// Order is one key of a sort.
type Order struct {
	Column *expr.Column
	keys.Direction
}

// Unlimited is the count of a [Limit] or [Sort] that keeps every row.
const Unlimited = 1 << 62

// Sort gives the first Top rows in order. Ties stay in the order they came.
type Sort struct {
	syntax.Pos
	Input Node
	Order []Order
	Top   int64
}

// Limit skips Offset rows, and gives at most Count.
type Limit struct {
	syntax.Pos
	Input         Node
	Offset, Count int64
}

// Union gives the rows of all its parts, whose columns match Out by position.
type Union struct {
	syntax.Pos
	Parts  []Node
	Out    []*expr.Column
	Former Former
}

// Shared is one use of a plan that is computed once: a common table expression that draws random values, or a costly
// part that a batch query repeats. All its uses have the same Identity and must give the same rows, so no rewrite may
// fit the input to just one of them.
type Shared struct {
	*Identity
	Input Node
}

// Identity stands for one shared plan, by its address.
type Identity struct{ Name string }

// Generate repeats each row for every entry of an array or map.
type Generate struct {
	Input    Node
	List     *expr.Column
	Outer    bool           // a row with no entries is kept, with nulls
	Position *expr.Column   // of the entry, from 0; may be nil
	Entry    []*expr.Column // the element, or the key and the value
	Keep
}

// Columns implements Node.
func (n *Scan) Columns() []*expr.Column { return n.Out }

// Columns implements Node.
func (n *Cached) Columns() []*expr.Column { return n.Out }

// Columns implements Node.
func (n *Values) Columns() []*expr.Column { return n.Out }

// Columns implements Node.
func (n *Range) Columns() []*expr.Column { return n.Out }

// Columns implements Node.
func (n *Watermark) Columns() []*expr.Column { return n.Input.Columns() }

// Columns implements Node.
func (n *Filter) Columns() []*expr.Column { return n.or(n.Input.Columns) }

// Columns implements Node.
func (n *Distinct) Columns() []*expr.Column { return n.or(n.Input.Columns) }

// Columns implements Node.
func (n *Project) Columns() []*expr.Column { return n.Out }

// Columns implements Node.
func (n *Sort) Columns() []*expr.Column { return n.Input.Columns() }

// Columns implements Node.
func (n *Limit) Columns() []*expr.Column { return n.Input.Columns() }

// Columns implements Node.
func (n *Shared) Columns() []*expr.Column { return n.Input.Columns() }

// Columns implements Node.
func (n *Union) Columns() []*expr.Column { return n.Out }

// Columns implements Node.
func (n *Join) Columns() []*expr.Column {
	return n.or(func() []*expr.Column {
		switch n.Kind {
		case syntax.Semi, syntax.Anti:
			return n.Left.Columns()
		case Mark:
			return append(slices.Clip(n.Left.Columns()), n.Matched)
		default:
			return slices.Concat(n.Left.Columns(), n.Right.Columns())
		}
	})
}

// Columns implements Node.
func (n *Aggregate) Columns() []*expr.Column { return withMeasures(n.Keys, n.calls()) }

// Columns implements Node.
func (n *Over) Columns() []*expr.Column { return withMeasures(n.Input.Columns(), n.Measures) }

// Columns implements Node.
func (n *Generate) Columns() []*expr.Column {
	return n.or(func() []*expr.Column { return slices.Concat(n.Input.Columns(), n.Made()) })
}

// Made returns the columns that the node adds.
func (n *Generate) Made() []*expr.Column {
	if n.Position == nil {
		return n.Entry
	}
	return append([]*expr.Column{n.Position}, n.Entry...)
}

// IsGlobal reports whether all rows are one group.
func (n *Aggregate) IsGlobal() bool { return len(n.Keys) == 0 && n.Window == nil }

func (n *Aggregate) calls() []Measure {
	if n.Window == nil {
		return n.Measures
	}
	return append([]Measure{*n.Window}, n.Measures...)
}

func withMeasures(columns []*expr.Column, measures []Measure) []*expr.Column {
	columns = slices.Clip(columns)
	for _, m := range measures {
		columns = append(columns, m.Out)
	}
	return columns
}
