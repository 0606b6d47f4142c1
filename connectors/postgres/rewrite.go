package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// Some DDL changes a table's values without replicating any change: ALTER COLUMN ... TYPE ... USING,
// and ALTER TYPE on an enum or a composite type. This file detects both from the catalog.

// catalogVersion is what the catalog said, at one moment, about the storage and the types of the columns that are read.
// It is stored as JSON.
type catalogVersion struct {
	// Horizon is a transaction id. Every transaction with a lower id had ended by that moment.
	Horizon string `json:"horizon"`
	// Files is a digest of the relfilenodes of the table and its partitions. Every rewrite changes it.
	Files string `json:"files"`
	// Columns has the xmin of each column's row in pg_attribute, by name. Every ALTER COLUMN changes it.
	Columns map[string]string `json:"columns"`
	// Labels has the labels of the enums that the columns contain, by the OID of the label.
	Labels map[string]string `json:"labels,omitempty"`
	// Composites has the attributes of the composite types that the columns contain, by the name of the type.
	Composites map[string]string `json:"composites,omitempty"`
}

// readCatalogVersion uses a single statement, so that it never sees half of an ALTER TABLE.
func (s session) readCatalogVersion(t followedTable) (catalogVersion, error) {
	rows, err := s.query(`
		WITH RECURSIVE columns AS (SELECT attname, atttypid, xmin FROM pg_attribute WHERE attrelid = $1::oid AND attname = ANY ($2::text[])),
		types (oid) AS (
			SELECT atttypid FROM columns
			UNION
			SELECT part FROM types JOIN pg_type USING (oid),
				unnest(ARRAY[typelem, typbasetype] || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)
					|| ARRAY(SELECT rngsubtype FROM pg_range WHERE types.oid IN (rngtypid, rngmultitypid))) AS part)
		SELECT 'table', pg_snapshot_xmin(pg_current_snapshot())::text, md5(string_agg(relfilenode::text, ' ' ORDER BY oid))
			FROM pg_class WHERE oid = ANY ($3::oid[])
		UNION ALL SELECT 'column', attname::text, xmin::text FROM columns
		UNION ALL SELECT 'label', oid::text, enumlabel::text FROM pg_enum WHERE enumtypid = ANY (ARRAY(SELECT oid FROM types))
		UNION ALL SELECT 'composite', oid::regtype::text,
				(SELECT string_agg(attnum || ' ' || attname, ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)
			FROM pg_type WHERE oid = ANY (ARRAY(SELECT oid FROM types)) AND typtype = 'c'`,
		t.oid, textArray(namesOf(t.read)), t.leafOIDs())
	v := catalogVersion{Columns: map[string]string{}, Labels: map[string]string{}, Composites: map[string]string{}}
	byKind := map[string]map[string]string{"column": v.Columns, "label": v.Labels, "composite": v.Composites}
	for _, row := range rows {
		if row[0] == "table" {
			v.Horizon, v.Files = row[1], row[2]
		} else {
			byKind[row[0]][row[1]] = row[2]
		}
	}
	return v, err
}

// firstChanged returns the lowest key that both maps have with different values, or "".
func firstChanged(before, now map[string]string) string {
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if value, kept := now[key]; kept && value != before[key] {
			return key
		}
	}
	return ""
}

// checkValuesKept returns a loss if DDL may have changed the table's values since an earlier version of the catalog.
func (s session) checkValuesKept(t followedTable, before catalogVersion) (loss, err error) {
	now := t.version
	if oid := firstChanged(before.Labels, now.Labels); oid != "" {
		return fmt.Errorf("the enum label %q was renamed to %q, and PostgreSQL does not replicate that", before.Labels[oid], now.Labels[oid]), nil
	}
	if name := firstChanged(before.Composites, now.Composites); name != "" {
		return fmt.Errorf("the attributes of the type %s were altered, and PostgreSQL does not replicate that", name), nil
	}
	column := firstChanged(before.Columns, now.Columns)
	if column == "" || before.Files == now.Files {
		return nil, nil
	}
	// VACUUM FULL with a harmless ALTER COLUMN looks the same in the catalog. But VACUUM FULL keeps each row's xmin,
	// and ALTER TABLE writes every row anew. So one row from before the horizon proves that the values were kept.
	hasOlderRow, err := s.isTrue(`EXISTS (
		SELECT FROM `+t.name+` AS r, CAST(pg_snapshot_xmax(pg_current_snapshot())::text AS bigint) AS next (id)
		WHERE (next.id - r.xmin::text::bigint) & 4294967295 > next.id - $1::bigint)`, before.Horizon)
	if err != nil || hasOlderRow {
		return nil, err
	}
	return fmt.Errorf("its column %q was altered and its rows were rewritten, as by ALTER COLUMN ... TYPE ... USING, "+
		"and PostgreSQL does not replicate the new values", column), nil
}

// checkLabels fails if the route's new row has an enum label that no longer exists. That finds a label which was
// added, used and renamed between two reads of the catalog, as while the pipeline was stopped.
func (a *assembler) checkLabels(ctx context.Context, r *route) error {
	for _, field := range r.converter.enums {
		label := r.new[field].text
		if label == nil || r.labels[string(label)] {
			continue
		}
		if err := a.follower.verify(ctx, r.feed); err != nil {
			return err
		}
		for _, known := range a.follower.shapeOf(r.feed).Catalog.Labels {
			r.labels[known] = true
		}
		if !r.labels[string(label)] {
			return lossError{r.source, fmt.Errorf("the enum label %q was renamed, and PostgreSQL does not replicate that", label)}
		}
	}
	return nil
}
