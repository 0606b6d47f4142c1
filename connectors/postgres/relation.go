package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/connectors/internal/deliver"
	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
)

// relation is what the catalog says of a table or a view.
type relation struct {
	schema, name string // quoted; the name includes the schema
	bare         string // the name alone, unquoted
	role         string // the user, quoted
	oid          string // empty if there is no such table
	kind         string // as in pg_class.relkind
	columns      []column
}

const view = "v"

type column struct {
	name     string
	typeName string // as format_type spells it, with a domain's base type for the domain
	required bool   // it is NOT NULL and has no default
	computed bool   // it is a generated column
	notNull  bool
	checked  bool // its type is a domain, or the table has a CHECK constraint
	copyable bool // the user may read it and insert it again
	loose    bool // different texts can be equal under its type or collation, as with citext
}

const yes = "t"

// describe looks a table up in the catalog. The name goes as a parameter and the server parses it, so it cannot inject SQL.
func (s session) describe(table string) (r relation, err error) {
	found, err := s.query(`
		SELECT quote_ident(ns), quote_ident(ns) || '.' || quote_ident(rel), quote_ident(current_user), n.oid,
			(SELECT oid FROM pg_class WHERE relnamespace = n.oid AND relname = rel::name), has_schema_privilege(n.oid, 'USAGE'), rel,
			(SELECT relkind FROM pg_class WHERE relnamespace = n.oid AND relname = rel::name)
		FROM parse_ident($1) AS parts,
			LATERAL (SELECT parts[cardinality(parts)] AS rel) AS r,
			LATERAL (SELECT coalesce(parts[cardinality(parts) - 1],
				(SELECT nspname FROM pg_class c JOIN pg_namespace s ON s.oid = relnamespace WHERE relname = rel::name AND pg_table_is_visible(c.oid)),
				current_schema(), 'public') AS ns) AS s
			LEFT JOIN pg_namespace n ON nspname = ns::name
		WHERE cardinality(parts) <= 2`, table)
	if _, bad := errors.AsType[deliver.Refusal](err); bad || err == nil && len(found) == 0 {
		return r, option.Errorf("table", "must be NAME or SCHEMA.NAME, with double quotes around a name that has other characters than letters, digits and _")
	} else if err != nil {
		return r, err
	}
	row := found[0]
	r = relation{schema: row[0], name: row[1], bare: row[6], role: row[2], oid: row[4], kind: row[7]}
	switch {
	case row[3] == "":
		return r, errorWithFix("the schema "+r.schema+" does not exist", "CREATE SCHEMA %s AUTHORIZATION %s", r.schema, r.role)
	case row[5] != yes:
		return r, errorWithFix("this user may not use the schema "+r.schema, "GRANT USAGE ON SCHEMA %s TO %s", r.schema, r.role)
	case r.oid == "":
		return r, nil
	}
	columns, err := s.query(`
		SELECT attname, CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod) END,
			attnotnull AND NOT atthasdef AND attidentity = '' AND typdefault IS NULL, attgenerated <> '',
			attnotnull, typtype = 'd' OR EXISTS (SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype = 'c'),
			attgenerated = '' AND has_column_privilege(attrelid, attnum, 'SELECT') AND has_column_privilege(attrelid, attnum, 'INSERT'),
			EXISTS (SELECT FROM pg_collation WHERE oid = attcollation AND NOT collisdeterministic) OR EXISTS (SELECT FROM pg_type base
				WHERE base.oid IN (atttypid, t.typbasetype) AND base.typname IN ('citext', 'numeric', 'float4', 'float8', 'interval', 'jsonb'))
		FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
		WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum`, r.oid)
	if err == nil && len(columns) == 0 {
		dropped, err := s.isTrue("NOT EXISTS (SELECT FROM pg_class WHERE oid = $1::oid)", r.oid)
		if err != nil {
			return r, err
		}
		if dropped { // between the two queries
			return s.describe(table)
		}
	}
	for _, c := range columns {
		r.columns = append(r.columns, column{c[0], c[1], c[2] == yes, c[3] == yes, c[4] == yes, c[5] == yes, c[6] == yes, c[7] == yes})
	}
	return r, err
}

