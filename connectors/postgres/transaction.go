package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
)

// assembler turns pgoutput's messages into each table's records, a transaction at a time.
type assembler struct {
	follower  *follower
	routes    map[uint32][]*route // by relation
	described map[uint32]bool     // the relations that the server has already described

	// The current transaction:
	commit    lsn   // 0 between transactions
	committed int64 // in microseconds
	xid       uint32
	runs      []recordRun // by feed
	joinUntil lsn         // as in changeBatch

	scratch []byte
}

// A route maps the replicated rows of one table or partition to a feed.
type route struct {
	*feed
	run     *recordRun
	columns []int // for each of converter.sent, its place in a replicated row, or -1
	misfit  error // why the relation's changes cannot be used, or nil
	old     []cell
	new     []cell
	labels  map[string]bool // the enum labels that are known to exist
}

func (a *assembler) handle(ctx context.Context, data []byte) error {
	message, err := pglogrepl.Parse(data)
	if err != nil {
		return fmt.Errorf("a message of logical replication cannot be read: %w", err)
	}
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		a.commit, a.committed, a.xid, a.joinUntil = m.FinalLSN, m.CommitTime.UnixMicro(), m.Xid, 0
	case *pglogrepl.RelationMessage:
		return a.addRoutes(ctx, m)
	case *pglogrepl.InsertMessage:
		return a.change(ctx, m.RelationID, recordPut, nil, m.Tuple)
	case *pglogrepl.UpdateMessage:
		return a.change(ctx, m.RelationID, recordUpdate, m.OldTuple, m.NewTuple)
	case *pglogrepl.DeleteMessage:
		return a.change(ctx, m.RelationID, recordRemove, m.OldTuple, nil)
	case *pglogrepl.TruncateMessage:
		return a.truncate(m.RelationIDs)
	case *pglogrepl.CommitMessage:
		commit := a.commit
		a.commit = 0
		return a.follower.addTransaction(ctx, a.runs, commit, m.TransactionEndLSN, a.joinUntil)
	}
	return nil
}

// addRoutes handles a relation's description, which the server sends before its first change and after any ALTER TABLE.
func (a *assembler) addRoutes(ctx context.Context, m *pglogrepl.RelationMessage) error {
	oid := fmt.Sprint(m.RelationID)
	a.routes[m.RelationID] = nil
	for i, f := range a.follower.feeds {
		if f.table.oid != oid && f.table.kind != partitionedTable {
			continue
		}
		known := slices.Contains(a.follower.shapeOf(f).Partitions, oid)
		if !known || a.described[m.RelationID] {
			err := a.follower.verify(ctx, f)
			if err != nil {
				return err
			}
		}
		if f.table.oid == oid || slices.Contains(a.follower.shapeOf(f).Partitions, oid) {
			a.routes[m.RelationID] = append(a.routes[m.RelationID], newRoute(f, &a.runs[i], m))
		}
	}
	a.described[m.RelationID] = true
	return nil
}

const identityFull, identityFlag = 'f', 1

func newRoute(f *feed, run *recordRun, m *pglogrepl.RelationMessage) *route {
	width := len(f.converter.sent)
	r := &route{feed: f, run: run, old: make([]cell, width), new: make([]cell, width), labels: map[string]bool{}}
	var names, identity []string
	for _, c := range m.Columns {
		names = append(names, c.Name)
		if c.Flags&identityFlag != 0 {
			identity = append(identity, c.Name)
		}
	}
	for _, name := range f.converter.sent {
		r.columns = append(r.columns, slices.Index(names, name))
		if name != "" && !slices.Contains(names, name) {
			r.misfit = fmt.Errorf("some of its changes lack the column %q", name)
		}
	}
	key := f.table.keyNames()
	if m.ReplicaIdentity != identityFull && (len(key) == 0 || !sameSet(key, identity)) {
		r.misfit = fmt.Errorf("some of its changes were made under a replica identity that does not give %s", keyText(key))
	}
	return r
}

