package exec

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
)

// heldTable is the stored rows of a changing table, with every column that some scan of it reads. One operator holds them for all the scans.
type heldTable struct {
	scan   *plan.Scan // the first
	wanted []string
	flow   *flow
	layout *tableLayout
}

// changingScan follows a table whose rows change.
func (d *declarer) changingScan(n *plan.Scan) stage {
	if d.tables == nil {
		d.tables = map[*plan.Table]*heldTable{}
	}
	if d.tables[n.Table] == nil {
		d.tables[n.Table] = &heldTable{scan: n}
	}
	t := d.tables[n.Table]
	t.wanted = append(t.wanted, expr.Schema(n.Out).Names()...)
	if d.holdsAllColumns {
		t.wanted = n.Table.Columns.Names()
	}
	return stage{changes: true, held: true, declare: func() *flow {
		if t.flow == nil {
			d.hold(t)
		}
		return d.derive(t.flow, n, func(*engine.Batch) task { return t.layout.scan(n).task })
	}}
}

func (d *declarer) hold(t *heldTable) {
	// Keep the columns that an edit no longer reads, since the stored rows could not be decoded with another layout.
	name := strings.ToLower(t.scan.Table.Name)
	memo := "held columns of " + name
	before, _ := d.pipeline.Recall(memo)
	t.layout = newTableLayout(t.scan, slices.Concat(t.wanted, strings.Split(before, "\n")))
	d.pipeline.Remember(memo, strings.Join(expr.Schema(t.layout.own).Names(), "\n"))

	d.checkDecodingStays(t.scan)

	op, columns := t.layout.operator(), expr.Schema(t.layout.held)
	op.TTL = t.scan.Changes.TTL
	shown := *op
	shown.NewDecoder = changeDecoder(t.layout.own, t.layout.held)
	view := engine.View{Columns: expr.Schema(t.layout.own), Read: func(stored *state.Group, _ operators.Mark, emit rdd.Emit[*record.Batch]) error {
		repeat := repeatByWeight(t.layout.own)(expr.Env{}, pushTo(emit))
		return shown.ScanResult(stored, func(chunk []*record.Batch) error { return repeat(chunk[0]) })
	}}
	identity := ledger.Identity{Descriptor: describe(ledger.OperatorInput{Sources: []string{name}, Keys: t.layout.keyNames()}), View: name}
	edits := engine.Read(d.pipeline, input(&plan.Scan{Pos: t.scan.Pos, Table: t.scan.Table, Out: t.layout.read, Stream: true}))
	t.flow = engine.Named(engine.Stateful(edits, identity, op, view), columns)
}

// checkDecodingStays cautions against an edit that decodes a changing table's records in another way. An update or a delete
// finds its row by value, so it could miss a row that was decoded before the edit.
func (d *declarer) checkDecodingStays(n *plan.Scan) {
	if len(n.Changes.Key) == 0 && !n.Changes.Edits {
		return
	}
	name := strings.ToLower(n.Table.Name)
	memo := "decoding of " + name
	if before, known := d.pipeline.Recall(memo); known && before != n.Table.Decoding {
		d.pipeline.Caution(fmt.Sprintf("the options of the table %q now decode its records in another way, "+
			"so an update or a delete may miss a row that was read before", name))
	}
	d.pipeline.Remember(memo, n.Table.Decoding)
}

// currentRows is a batch query's scan of a changing table.
func (q *Query) currentRows(ctx context.Context, n *plan.Scan) (*Rows, error) {
	layout := newTableLayout(n, expr.Schema(n.Out).Names())
	edits, err := q.scan(ctx, &plan.Scan{Pos: n.Pos, Table: n.Table, Out: layout.read}, false)
	if err != nil {
		return nil, err
	}
	rows := q.transform(q.coalesce(layout.operator().Batch(edits, q.keyedPartitions(n))), plan.Describe(n), layout.scan(n).task)
	return q.transform(rows, "Repeat", repeatByWeight(n.Out).task), nil
}

// tableLayout says what is read of a changing table, and what is kept.
type tableLayout struct {
	*plan.Changes
	key []*expr.Column
	own []*expr.Column // the table's columns that are kept, by name
	// held is own, and then connector.UnchangedColumn if the source has it. In a stored row,
	// that column names the columns whose values are still unknown.
	held []*expr.Column
	read []*expr.Column // held, and then connector.ChangeColumn and connector.PositionColumn
}