// errorWithFix returns an error that states a problem and the SQL statement that fixes it.
func errorWithFix(problem, statement string, arguments ...any) error {
	return fmt.Errorf("%s; to mend it: %s;", problem, fmt.Sprintf(statement, arguments...))
}

func namesOf(columns []column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.name
	}
	return names
}

// match returns the column for each field, preferring an exact name to one in another letter case. Its error names every missing column.
func (r relation) match(fields record.Schema) (matched []column, err error) {
	for _, f := range fields {
		i := slices.IndexFunc(r.columns, func(c column) bool { return c.name == f.Name })
		if i < 0 {
			i = slices.IndexFunc(r.columns, func(c column) bool { return strings.EqualFold(c.name, f.Name) })
		}
		if i < 0 {
			spare := slices.DeleteFunc(namesOf(r.columns), func(name string) bool { return fields.Index(name) >= 0 })
			err = errors.Join(err, errorWithFix(fmt.Sprintf("it has no column %q%s", f.Name, suggest.Hint(f.Name, spare)),
				"ALTER TABLE %s ADD COLUMN %s %s", r.name, quote(f.Name), typeName(f.Type)))
			matched = append(matched, column{name: f.Name})
		} else {
			matched = append(matched, r.columns[i])
		}
	}
	return matched, err
}

// permitted returns an error that names the privileges which the user lacks on the table or on the given columns.
func (s session) permitted(r relation, columns []column, privileges ...string) error {
	var lacking []string
	for _, privilege := range privileges {
		denied, err := s.query(`SELECT attname FROM pg_attribute
			WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped
				AND NOT CASE $2 WHEN 'DELETE' THEN has_table_privilege(attrelid, $2) ELSE has_column_privilege(attrelid, attnum, $2) END`, r.oid, privilege)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(denied, func(row []string) bool { return slices.Contains(namesOf(columns), row[0]) }) {
			lacking = append(lacking, privilege)
		}
	}
	if list := strings.Join(lacking, ", "); list != "" {
		return errorWithFix("this user lacks "+list+" on "+r.name, "GRANT %s ON %s TO %s", list, r.name, r.role)
	}
	return s.admitted(r, privileges)
}

// admitted returns an error for each kind of statement that row-level security allows on no row, for lack of a policy.
func (s session) admitted(r relation, statements []string) error {
	barred, err := s.query(`
		SELECT statement FROM (VALUES ('SELECT', 'r'), ('INSERT', 'a'), ('UPDATE', 'w'), ('DELETE', 'd')) AS kinds (statement, letter)
		WHERE statement = ANY ($2::text[]) AND row_security_active($1::oid) AND NOT EXISTS (
			SELECT FROM pg_policy, unnest(polroles) AS role
			WHERE polrelid = $1::oid AND polpermissive AND polcmd::text IN (letter, '*') AND CASE role WHEN 0 THEN true ELSE pg_has_role(role, 'USAGE') END)`,
		r.oid, textArray(statements))
	for _, statement := range slices.Concat(barred...) {
		condition := "USING (true)"
		if statement == "INSERT" {
			condition = "WITH CHECK (true)"
		}
		err = errors.Join(err, errorWithFix("row-level security on "+r.name+" lets this user "+statement+" no row",
			"CREATE POLICY streamd_%s ON %s FOR %s TO %s %s", strings.ToLower(statement), r.name, statement, r.role, condition))
	}
	return err
}

// isTrue evaluates an SQL condition.
func (s session) isTrue(condition string, arguments ...string) (bool, error) {
	rows, err := s.query("SELECT "+condition, arguments...)
	return err == nil && len(rows) > 0 && rows[0][0] == yes, err
}
