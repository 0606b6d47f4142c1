package analyze

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/connector"
)

// versions is the history of a changing table, for the right side of an as-of join on its primary key. The current rows would not do, since each
// key has only one. So each record becomes a row, and a delete becomes a hidden row: a left row that matches it gets nulls.
type versions struct {
	plan.Node
	// hidden says that the record deletes its key, or that a filter leaves it out.
	hidden *expr.Column
	// deleted says that the record deletes its key, and deletedAt says when. For any other record, deletedAt is null.
	deleted, deletedAt *expr.Column
	// position is where the record is in its database's log. Its lsn is 0 if that is not known.
	position *expr.Column
	// validFrom is the record's time, or that of an earlier record of its key if that is later.
	validFrom *expr.Column

	watermark *plan.Watermark // as it was written, or nil
}

// versionsOf returns the history of n. It returns nil unless n only filters and projects a changing table whose primary key is the join's keys.
func versionsOf(n plan.Node, keys []plan.KeyPair, time *expr.Column) *versions {
	scan := onlyScan(n)
	if scan == nil || scan.Changes == nil || scan.Changes.TTL > 0 || time.T.Kind != record.Timestamp {
		return nil
	}
	var partition []*expr.Column
	var names []string
	for _, key := range keys {
		if cast, ok := key.Right.(*expr.Call); ok && cast.Name == "cast" && cast.Has(expr.Implicit) {
			key.Right = cast.Args[0]
		}
		column, _ := key.Right.(*expr.Column)
		partition, names = append(partition, column), append(names, sourceOf(n, column).Name)
	}
	slices.Sort(names)
	if len(names) == 0 || !slices.Equal(slices.Compact(names), slices.Sorted(slices.Values(scan.Changes.Key))) {
		return nil
	}

	v := &versions{}
	history, recorded := plan.Extend(v.history(n, []*expr.Column{time}), v.timeOf(time))
	if w := v.watermark; w != nil {
		if w.Time != sourceBeneath(n, time, w) {
			syntax.Failf(w.Pos, "an ASOF JOIN needs the table's event time, which %s is not; give the WATERMARK that column", time)
		}
		history = &plan.Watermark{Pos: w.Pos, Input: history, Time: recorded[0], Delay: w.Delay, Unordered: true}
	}
	history = plan.Where(history, function.Must("isnotnull", recorded[0]))
	if scan.Changes.Edits {
		history = v.withoutRepeats(scan.Pos, history, partition)
	}
	v.Node, v.validFrom = greatestSoFar(scan.Pos, history, partition, recorded[0])
	v.validFrom.Name = time.Name // for messages
	return v
}

// greatestSoFar adds a column to n, with the greatest value among a record and the earlier ones of its key.
func greatestSoFar(at syntax.Pos, n plan.Node, key []*expr.Column, value *expr.Column) (plan.Node, *expr.Column) {
	greatest := plan.Measure{
		Out: &expr.Column{Name: value.Name, T: value.T}, Call: function.Must("max", value).(*expr.Call),
		Frame: plan.Frame{Rows: true, From: plan.Bound{Unbounded: true}},
	}
	return &plan.Over{Pos: at, Input: n, Partition: key, Measures: []plan.Measure{greatest}, AsTheyCome: true}, greatest.Out
}

// withoutRepeats leaves out the events that Debezium sends again, and the tombstones that follow its deletions. As in
// a changing table, an event is a repeat if an earlier one of its key has a higher place in the log and was made no sooner.
func (v *versions) withoutRepeats(at syntax.Pos, n plan.Node, key []*expr.Column) plan.Node {
	zero := expr.Int(record.BigInt, 0)
	part := func(name string) expr.Expr { return function.Must("coalesce", fieldOf(at, v.position, name), zero) }
	changed, read := part("changed_us"), part("read_ms")
	place := function.Must("named_struct", expr.Text("segment"), part("segment"), expr.Text("lsn"), part("lsn"))
	isPlaced, isSnapshot := function.Must(">", part("lsn"), zero), function.Must("=", changed, zero)
	change := function.Must("named_struct", expr.Text("changed"), changed, expr.Text("place"), place, expr.Text("read"), read)

	n, changes := plan.Extend(n, function.Must("if", function.And(isPlaced, function.Must("not", isSnapshot)), change, expr.Null(change.Type())))
	n, latest := greatestSoFar(at, n, key, changes[0])
	isLower := function.Must("<", place, fieldOf(at, latest, "place"))
	// The rows of a snapshot have no time of change, so the time at which they were read tells a new snapshot from the old one.
	isNewSnapshot := function.And(isSnapshot, function.Must("not", function.Must("between", read, expr.Int(record.BigInt, 1), fieldOf(at, latest, "read"))))
	repeats := function.Must("if", isPlaced, function.And(isLower, function.Must("not", isNewSnapshot)), v.deleted)
	return plan.Where(n, function.Must("or", function.Must("isnull", latest), function.Must("not", repeats)))
}

// onlyScan returns the scan beneath n, if only filters, projections and a watermark stand on it.
func onlyScan(n plan.Node) *plan.Scan {
	switch n := n.(type) {
	case *plan.Scan:
		return n
	case *plan.Project, *plan.Filter, *plan.Watermark:
		return onlyScan(plan.Inputs(n)[0])
	}
	return nil
}

// sourceOf returns the scan's column of which c is a copy, or a column with no name if c is computed.
func sourceOf(n plan.Node, c *expr.Column) *expr.Column { return sourceBeneath(n, c, onlyScan(n)) }