func newTableLayout(n *plan.Scan, wanted []string) *tableLayout {
	l := &tableLayout{Changes: n.Changes}
	// A removal from a table with no key says which row it means by all of its columns.
	all := l.Edits && len(l.Key) == 0
	for _, c := range expr.NewColumns(n.Table.Columns) {
		isThis := func(name string) bool { return strings.EqualFold(name, c.Name) }
		if all || slices.ContainsFunc(wanted, isThis) || slices.ContainsFunc(l.Key, isThis) {
			l.own = append(l.own, c)
		}
	}
	slices.SortFunc(l.own, func(a, b *expr.Column) int {
		return strings.Compare(n.Table.Columns.Key(a.Name), n.Table.Columns.Key(b.Name))
	})
	l.key = slices.DeleteFunc(slices.Clone(l.own), func(c *expr.Column) bool { return !slices.Contains(l.Key, c.Name) })
	l.held, l.read = l.own, l.own
	if l.Edits {
		l.read = slices.Concat(l.own, expr.NewColumns(record.Schema{connector.UnchangedColumn, connector.ChangeColumn, connector.PositionColumn}))
		l.held = l.read[:len(l.own)+1]
	}
	return l
}

func (l *tableLayout) keyNames() (names []string) {
	for _, c := range l.key {
		names = append(names, strings.ToLower(c.Name))
	}
	return names
}

func (l *tableLayout) operator() *operators.Table[*record.Batch, *record.Batch] {
	op := &operators.Table[*record.Batch, *record.Batch]{Keyless: len(l.key) == 0, NewDecoder: changeDecoder(l.held, l.held), NewPatch: l.patcher}
	for _, c := range l.held {
		op.Layout = append(op.Layout, fmt.Sprintf("%s: %s", expr.Schema(l.held).Key(c.Name), expr.FormatType(c.T)))
	}
	format := &rowFormat{input: l.read, keys: expr.Of(l.key), values: l.held}
	if op.Keyless {
		format.keys = expr.Of(l.held)
	}
	op.NewEncoder = func() operators.TableEncoder[*record.Batch] {
		return &editEncoder{rowEncoder: format.newEncoder(), layout: l, keyAt: positions(l.key, l.read), keyed: newPicker(l.read, l.read)}
	}
	return op
}

type editEncoder struct {
	*rowEncoder
	layout *tableLayout
	keyAt  []int32
	keyed  *picker
	rows   []int32
}

var errNullKey = errors.New("a column of the primary key is null or missing")

// Load rejects the rows that have no key.
func (e *editEncoder) Load(b *record.Batch) (operators.Rows, error) {
	e.batch, e.rows = b, e.rows[:0]
	if !slices.ContainsFunc(e.keyAt, func(at int32) bool { return len(b.Columns[at].Nulls) > 0 }) {
		return e.rowEncoder.Load(b)
	}
	for row := range b.Len {
		isNull := func(at int32) bool { return b.Columns[at].IsNull(row) }
		if !slices.ContainsFunc(e.keyAt, isNull) || e.Edit(row).Change == connector.Truncate {
			e.rows = append(e.rows, int32(row))
		} else if err := b.Origin.RejectOrFail(row, record.Malformed, errNullKey); err != nil {
			return operators.Rows{}, err
		}
	}
	return e.rowEncoder.Load(e.keyed.pick(b, e.rows))
}

func (e *editEncoder) Edit(row int) (edit operators.Edit) {
	if !e.layout.Edits {
		return edit
	}
	columns := e.batch.Columns[len(e.layout.own):]
	unchanged, change, position := columns[0], columns[1], columns[2]
	if !change.IsNull(row) {
		edit.Change = connector.Change(change.Ints[row])
	}
	if !position.IsNull(row) && position.Children[0].Ints[row] != 0 {
		parts := position.Children
		edit.Position = operators.Position{LSN: parts[0].Ints[row], Segment: parts[1].Ints[row], Changed: parts[2].Ints[row], Read: parts[3].Ints[row]}
	}
	edit.Partial = !unchanged.IsNull(row)
	return edit
}

// names returns what one row of connector.UnchangedColumn names.
func names(unchanged *record.Vector, row int) (all []string) {
	for i, end := unchanged.Span(row); i < end && !unchanged.IsNull(row); i++ {
		all = append(all, strings.ToLower(string(unchanged.Children[0].Bytes(i))))
	}
	return all
}

