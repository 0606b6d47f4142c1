package postgres

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/zeebo/xxh3"
)

// Writing an undo note (notes.go) costs more than the upsert itself, and few notes are ever read. So a batch only appends bundles of
// rows to the undo table, and a rewind unpacks the bundles into notes. A bundle is a row of that table whose key is null:
//
//	id      a hash of the target and the pipeline, the batch, its step, and bytes that make it unique
//	added   a bundleHeader
//	before  an array with a string for each of about a thousand rows: the text of an array of its values as text
//
// Bundles are unpacked in the order of their ids, and the first note on a key wins. So a key may be in several bundles.

// bundleHeader says what the rows of a bundle are. It is stored as JSON.
type bundleHeader struct {
	Kind    bundleKind `json:"kind"`
	Columns []string   `json:"columns"` // the columns of each bundled row
	Values  []string   `json:"values"`  // the Columns that are not in the key
	Others  []string   `json:"others"`  // the Columns that the output does not write
	// Added has a null for each column that the output writes, like the column "added" of the note on a new row.
	Added map[string]*string `json:"added"`
}

type bundleKind string

const (
	addedRows   bundleKind = "added" // the bundle holds only the keys
	changedRows bundleKind = "changed"
	deletedRows bundleKind = "deleted"
)

func (t target) bundleHeader(kind bundleKind, columns []column) string {
	h := bundleHeader{Kind: kind, Columns: namesOf(columns), Values: []string{}, Others: []string{}, Added: map[string]*string{}}
	for _, c := range columns {
		if !slices.Contains(t.key, c.name) {
			h.Values = append(h.Values, c.name)
		}
		if !slices.Contains(t.written, c) {
			h.Others = append(h.Others, c.name)
		}
	}
	for _, c := range t.written {
		h.Added[c.name] = nil
	}
	text, _ := json.Marshal(h) // marshalling these types cannot fail
	return string(text)
}

// bundlePrefix returns the hexadecimal start of the ids of the pipeline's bundles.
func (m markers) bundlePrefix() string {
	return fmt.Sprintf("%x", xxh3.HashString128(m.name+" "+m.out.Pipeline).Bytes())
}

// asLine returns the SQL expression that encodes a row for a bundle: the text of an array of its values as text.
func asLine(row string, columns []column) string {
	return "ARRAY[" + eachColumn(columns, ", ", row+".%[1]s::text") + "]::text"
}

// bundle stores the result of a statement as bundles. The statement must return three columns: the row's noteColumn, its [asLine]
// text, and the number of its header, from 1. bundle returns how many bundles it stored, and how many rows have the first header.
func (u *upsert) bundle(s step, statement string, headers ...string) (bundles, first int64, err error) {
	id := fmt.Sprintf("%s%016x%02x%x", u.bundlePrefix(), u.noted.batch, s, rand.Text())
	if u.hasLZ4 { // The default compression would take longer than all the rest.
		err = u.exec("SET LOCAL default_toast_compression = lz4")
	}
	if err != nil {
		return 0, 0, err
	}
	// A jsonb value is limited to 256 MiB, so a long line has a bundle of its own.
	counts, err := u.query(fmt.Sprintf(`
		WITH found (number, line, header) AS (%s),
		bundles AS (
			SELECT header, CASE WHEN octet_length(line) > 32768 THEN -number ELSE number / 1024 END AS part, array_agg(line) AS lines
			FROM found GROUP BY 1, 2),
		stored AS (
			INSERT INTO %s SELECT decode($5, 'hex') || int4send(header) || int4send(part), $1, $2, $4, $3, NULL, to_jsonb(lines), ($6::jsonb[])[header]
			FROM bundles)
		SELECT count(*), sum(cardinality(lines)) FILTER (WHERE header = 1) FROM bundles`, statement, u.undo.name),
		u.name, u.out.Pipeline, u.out.Name, fmt.Sprint(u.noted.edit), id, textArray(headers))
	if err == nil && u.hasLZ4 {
		err = u.exec("SET LOCAL default_toast_compression = DEFAULT")
	}
	if err != nil {
		return 0, 0, err
	}
	return number(counts[0][0]), number(counts[0][1]), nil
}

// allBundles makes unpack take every bundle.
const allBundles = math.MaxInt64

// unpack turns up to limit of the pipeline's oldest bundles into notes. With spare, a doomed row whose key is in a bundle stops
// being doomed, and is noted as a new row. The row's xmin would not show that it was written again, since a trigger may skip an
// update.
func (m markers) unpack(limit int64, spare bool) error {
	oldest := fmt.Sprintf(`id = ANY (ARRAY(SELECT id FROM %s WHERE id > decode('%s', 'hex') AND id < decode('%[2]sff', 'hex') ORDER BY id LIMIT $4))`,
		m.undo.name, m.bundlePrefix())
	names := func(field string) string {
		return fmt.Sprintf("ARRAY(SELECT jsonb_array_elements_text(added -> '%s')) AS %[1]q", field)
	}
	rows := func(condition string) string {
		return fmt.Sprintf(`
			SELECT id, edit, output, kind, added, whole - "values" AS key, whole - others AS written, whole
			FROM (SELECT id, edit, output, before, added ->> 'kind' AS kind, added -> 'added' AS added, %s, %s, %s FROM %s WHERE %s AND %s OFFSET 0) AS bundles,
				LATERAL (SELECT jsonb_object(columns, line::text[]) AS whole FROM jsonb_array_elements_text(before) AS line OFFSET 0) AS lines`,
			names("columns"), names("values"), names("others"), m.undo.name, oldest, condition)
	}
	first := fmt.Sprintf(`
		WITH unpacked AS (%s),
		spared AS (UPDATE %s SET doomed = NULL WHERE %t AND %s AND doomed IS NOT NULL AND key IN (SELECT key FROM unpacked) RETURNING key)
		INSERT INTO %[2]s SELECT %[5]s, CASE WHEN NOT new THEN written END, CASE WHEN new THEN added END
		FROM (SELECT unpacked.*, kind = '%[6]s' OR spared.key IS NOT NULL AS new FROM unpacked LEFT JOIN spared USING (key)) AS r
		WHERE edit >= 0 ORDER BY r.id ON CONFLICT DO NOTHING`,
		rows("true"), m.undo.name, spare, ourTable, noteOf("edit", "output", "key"), addedRows)
	second := fmt.Sprintf(`
		INSERT INTO %s SELECT %s, $1::text, $2::text, edit, output, key, whole,
			(SELECT jsonb_object_agg(name, NULL::text) FROM jsonb_object_keys(whole) AS name)
		FROM (%s) AS r WHERE (SELECT before IS NOT NULL FROM %[1]s WHERE id = %[4]s) AND $3::text IS NOT NULL
		ORDER BY r.id ON CONFLICT DO NOTHING`,
		m.undo.name, noteID("edit", "output", "key, 'deleted'"), rows("added ->> 'kind' = '"+string(deletedRows)+"'"), noteID("r.edit", "r.output", "r.key"))

	// The planner knows neither how many rows are bundled nor how many are doomed, and would choose a nested loop.
	err := m.exec(fmt.Sprintf("SET LOCAL jit = off; SET LOCAL enable_nestloop = %t", !spare))
	for _, statement := range []string{first, second, "DELETE FROM " + m.undo.name + " WHERE " + ourTable + " AND " + oldest} {
		if err == nil {
			_, err = m.queryForOutput(statement, limit)
		}
	}
	if err != nil {
		return err
	}
	return m.exec("SET LOCAL enable_nestloop = DEFAULT")
}
