package postgres

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// Read implements connector.Source. It does not connect to the server.
func (s *changeSource) Read(ctx context.Context, split connector.Split, fields record.Schema, emit func(*record.Batch) error) error {
	var r splitRange
	err := json.Unmarshal(split.Range, &r)
	if err != nil || r.From == r.To {
		return err
	}
	if r.File != "" {
		r.Block, err = storage.Get(ctx, s.spool.store, r.File)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; a table's changes are kept only until a checkpoint covers them", storage.Missing(s.spool.store, r.File))
	} else if err != nil {
		return err
	}
	names, records, err := decodeBlock(r.Block)
	if err != nil {
		return s.about(err)
	}
	d, err := newChangeDecoder(fields, names, s.key)
	if err != nil {
		return s.about(err)
	}
	d.raw.Locate = func(i int) string {
		return fmt.Sprintf("%s, %s, record %d", s.Table, r.Run, r.Before+r.From+int64(d.before+i)+1)
	}
	for i := int64(0); i < r.To && err == nil; i++ {
		records, err = d.take(records, i >= r.From)
		if err == nil && d.isFull() {
			err = d.flush(emit)
		}
	}
	if err != nil {
		return err
	}
	return d.flush(emit)
}

// changeDecoder turns a block's records into the rows of connector.Change.
type changeDecoder struct {
	*decoder
	cells                       []int // for each field, its index in a stored row, or -1 for the three fields below
	change, unchanged, position int   // the indexes of the fields that describe a change, or -1
	committed                   int64 // the commit time of the current record, or 0
	room                        []cell
	key                         []int // the places of the primary key's columns in a stored row
}

func newChangeDecoder(fields record.Schema, stored, key []string) (*changeDecoder, error) {
	d := &changeDecoder{
		decoder: newDecoder("", fields), room: make([]cell, 2*len(stored)),
		change: fields.Index(connector.ChangeColumn.Name), unchanged: fields.Index(connector.UnchangedColumn.Name),
		position: fields.Index(connector.PositionColumn.Name),
	}
	for i, f := range fields {
		at := slices.Index(stored, f.Name)
		if at < 0 && i != d.change && i != d.unchanged && i != d.position {
			return nil, fmt.Errorf("this batch was planned without the column %q; run the earlier program once, and stop it cleanly", f.Name)
		}
		d.cells = append(d.cells, at)
	}
	for _, name := range key {
		d.key = append(d.key, slices.Index(stored, name))
	}
	d.raw.Spell = func(i int) []byte { return spellRecord(d.raw.Values[i], len(stored)) }
	return d, nil
}

// take moves past the first record of data, and adds its rows to the batch if it is wanted.
func (d *changeDecoder) take(data []byte, wanted bool) (rest []byte, err error) {
	head, cells, rest, err := takeRecord(d.room, data)
	if err != nil || !wanted {
		return rest, err
	}
	index := len(d.raw.Values)
	d.raw.Values = append(d.raw.Values, data[:len(data)-len(rest)])
	d.committed = head.committed
	switch head.kind {
	case recordPut:
		err = d.appendRow(index, connector.Put, cells)
	case recordUpdate:
		err = d.update(index, cells)
	case recordRemove:
		err = d.appendRow(index, connector.Remove, cells)
	case recordReplace:
		// If the old row does not fit, it was rejected when it was put, so there is none to remove.
		_ = d.appendRow(index, connector.Remove, cells[:len(cells)/2])
		err = d.appendRow(index, connector.Put, cells[len(cells)/2:])
	default:
		err = d.appendRow(index, connector.Truncate, nil)
	}
	if err != nil {
		d.raw.Reject(index, record.Malformed, err)
	}
	return rest, nil
}

// update puts a row. If a value does not fit its type, update removes the key's old row instead, since that row is out of date.
func (d *changeDecoder) update(index int, row []cell) error {
	err := d.appendRow(index, connector.Put, row)
	if err == nil {
		return nil
	}
	keyOnly := make([]cell, len(row))
	for _, at := range d.key {
		keyOnly[at] = row[at]
	}
	_ = d.appendRow(index, connector.Remove, keyOnly) // a key that does not fit has no old row
	return err
}

// appendRow adds one change to the batch, or nothing if a value does not fit its type.
func (d *changeDecoder) appendRow(index int, change connector.Change, row []cell) error {
	partial := false
	for i, at := range d.cells {
		v := d.batch.Columns[i]
		switch {
		case i == d.change:
			v.Ints = append(v.Ints, int64(change))
		case i == d.unchanged:
		case i == d.position && change != connector.Put: // One partition keeps the changes in order, so they need no LSN.
			connector.Position{Changed: d.committed}.AppendTo(v)
		case at < 0 || row == nil:
			v.AppendNull()
		default:
			partial = partial || row[at].unchanged
			err := d.appendValue(i, row[at].text)
			if err != nil {
				for _, v := range d.batch.Columns {
					v.Truncate(d.batch.Len)
				}
				return err
			}
		}
	}
	if d.unchanged >= 0 {
		names := d.batch.Columns[d.unchanged]
		for i := 0; partial && i < len(d.cells); i++ {
			at := d.cells[i]
			if at >= 0 && row[at].unchanged {
				names.Children[0].AppendBytes([]byte(d.fields[i].Name))
			}
		}
		names.EndList()
	}
	d.batch.EndRow(index)
	return nil
}

var recordNames = map[byte]string{recordPut: "put", recordUpdate: "put", recordRemove: "remove", recordReplace: "replace", recordTruncate: "truncate"}

// spellRecord returns the text that is stored for a rejected record: its kind and its values, separated by tabs.
func spellRecord(data []byte, width int) []byte {
	head, cells, _, _ := takeRecord(make([]cell, 2*width), data) // take has already decoded it without an error
	words := [][]byte{[]byte(recordNames[head.kind])}
	for _, c := range cells {
		words = append(words, c.text)
	}
	return bytes.Join(words, []byte("\t"))
}
