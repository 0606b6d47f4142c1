package postgres

import (
	"errors"
	"strconv"
)

// privileges returns the privileges that the output needs on the table.
func (t target) privileges() []string {
	switch {
	case t.key == nil:
		return []string{"INSERT"}
	case t.deletes:
		return []string{"SELECT", "INSERT", "UPDATE", "DELETE"}
	}
	return []string{"SELECT", "INSERT", "UPDATE"}
}

// writable checks that this user can run the output's statements on the table, and sets t.staged.
func (s session) writable(t *target) (err error) {
	t.othersIndexes, err = s.othersIndexes(*t)
	if err != nil {
		return err
	}
	// Bit 8 is INSERT. With true, the function counts INSTEAD OF triggers, through which COPY works too.
	ways, err := s.query(`SELECT pg_relation_is_updatable($1::oid, true) & 8 > 0, pg_relation_is_updatable($1::oid, false) & 8 > 0,
		row_security_active($1::oid), current_database(), has_database_privilege(current_database(), 'TEMPORARY')`, t.oid)
	if err != nil {
		return err
	}
	insertable, withoutTrigger, secured, database, mayStage := ways[0][0] == yes, ways[0][1] == yes, ways[0][2] == yes, ways[0][3], ways[0][4] == yes
	if !insertable {
		return errors.New("rows cannot be inserted into it; name a table in the option table")
	}
	t.staged = t.key != nil || secured || t.kind == view && withoutTrigger
	problems := []error{s.permitted(t.relation, t.written, t.privileges()...)}
	if t.staged && !mayStage {
		problems = append(problems, errorWithFix("this user may not create temporary tables", "GRANT TEMPORARY ON DATABASE %s TO %s", quote(database), t.role))
	}
	if t.key != nil {
		problems = append(problems, s.indexed(t), s.replicable(*t))
	}
	return errors.Join(problems...)
}

// replicable returns an error for the target, or each partition, that is published and has no replica identity. PostgreSQL refuses
// to update or delete such a table's rows.
func (s session) replicable(t target) error {
	updates := len(t.written) > len(t.key)
	tables, err := s.query(`
		SELECT c.oid::regclass FROM pg_class c
		WHERE (c.oid = $1::oid OR c.oid IN (SELECT relid FROM pg_partition_tree($1::oid)))
			AND relkind = 'r' AND relreplident <> 'f' AND pg_get_replica_identity_index(c.oid) IS NULL
			AND EXISTS (
				SELECT FROM pg_publication p, pg_get_publication_tables(pubname::text) AS published
				WHERE (pubupdate AND $2 OR pubdelete AND $3)
					AND (published.relid = c.oid OR published.relid IN (SELECT relid FROM pg_partition_ancestors(c.oid))))`,
		t.oid, strconv.FormatBool(updates), strconv.FormatBool(t.deletes))
	for _, row := range tables {
		err = errors.Join(err, errorWithFix(row[0]+" is in a publication and has no replica identity, so its rows cannot be changed",
			"ALTER TABLE %s REPLICA IDENTITY FULL", row[0]))
	}
	return err
}

// indexed checks that the key has a unique index.
func (s session) indexed(t *target) error {
	indexes, err := s.query(`
		SELECT to_jsonb(i) ->> 'indnullsnotdistinct'
		FROM pg_index i, LATERAL (SELECT ARRAY(SELECT attname::text FROM pg_attribute
			WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[:indnkeyatts - 1])) AS names) AS n
		WHERE indrelid = $1::oid AND indisunique AND indisvalid AND indimmediate AND indpred IS NULL AND indexprs IS NULL
			AND names @> $2::text[] AND names <@ $2::text[]
		ORDER BY 1 DESC`, t.oid, textArray(t.key))
	if err == nil && len(indexes) == 0 {
		err = errorWithFix("its key has no unique index, which needs any rows that share a key removed first", "ALTER TABLE %s ADD %s", t.name, t.keyConstraint(s))
	}
	t.nullKeys = err == nil && indexes[0][0] == "true"
	return err
}
