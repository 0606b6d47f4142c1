package postgres

import (
	"bytes"
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// Source returns a source of a table or a view as it is when it is read, for a batch
// query or a lookup table. One task reads it, so its rows are of one moment.
func Source(c Config) connector.Source { return &source{database: newDatabase(c)} }

type source struct {
	*database
	declared record.Schema // nil if it is whatever columns are read
}

// find returns the table, and its column for each field.
func (s *source) find(c session, fields record.Schema) (relation, []column, error) {
	r, err := c.describe(s.Table)
	if err != nil {
		return r, nil, err
	}
	if r.oid == "" {
		return r, nil, fmt.Errorf("%s does not exist; correct the option table", r.name)
	}
	columns, err := r.match(fields)
	return r, columns, errors.Join(err, c.permitted(r, columns, "SELECT"))
}

// Properties implements connector.Source.
func (s *source) Properties() connector.SourceProperties {
	return connector.SourceProperties{Check: s.Check}
}

// Check names each missing column and permission, with the statement that mends it.
func (s *source) Check(ctx context.Context) error {
	return s.about(s.once(ctx, func(c session) error {
		_, _, err := s.find(c, s.declared)
		return err
	}))
}

func (s *source) infer(ctx context.Context) (schema record.Schema, err error) {
	err = s.once(ctx, func(c session) error {
		r, _, err := s.find(c, nil)
		for _, c := range r.columns {
			schema = append(schema, record.Field{Name: c.name, Type: typeOf(c.typeName)})
		}
		return err
	})
	return schema, s.about(err)
}

// Open starts from a new connection, since a lookup table may have sat idle for long.
func (s *source) Open(ctx context.Context, _ stdjson.RawMessage) error {
	return errors.Join(s.Close(), s.Check(ctx))
}

func (*source) Position() (stdjson.RawMessage, error) { return stdjson.RawMessage("{}"), nil }
func (*source) Advance([]connector.Split) error       { return nil }

func (s *source) Offer(_ context.Context, want connector.Want) (connector.Offer, error) {
	if want.Records > 0 {
		return connector.Offer{}, s.about(errors.New("it can be queried or joined to a stream, but not read as one"))
	}
	const whole = "table"
	return connector.Offer{Splits: []connector.Split{{Partition: whole, Range: stdjson.RawMessage("{}")}}, Partitions: []connector.Partition{{Name: whole}}}, nil
}

func (s *source) Read(ctx context.Context, _ connector.Split, fields record.Schema, emit func(*record.Batch) error) error {
	var statement string
	err := s.persist(ctx, func() error {
		return s.once(ctx, func(c session) error {
			r, columns, err := s.find(c, fields)
			statement = selection(r, columns, fields)
			if err != nil {
				return err
			}
			// Or a scan would start wherever another one is.
			return c.exec("SET synchronize_seqscans = off")
		})
	})
	if err != nil {
		return s.about(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return s.once(ctx, func(c session) error {
		d := newDecoder(s.Table, fields)
		result := c.ExecParams(ctx, statement, nil, nil, nil, nil)
		for result.NextRow() {
			if d.add(result.Values()); len(d.raw.Values) == record.BatchRows || d.bytes > copyBytes {
				if err := d.flush(emit); err != nil {
					cancel() // rather than read the rest
					_, _ = result.Close()
					return err
				}
			}
		}
		if _, err := result.Close(); err != nil {
			return s.about(classify(err))
		}
		return d.flush(emit)
	})
}

// selection has the server spell each column as record.Vector.AppendField reads it, or as JSON.
func selection(r relation, columns []column, fields record.Schema) string {
	list := make([]string, len(columns))
	for i, c := range columns {
		form := "%s"
		switch t := fields[i].Type; {
		case isNested(t):
			form = "json_build_object('v', %s)"
		case t.Kind == record.Binary:
			form = "encode(%s::bytea, 'base64')"
		case t.Kind == record.Interval:
			form = "extract(epoch FROM %s) || 's'"
		case t.Kind == record.MonthInterval:
			form = "(SELECT CASE WHEN m < 0 THEN '-' ELSE '' END || abs(m) / 12 || '-' || abs(m) %% 12 " +
				"FROM CAST(12 * extract(year FROM %[1]s) + extract(month FROM %[1]s) AS bigint) AS m)"
		case t.Kind == record.String && c.typeName == "boolean":
			form = "%s::text"
		}
		list[i] = fmt.Sprintf(form, valueOf(c, fields[i].Type))
	}
	return "SELECT " + strings.Join(list, ", ") + " FROM " + r.name
}

// valueOf returns the expression for a column that is read as a type. It leaves out the padding of
// char(n), which PostgreSQL itself ignores, and gives the first and the last time for the infinite ones.
func valueOf(c column, t record.Type) string {
	const first, last = "'0001-01-01'", "'9999-12-31 23:59:59.999999'"
	name, isArray := quote(c.name), strings.HasSuffix(c.typeName, "[]")
	if isArray && t.Kind == record.Array {
		t = t.Fields[0].Type
	}
	isPadded := strings.HasPrefix(c.typeName, "character(") || strings.HasPrefix(c.typeName, "bpchar")
	isTime := (t.Kind == record.Date || t.Kind == record.Timestamp) && (strings.TrimSuffix(c.typeName, "[]") == "date" || strings.HasPrefix(c.typeName, "timestamp"))
	switch {
	case isPadded && isArray:
		return name + "::text[]"
	case isPadded:
		return name + "::text"
	case isTime && isArray:
		return fmt.Sprintf("array_replace(array_replace(%s, '-infinity', %s), 'infinity', %s)", name, first, last)
	case isTime:
		return fmt.Sprintf("CASE %s WHEN '-infinity' THEN %s WHEN 'infinity' THEN %s ELSE %[1]s END", name, first, last)
	}
	return name
}

type decoder struct {
	fields record.Schema
	nested []record.Decoder // by field
	batch  *record.Batch
	raw    record.Raw // which holds the text of a row only if it is malformed
	before int        // rows
	bytes  int
}

func newDecoder(table string, fields record.Schema) *decoder {
	d := &decoder{fields: fields, nested: make([]record.Decoder, len(fields)), batch: record.NewBatch(fields)}
	for i, f := range fields {
		if isNested(f.Type) {
			d.nested[i] = json.NewDecoder(record.Schema{{Name: "v", Type: f.Type}})
		}
	}
	d.raw.Locate = func(i int) string { return fmt.Sprintf("%s, row %d", table, d.before+i+1) }
	d.batch.Begin(&d.raw)
	return d
}

func (d *decoder) add(values [][]byte) {
	row := len(d.raw.Values)
	d.raw.Values = append(d.raw.Values, nil)
	for i, v := range d.batch.Columns {
		var err error
		switch d.bytes += len(values[i]); {
		case values[i] == nil:
			v.AppendNull()
		case d.nested[i] != nil:
			raw := record.Raw{Values: values[i : i+1]}
			if b := d.nested[i].Decode(&raw); b.Len == 1 {
				v.AppendRange(b.Columns[0], 0, 1)
			} else if err = raw.Rejections[0].Err; errors.Unwrap(err) != nil {
				err = errors.Unwrap(err) // which leaves out the name v
			}
		default:
			err = v.AppendField(values[i], record.Notation{})
		}
		if err != nil {
			d.raw.Values[row] = bytes.Join(values, []byte("\t"))
			d.batch.DropRow(row, &record.FieldError{Field: d.fields[i].Name, Err: err})
			return
		}
	}
	d.batch.EndRow(row)
}

func (d *decoder) flush(emit func(*record.Batch) error) error {
	if len(d.raw.Values) == 0 {
		return nil
	}
	err := emit(d.batch)
	d.before, d.bytes = d.before+len(d.raw.Values), 0
	d.raw.Values, d.raw.Rejections = d.raw.Values[:0], d.raw.Rejections[:0]
	d.batch.Begin(&d.raw)
	return err
}
