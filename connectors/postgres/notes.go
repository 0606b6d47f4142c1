package postgres

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// streamd_undo has a note for each key that an upsert has written since an edit of its pipeline: the
// batch that the edit came after, the key, and what the row held before, which is null if it is new.
// Both are objects with the text of each column, which any type survives.
//
// A rewind restores the changed rows at once. Most new ones will be written again, and others may have
// added to them or refer to them, so they are only doomed: their notes get the row's version. Those
// that nobody has written by the time the pipeline has caught up are deleted.
const (
	undoTable   = "streamd_undo"
	undoColumns = "id bytea PRIMARY KEY, target text, pipeline text, edit bigint, output text, key jsonb, before jsonb, doomed xid"
)

// noteOf returns the first values of a note, up to its key. The id is a hash of the others, whose own index would take twice as long.
func noteOf(edit, output, key string) string {
	values := fmt.Sprintf("$1::text, $2::text, %s, %s, %s", edit, output, key)
	return "substr(sha256(convert_to(concat_ws(' ', " + values + "), 'UTF8')), 1, 16), " + values
}

// Edited implements connector.Undoer.
func (s *sink) Edited(after []int64) { s.edits = after }

func (s *sink) oldestEdit() int64 { return slices.Min(append([]int64{math.MaxInt64}, s.edits...)) }

// remember notes the keys in the stage, before they are merged, and drops the notes of edits that are too old to undo.
func (s *sink) remember(m markers) error {
	if oldest := s.oldestEdit(); oldest != s.tidied {
		if _, err := m.about("DELETE FROM "+m.undo.name+" WHERE "+ourTable+" AND edit < $4 AND doomed IS NULL", oldest); err != nil {
			return err
		}
	}
	if len(s.edits) == 0 && s.settled {
		return nil
	}
	key := slices.DeleteFunc(slices.Clone(m.written), func(c column) bool { return !slices.Contains(m.key, c.name) })
	nulls, err := m.query("SELECT DISTINCT " + eachColumn(key, ", ", "k.%[1]s IS NULL") + " FROM " + stage + " AS k")
	for i := 0; i < len(nulls) && err == nil; i++ {
		// The table's own spelling of a key comes first, since its type may take others for equal. A doomed row
		// is spared here, as a trigger may skip its update, and is noted as new.
		has, matches := conditions(key, nulls[i])
		_, err = m.about(fmt.Sprintf(`
			WITH staged AS (
				SELECT coalesce(found.key, %s) AS key, found.before FROM (SELECT DISTINCT %s FROM %s AS k WHERE %s) AS k
				LEFT JOIN LATERAL (SELECT %s AS key, %s AS before FROM %s AS t WHERE %s LIMIT 1) AS found ON true),
			spared AS (
				UPDATE %s SET doomed = NULL WHERE %t AND %s AND doomed IS NOT NULL AND key IN (SELECT key FROM staged) RETURNING key)
			INSERT INTO %[9]s SELECT %[12]s, CASE WHEN spared.key IS NULL THEN before END
			FROM staged LEFT JOIN spared USING (key) WHERE $4 >= 0 ON CONFLICT DO NOTHING`,
			asObject("k", key), quoteAll(m.key), stage, has, asObject("t", key), asObject("t", m.written), m.name, matches,
			m.undo.name, !s.settled, ourTable, noteOf("$4::bigint", "$3::text", "staged.key")), slices.Max(append([]int64{-1}, s.edits...)))
	}
	return err
}

// eachColumn fills a format with the name and the type of each column.
func eachColumn(columns []column, separator, format string) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = fmt.Sprintf(format, quote(c.name), c.typeName)
	}
	return strings.Join(parts, separator)
}

func asObject(row string, columns []column) string {
	return "(SELECT to_jsonb(o.*) FROM (SELECT " + eachColumn(columns, ", ", row+".%[1]s::text") + ") AS o)"
}

// conditions returns two: that key k has its nulls in the given columns, and that row t then has that key.
// The table's index serves those, as it would not serve IS NOT DISTINCT FROM.
func conditions(key []column, nulls []string) (has, matches string) {
	var ofKey, ofRow []string
	for i := range key {
		own, row := "k.%[1]s IS NOT NULL", "t.%[1]s = k.%[1]s::%[2]s"
		if nulls[i] == yes {
			own, row = "k.%[1]s IS NULL", "t.%[1]s IS NULL"
		}
		ofKey, ofRow = append(ofKey, eachColumn(key[i:i+1], "", own)), append(ofRow, eachColumn(key[i:i+1], "", row))
	}
	return strings.Join(ofKey, " AND "), strings.Join(ofRow, " AND ")
}
