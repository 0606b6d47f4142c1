package changes

import (
	"errors"
	"fmt"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// Decoder turns records into changes. It first decides, record by record, which rows to emit and which vectors hold their values. It
// then gathers each column. It is not safe for concurrent use.
type Decoder struct {
	// Key is the columns of the primary key that are among the decoded columns.
	Key record.Schema

	table   Table
	columns record.Schema
	own     record.Schema
	keyAt   []int // the indexes of the Key columns in own
	records Records
	events  *events // nil without an envelope

	present record.Raw // the records that have a value
	indexes []int32    // for each present record, its index in the run

	after, before, keys, patched rows
	keyVectors                   []*record.Vector // the vectors in keys that are not nil
	changes                      []change
	unchanged                    *record.Vector // the lists of unchanged columns, which change.unchanged refers to
	picked                       []int32
	batch                        *record.Batch
}

// rows has a vector for each of the table's own columns, or nil for a column that these rows lack.
type rows []*record.Vector

// place refers to one row in a [rows]. The zero value is a row of nulls.
type place struct {
	in  *rows
	row int32
}

// change is one row of the result.
type change struct {
	place
	kind      connector.Change
	record    int32
	event     int32 // the row of its event, or -1
	unchanged int32 // 1 plus its row in Decoder.unchanged, or 0 if it has no unchanged columns
}

// NewDecoder returns a decoder of the given columns. They may include connector.ChangeColumn, UnchangedColumn and PositionColumn.
func (t Table) NewDecoder(columns record.Schema, format Format) *Decoder {
	d := &Decoder{
		table: t, columns: columns, own: Own(columns), batch: record.NewBatch(columns),
		unchanged: record.NewVector(connector.UnchangedColumn.Type),
	}
	d.keys, d.patched = make(rows, len(d.own)), record.NewBatch(d.own).Columns
	for i, f := range d.own {
		if slices.Contains(t.Key, f.Name) {
			d.keys[i] = record.NewVector(f.Type)
			d.Key, d.keyAt, d.keyVectors = append(d.Key, f), append(d.keyAt, i), append(d.keyVectors, d.keys[i])
		}
	}
	if t.Envelope {
		d.events = newEvents(d, format)
	} else {
		d.records = format(d.own)
	}
	return d
}

// Decode returns the changes in a run of records, in which a nil record is a tombstone. A record gives all of its rows or is
// rejected. keys is nil if the records have no message keys. The batch is valid until the next call.
func (d *Decoder) Decode(raw *record.Raw, keys Keys) (*record.Batch, error) {
	decoded, err := d.decodePresent(raw)
	if err != nil {
		return nil, err
	}
	d.changes = d.changes[:0]
	d.unchanged.Reset()
	for _, v := range slices.Concat(d.keyVectors, d.patched) {
		v.Reset()
	}
	row, rejections := 0, d.present.Rejections
	for i := range int32(len(raw.Values)) {
		kept := len(d.changes)
		switch {
		case row < decoded.Len && d.indexes[decoded.Origin.Index[row]] == i:
			err = d.add(raw.Values[i], &change{place{&d.after, int32(row)}, connector.Put, i, int32(row), 0}, keys)
			row++
		case len(rejections) > 0 && d.indexes[rejections[0].Index] == i:
			err, rejections = rejections[0].Err, rejections[1:]
		default:
			err = d.addTombstone(i, keys)
		}
		if err == nil {
			continue
		}
		fatal, isFatal := errors.AsType[Fatal](err)
		if isFatal {
			return nil, fatal.Err
		}
		d.changes = d.changes[:kept]
		raw.Reject(int(i), record.Malformed, err)
	}
	d.gather(raw, keys)
	return d.batch, nil
}

func (d *Decoder) decodePresent(raw *record.Raw) (*record.Batch, error) {
	p := &d.present
	p.Values, p.Rejections, d.indexes = p.Values[:0], p.Rejections[:0], d.indexes[:0]
	for i, value := range raw.Values {
		if value != nil {
			p.Values, d.indexes = append(p.Values, value), append(d.indexes, int32(i))
		}
	}
	decoded, err := d.records.Decode(p)
	if err != nil {
		return nil, err
	}
	clear(p.Values)
	slices.SortFunc(p.Rejections, func(a, b record.Rejection) int { return a.Index - b.Index })
	if d.events != nil {
		d.events.load(decoded)
	} else {
		d.after = decoded.Columns
	}
	return decoded, nil
}

// add adds a record's changes. put is the record's one change if the table has no envelope, and otherwise the put of the event's after.
func (d *Decoder) add(value []byte, put *change, keys Keys) error {
	if d.events != nil {
		return d.events.add(value, put, keys)
	}
	d.changes = append(d.changes, *put)
	return nil
}

func (d *Decoder) addTombstone(i int32, keys Keys) error {
	if len(d.table.Key) == 0 || keys == nil {
		return nil // the event before it has deleted the row
	}
	n := len(d.changes)
	if d.table.Envelope && n > 0 && d.changes[n-1].kind == connector.Remove && keys.Same(int(d.changes[n-1].record), int(i)) {
		return nil // the tombstone only repeats the delete event before it, and has no log position
	}
	key, err := d.messageKey(i, keys)
	switch {
	case err == nil:
		d.changes = append(d.changes, change{place: key, kind: connector.Remove, record: i, event: -1})
	case d.table.Envelope && errors.Is(err, ErrNoKey):
	default:
		return fmt.Errorf("it is a tombstone: %w", err)
	}
	return nil
}

// ErrNoKey says that a message has no key, or one with other fields than the table's.
var ErrNoKey = errors.New("the message's key does not hold the table's primary key")

func (d *Decoder) messageKey(i int32, keys Keys) (place, error) {
	if len(d.keyAt) == 0 {
		return place{}, nil
	}
	into := d.keyVectors
	key := place{&d.keys, int32(into[0].Len())}
	err := keys.AppendKey(into, int(i))
	if err == nil && d.missingKey(key) != "" {
		err = ErrNoKey
	}
	if err != nil {
		for _, v := range into {
			v.Truncate(int(key.row))
		}
	}
	return key, err
}

// missingKey names a column of the key that is null in a row, if there is one.
func (d *Decoder) missingKey(p place) string {
	for _, at := range d.keyAt {
		if (*p.in)[at].IsNull(int(p.row)) {
			return d.own[at].Name
		}
	}
	return ""
}

func (d *Decoder) gather(raw *record.Raw, keys Keys) {
	b := d.batch
	b.Begin(raw)
	d.picked = d.picked[:0]
	for i := range d.changes {
		d.picked = append(d.picked, d.changes[i].row)
		b.EndRow(int(d.changes[i].record))
	}
	own := 0
	for i, v := range b.Columns {
		switch d.columns[i].Name {
		case connector.ChangeColumn.Name:
			for j := range d.changes {
				v.Ints = append(v.Ints, int64(d.changes[j].kind))
			}
		case connector.UnchangedColumn.Name:
			d.gatherUnchanged(v)
		case connector.PositionColumn.Name:
			d.gatherPositions(v, keys)
		default:
			d.gatherColumn(v, own)
			own++
		}
	}
}

// gatherColumn fills one column. It copies consecutive changes together when their values are in the same vector.
func (d *Decoder) gatherColumn(v *record.Vector, column int) {
	for from, to := 0, 0; from < len(d.changes); from = to {
		in := d.changes[from].in
		for to < len(d.changes) && d.changes[to].in == in {
			to++
		}
		if in != nil && (*in)[column] != nil {
			v.AppendRows((*in)[column], d.picked[from:to])
			continue
		}
		for range to - from {
			v.AppendNull()
		}
	}
}

func (d *Decoder) gatherUnchanged(v *record.Vector) {
	for i := range d.changes {
		end := int(d.changes[i].unchanged)
		if end > 0 {
			v.AppendRange(d.unchanged, end-1, end)
		} else {
			v.Nulls, v.Offsets = append(padded(v.Nulls, i), true), append(v.Offsets, v.Offsets[i])
		}
	}
}

// padded extends a list of flags with false until it has n.
func padded(nulls []bool, n int) []bool {
	for len(nulls) < n {
		nulls = append(nulls, false)
	}
	return nulls
}

func (d *Decoder) gatherPositions(v *record.Vector, keys Keys) {
	for i := range d.changes {
		switch c := &d.changes[i]; {
		case c.event < 0: // a tombstone
			connector.Position{Changed: keys.Micros(int(c.record))}.AppendTo(v)
		case d.events != nil:
			d.events.position(int(c.event)).AppendTo(v)
		default:
			v.AppendNull()
		}
	}
}
