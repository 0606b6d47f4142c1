package postgres

import (
	"context"
	"fmt"
	"math"
	"slices"
)

// Undo implements connector.Undoer. It commits as batch to, which no plan has.
func (s *sink) Undo(ctx context.Context, from, to int64) error {
	if s.sealed >= to {
		return nil
	}
	s.settled = false
	return s.seal(ctx, to, func(m markers) error {
		sets, err := m.noteSets(fmt.Sprintf("edit >= %d AND edit < %d", from, to))
		for i := 0; i < len(sets) && err == nil; i++ {
			if n := sets[i]; n.added {
				err = n.forEachRow(func(rows, matches string) string {
					return fmt.Sprintf("INSERT INTO %s SELECT %s, NULL, t.xmin FROM %s AS t, %s WHERE %s ON CONFLICT DO NOTHING",
						m.undo.name, noteOf(fmt.Sprint(to), "u.output", "u.key"), m.name, rows, matches)
				})
			} else if len(n.written) > 0 {
				err = n.forEachRow(func(rows, matches string) string {
					return fmt.Sprintf("UPDATE %s AS t SET %s FROM %s, jsonb_to_record(u.before) AS b(%s) WHERE %s",
						m.name, eachColumn(n.written, ", ", "%[1]s = b.%[1]s::%[2]s"), rows, eachColumn(n.written, ", ", "%[1]s text"), matches)
				})
			}
			if err == nil {
				_, err = sets[i].about("DELETE FROM " + m.undo.name + " WHERE " + sets[i].which)
			}
		}
		return m.undoing(err)
	})
}

// Settle implements connector.Undoer.
func (s *sink) Settle(ctx context.Context) error {
	if s.settled {
		return nil
	}
	err := s.transact(ctx, func(m markers) error {
		if _, err := m.lock(driverSlot, math.MaxInt64); err != nil {
			return err
		}
		sets, err := m.noteSets("doomed IS NOT NULL")
		if len(sets) > 0 {
			err = m.permitted(m.relation, m.written, "DELETE")
		}
		for i := 0; i < len(sets) && err == nil; i++ {
			err = sets[i].forEachRow(func(rows, matches string) string {
				return fmt.Sprintf("DELETE FROM %s AS t USING %s WHERE %s AND t.xmin = u.doomed", m.name, rows, matches)
			})
			if err == nil {
				_, err = sets[i].about("UPDATE " + m.undo.name + " SET doomed = NULL WHERE " + sets[i].which)
			}
		}
		if err != nil {
			return m.undoing(err)
		}
		return m.exec("COMMIT")
	})
	s.settled = err == nil
	return err
}

// settled reports whether no row is doomed.
func (m markers) settled() (bool, error) {
	if m.key == nil {
		return true, nil
	}
	doomed, err := m.about("SELECT 1 FROM " + m.undo.name + " WHERE " + ourTable + " AND doomed IS NOT NULL LIMIT 1")
	return len(doomed) == 0, err
}

func (m markers) undoing(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("taking back what was written since the edit: %w. To leave those rows as they are instead: DELETE FROM %s WHERE pipeline = '%s';", err, m.undo.name, m.out.Pipeline)
}

// noteSet is the notes of one output after one edit, on either the rows that it added or those that it changed.
type noteSet struct {
	markers
	which        string // the condition on streamd_undo
	added        bool
	key, written []column // as they were then, but for those that are gone
}

// noteSets returns those that meet a condition, the latest edit's first. Of one edit, the added rows come
// last, since another output may have changed them after the first added them.
func (m markers) noteSets(condition string) (sets []noteSet, err error) {
	found, err := m.about("SELECT DISTINCT edit, before IS NULL, output FROM " + m.undo.name + " WHERE " + ourTable + " AND " + condition + " ORDER BY 1 DESC, 2, 3")
	for _, row := range found {
		n := noteSet{markers: m, added: row[1] == yes}
		n.out.Name, n.which = row[2], fmt.Sprintf("%s AND %s AND edit = %s AND (before IS NULL) = %t", ours, condition, row[0], n.added)
		names, err := n.about(fmt.Sprintf("SELECT name, key ? name FROM (SELECT * FROM %s WHERE %s LIMIT 1) AS u, jsonb_object_keys(coalesce(before, key)) AS name", m.undo.name, n.which))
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

// forEachRow runs a statement on the rows t of the notes u. It is given what to select those from, and the condition that pairs them.
func (n noteSet) forEachRow(statement func(rows, matches string) string) error {
	rows := fmt.Sprintf("(SELECT * FROM %s WHERE %s) AS u, jsonb_to_record(u.key) AS k(%s)", n.undo.name, n.which, eachColumn(n.key, ", ", "%[1]s text"))
	nulls, err := n.about("SELECT DISTINCT " + eachColumn(n.key, ", ", "k.%[1]s IS NULL") + " FROM " + rows)
	for i := 0; i < len(nulls) && err == nil; i++ {
		has, matches := conditions(n.key, nulls[i])
		_, err = n.about(statement(rows, has+" AND "+matches))
	}
	return err
}
