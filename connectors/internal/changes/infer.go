package changes

import (
	"context"
	"maps"
	"slices"

	"github.com/streamd/streamd/internal/format/connect"
	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/infer"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

// InferJSON returns the columns of the rows in a table's first events: those that their schemas
// declare, and then any others that their values show.
func InferJSON(ctx context.Context, newSource func(table.Spec) (connector.Source, error), spec table.Spec) (record.Schema, error) {
	spec.Key, spec.Options = nil, maps.Clone(spec.Options)
	delete(spec.Options, "envelope")
	s := &rowSampler{decoder: json.NewConnectDecoder(nil, json.ConnectOptions{})}
	sampled, err := infer.Columns(ctx, table.Connector{Source: func(spec table.Spec) (_ connector.Source, err error) {
		s.Source, err = newSource(spec)
		return s, err
	}}, spec)
	for _, f := range sampled {
		if f.Type.Equal(variableDecimalObject) {
			f.Type = connect.VariableDecimalType
		}
		if s.declared.Index(f.Name) < 0 {
			s.declared = append(s.declared, f)
		}
	}
	return s.declared, err
}

// variableDecimalObject is what a [connect.VariableDecimal] looks like without its schema.
var variableDecimalObject = record.StructOf(record.Schema{
	{Name: "scale", Type: record.Type{Kind: record.BigInt}},
	{Name: "value", Type: record.Type{Kind: record.String}},
})

// rowSampler wraps a source of events, and replaces each event by its row, so that inference sees plain rows.
type rowSampler struct {
	connector.Source
	decoder  *json.ConnectDecoder
	last     *connect.Schema
	declared record.Schema // the columns that the events' schemas have declared so far
}

func (s *rowSampler) Read(ctx context.Context, split connector.Split, columns record.Schema, emit func(*record.Batch) error) error {
	return s.Source.Read(ctx, split, columns, func(b *record.Batch) error {
		values := b.Origin.Raw.Values
		for _, i := range b.Origin.Index {
			payload, schema, _ := s.decoder.Unwrap(values[i]) // reading the table reports a failure
			if schema != nil && schema != s.last {
				s.declare(schema)
			}
			values[i] = []byte("{}")
			for _, name := range []string{"before", RowField} {
				row := s.decoder.Field(payload, name)
				if len(row) > 0 && row[0] == '{' {
					values[i] = row
				}
			}
		}
		return emit(b)
	})
}

// declare adds the columns in an event's schema. Their types replace the types from earlier events.
func (s *rowSampler) declare(event *connect.Schema) {
	s.last = event
	row := event.Find(RowField).Column()
	if row.Kind != record.Struct {
		return
	}
	dropped := slices.DeleteFunc(s.declared, func(f record.Field) bool { return row.Fields.Index(f.Name) >= 0 })
	s.declared = slices.Concat(row.Fields, dropped)
}
