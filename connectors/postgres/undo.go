package postgres

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
)

// streamd_undo has a row for each key that an upsert has written since an edit of its pipeline: the
// batch that the edit came after, the key, and what the row held before, which is null if it is new.
const (
	undoTable   = "streamd_undo"
	undoColumns = "target text, pipeline text, output text, edit bigint, key jsonb, before jsonb, PRIMARY KEY (target, pipeline, output, edit, key)"
)

// Edited implements connector.Undoer.
func (s *sink) Edited(after []int64) { s.edits = after }

// remember notes the keys in the stage, before they are merged, and drops the notes of edits that are too old to undo.
func (s *sink) remember(m markers) error {
	if oldest := s.oldestEdit(); oldest != s.tidied {
		if _, err := m.about("DELETE FROM "+m.undo.name+" WHERE "+ours+" AND edit < $4", oldest); err != nil {
			return err
		}
	}
	if len(s.edits) == 0 {
		return nil
	}
	var before []string
	for _, match := range matches(m.key) {
		before = append(before, fmt.Sprintf("(SELECT to_jsonb(b.*) FROM (SELECT %s FROM %s AS t WHERE %s) AS b)", quoteAll(namesOf(m.written)), m.name, match))
	}
	_, err := m.about(fmt.Sprintf("INSERT INTO %s SELECT $1, $2, $3, $4, to_jsonb(k.*), coalesce(%s) FROM (SELECT DISTINCT %s FROM %s) AS k ON CONFLICT DO NOTHING",
		m.undo.name, strings.Join(before, ", "), quoteAll(m.key), stage), slices.Max(s.edits))
	return err
}

func (s *sink) oldestEdit() int64 { return slices.Min(append([]int64{math.MaxInt64}, s.edits...)) }

// matches returns the conditions under which row t has key k: one for keys without a null, which can use the index, and one for the rest.
func matches(key []string) [2]string {
	t, k := make([]string, len(key)), make([]string, len(key))
	for i, name := range key {
		t[i], k[i] = "t."+quote(name), "k."+quote(name)
	}
	row, keys := strings.Join(t, ", "), strings.Join(k, ", ")
	return [2]string{
		fmt.Sprintf("(%s) = (%s)", row, keys),
		fmt.Sprintf("num_nulls(%s) > 0 AND (%s) IS NOT DISTINCT FROM (%[1]s) AND num_nulls(%[2]s) > 0", keys, row),
	}
}

// Undo implements connector.Undoer.
func (s *sink) Undo(ctx context.Context, from, to int64) error {
	if !s.keyed() {
		return nil
	}
	err := s.persist(ctx, func() error {
		return s.once(ctx, func(c session) error {
			t, err := s.target(c, s.out)
			if err != nil {
				return err
			}
			return markers{c, t, s.out}.undoEdits(from, to)
		})
	})
	if err != nil {
		return s.about(fmt.Errorf("taking back what was written since the edit: %w; mend that, or to leave those rows as they are, empty %s", err, undoTable))
	}
	return nil
}

func (m markers) undoEdits(from, to int64) error {
	if err := m.exec("BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE"); err != nil {
		return err
	}
	if _, err := m.last(driverSlot, driverSlot); err != nil {
		return err
	}
	edits, err := m.about("SELECT DISTINCT edit FROM "+m.undo.name+" WHERE "+ours+" AND edit >= $4 AND edit < $5 ORDER BY 1 DESC", from, to)
	for i := 0; i < len(edits) && err == nil; i++ {
		err = m.undoEdit(number(edits[i][0]))
	}
	if err != nil {
		return err
	}
	return m.exec("COMMIT")
}

func (m markers) undoEdit(edit int64) error {
	notes := m.undo.name + " WHERE " + ours + " AND edit = $4"
	key, err := m.notedColumns("key", notes, edit)
	if err != nil {
		return err
	}
	written, err := m.notedColumns("before", notes, edit)
	if err != nil {
		return err
	}
	var statements, updates []string
	for _, c := range written {
		updates = append(updates, quote(c.name)+" = b."+quote(c.name))
	}
	keys := fmt.Sprintf("(SELECT key, before FROM %s) AS u, jsonb_to_record(u.key) AS k(%s)", notes, definitionsOf(key))
	for _, match := range matches(namesOf(key)) {
		statements = append(statements, fmt.Sprintf("DELETE FROM %s AS t USING %s WHERE u.before IS NULL AND %s", m.name, keys, match))
		if written != nil {
			statements = append(statements, fmt.Sprintf("UPDATE %s AS t SET %s FROM %s, jsonb_to_record(u.before) AS b(%s) WHERE u.before IS NOT NULL AND %s",
				m.name, strings.Join(updates, ", "), keys, definitionsOf(written), match))
		}
	}
	for _, statement := range append(statements, "DELETE FROM "+notes) {
		if _, err := m.about(statement, edit); err != nil {
			return err
		}
	}
	return nil
}

// notedColumns returns those of the table's columns that an edit's notes have in a field. The program has changed since, so it may write others.
func (m markers) notedColumns(field, notes string, edit int64) (columns []column, err error) {
	names, err := m.about(fmt.Sprintf("SELECT jsonb_object_keys((SELECT %s FROM %s AND %[1]s IS NOT NULL LIMIT 1))", field, notes), edit)
	for _, name := range names {
		if i := slices.Index(namesOf(m.columns), name[0]); i >= 0 {
			columns = append(columns, m.columns[i])
		} else if field == "key" {
			return nil, fmt.Errorf("its column %q, which was in the key, is gone", name[0])
		}
	}
	return columns, err
}

func definitionsOf(columns []column) string {
	definitions := make([]string, len(columns))
	for i, c := range columns {
		definitions[i] = quote(c.name) + " " + c.typeName
	}
	return strings.Join(definitions, ", ")
}
