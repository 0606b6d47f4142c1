package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
)

// Undo implements connector.Undoer. It commits under the batch number to, which no plan uses.
func (s *sink) Undo(ctx context.Context, from, to int64) error {
	if s.sealed >= to {
		return nil
	}
	s.settled = false
	var restored int64
	err := s.seal(ctx, to, func(m markers, _ int64) error {
		if err := m.unpack(allBundles, false); err != nil {
			return m.undoing(err)
		}
		sets, err := m.noteSets(fmt.Sprintf("edit >= %d AND edit < %d", from, to))
		restored = 0
		for i := 0; i < len(sets) && err == nil; i++ {
			var count int64
			switch n := sets[i]; {
			case n.deleted:
				count, err = n.insertAgain()
			case n.added:
				_, err = n.forEachRow(func(rows, matches string) string {
					return fmt.Sprintf("INSERT INTO %s SELECT %s, NULL, u.added, t.xmin FROM %s AS t, %s WHERE %s ON CONFLICT DO NOTHING",
						m.undo.name, noteOf(fmt.Sprint(to), "u.output", "u.key"), m.name, rows, matches)
				})
			case len(n.written) > 0:
				count, err = n.forEachRow(func(rows, matches string) string {
					return fmt.Sprintf("UPDATE %s AS t SET %s FROM %s, jsonb_to_record(u.before) AS b(%s) WHERE %s",
						m.name, eachColumn(n.written, ", ", "%[1]s = b.%[1]s::%[2]s"), rows, eachColumn(n.written, ", ", "%[1]s text"), matches)
				})
			}
			restored += count
			if err == nil {
				err = sets[i].drop()
			}
		}
		return m.undoing(err)
	})
	if err == nil && restored > 0 {
		slog.Info("restored rows to their values from before the edit", "table", s.Table, "rows", restored)
	}
	return err
}

// Settle implements connector.Undoer.
func (s *sink) Settle(ctx context.Context) error {
	if s.settled {
		return nil
	}
	var deleted int64
	err := s.transact(ctx, func(m markers) error {
		if _, err := m.lock(driverSlot, math.MaxInt64); err != nil {
			return err
		}
		sets, err := m.noteSets("doomed IS NOT NULL")
		deleted = 0
		if len(sets) > 0 && err == nil {
			err = m.permitted(m.relation, m.written, "DELETE")
		}
		for i := 0; i < len(sets) && err == nil; i++ {
			var count int64
			count, err = sets[i].forEachRow(func(rows, matches string) string {
				return fmt.Sprintf("DELETE FROM %s AS t USING %s WHERE %s AND t.xmin = u.doomed", m.name, rows, matches)
			})
			deleted += count
			if err == nil {
				err = sets[i].drop()
			}
		}
		if err != nil {
			return m.undoing(err)
		}
		return m.exec("COMMIT")
	})
	s.settled = err == nil
	if s.settled && deleted > 0 {
		slog.Info("deleted rows that were not written again after the rewind", "table", s.Table, "rows", deleted)
	}
	return err
}

// settled reports whether no row is doomed.
func (m markers) settled() (bool, error) {
	if m.key == nil {
		return true, nil
	}
	doomed, err := m.queryForOutput("SELECT 1 FROM " + m.undo.name + " WHERE " + ourTable + " AND doomed IS NOT NULL LIMIT 1")
	return len(doomed) == 0, err
}

func (m markers) undoing(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("taking back what was written since the edit: %w. To leave those rows as they are instead: DELETE FROM %s WHERE pipeline = '%s';",
		err, m.undo.name, m.out.Pipeline)
}

// noteSet is the notes of one kind (added, changed or deleted rows) that one output made after one edit.
type noteSet struct {
	markers
	which        string // the condition on the undo table
	edit         string
	added        bool
	deleted      bool
	key, written []column // the output's columns at that time, less those that have been dropped
}

