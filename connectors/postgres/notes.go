package postgres

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// The undo table has a note, which the manual calls an undo record, for each key that an upsert has written since the pipeline was
// edited. A note holds the batch that the edit came after, and the key. It also holds the row's earlier values in "before" or, for a
// new row, the written columns in "added". Both are JSON objects with each column's text, so any type survives. Each target has its
// own undo table, so that a user who may write one target cannot see another's rows.
//
// A batch does not write notes itself. It writes bundles of rows, from which notes are made later (bundle.go).
//
// When a row from before the edit is deleted, it gets a second note that has both columns. There, "before" holds the whole row,
// including the columns that others write, and "added" names the columns in "before".
//
// A rewind restores the deleted and the changed rows at once. It does not delete the new rows yet, since most will be written again,
// and other writers may have added to them or may refer to them. It only marks them as doomed, by storing each row's xmin in its
// note. Once the pipeline has caught up, the doomed rows that nobody has written again are deleted.
const undoColumns = "id bytea PRIMARY KEY, target text, pipeline text, edit bigint, output text, key jsonb, before jsonb, added jsonb, doomed xid"

func undoName(table string) string {
	const prefix, longest = "streamd_undo_", 63 // PostgreSQL truncates longer identifiers
	if len(prefix+table) > longest {
		return fmt.Sprintf("%s%016x", prefix, xxh3.HashString(table))
	}
	return prefix + table
}

// noteOf returns the SQL for a note's first columns, from its id to its key.
func noteOf(edit, output, key string) string {
	return fmt.Sprintf("%s, $1::text, $2::text, %s, %s, %s", noteID(edit, output, key), edit, output, key)
}

// noteID returns the SQL for a hash of a note's identifying columns. An index on the columns themselves would take twice as long.
func noteID(edit, output, key string) string {
	return fmt.Sprintf("substr(sha256(convert_to(concat_ws(' ', $1::text, $2::text, %s, %s, %s), 'UTF8')), 1, 16)", edit, output, key)
}

// Edited implements connector.Undoer.
func (s *sink) Edited(after []int64) { s.edits = after }

func (s *sink) oldestEdit() int64 { return slices.Min(append([]int64{math.MaxInt64}, s.edits...)) }

// newestEdit returns -1 if there is none.
func (s *sink) newestEdit() int64 { return slices.Max(append([]int64{-1}, s.edits...)) }

// resetUnwritten prepares the doomed rows that this batch writes again. It resets to their defaults the columns that the undone
// program wrote and this output does not. If another output writes those columns, it does so afterwards.
func (m markers) resetUnwritten(nulls [][]bool) error {
	key := m.keyColumns()
	sets, err := m.noteSets("doomed IS NOT NULL")
	for _, n := range sets {
		stale := slices.DeleteFunc(n.written, func(c column) bool { return slices.Contains(m.written, c) })
		for i := 0; i < len(nulls) && len(stale) > 0 && err == nil; i++ {
			has, matches := conditions(key, nulls[i])
			_, err = n.queryForOutput(fmt.Sprintf("UPDATE %s AS t SET %s FROM %s AS k WHERE %s AND %s AND (SELECT %s FROM %s WHERE id = %s)",
				m.name, eachColumn(stale, ", ", "%[1]s = DEFAULT"), stage, has, matches, n.which,
				m.undo.name, noteID(n.edit, "$3::text", asObject("t.%[1]s", key))))
		}
	}
	return err
}

// eachColumn formats each column, with its quoted name as %[1]s and its type as %[2]s, and joins the results.
func eachColumn(columns []column, separator, format string) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = fmt.Sprintf(format, quote(c.name), c.typeName)
	}
	return strings.Join(parts, separator)
}

// asObject returns the SQL for a JSON object with each column's value as text. value is a format such as "t.%[1]s".
func asObject(value string, columns []column) string {
	return "(SELECT to_jsonb(o.*) FROM (SELECT " + eachColumn(columns, ", ", value+"::text AS %[1]s") + ") AS o)"
}

// conditions returns two SQL conditions. has says that the key k is null in exactly the given columns, and matches says that the row
// t has that key. The table's index can serve these, but not IS NOT DISTINCT FROM.
func conditions(key []column, nulls []bool) (has, matches string) {
	var ofKey, ofRow []string
	for i := range key {
		own, row := "k.%[1]s IS NOT NULL", "t.%[1]s = k.%[1]s::%[2]s"
		if nulls[i] {
			own, row = "k.%[1]s IS NULL", "t.%[1]s IS NULL"
		}
		ofKey, ofRow = append(ofKey, eachColumn(key[i:i+1], "", own)), append(ofRow, eachColumn(key[i:i+1], "", row))
	}
	return strings.Join(ofKey, " AND "), strings.Join(ofRow, " AND ")
}
