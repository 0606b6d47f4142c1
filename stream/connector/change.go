package connector

import "github.com/streamd/streamd/record"

// A Change says what a row from the source of a changing table does to that table.
type Change int64

// The changes. An update is a Put. It follows a Remove of the old row if the table
// has no primary key, or if the update changed the key.
const (
	// Put replaces the row with the same primary key. In a table without one, it adds a row.
	Put Change = iota
	// Remove deletes the row with the same primary key, so the other columns may be null.
	// In a table without one, it deletes one equal row.
	Remove
	// Truncate deletes every row. The table's own columns are null.
	Truncate
)

// The source of a changing table is asked for these columns, beside the table's own. It must give the changes of each key in
// order, both within a split and from one split of an offer to the next. One record may become several rows.
var (
	// ChangeColumn holds the row's [Change], and is never null.
	ChangeColumn = record.Field{Name: "$change", Type: record.Type{Kind: record.Int}}
	// UnchangedColumn names the columns that a Put leaves as they were, because its record lacks
	// their values. They are null in the row. It is null or empty if there are none.
	UnchangedColumn = record.Field{Name: "$unchanged", Type: record.ArrayOf(record.Type{Kind: record.String})}
	// PositionColumn has the change's position in its database's log, or null. It shows which changes are repeats, and orders a
	// Truncate among the changes in the source's other partitions. Positions compare by segment and then by lsn. The field
	// changed_us is when the database made the change, and read_ms is when its log was read. A time is 0 if it is not known, as
	// changed_us is for the rows of a snapshot.
	PositionColumn = record.Field{Name: "$position", Type: record.StructOf(record.Schema{
		{Name: "lsn", Type: record.Type{Kind: record.BigInt}}, {Name: "segment", Type: record.Type{Kind: record.BigInt}},
		{Name: "changed_us", Type: record.Type{Kind: record.BigInt}}, {Name: "read_ms", Type: record.Type{Kind: record.BigInt}},
	})}
)

// Position is a row of [PositionColumn]. A source that has no log may still give the time of a removal.
type Position struct{ LSN, Segment, Changed, Read int64 }

// AppendTo appends p to a vector of [PositionColumn], as a null if nothing of it is known.
func (p Position) AppendTo(v *record.Vector) {
	if p == (Position{}) {
		v.AppendNull()
		return
	}
	for i, part := range [...]int64{p.LSN, p.Segment, p.Changed, p.Read} {
		v.Children[i].Ints = append(v.Children[i].Ints, part)
	}
	v.EndStructs(1)
}

// Envelope returns the columns of a sink that is given the changes of rows with these columns, as Debezium's
// events. The op is "c", "u" or "d". A created row has a null before, and a deleted one a null after.
func Envelope(rows record.Schema) record.Schema {
	row := record.Type{Kind: record.Struct, Fields: rows}
	return record.Schema{{Name: "op", Type: record.Type{Kind: record.String}}, {Name: "before", Type: row}, {Name: "after", Type: row}}
}
