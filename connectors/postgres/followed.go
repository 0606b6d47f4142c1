package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
)

// followedTable is what the catalog says of a table whose changes are read.
type followedTable struct {
	relation
	fields     record.Schema // those that are read
	read       []column      // for each field
	key        []int         // among the fields
	attributes map[string]attribute
	leaves     []leaf // the table itself, or its partitions
	version    catalogVersion
}

const ordinaryTable, partitionedTable = "r", "p"

// attribute is what replication needs to know of a column.
type attribute struct {
	number     string
	collation  string   // a COLLATE clause, or empty
	large      bool     // its values may be stored out of line (TOAST), and an update then leaves them out
	enum       bool     // its type is an enum, or a domain over an enum
	expression string   // of a generated column
	inputs     []string // the columns that the expression uses
}

// A leaf is a table that holds rows.
type leaf struct {
	oid, name string
	logged    bool
	full      bool     // it has REPLICA IDENTITY FULL
	identity  []string // the columns of its replica identity's index, or under FULL of its primary key
}

// describeFollowed looks up a table, and the columns that a source reads of it.
func (s session) describeFollowed(table string, fields record.Schema, key []string) (t followedTable, err error) {
	t = followedTable{fields: fields, attributes: map[string]attribute{}}
	t.relation, err = s.describe(table)
	if err != nil {
		return t, err
	}
	if t.oid == "" {
		return t, fmt.Errorf("%s does not exist, or no longer does", t.name)
	}
	if t.kind != ordinaryTable && t.kind != partitionedTable {
		return t, fmt.Errorf("%s is not a table, so it has no changes to follow; read its tables with STREAM, or read it without", t.name)
	}
	t.read, err = t.match(fields)
	if err != nil {
		return t, err
	}
	for _, name := range key {
		t.key = append(t.key, fields.Index(name))
	}
	t.leaves, err = s.describeLeaves(t.oid)
	if err == nil {
		t.version, err = s.readCatalogVersion(t)
	}
	if err != nil {
		return t, err
	}
	rows, err := s.query(`
		SELECT attname, attnum, CASE WHEN attcollation <> t.typcollation THEN ' COLLATE ' || attcollation::regcollation ELSE '' END,
			attstorage IN ('x', 'e'), t.typcategory = 'E', pg_get_expr(adbin, adrelid),
			(SELECT string_agg(DISTINCT m[1], ' ') FROM regexp_matches(adbin::text, ':varattno ([0-9]+)', 'g') AS m)
		FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
			LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum AND attgenerated <> ''
		WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped`, t.oid)
	for _, row := range rows {
		a := attribute{number: row[1], collation: row[2], large: row[3] == yes, enum: row[4] == yes, expression: row[5]}
		for _, input := range rows {
			if slices.Contains(strings.Fields(row[6]), input[1]) {
				a.inputs = append(a.inputs, input[0])
			}
		}
		t.attributes[row[0]] = a
	}
	return t, err
}

func (s session) describeLeaves(oid string) (leaves []leaf, err error) {
	// A deferrable key is no replica identity, since it may have duplicates within a statement.
	rows, err := s.query(`
		SELECT c.oid, format('%I.%I', nspname, relname), relpersistence = 'p', relreplident = 'f', attname
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
			LEFT JOIN pg_index ON indrelid = c.oid AND indimmediate AND indisvalid
				AND CASE relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false ELSE indisprimary END
			LEFT JOIN pg_attribute ON attrelid = c.oid AND attnum = ANY (indkey[0:indnkeyatts - 1])
		WHERE c.oid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_tree($1::oid)) || $1::oid) AND relkind <> 'p'
		ORDER BY c.oid, array_position(indkey::int2[], attnum)`, oid)
	for _, row := range rows {
		if len(leaves) == 0 || leaves[len(leaves)-1].oid != row[0] {
			leaves = append(leaves, leaf{oid: row[0], name: row[1], logged: row[2] == yes, full: row[3] == yes})
		}
		last := &leaves[len(leaves)-1]
		if row[4] != "" {
			last.identity = append(last.identity, row[4])
		}
	}
	return leaves, err
}