// change handles an insert, an update or a delete. An insert has no before, and a delete has no after. An update has a before only
// if it changed the key, or under REPLICA IDENTITY FULL.
func (a *assembler) change(ctx context.Context, relation uint32, kind byte, before, after *pglogrepl.TupleData) error {
	for _, r := range a.routes[relation] {
		if a.commit < r.from {
			continue
		}
		if r.misfit != nil {
			return lossError{r.source, r.misfit}
		}
		err := a.record(ctx, r, kind, before, after)
		if err == nil && len(r.run.data) >= blockBytes {
			err = r.encodeRun(ctx, r.run, a.commit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *assembler) record(ctx context.Context, r *route, kind byte, before, after *pglogrepl.TupleData) (err error) {
	r.pick(r.old, before)
	r.pick(r.new, after)
	if kind == recordUpdate && before != nil {
		r.fillFromOld()
		if r.changesKey() {
			kind, err = recordReplace, a.fetchUnchanged(ctx, r)
		}
	}
	if kind != recordRemove && err == nil {
		err = a.checkLabels(ctx, r)
	}
	r.run.data, r.run.records = recordHead{kind, a.committed}.append(r.run.data), r.run.records+1
	if (kind == recordRemove || kind == recordReplace) && err == nil {
		err = a.appendRow(r, r.old, len(r.table.key) > 0)
	}
	if kind != recordRemove && err == nil {
		err = a.appendRow(r, r.new, false)
	}
	return err
}

// pick fills a row with the needed columns of a replicated one.
func (r *route) pick(row []cell, tuple *pglogrepl.TupleData) {
	if tuple == nil {
		return
	}
	for i, at := range r.columns {
		row[i] = cell{}
		if at < 0 {
			continue
		}
		c := tuple.Columns[at]
		switch c.DataType {
		case pglogrepl.TupleDataTypeToast:
			row[i].unchanged = true
		case pglogrepl.TupleDataTypeText:
			row[i].text = nonNil(c.Data)
		}
	}
}

func nonNil(text []byte) []byte {
	if text == nil {
		return []byte{}
	}
	return text
}

// fillFromOld copies the unchanged TOAST values of an update from its old row, if the old row has them.
func (r *route) fillFromOld() {
	for i, c := range r.new {
		if c.unchanged && r.old[i].text != nil {
			r.new[i] = r.old[i]
		}
	}
}

// changesKey is always true of a table with no key.
func (r *route) changesKey() bool {
	return len(r.table.key) == 0 || slices.ContainsFunc(r.table.key, func(i int) bool {
		return !bytes.Equal(r.old[i].text, r.new[i].text) || (r.old[i].text == nil) != (r.new[i].text == nil)
	})
}

// appendRow adds a row to the route's run. With keyOnly its other columns are null, so that a value
// which cannot be converted does not keep the row from being removed.
func (a *assembler) appendRow(r *route, row []cell, keyOnly bool) error {
	for i := 0; keyOnly && i < len(row); i++ {
		if !slices.Contains(r.table.key, i) {
			row[i] = cell{}
		}
	}
	for _, e := range r.converter.evaluations {
		if keyOnly || r.columns[e.field] >= 0 {
			continue
		}
		// This field is generated. Any text that is not nil makes evaluate compute it.
		lacking := func(input int) bool { return row[input].unchanged }
		row[e.field] = cell{text: []byte{}, unchanged: slices.ContainsFunc(e.inputs, lacking)}
		if row[e.field].unchanged && len(e.inputs) > 1 {
			return lossError{r.source, lacksInputs(r.table.read[e.field].name, r.table.name)}
		}
	}
	for i, c := range row {
		edit := r.converter.edits[i]
		if edit != nil && c.text != nil {
			a.scratch = edit(a.scratch[:0], c.text)
			c.text = nonNil(a.scratch)
		}
		r.run.data = c.append(r.run.data)
	}
	return nil
}

// fetchUnchanged queries the table for the unchanged TOAST values of a row whose key has changed. The WAL lacks those values, and
// the pipeline holds them under the old key. If the row has changed again since, the fetched values may be too new or gone. The
// batch then also takes every transaction up to now, so that the row is right when the batch ends.
func (a *assembler) fetchUnchanged(ctx context.Context, r *route) error {
	var wanted []int
	for i, c := range r.new {
		if c.unchanged {
			wanted = append(wanted, i)
		}
	}
	if wanted == nil {
		return nil
	}
	selected, conditions, key := []string{"xmin"}, []string{}, [][]byte{}
	for _, i := range wanted {
		selected = append(selected, quote(r.converter.sent[i]))
	}
	for n, i := range r.table.key {
		conditions, key = append(conditions, fmt.Sprintf("%s = $%d", quote(r.converter.sent[i]), n+1)), append(key, r.new[i].text)
	}
	statement := fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(selected, ", "), r.table.name, strings.Join(conditions, " AND "))
	return r.source.about(r.source.once(ctx, func(s session) error {
		row, err := s.rowAfter(a.xid, statement, key)
		if err != nil {
			return err
		}
		for n, i := range wanted {
			r.new[i] = cell{}
			if row != nil {
				r.new[i].text = row[n+1]
			}
		}
		if row == nil || string(row[0]) != fmt.Sprint(a.xid) {
			a.joinUntil, err = s.markLog()
		}
		return err
	}))
}

// rowAfter waits until a transaction is visible, and then returns the first row of a query, or nil. A commit is replicated a moment
// before other sessions see it, and much earlier if it waits for a synchronous standby.
func (s session) rowAfter(xid uint32, statement string, arguments [][]byte) ([][]byte, error) {
	for {
		running, err := s.isTrue("EXISTS (SELECT FROM pg_locks WHERE transactionid = $1::xid AND granted AND mode = 'ExclusiveLock')", fmt.Sprint(xid))
		if err != nil {
			return nil, err
		}
		if !running {
			break
		}
		time.Sleep(time.Millisecond)
	}
	result := s.ExecParams(s.ctx, statement, arguments, nil, nil, nil).Read()
	if len(result.Rows) == 0 {
		return nil, classify(result.Err)
	}
	return result.Rows[0], classify(result.Err)
}

// truncate adds a truncate record for each table that was truncated whole. Truncating only some partitions is a loss.
func (a *assembler) truncate(relations []uint32) error {
	emptied := map[*feed]int{}
	for _, relation := range relations {
		for _, r := range a.routes[relation] {
			emptied[r.feed]++
		}
	}
	for i, f := range a.follower.feeds {
		if emptied[f] == 0 || a.commit < f.from {
			continue
		}
		if emptied[f] < len(a.follower.shapeOf(f).Partitions) {
			return lossError{f.source, errors.New("one of its partitions was truncated, and PostgreSQL does not say which rows that held")}
		}
		a.runs[i].data, a.runs[i].records = recordHead{recordTruncate, a.committed}.append(a.runs[i].data), a.runs[i].records+1
	}
	return nil
}
