package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// server is what a stream needs to know of its server, its database and its user.
type server struct {
	id             string // identifies the cluster and the database, whichever URL leads to them
	databaseOID    string
	database, role string // quoted
	version        int64
	walLevel       string
	standby        bool
	mayReplicate   bool
	mayPublish     bool
	maxSlots       int64
	maxSenders     int64
	usedSlots      int64
	usedSenders    int64
}

func (s session) describeServer() (server, error) {
	// Amazon RDS grants the role rds_replication in place of the attribute REPLICATION.
	rows, err := s.query(`
		SELECT (SELECT system_identifier FROM pg_control_system()), d.oid, quote_ident(datname), quote_ident(rolname),
			current_setting('server_version_num'), current_setting('wal_level'), pg_is_in_recovery(),
			rolreplication OR rolsuper OR EXISTS (SELECT FROM pg_roles m WHERE m.rolname = 'rds_replication' AND pg_has_role(m.oid, 'MEMBER')),
			has_database_privilege(d.oid, 'CREATE'), current_setting('max_replication_slots'), current_setting('max_wal_senders'),
			(SELECT count(*) FROM pg_replication_slots), (SELECT count(*) FROM pg_stat_replication)
		FROM pg_database d, pg_roles WHERE datname = current_database() AND rolname = current_user`)
	if err != nil {
		return server{}, err
	}
	row := rows[0]
	return server{
		id: row[0] + "/" + row[1], databaseOID: row[1], database: row[2], role: row[3], version: number(row[4]), walLevel: row[5],
		standby: row[6] == yes, mayReplicate: row[7] == yes, mayPublish: row[8] == yes,
		maxSlots: number(row[9]), maxSenders: number(row[10]), usedSlots: number(row[11]), usedSenders: number(row[12]),
	}, nil
}

const oldestVersion = 14 // the first version with TID range scans, which a snapshot needs

// check names each setting and privilege that replication lacks.
func (s server) check() (err error) {
	if s.version < oldestVersion*10000 {
		err = fmt.Errorf("STREAM needs PostgreSQL %d or later", oldestVersion)
	}
	if s.standby {
		err = errors.Join(err, errors.New("the server is a standby; STREAM needs the primary"))
	}
	if s.walLevel != "logical" {
		err = errors.Join(err, errorWithFix("wal_level is "+s.walLevel+", and changing it needs a restart of the server", "ALTER SYSTEM SET wal_level = logical"))
	}
	if !s.mayReplicate {
		err = errors.Join(err, errorWithFix("this user may not replicate", "ALTER ROLE %s REPLICATION", s.role))
	}
	return err
}

// checkRoom names the limits that leave no room for another slot and its connection.
func (s server) checkRoom() error {
	limit := func(name string, most, used int64) error {
		if used < most {
			return nil
		}
		problem := fmt.Sprintf("%s is %d and leaves no room, and changing it needs a restart of the server", name, most)
		return errorWithFix(problem, "ALTER SYSTEM SET %s = %d", name, most+10)
	}
	return errors.Join(limit("max_replication_slots", s.maxSlots, s.usedSlots), limit("max_wal_senders", s.maxSenders, s.usedSenders))
}

// check names each missing setting and privilege, with the statement that fixes it.
func (s *changeSource) check(ctx context.Context) error {
	return s.about(s.once(ctx, func(c session) error {
		srv, err := c.describeServer()
		if err != nil {
			return err
		}
		_, err = s.inspect(c, srv)
		if srv.walLevel != "logical" { // The pipeline has no slot yet. Naming the limits now lets one restart fix everything.
			err = errors.Join(srv.checkRoom(), err)
		}
		return errors.Join(srv.check(), err)
	}))
}

