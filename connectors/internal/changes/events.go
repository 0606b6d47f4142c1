package changes

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// events turns Debezium's events into changes.
type events struct {
	*Decoder
	toast toast

	// These are the decoded fields of the current run's events.
	ops, sources        *record.Vector
	readTimes           *record.Vector
	befores, afters     *record.Vector
	beforeAt            []int // for each field of befores, its place among the table's own columns
	oldKeyText, keyText []byte
}

func newEvents(d *Decoder, format Format) *events {
	e := &events{Decoder: d, beforeAt: d.keyAt}
	before := d.Key
	if len(d.table.Key) == 0 {
		before = d.own
		for i := range d.own {
			e.beforeAt = append(e.beforeAt, i)
		}
	}
	d.before = make(rows, len(d.own))
	d.records = format(record.Schema{
		{Name: "op", Type: record.Type{Kind: record.String}},
		{Name: "before", Type: record.StructOf(before)},
		{Name: RowField, Type: record.StructOf(d.own)},
		{Name: "source", Type: sourceType},
		{Name: "ts_ms", Type: record.Type{Kind: record.BigInt}},
	})
	e.toast = toast{Decoder: d, format: format}
	return e
}

func (e *events) load(decoded *record.Batch) {
	c := decoded.Columns
	e.ops, e.befores, e.afters, e.sources, e.readTimes = c[0], c[1], c[2], c[3], c[4]
	e.after = e.afters.Children
	for i, at := range e.beforeAt {
		e.before[at] = e.befores.Children[i]
	}
	e.toast.load()
}

const needsWholeRows = "give the table a PRIMARY KEY here, or REPLICA IDENTITY FULL in the database"

var (
	errNoOp     = errors.New(`it has no "op", so it is not one of Debezium's events; for plain rows, leave out the option envelope`)
	errNeedsKey = errors.New("these are Debezium's events from a database, and the table has no PRIMARY KEY, so an event that Debezium sends again " +
		"would be counted twice; declare the database table's PRIMARY KEY. If it has none, see the option without_key in docs/formats.md")
	errNoAfter  = errors.New(`its "after" is null`)
	errNoBefore = errors.New(`its "before" is null, so it does not say which row changed; ` + needsWholeRows)
)

// add adds the changes of an event. put is the change that puts the event's after.
func (e *events) add(value []byte, put *change, keys Keys) error {
	row := int(put.row)
	if e.ops.IsNull(row) {
		if isNotice(e.records.Fields(value)) {
			return nil
		}
		return errNoOp
	}
	// The events of streamd's own sinks have no source. They are written exactly once, with whole rows.
	if len(e.table.Key) == 0 && !e.table.TrustsEvents && !e.sources.IsNull(row) {
		return Fatal{errNeedsKey}
	}
	switch op := e.ops.Bytes(row); string(op) {
	case "c", "r":
		return e.addPut(value, put, false)
	case "u":
		return e.addPut(value, put, true)
	case "d":
		return e.addDelete(*put, keys)
	case "t":
		put.place, put.kind = place{}, connector.Truncate
		e.changes = append(e.changes, *put)
		return nil
	case "m": // a message that was written to the database's log
		return nil
	default:
		return fmt.Errorf(`its "op" is %.16q, and not one of c, r, u, d, t and m`, op)
	}
}

// isNotice reports whether a record with these fields is a heartbeat, the boundary of a transaction, or a change of schema.
func isNotice(fields []string) bool {
	has := func(name string) bool { return slices.Contains(fields, name) }
	return len(fields) == 1 && has("ts_ms") || has("status") && has("event_count") || has("source") && has("ddl")
}

// removal returns the change that removes an event's before.
func (e *events) removal(event change) change {
	event.place, event.kind, event.unchanged = place{&e.before, event.event}, connector.Remove, 0
	return event
}

func (e *events) addPut(value []byte, put *change, update bool) error {
	if e.afters.IsNull(int(put.event)) {
		return errNoAfter
	}
	if update && len(e.table.Key) == 0 {
		err := e.addWholeRemoval(e.removal(*put))
		if err != nil {
			return err
		}
	}
	err := e.toast.resolve(value, put)
	if err != nil {
		return err
	}
	name := e.missingKey(put.place)
	if name != "" {
		return fmt.Errorf(`its "after" has no %s, which is in the primary key`, name)
	}
	old := place{&e.before, put.event}
	if update && len(e.keyAt) > 0 && e.missingKey(old) == "" && !e.sameKey(old, put.place) {
		e.changes = append(e.changes, e.removal(*put))
	}
	e.changes = append(e.changes, *put)
	return nil
}

func (e *events) addDelete(event change, keys Keys) error {
	old := e.removal(event)
	if len(e.table.Key) == 0 {
		return e.addWholeRemoval(old)
	}
	name := e.missingKey(old.place)
	if name != "" {
		err := ErrNoKey
		if keys != nil {
			old.place, err = e.messageKey(old.record, keys)
		}
		if errors.Is(err, ErrNoKey) {
			return fmt.Errorf(`its "before" has no %s, so it does not say which row was deleted; `+
				"declare the database's own primary key here, or give its table REPLICA IDENTITY FULL", name)
		}
		if err != nil {
			return err
		}
	}
	e.changes = append(e.changes, old)
	return nil
}

// addWholeRemoval adds a removal for a table with no key, which identifies a row by all its values.
func (e *events) addWholeRemoval(old change) error {
	row := int(old.row)
	if e.befores.IsNull(row) {
		return errNoBefore
	}
	for i, v := range e.before {
		if isPlaceholder(v, row) {
			return errUnavailable(e.own[i].Name)
		}
	}
	e.changes = append(e.changes, old)
	return nil
}

func (e *events) sameKey(a, b place) bool {
	for _, at := range e.keyAt {
		v, w := (*a.in)[at], (*b.in)[at]
		var same bool
		switch v.Layout {
		case record.InInts:
			same = v.Ints[a.row] == w.Ints[b.row]
		case record.InBytes:
			same = bytes.Equal(v.Bytes(int(a.row)), w.Bytes(int(b.row)))
		default:
			e.oldKeyText, e.keyText = record.AppendText(e.oldKeyText[:0], v, int(a.row)), record.AppendText(e.keyText[:0], w, int(b.row))
			same = bytes.Equal(e.oldKeyText, e.keyText)
		}
		if !same {
			return false
		}
	}
	return true
}