// sourceBeneath is sourceOf for the columns of any node beneath n.
func sourceBeneath(n plan.Node, c *expr.Column, beneath plan.Node) *expr.Column {
	for ; n != beneath && c != nil; n = plan.Inputs(n)[0] {
		if p, ok := n.(*plan.Project); ok {
			c, _ = p.Exprs[slices.Index(p.Out, c)].(*expr.Column)
		}
	}
	if c == nil {
		return new(expr.Column)
	}
	return c
}

// history rewrites n to give a row for every record, with the columns hidden, deleted, deletedAt and position. A hidden row needs only its
// key and makeTime, the columns that its time is computed from, so other expressions that could fail are skipped for it.
func (v *versions) history(n plan.Node, makeTime []*expr.Column) plan.Node {
	if scan, ok := n.(*plan.Scan); ok {
		return v.records(scan)
	}
	columns, exprs, beneath := n.Columns(), expr.Of(n.Columns()), makeTime
	if p, ok := n.(*plan.Project); ok {
		exprs, beneath = slices.Clone(p.Exprs), nil
		for _, c := range makeTime {
			beneath = append(beneath, expr.Columns(expr.Substitute(c, p.Out, p.Exprs))...)
		}
	}
	input := v.history(plan.Inputs(n)[0], beneath)
	for i, e := range exprs {
		if expr.CanFail(e) && !slices.Contains(makeTime, columns[i]) {
			exprs[i] = v.unlessHidden(e)
		}
	}
	var hidden expr.Expr = v.hidden
	switch n := n.(type) {
	case *plan.Watermark:
		v.watermark = n
	case *plan.Filter:
		hidden = function.Must("not", function.Must("coalesce", v.unlessHidden(n.Condition), expr.False))
	}
	v.hidden = &expr.Column{Name: v.hidden.Name, T: v.hidden.T}
	return &plan.Project{
		Input: input,
		Out:   append(slices.Clone(columns), v.hidden, v.deleted, v.deletedAt, v.position),
		Exprs: append(exprs, hidden, v.deleted, v.deletedAt, v.position),
	}
}

func (v *versions) unlessHidden(e expr.Expr) expr.Expr {
	return function.Must("if", v.hidden, expr.Null(e.Type()), e)
}

// records scans a changing table as an append-only table with a row for each record. It fails on a record that an as-of join cannot use.
func (v *versions) records(n *plan.Scan) plan.Node {
	scan := &plan.Scan{Pos: n.Pos, Table: n.Table, Out: n.Out, Stream: n.Stream}
	values := expr.Of(n.Out)
	var deleted, deletedAt, position expr.Expr = expr.False, expr.Null(record.Type{Kind: record.Timestamp}), expr.Null(connector.PositionColumn.Type)
	if n.Changes.Edits {
		own, about := expr.NewColumns(expr.Schema(n.Out)), expr.NewColumns(record.Schema{connector.UnchangedColumn, connector.ChangeColumn, connector.PositionColumn})
		scan.Out = slices.Concat(own, about)
		unchanged := about[0]
		position = about[2]
		is := func(change connector.Change) expr.Expr {
			return function.Must("=", about[1], expr.Int(record.Int, int64(change)))
		}
		for i, c := range own {
			values[i] = c
			if !slices.Contains(n.Changes.Key, c.Name) {
				values[i] = failingIf(function.Must("array_contains", unchanged, expr.Text(c.Name)), c,
					"an update of %s left out the unchanged value of %s; give the database's table REPLICA IDENTITY FULL", n.Table.Name, c.Name)
			}
		}
		deleted = failingIf(is(connector.Truncate), is(connector.Remove), "an ASOF JOIN cannot follow a truncate of %s; delete its rows instead", n.Table.Name)
		deletedAt = function.Must("timestamp_micros", function.Must("nullif", fieldOf(n.Pos, position, "changed_us"), expr.Int(record.BigInt, 0)))
		deletedAt = failingIf(function.And(is(connector.Remove), function.Must("isnull", deletedAt)), deletedAt,
			"a deletion from %s does not say when it was made, which an ASOF JOIN needs", strings.ToLower(n.Table.Name))
	}
	v.deleted, v.deletedAt = &expr.Column{Name: "deleted", T: deleted.Type()}, &expr.Column{Name: "deleted_at", T: deletedAt.Type()}
	v.hidden, v.position = &expr.Column{Name: "hidden", T: deleted.Type()}, &expr.Column{Name: "position", T: position.Type()}
	return &plan.Project{
		Input: scan,
		Out:   append(slices.Clone(n.Out), v.hidden, v.deleted, v.deletedAt, v.position),
		Exprs: append(values, deleted, deleted, deletedAt, position),
	}
}

func failingIf(condition, otherwise expr.Expr, format string, args ...any) expr.Expr {
	return function.Must("if", condition, function.Must("raise_error", expr.Text(fmt.Sprintf(format, args...))), otherwise)
}

// timeOf returns the time of each record: the time of the deletion for a delete, and otherwise the column time.
func (v *versions) timeOf(time *expr.Column) expr.Expr {
	return function.Must("if", v.deleted, v.deletedAt, time)
}

// withoutDeleted makes some of a join's right columns null where the match is a hidden version.
func (v *versions) withoutDeleted(n *plan.Join, right []*expr.Column) plan.Node {
	left, right := n.Left.Columns(), expr.Columns(expr.Of(right)...)
	var masked []expr.Expr
	for _, c := range right {
		masked = append(masked, v.unlessHidden(c))
	}
	// The columns keep their identity, since the query's names are bound to them.
	copies := expr.NewColumns(expr.Schema(right))
	computed := &plan.Project{Input: n, Out: slices.Concat(left, copies), Exprs: slices.Concat(expr.Of(left), masked)}
	return &plan.Project{Input: computed, Out: slices.Concat(left, right), Exprs: expr.Of(computed.Out)}
}
