package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// Source returns a source that reads a table or a view once, for a batch query or a lookup table. One task reads it in one
// statement, so the rows are a consistent snapshot.
func Source(c Config) connector.Source { return &source{database: newDatabase(c)} }

type source struct {
	*database
	declared record.Schema // nil if the table declares no columns
	table    record.Schema // wanted refers to these columns by index
	wanted   record.Predicate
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
	return connector.SourceProperties{Check: s.Check, Size: s.Size}
}

// Skip pushes a filter down to the server.
func (s *source) Skip(table record.Schema, wanted record.Predicate) {
	s.table, s.wanted = table, wanted
}

// Size asks the server's planner, which knows of views and partitioned tables too.
func (s *source) Size(ctx context.Context) (size connector.Size, err error) {
	err = s.once(ctx, func(c session) error {
		r, columns, err := s.find(c, s.declared)
		if err != nil {
			return err
		}
		found, err := c.query("EXPLAIN (FORMAT JSON) " + selection(r, columns, s.declared))
		if err != nil {
			return err
		}
		var explained [1]struct {
			Plan struct {
				Rows  float64 `json:"Plan Rows"`
				Width float64 `json:"Plan Width"`
			}
		}
		err = json.Unmarshal([]byte(found[0][0]), &explained)
		plan := explained[0].Plan
		size = connector.Size{Records: plan.Rows, Bytes: plan.Rows * plan.Width}
		return err
	})
	return size, s.about(err)
}

// Check names each missing column and permission, with the statement that fixes it.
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
func (s *source) Open(ctx context.Context, _ json.RawMessage) error {
	return errors.Join(s.Close(), s.Check(ctx))
}

func (*source) Position() (json.RawMessage, error) { return json.RawMessage("{}"), nil }
func (*source) Advance([]connector.Split) error    { return nil }

func (s *source) Offer(_ context.Context, want connector.Want) (connector.Offer, error) {
	if want.Records > 0 {
		return connector.Offer{}, s.about(errors.New("it can be queried or joined to a stream; to follow its changes, read it with STREAM in SQL"))
	}
	const whole = "table"
	return connector.Offer{
		Splits:     []connector.Split{{Partition: whole, Range: json.RawMessage("{}")}},
		Partitions: []connector.Partition{{Name: whole}},
	}, nil
}

func (s *source) Read(ctx context.Context, _ connector.Split, fields record.Schema, emit func(*record.Batch) error) error {
	var statement string
	var where condition
	err := s.persist(ctx, func() error {
		return s.once(ctx, func(c session) error {
			r, columns, err := s.find(c, fields)
			where = condition{relation: r, table: s.table, unicode: c.ParameterStatus("server_encoding") == "UTF8"}
			statement = selection(r, columns, fields) + " WHERE " + where.spell(s.wanted)
			if err != nil {
				return err
			}
			// Otherwise the scan would start wherever a concurrent scan is, and a second read would give the rows in another order.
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
		result := c.ExecParams(ctx, statement, where.parameters, nil, nil, nil)
		for result.NextRow() {
			d.add(result.Values())
			if d.isFull() {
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

// selection returns the SELECT that reads some columns of a table.
func selection(r relation, columns []column, fields record.Schema) string {
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = spelling(c, fields[i].Type)
	}
	return "SELECT " + strings.Join(list, ", ") + " FROM " + r.name
}

// spelling returns the SQL expression that gives a column as the text which record.Vector.AppendField reads, or as JSON for a nested type.
func spelling(c column, t record.Type) string {
	form := "%s"
	switch {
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
	return fmt.Sprintf(form, valueOf(c, t))
}

// valueOf returns the SQL expression for a column that is read as the type t. The expression drops the padding of char(n), which
// PostgreSQL itself ignores, and replaces -infinity and infinity by firstDay and lastInstant.
func valueOf(c column, t record.Type) string {
	const first, last = "'" + firstDay + "'", "'" + lastInstant + "'"
	name, isArray := quote(c.name), strings.HasSuffix(c.typeName, "[]")
	if isArray && t.Kind == record.Array {
		t = t.Fields[0].Type
	}
	switch {
	case c.isPadded() && isArray:
		return name + "::text[]"
	case c.isPadded():
		return name + "::text"
	case c.isTime(t) && isArray:
		return fmt.Sprintf("array_replace(array_replace(%s, '-infinity', %s), 'infinity', %s)", name, first, last)
	case c.isTime(t):
		return fmt.Sprintf("CASE %s WHEN '-infinity' THEN %s WHEN 'infinity' THEN %s ELSE %[1]s END", name, first, last)
	}
	return name
}

// These stand for -infinity and infinity.
const (
	firstDay    = "0001-01-01"
	lastDay     = "9999-12-31"
	lastInstant = lastDay + " 23:59:59.999999"
)

func (c column) isPadded() bool {
	return strings.HasPrefix(c.typeName, "character(") || strings.HasPrefix(c.typeName, "bpchar")
}

// isTime reports whether the column, or each of its elements, holds a time and is read as one.
func (c column) isTime(t record.Type) bool {
	holdsTime := strings.TrimSuffix(c.typeName, "[]") == "date" || strings.HasPrefix(c.typeName, "timestamp")
	return holdsTime && (t.Kind == record.Date || t.Kind == record.Timestamp)
}
