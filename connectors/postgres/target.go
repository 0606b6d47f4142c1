package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// target is the table of a sink, and how an output's columns fit it.
type target struct {
	relation
	markers relation
	undo    relation // only for an upsert
	written []column // the table's column for each column of the output
	key     []string
	twins   []keyTwin
	// nullKeys says that the key's index is NULLS NOT DISTINCT.
	nullKeys bool
	deletes  bool // the output is known to delete rows
	unicode  bool // the database's encoding is UTF-8
	hasLZ4   bool // the server can compress TOAST values with LZ4
	// staged says that rows pass through the stage: for an upsert, or because COPY cannot write to the table.
	staged bool
	// othersIndexes are the unique indexes that have no written column.
	othersIndexes []string
}

// survey describes the target, and returns every problem that would keep the output from being written. It changes nothing. A
// missing table is no problem if the user may create it.
func (s session) survey(c Config, out connector.Output) (t target, err error) {
	schema := out.Schema
	t.deletes = out.Deletes
	key, err := option.Columns("key", c.Key, schema)
	if err != nil {
		return t, err
	}
	t.relation, err = s.describe(c.Table)
	if err != nil {
		return t, err
	}
	t.markers, err = s.describe(t.schema + "." + markerTable)
	if err != nil {
		return t, err
	}
	if len(key) > 0 {
		t.undo, err = s.describe(t.schema + "." + quote(undoName(t.bare)))
		if err != nil {
			return t, err
		}
		t.hasLZ4, err = s.isTrue("EXISTS (SELECT FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals))")
		if err != nil {
			return t, err
		}
	}
	t.unicode = s.ParameterStatus("server_encoding") == "UTF8"
	var problems []error
	t.written, err = t.match(schema)
	if t.oid != "" {
		problems = append(problems, err)
	}
	for _, i := range key {
		t.key = append(t.key, t.written[i].name)
	}
	if t.oid != "" {
		problems = append(problems, t.fits(), s.writable(&t))
	}
	if t.oid != "" && out.OnlyChanges {
		problems = append(problems, t.findTwins(schema))
	}
	if t.markers.oid != "" {
		problems = append(problems, s.permitted(t.markers, t.markers.columns, "SELECT", "INSERT", "UPDATE"))
	}
	if t.undo.oid != "" {
		problems = append(problems, s.permitted(t.undo, t.undo.columns, "SELECT", "INSERT", "UPDATE", "DELETE"))
	}
	if missing := t.definitions(s, schema); missing != "" {
		may, err := s.isTrue("has_schema_privilege($1::regnamespace, 'CREATE')", t.schema)
		if err == nil && !may {
			if t.key != nil {
				missing += fmt.Sprintf("\nGRANT SELECT, INSERT, UPDATE, DELETE ON %s, %s TO %s;", t.name, t.undo.name, t.role)
			}
			err = errorWithFix("a table is missing, and this user may not create it",
				"%s\nGRANT SELECT, INSERT, UPDATE ON %s, %s TO %s", missing, t.name, t.markers.name, t.role)
		}
		problems = append(problems, err)
	}
	return t, errors.Join(problems...)
}

// fits returns an error for each column that would make the table refuse every row.
func (t target) fits() (err error) {
	for _, c := range t.columns {
		switch written := slices.Contains(t.written, c); {
		case c.required && !written:
			err = errors.Join(err, errorWithFix(fmt.Sprintf("its column %q is NOT NULL with no default, and the output lacks it", c.name),
				"ALTER TABLE %s ALTER COLUMN %s DROP NOT NULL", t.name, quote(c.name)))
		case c.computed && written:
			err = errors.Join(err, fmt.Errorf("its column %q is generated; leave it out of the query", c.name))
		}
	}
	return err
}

// keyColumns returns the columns of the key, in the order of the output.
func (t target) keyColumns() []column {
	return slices.DeleteFunc(slices.Clone(t.written), func(c column) bool { return !slices.Contains(t.key, c.name) })
}

func allowsNullKeys(s session) bool {
	major, _, _ := strings.Cut(s.ParameterStatus("server_version"), ".")
	return number(major) >= 15
}

// keyConstraint allows null keys if the server can, since GROUP BY makes a group of nulls.
func (t target) keyConstraint(s session) string {
	if allowsNullKeys(s) {
		return "UNIQUE NULLS NOT DISTINCT (" + quoteAll(t.key) + ")"
	}
	return "PRIMARY KEY (" + quoteAll(t.key) + ")"
}

// definitions returns the statements that create what is missing.
func (t target) definitions(s session, schema record.Schema) (statements string) {
	if t.oid == "" {
		var parts []string
		for _, f := range schema {
			parts = append(parts, quote(f.Name)+" "+typeName(f.Type))
		}
		if t.key != nil {
			parts = append(parts, t.keyConstraint(s))
		}
		statements = fmt.Sprintf("\nCREATE TABLE %s (%s);", t.name, strings.Join(parts, ", "))
		if t.key != nil && allowsNullKeys(s) { // A nullable key is no replica identity, and a published table needs one for updates.
			statements += fmt.Sprintf("\nALTER TABLE %s REPLICA IDENTITY FULL;", t.name)
		}
		for _, statement := range t.forgetting() {
			statements += "\n" + statement + ";"
		}
	}
	if t.markers.oid == "" {
		statements += fmt.Sprintf("\nCREATE TABLE %s (%s);", t.markers.name, markerColumns)
	}
	if t.key != nil && t.undo.oid == "" {
		statements += fmt.Sprintf("\nCREATE TABLE %s (%s);", t.undo.name, undoColumns)
	}
	return statements
}

// forgetting returns the statements that clear the markers and undo notes of a dropped table with this name.
func (t target) forgetting() (statements []string) {
	if t.markers.oid != "" {
		statements = append(statements, fmt.Sprintf("UPDATE %s SET number = 0 WHERE target = %s AND slot >= 0", t.markers.name, literal(t.name)))
	}
	if t.undo.oid != "" {
		statements = append(statements, fmt.Sprintf("DELETE FROM %s WHERE target = %s", t.undo.name, literal(t.name)))
	}
	return statements
}

func (t target) copyInto(table string, more ...string) string {
	return t.copyColumns(table, t.written, more)
}

// copyColumns returns the statement that copies some columns, then the twins, and then more.
func (t target) copyColumns(table string, columns []column, more []string) string {
	names := namesOf(columns)
	for _, twin := range t.twins {
		names = append(names, twin.name)
	}
	return fmt.Sprintf("COPY %s (%s) FROM STDIN", table, quoteAll(append(names, more...)))
}
