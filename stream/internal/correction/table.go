// Package correction brings a sink from what earlier programs wrote to what a rebuilt one would have.
//
// A rebuild runs programs on past input, with a [Recorder] in place of each sink. The rows of earlier programs are called
// stale, and the rows of the edited program fresh. [Table.Merge] computes from both the rows that the sink gets in the next
// batch.
package correction

import (
	"fmt"
	"slices"

	"github.com/streamd/streamd/record"
)

// Table describes what a sink holds.
type Table struct {
	Columns record.Schema // as the sink is given them
	// Envelope says that the columns are those of connector.Envelope, so each row describes a change.
	Envelope bool
	// Keyed says that the sink replaces and deletes rows by Key.
	Keyed bool
	// Key has the positions of the key's columns in a row. With Envelope, a deletion and an addition with the same key become
	// one update.
	Key []int
}

// These columns of an envelope hold rows.
const beforeColumn, afterColumn = 1, 2

func (t Table) rowColumns() record.Schema { return rowColumnsOf(t.Columns, t.Envelope) }

func rowColumnsOf(columns record.Schema, envelope bool) record.Schema {
	if envelope {
		return columns[afterColumn].Type.Fields
	}
	return columns
}

// signed takes some rows that a table gains, with the weight 1, or loses, with -1.
type signed func(rows *record.Batch, weight int64) error

// split passes on the rows in a batch that has the sink's columns. Negative weights delete.
func (t Table) split(b *record.Batch, columns record.Schema, each signed) error {
	some := func(from []*record.Vector, weight int64, wanted func(row int) bool) error {
		var chosen []int32
		for row := range b.Len {
			if wanted(row) {
				chosen = append(chosen, int32(row))
			}
		}
		if chosen == nil {
			return nil
		}
		rows := record.NewBatch(rowColumnsOf(columns, t.Envelope))
		rows.Take(&record.Batch{Len: b.Len, Columns: from}, chosen)
		return each(rows, weight)
	}
	lost, isLost := b.Columns, func(row int) bool { return b.Weight(row) < 0 }
	gained, isGained := b.Columns, func(row int) bool { return b.Weight(row) >= 0 }
	if t.Envelope {
		before, after := b.Columns[beforeColumn], b.Columns[afterColumn]
		lost, isLost = before.Children, func(row int) bool { return !before.IsNull(row) }
		gained, isGained = after.Children, func(row int) bool { return !after.IsNull(row) }
	}
	if err := some(lost, -1, isLost); err != nil {
		return err
	}
	return some(gained, 1, isGained)
}

// convert gives the rows of an earlier program the table's columns, matched by name. A value that is missing or does not fit
// becomes a null. A value of the key that does not fit is an error.
func (t Table) convert(rows *record.Batch, from record.Schema) (*record.Batch, error) {
	to := t.rowColumns()
	if from.Equal(to) {
		return rows, nil
	}
	converted := record.NewBatch(to)
	converted.Len = rows.Len
	var converter record.Converter
	for i, column := range converted.Columns {
		at, inKey := from.Index(to[i].Name), t.Keyed && slices.Contains(t.Key, i)
		if at >= 0 && from[at].Type.Equal(to[i].Type) {
			column.AppendRange(rows.Columns[at], 0, rows.Len)
			continue
		}
		for row := range rows.Len {
			if at < 0 {
				column.AppendNull()
			} else if err := converter.Append(column, rows.Columns[at], row); err != nil && inKey {
				return nil, fmt.Errorf("the sink has a key that the edited program cannot delete, in the column %s: %w; write to a new table or topic",
					to[i].Name, err)
			} else if err != nil {
				column.Truncate(row)
				column.AppendNull()
			}
		}
	}
	return converted, nil
}
