// Package changes reads the records of a changing table as [connector.Change] describes them, for Kafka and for files. A record is
// an upserted row, a tombstone, or one of Debezium's events. A [Format] decodes the record, and this package turns it into changes.
package changes

import (
	"fmt"
	"slices"

	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/internal/format/connect"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// Table says how a source's rows change. The zero value is a table whose rows are only added.
type Table struct {
	Key      []string // the columns of its primary key
	Envelope bool     // its records are Debezium's events
	// TrustsEvents lets a table without a primary key read events from a database. The user then vouches
	// that no event is sent twice, and that each before holds a whole row.
	TrustsEvents bool
	Notation     connect.Notation
}

// TableOf reads a source's declaration.
func TableOf(o *option.Reader) Table {
	t := Table{Key: o.Key, Envelope: HasEnvelope(o), TrustsEvents: o.OneOf("without_key", "fail", "trust") == "trust"}
	_, epochGiven := o.Options["epoch"]
	t.Notation = connect.Notation{
		Notation: o.Notation(), GuessEpoch: epochGiven || !t.Envelope,
		Decimals: connect.Decimals(o.Choice("decimal_handling", "auto", "precise", "string")),
	}
	at := slices.IndexFunc(o.Columns, isChangeColumn)
	if t.Changes() && at >= 0 {
		o.Note(fmt.Errorf("a table that changes cannot have a column named %s", o.Columns[at].Name))
	}
	return t
}

// HasEnvelope reads the option envelope.
func HasEnvelope(o *option.Reader) bool {
	_, given := o.Options["envelope"]
	o.OneOf("envelope", "debezium")
	return given
}

// Changes reports whether the table's source is asked for [connector.ChangeColumn] and the two that go with it.
func (t Table) Changes() bool { return t.Envelope || len(t.Key) > 0 }

// IsColumn reports whether a name is that of connector.ChangeColumn, UnchangedColumn or PositionColumn.
func IsColumn(name string) bool {
	return name == connector.ChangeColumn.Name || name == connector.UnchangedColumn.Name || name == connector.PositionColumn.Name
}

func isChangeColumn(f record.Field) bool { return IsColumn(f.Name) }

// Own returns the columns without the three that describe a change.
func Own(columns record.Schema) record.Schema {
	return slices.DeleteFunc(slices.Clone(columns), isChangeColumn)
}

// AsPuts wraps emit. The result takes batches of the [Own] columns, and adds the other columns so that each row is a put.
func AsPuts(columns record.Schema, emit func(*record.Batch) error) func(*record.Batch) error {
	puts := record.NewBatch(columns)
	return func(b *record.Batch) error {
		own := b.Columns
		for i, f := range columns {
			if !isChangeColumn(f) {
				puts.Columns[i], own = own[0], own[1:]
				continue
			}
			v := puts.Columns[i]
			v.Truncate(min(v.Len(), b.Len))
			for v.Len() < b.Len {
				v.AppendNull()
			}
		}
		puts.Len, puts.Origin = b.Len, b.Origin
		return emit(puts)
	}
}