// primaryKeyOf returns the columns of a table's primary key, unless that is deferrable.
func (s session) primaryKeyOf(oid string) ([]string, error) {
	rows, err := s.query(`
		SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])
		WHERE indrelid = $1::oid AND indisprimary AND indimmediate ORDER BY array_position(indkey::int2[], attnum)`, oid)
	return slices.Concat(rows...), err
}

// primaryKey returns the declared columns by which replication identifies a changed row. It returns none if only the whole row does.
func (s *source) primaryKey(ctx context.Context) (key []string, err error) {
	err = s.once(ctx, func(c session) error {
		t, err := c.describeFollowed(s.Table, nil, nil)
		if err != nil {
			return err
		}
		names, err := c.primaryKeyOf(t.oid)
		if t.kind == ordinaryTable && t.leaves[0].identity != nil {
			names = t.leaves[0].identity
		}
		for _, name := range names {
			at := s.declared.Index(name)
			switch {
			case at >= 0 && t.attributes[name].expression == "":
				key = append(key, s.declared[at].Name)
			case at < 0 && !t.isFull():
				return fmt.Errorf("its key has the column %q, which STREAM needs; declare that too", name)
			default:
				key = nil
				return err
			}
		}
		return err
	})
	return key, s.about(err)
}

// isFull reports whether every update and delete comes with the whole old row.
func (t followedTable) isFull() bool {
	return !slices.ContainsFunc(t.leaves, func(l leaf) bool { return !l.full })
}

func (t followedTable) keyNames() (names []string) {
	for _, at := range t.key {
		names = append(names, t.read[at].name)
	}
	return names
}

func (t followedTable) column(name string) column {
	return t.columns[slices.Index(namesOf(t.columns), name)]
}

// checkIdentity makes sure that changes say which rows they change. A published table that
// has no replica identity would also refuse its users' updates and deletes.
func (t followedTable) checkIdentity() (err error) {
	key := t.keyNames()
	for _, l := range t.leaves {
		const full = "ALTER TABLE %s REPLICA IDENTITY FULL"
		switch {
		case !l.logged:
			err = errors.Join(err, errorWithFix(l.name+" is unlogged, so its changes are not replicated", "ALTER TABLE %s SET LOGGED", l.name))
		case l.full:
		case l.identity == nil:
			problem := l.name + " has no primary key or other replica identity, so its changes would not say which row they change"
			err = errors.Join(err, errorWithFix(problem, full, l.name))
		case !sameSet(key, l.identity):
			problem := fmt.Sprintf("the changes of %s identify a row by (%s), but the stream needs %s", l.name, strings.Join(l.identity, ", "), keyText(key))
			err = errors.Join(err, errorWithFix(problem, full, l.name))
		default:
			err = errors.Join(err, t.checkGenerated(l))
		}
	}
	for _, name := range key {
		if t.attributes[name].expression != "" {
			err = errors.Join(err, fmt.Errorf("its key has the generated column %q, which is not replicated; declare no PRIMARY KEY", name))
		}
	}
	return err
}

// checkGenerated refuses a generated column that could not be computed from an update which leaves out a large value.
func (t followedTable) checkGenerated(l leaf) error {
	for _, c := range t.read {
		inputs := t.attributes[c.name].inputs
		if len(inputs) > 1 && slices.ContainsFunc(inputs, func(name string) bool { return t.attributes[name].large }) {
			return lacksInputs(c.name, l.name)
		}
	}
	return nil
}

func lacksInputs(column, table string) error {
	problem := fmt.Sprintf("the generated column %q is computed from values that an update may leave out", column)
	return errorWithFix(problem, "ALTER TABLE %s REPLICA IDENTITY FULL", table)
}

func keyText(key []string) string {
	if len(key) == 0 {
		return "the whole row"
	}
	return "(" + strings.Join(key, ", ") + ")"
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