func (l *tableLayout) patcher() func(partial, old []byte) []byte {
	both, stillUnknown := record.NewBatch(expr.Schema(l.held)), record.NewVector(connector.UnchangedColumn.Type)
	var patched []byte
	return func(partial, old []byte) []byte {
		both.Reset()
		stillUnknown.Reset()
		keys.DecodeRow(both.Columns, partial)
		unchanged, unknown := names(both.Columns[len(l.own)], 0), []string(nil)
		if old != nil {
			keys.DecodeRow(both.Columns, old)
			unknown = names(both.Columns[len(l.own)], 1)
		}
		patched = patched[:0]
		for i, c := range l.own {
			name, from := strings.ToLower(c.Name), 0
			switch {
			case !slices.Contains(unchanged, name):
			case old == nil || slices.Contains(unknown, name):
				stillUnknown.Children[0].AppendBytes([]byte(name))
			default:
				from = 1
			}
			patched = keys.AppendExact(patched, both.Columns[i:i+1], from)
		}
		if stillUnknown.Children[0].Len() == 0 {
			stillUnknown.AppendNull()
		} else {
			stillUnknown.EndList()
		}
		return keys.Append(patched, stillUnknown, 0)
	}
}

// scan gives one scan its columns of the held rows. It rejects a row while any of those columns is unknown, and rejects a delete that found no row.
func (l *tableLayout) scan(n *plan.Scan) operator {
	schema := expr.Schema(n.Out)
	wanted := record.Gather(nil, l.held, expr.Schema(l.held).Positions(schema))
	flaw := func(b *record.Batch, row int) error {
		if b.Weights[row] == 0 {
			return fmt.Errorf("a change to %s removes a row that it does not have; declare its PRIMARY KEY, "+
				"or give the database's table REPLICA IDENTITY FULL so that each change has the whole row", n.Table.Name)
		}
		for _, name := range names(b.Columns[len(l.own)], row) {
			if schema.Index(name) >= 0 {
				return unknownValue(n.Table.Name, name)
			}
		}
		return nil
	}
	return func(_ expr.Env, next push) push {
		out := newPicker(wanted, l.held)
		var every record.Sequence
		var rows []int32
		return func(b *record.Batch) error {
			if !l.Edits || b.Columns[len(l.own)].Children[0].Len() == 0 && !slices.Contains(b.Weights, 0) {
				return next(out.pick(b, every.First(b.Len)))
			}
			rows = rows[:0]
			for row := range b.Len {
				problem := flaw(b, row)
				if problem == nil {
					rows = append(rows, int32(row))
				} else if err := b.Origin.RejectOrFail(row, record.Failed, problem); err != nil {
					return err
				}
			}
			return next(out.pick(b, rows))
		}
	}
}

func unknownValue(table, column string) error {
	return fmt.Errorf("an update of %s left out the unchanged value of %s, and no earlier record of its key had it; "+
		"give the database's table REPLICA IDENTITY FULL, and write that value again", table, column)
}

// differences treats a plan that reads no stream as a changing table, whose changes are the differences between one reading of it and the next.
func (d *declarer) differences(n plan.Node, want demand) stage {
	if refreshOf(n) == 0 { // it is computed only at a start, so its clock would stand still
		plan.Any(n, func(n plan.Node) bool {
			checkRepeatable(want.at, plan.Reads(n)...)
			return false
		})
	}
	columns := n.Columns()
	snapshots := func() *engine.Flow[operators.Snapshot] {
		name := fmt.Sprintf("%s-rows-%s", strings.Join(plan.TablesOf(n, false), "-"), plan.Digest(n))
		d.checkSharedTables(want.at, n, name)
		lookup := engine.NewLookup(d.pipeline, name,
			func(ctx context.Context, rc *rdd.Context, limit int) ([]byte, error) { return load(ctx, rc, n, limit) },
			func(encoded []byte) ([]byte, error) { return encoded, nil })
		lookup.RefreshEvery(refreshOf(n))
		return engine.Snapshots(d.pipeline, lookup, func(encoded []byte, add func(row []byte)) error {
			var row []byte
			return decoding(columns, encoded).Each(func(b *record.Batch) error {
				for i := range b.Len {
					row = keys.AppendExact(row[:0], b.Columns, i)
					add(row)
				}
				return nil
			})
		})
	}
	op := &operators.Differences[*record.Batch]{NewDecoder: changeDecoder(columns, columns)}
	return changing(d, want.at, n, want, snapshots, op, heldView(op, columns))
}