// inspect describes the table, and returns every problem that keeps its changes from being followed.
func (s *changeSource) inspect(c session, srv server) (followedTable, error) {
	t, err := c.describeFollowed(s.Table, s.fields(), s.key)
	if err != nil {
		return t, err
	}
	rows, err := c.query(`
		SELECT row_security_active(oid), relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = oid),
			relkind = 'p' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = oid AND indisprimary AND indimmediate),
			pg_has_role(relowner, 'USAGE'), relowner::regrole, has_table_privilege(oid, 'SELECT')
		FROM pg_class WHERE oid = $1::oid`, t.oid)
	if err != nil || len(rows) == 0 {
		return t, cmp.Or(err, fmt.Errorf("%s has just been dropped", t.name))
	}
	row := rows[0]
	secured, inherited, lacksKey, owned, owner, readable := row[0] == yes, row[1] == yes, row[2] == yes, row[3] == yes, row[4], row[5] == yes
	if lacksKey {
		return t, fmt.Errorf("%s is partitioned and has no primary key. A partition that is added later would have no replica identity, "+
			"and so refuse updates and deletes; add a primary key, or read each partition as a table", t.name)
	}
	problems := []error{t.checkIdentity()}
	if secured {
		problem := "row-level security on " + t.name + " would hide rows from the snapshot, but not their changes"
		problems = append(problems, errorWithFix(problem, "ALTER ROLE %s BYPASSRLS", srv.role))
	}
	if !readable { // A grant of some columns leaves out ctid, by which a snapshot is divided.
		problems = append(problems, errorWithFix("this user lacks SELECT on "+t.name, "GRANT SELECT ON %s TO %s", t.name, srv.role))
	}
	if inherited {
		problems = append(problems, fmt.Errorf("other tables inherit from %s, and their changes are not its own; read each of them as a table", t.name))
	}
	const otherwise = ", and the option publication names none that exists"
	if s.publication != "" {
		problems = append(problems, c.checkPublication(s.publication, t))
	} else {
		if !srv.mayPublish {
			problems = append(problems, errorWithFix("this user may not create a publication"+otherwise, "GRANT CREATE ON DATABASE %s TO %s", srv.database, srv.role))
		}
		if !owned {
			problems = append(problems, errorWithFix("only the owner of "+t.name+" may publish it"+otherwise, "GRANT %s TO %s", owner, srv.role))
		}
	}
	return t, errors.Join(problems...)
}

// checkPosition returns the error that a run from the checkpoint's position would get about the slot or the table.
func (s *changeSource) checkPosition(c session) error {
	srv, err := c.describeServer()
	if err != nil {
		return err
	}
	if s.position.Snapshot == "" {
		return srv.checkRoom()
	}
	slot, err := c.describeSlot(s.position.Slot)
	if err != nil {
		return err
	}
	t, err := c.describeFollowed(s.Table, s.fields(), s.key)
	if err != nil {
		return err
	}
	_, loss, err := s.compare(c, srv, t, s.position)
	if slot.loss() != nil {
		loss = slot.loss()
	}
	if err != nil || loss == nil || s.ContinueOnDataLoss {
		return err
	}
	return lossError{s, loss}
}

// compare returns the table's present shape. It also returns a loss if the table has changed since p in a way that is not replicated.
func (s *changeSource) compare(c session, srv server, t followedTable, p position) (now tableShape, loss, err error) {
	published, err := c.membership(s.publicationOf(p.Slot), t)
	if err != nil {
		return now, nil, err
	}
	now = t.shape(srv.id, published)
	if published != p.Shape.Published { // The cause may be that the table was dropped after it was described.
		exists, err := c.isTrue("EXISTS (SELECT FROM pg_class WHERE oid = $1::oid)", t.oid)
		if err != nil {
			return now, nil, err
		}
		if !exists {
			now.OID = ""
		}
	}
	loss = p.Shape.difference(now)
	if slices.ContainsFunc(t.leaves, func(l leaf) bool { return !l.logged }) {
		loss = errors.New("it, or one of its partitions, is now unlogged, and so is not replicated")
	}
	if loss == nil {
		loss, err = c.checkAttached(t, p.Shape.Partitions)
	}
	if loss == nil && err == nil {
		loss, err = c.checkValuesKept(t, p.Shape.Catalog)
	}
	return now, loss, err
}
