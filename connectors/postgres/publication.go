package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// publicationOf returns the publication that a slot reads: the user's, or else streamd's own, which has the slot's name.
func (s *changeSource) publicationOf(slot string) string { return cmp.Or(s.publication, slot) }

// publish creates streamd's publication if need be, adds the tables that it lacks, and returns its other tables. Partitions are not
// published via their root, because truncating a partition would then not be replicated.
func (s session) publish(name string, tables []followedTable) (others []string, err error) {
	exists, err := s.isTrue("EXISTS (SELECT FROM pg_publication WHERE pubname = $1)", name)
	if err == nil && !exists {
		err = s.exec("CREATE PUBLICATION " + quote(name))
	}
	if err != nil {
		return nil, err
	}
	rows, err := s.query("SELECT prrelid, prrelid::regclass FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE pubname = $1", name)
	var published []string
	for _, row := range rows {
		published = append(published, row[0])
		if !slices.ContainsFunc(tables, func(t followedTable) bool { return t.oid == row[0] }) {
			others = append(others, row[1])
		}
	}
	for _, t := range tables {
		if err == nil && !slices.Contains(published, t.oid) {
			published, err = append(published, t.oid), s.exec(fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE ONLY %s", quote(name), t.name))
		}
	}
	return others, err
}

// membership returns text that changes whenever a table leaves a publication, or the publication is altered to leave out changes.
func (s session) membership(publication string, t followedTable) (string, error) {
	rows, err := s.query(`
		SELECT concat_ws(' ', p.oid, (SELECT oid FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = $2::oid))
		FROM pg_publication p WHERE pubname = $1 AND pubinsert AND pubupdate AND pubdelete AND pubtruncate`, publication, t.oid)
	if len(rows) == 0 {
		return "", err
	}
	return rows[0][0], err
}

// checkPublication makes sure that a user's publication has every change of a table.
func (s session) checkPublication(name string, t followedTable) error {
	rows, err := s.query("SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot FROM pg_publication WHERE pubname = $1", name)
	switch {
	case err != nil:
		return err
	case len(rows) == 0:
		return errorWithFix("there is no publication "+quote(name), "CREATE PUBLICATION %s FOR TABLE %s", quote(name), t.name)
	case rows[0][0] != yes:
		return errorWithFix("the publication "+quote(name)+" leaves out some kinds of changes",
			"ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate')", quote(name))
	case rows[0][1] == yes && t.kind == partitionedTable:
		return errorWithFix("the publication "+quote(name)+" leaves out the truncation of a partition",
			"ALTER PUBLICATION %s SET (publish_via_partition_root = false)", quote(name))
	}
	sent := slices.DeleteFunc(newConverter(t).sent, func(name string) bool { return name == "" })
	// Row filters and column lists came with PostgreSQL 15. Reading them through JSON lets the query run on 14 too.
	rows, err = s.query(`
		SELECT format('%I.%I', schemaname, tablename), to_jsonb(p) ->> 'rowfilter' IS NOT NULL OR NOT to_jsonb(p) -> 'attnames' ?& $2::text[]
		FROM pg_publication_tables p WHERE pubname = $1`, name, textArray(sent))
	for _, l := range t.leaves {
		at := slices.IndexFunc(rows, func(row []string) bool { return row[0] == l.name })
		if at < 0 {
			return errors.Join(err, errorWithFix("the publication "+quote(name)+" lacks "+l.name, "ALTER PUBLICATION %s ADD TABLE %s", quote(name), t.name))
		}
		if rows[at][1] == yes {
			return fmt.Errorf("the publication %s leaves out rows or columns of %s; publish all of it", quote(name), l.name)
		}
	}
	return err
}