// noteSets returns the sets whose notes meet a condition, in the order in which they must be undone. The latest edit comes first.
// Within an edit, deleted rows come first, since they may have been changed before they were deleted. Added rows come last, since a
// second output may have changed them after the first added them.
func (m markers) noteSets(condition string) (sets []noteSet, err error) {
	found, err := m.queryForOutput("SELECT DISTINCT edit, before IS NULL, output, md5(added::text), added IS NULL FROM " + m.undo.name +
		" WHERE " + ourTable + " AND " + condition + " ORDER BY 1 DESC, 2, 5, 3")
	for _, row := range found {
		n := noteSet{markers: m, edit: row[0], added: row[1] == yes, deleted: row[1] != yes && row[4] != yes}
		n.out.Name = row[2]
		n.which = fmt.Sprintf("%s AND %s AND edit = %s AND (before IS NULL) = %t AND coalesce(md5(added::text), '') = '%s'",
			ours, condition, n.edit, n.added, row[3])
		names, err := n.queryForOutput(fmt.Sprintf(`
			SELECT name, key ? name FROM (SELECT * FROM %s WHERE %s LIMIT 1) AS u, jsonb_object_keys(coalesce(before, added)) AS name`,
			m.undo.name, n.which))
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			switch i, inKey := slices.Index(namesOf(m.columns), name[0]), name[1] == yes; {
			case i < 0 && inKey:
				return nil, fmt.Errorf("its column %q, which was in the key, is gone", name[0])
			case inKey:
				n.key = append(n.key, m.columns[i])
			case i >= 0:
				n.written = append(n.written, m.columns[i])
			}
		}
		sets = append(sets, n)
	}
	return sets, err
}

// forEachRow runs a statement over the table's rows that have notes in the set, and returns how many rows it changed. statement gets
// a FROM item for the notes, named u, and the condition that joins them to the table, which it must name t.
func (n noteSet) forEachRow(statement func(rows, matches string) string) (changed int64, err error) {
	rows := fmt.Sprintf("(SELECT * FROM %s WHERE %s) AS u, jsonb_to_record(u.key) AS k(%s)", n.undo.name, n.which, eachColumn(n.key, ", ", "%[1]s text"))
	nulls, err := n.queryForOutput("SELECT DISTINCT " + eachColumn(n.key, ", ", "k.%[1]s IS NULL") + " FROM " + rows)
	for _, answers := range nulls {
		pattern := make([]bool, len(answers))
		for i, answer := range answers {
			pattern[i] = answer == yes
		}
		has, matches := conditions(n.key, pattern)
		count, err := n.queryForOutput("WITH changed AS (" + statement(rows, has+" AND "+matches) + " RETURNING 1) SELECT count(*) FROM changed")
		if err != nil {
			return 0, err
		}
		changed += number(count[0][0])
	}
	return changed, err
}

// insertAgain brings back deleted rows, and returns how many. A key that a later edit added again is no longer doomed.
func (n noteSet) insertAgain() (int64, error) {
	columns := slices.Concat(n.key, slices.DeleteFunc(n.written, func(c column) bool { return c.computed }))
	count, err := n.queryForOutput(fmt.Sprintf(`
		WITH notes AS (SELECT * FROM %[1]s WHERE %[2]s),
		spared AS (DELETE FROM %[1]s WHERE %[3]s AND doomed IS NOT NULL AND key IN (SELECT key FROM notes)),
		inserted AS (
			INSERT INTO %[4]s (%[5]s) OVERRIDING SYSTEM VALUE SELECT %[6]s FROM notes, jsonb_to_record(notes.before) AS b(%[7]s)
			ON CONFLICT (%[8]s) DO NOTHING RETURNING 1)
		SELECT count(*) FROM inserted`,
		n.undo.name, n.which, ourTable, n.name, quoteAll(namesOf(columns)), eachColumn(columns, ", ", "b.%[1]s::%[2]s"),
		eachColumn(columns, ", ", "%[1]s text"), quoteAll(namesOf(n.key))))
	if err != nil {
		return 0, err
	}
	return number(count[0][0]), nil
}

func (n noteSet) drop() error {
	_, err := n.queryForOutput("DELETE FROM " + n.undo.name + " WHERE " + n.which)
	return err
}
