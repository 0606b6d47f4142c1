package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A lossError says that changes to a table were missed, so that only a new snapshot can make its rows right.
type lossError struct {
	source *changeSource
	cause  error
}

func (e lossError) Error() string {
	return e.source.about(fmt.Errorf("%w. To replace its rows with a new snapshot, set the option on_data_loss 'continue'", e.cause)).Error()
}

func (t followedTable) shape(database, published string) tableShape {
	shape := tableShape{Database: database, OID: t.oid, Published: published, Key: t.keyNames(), Catalog: t.version}
	for i, c := range t.read {
		shape.Columns = append(shape.Columns, columnShape{t.fields[i].Name, t.fields[i].Type.String(), t.attributes[c.name].number, c.typeName})
	}
	if t.kind == partitionedTable {
		for _, l := range t.leaves {
			shape.Partitions = append(shape.Partitions, l.oid)
		}
	}
	return shape
}

// difference returns how the table has changed, if that may have changed its rows without replicating the changes.
func (before tableShape) difference(now tableShape) error {
	switch {
	case before.Database != now.Database:
		return errors.New("the option url names another database than the one that was read so far")
	case before.OID != now.OID:
		return errors.New("it is not the table that was read so far: that was dropped, renamed or replaced")
	case before.Published != now.Published:
		return errors.New("it has been out of its publication since it was last read, so some of its changes may be missing")
	case !slices.Equal(before.Key, now.Key):
		return fmt.Errorf("its rows were identified by %s, and now are by %s", keyText(before.Key), keyText(now.Key))
	case slices.ContainsFunc(before.Partitions, func(oid string) bool { return !slices.Contains(now.Partitions, oid) }):
		return errors.New("a partition was dropped or detached, and PostgreSQL does not say which rows went with it")
	}
	for _, c := range now.Columns {
		old, known := before.column(c.Field)
		switch {
		case !known:
		case old.Number != c.Number:
			return fmt.Errorf("its column %q was replaced by another of that name", c.Field)
		case !keepsValues(old.Type, c.Type):
			return fmt.Errorf("its column %q has changed from %s to %s, which may have changed every value", c.Field, old.Type, c.Type)
		}
	}
	return nil
}

func (before tableShape) column(field string) (columnShape, bool) {
	at := slices.IndexFunc(before.Columns, func(c columnShape) bool { return c.Field == field })
	if at < 0 {
		return columnShape{}, false
	}
	return before.Columns[at], true
}

// covers reports whether the earlier program read every column that the edited program reads, and as the same type.
func (before tableShape) covers(now tableShape) bool {
	return !slices.ContainsFunc(now.Columns, func(c columnShape) bool {
		old, _ := before.column(c.Field)
		return old.ReadAs != c.ReadAs
	})
}

// keepsValues reports whether a change of a column's type only makes room for more values. Widening an integer
// does not count: it rewrites the table, and the catalog does not show whether USING changed the values.
func keepsValues(from, to string) bool {
	var oldSize, newSize, oldScale, newScale int
	scans := func(name, format string, numbers ...any) bool {
		_, err := fmt.Sscanf(name, format, numbers...)
		return err == nil && !strings.HasSuffix(name, "[]")
	}
	const varchar, numeric = "character varying(%d)", "numeric(%d,%d)"
	isUnbounded := func(name string) bool { return name == "text" || name == "character varying" }
	switch {
	case isUnbounded(from):
		return isUnbounded(to)
	case scans(from, varchar, &oldSize):
		return isUnbounded(to) || scans(to, varchar, &newSize) && newSize >= oldSize
	case scans(from, numeric, &oldSize, &oldScale):
		return to == "numeric" || scans(to, numeric, &newSize, &newScale) && newSize >= oldSize && newScale == oldScale
	}
	return from == to
}

// checkAttached returns a loss if a new partition already had rows when it was attached. Such rows are older than the partition's
// row in pg_inherits. A partition that was created in the transaction that attached it can only have them from that same
// transaction.
func (s session) checkAttached(t followedTable, known []string) (loss, err error) {
	for _, l := range t.leaves {
		if t.kind != partitionedTable || slices.Contains(known, l.oid) {
			continue
		}
		filled, err := s.isTrue(`EXISTS (
			SELECT FROM pg_inherits i JOIN pg_type created ON typrelid = inhrelid, `+l.name+` r
			WHERE inhrelid = $1::oid AND CASE WHEN r.xmin = i.xmin THEN r.cmin::text::bigint < i.cmin::text::bigint
				ELSE NOT created.xmin = i.xmin AND age(r.xmin) > age(i.xmin) END)`, l.oid)
		if err != nil {
			return nil, fmt.Errorf("looking at its new partition %s: %w", l.name, err)
		}
		if filled {
			return fmt.Errorf("the partition %s was attached with rows in it, which PostgreSQL does not replicate", l.name), nil
		}
	}
	return nil, nil
}
