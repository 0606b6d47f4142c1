package postgres_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/streamd/streamd/connectors/internal/rowtest"
	"github.com/streamd/streamd/stream/connector"
)

const oneRow = "CREATE TABLE t (k int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1); CREATE TABLE other (n int)"

func TestTheSlotMovesWhileTablesAreQuietButNotPastAnUnfinishedBatch(t *testing.T) {
	r := newReplica(t, oneRow, "t")
	r.after()
	r.db.Query("INSERT INTO other VALUES (1)")
	r.eventually("confirmed_flush_lsn >= '" + r.db.Query("SELECT pg_current_wal_lsn()")[0] + "'" + ourSlots)
	if len(r.log) > 0 {
		t.Errorf("that took %d batches", len(r.log))
	}
	offer, err := r.tables[0].source.Offer(t.Context(), r.want)
	if err != nil || offer.Partitions[0].Retained == 0 {
		t.Errorf("the offer is %+v, %v", offer, err)
	}

	r.db.Query("INSERT INTO t VALUES (2, 2)")
	for r.log == nil {
		_, err := r.plan()
		rowtest.Must(t, err)
	}
	r.log = nil // The driver stops, and so reports to the server, before it has logged the plan.
	r.after()
}

func TestWhatLosesChangesStopsAStreamUntilItTakesANewSnapshot(t *testing.T) {
	const partitioned = `CREATE TABLE t (k int PRIMARY KEY, n int) PARTITION BY LIST (k); CREATE TABLE one PARTITION OF t FOR VALUES IN (1);
		CREATE TABLE two PARTITION OF t FOR VALUES IN (2); INSERT INTO t VALUES (1, 1), (2, 2)`
	const typed = `CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE pair AS (a int, b mood[]); CREATE TABLE t (k int PRIMARY KEY, n int, p pair);
		INSERT INTO t VALUES (1, 1, (1, '{ok}'))`
	const eachPublication = "DO $$ BEGIN EXECUTE (SELECT format('%s', pubname) FROM pg_publication); END $$"
	publication := func(statement string) string { return strings.Replace(eachPublication, "%s", statement, 1) }
	for name, c := range map[string]struct {
		definition, statements, phrase string
		stopped                        bool // it cannot be done while the slot is in use
	}{
		"a dropped slot":        {oneRow, "SELECT pg_drop_replication_slot(slot_name)" + ourSlots, "is gone", true},
		"a slot that was moved": {oneRow, "SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn())" + ourSlots, "has moved past", true},
		"a dropped publication": {oneRow, publication("DROP PUBLICATION %I"), "out of its publication", false},
		"an unpublished table":  {oneRow, publication("ALTER PUBLICATION %I DROP TABLE t"), "out of its publication", false},
		"a new table":           {oneRow, "DROP TABLE t; CREATE TABLE t (k int PRIMARY KEY, n int)", "dropped, renamed or replaced", false},
		"a new type":            {oneRow, "ALTER TABLE t ALTER n TYPE numeric USING n * 100", `its column "n"`, false},
		"new values":            {oneRow, "ALTER TABLE t ALTER n TYPE int USING n * 100", "were rewritten", false},
		"new values, later DDL": {partitioned, "ALTER TABLE t ALTER n TYPE int USING n * 100; ALTER TABLE t ALTER n SET NOT NULL", "were rewritten", true},
		"a wider integer":       {oneRow, "ALTER TABLE t ALTER n TYPE bigint USING n * 100", "from integer to bigint", true},
		"a renamed label":       {typed, "ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'", `"ok" was renamed to "fine"`, false},
		"a new attribute":       {typed, "ALTER TYPE pair ADD ATTRIBUTE c int", "the type pair", false},
		"a new column":          {oneRow, "ALTER TABLE t DROP n, ADD n int", "was replaced", false},
		"a dropped partition":   {partitioned, "DROP TABLE two", "dropped or detached", false},
		"a truncated partition": {partitioned, "TRUNCATE two", "was truncated", false},
		"an attached partition": {partitioned, "CREATE TABLE three (LIKE t); INSERT INTO three VALUES (3, 3); ALTER TABLE t ATTACH PARTITION three DEFAULT", "attached with rows", false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReplica(t, c.definition, "t")
			r.after()
			if c.stopped {
				r.stop()
				r.eventuallyWithoutBatches("NOT active" + ourSlots)
			}
			r.db.Query("UPDATE t SET n = 5")
			r.db.Query(c.statements)
			if !c.stopped {
				rowtest.Fails(t, r.failure(), c.phrase, "on_data_loss 'continue'")
			}
			r.restart()
			rowtest.Fails(t, r.failure(), c.phrase, "on_data_loss 'continue'")
			r.options["on_data_loss"] = "continue"
			r.after()
			delete(r.options, "on_data_loss")
			r.after("UPDATE t SET n = 6")
		})
	}
}

func TestATableThatCanNoLongerBeFollowedStopsAStream(t *testing.T) {
	for statement, phrase := range map[string]string{
		"DROP TABLE t": "no longer does", "ALTER TABLE t DROP n": `no column "n"`, "CREATE UNLOGGED TABLE p PARTITION OF t DEFAULT": "unlogged",
	} {
		t.Run(statement, func(t *testing.T) {
			r := newReplica(t, "CREATE TABLE t (k int PRIMARY KEY, n int) PARTITION BY LIST (k)", "t")
			r.after()
			r.db.Query(statement)
			rowtest.Fails(t, r.failure(), phrase)
		})
	}
}

func TestAnOlderCheckpointIsRefusedUnlessItWasRewoundTo(t *testing.T) {
	r := newReplica(t, oneRow, "t")
	r.after()
	c := r.tables[0]
	position, saved := c.position, maps.Clone(c.saved)
	r.after("INSERT INTO t VALUES (2, 2); DELETE FROM t WHERE k = 1")
	c.position, c.saved = position, saved
	r.restart()
	rowtest.Fails(t, r.failure(), "an older copy")

	r.restart()
	rowtest.Must(t, c.source.Properties().Reread(nil, nil))
	for r.step() {
		continue
	}
	r.check()
}

func TestANewDriverTakesTheSlotAndAnEarlierOnesPlan(t *testing.T) {
	r := newReplica(t, oneRow, "t")
	r.restart()
	theirs, err := r.plan()
	rowtest.Must(t, err)
	frozen := r.tables[0].source
	defer frozen.Close()
	r.tables[0].source, r.log = nil, nil

	r.db.Query("INSERT INTO t VALUES (2, 2)")
	r.restart()
	_, err = r.plan()
	rowtest.Must(t, err)
	r.log = []map[string][]connector.Split{theirs} // which was logged first
	r.runBatch(theirs)
	for r.step() {
		continue
	}
	r.check()
	puts := r.tables[0].puts
	if puts != 2 {
		t.Errorf("%d rows were put", puts)
	}
}

func TestNothingStaysAfterADryRunACheckOrUnsubscribing(t *testing.T) {
	r := newReplica(t, oneRow, "t")
	const nothing = "NOT EXISTS (SELECT" + ourSlots + ") AND NOT EXISTS (SELECT FROM pg_publication)"
	checked := r.build(r.tables[0])
	defer checked.Close()
	rowtest.Must(t, checked.Properties().Check(t.Context()))
	rowtest.Must(t, checked.Open(t.Context(), nil))
	_, err := checked.Offer(t.Context(), connector.Want{Records: 1, Known: true})
	rowtest.Must(t, err)
	rowtest.Equal(t, r.db.Query("SELECT "+nothing), "t")

	r.run.DryRun = true
	r.after()
	r.stop()
	r.eventuallyWithoutBatches(nothing)

	r.run.DryRun, r.tables[0].position = false, nil
	r.after()
	unsubscribe := func() error { return checked.Properties().Subscriber.Unsubscribe(t.Context(), r.tables[0].position) }
	rowtest.Fails(t, unsubscribe(), "stop the pipeline first")
	r.stop()
	rowtest.Must(t, unsubscribe())
	rowtest.Equal(t, r.db.Query("SELECT "+nothing), "t")
	rowtest.Fails(t, checked.Open(t.Context(), r.tables[0].position), "is gone")
}

func TestATableThatCannotBeFollowedIsNeverPublished(t *testing.T) {
	for name, c := range map[string]struct{ definition, phrase string }{
		"no key":          {"CREATE TABLE t (k int)", "REPLICA IDENTITY FULL"},
		"no identity":     {"CREATE TABLE t (k int PRIMARY KEY); ALTER TABLE t REPLICA IDENTITY NOTHING", "REPLICA IDENTITY FULL"},
		"deferrable":      {"CREATE TABLE t (k int PRIMARY KEY DEFERRABLE)", "REPLICA IDENTITY FULL"},
		"unlogged":        {"CREATE UNLOGGED TABLE t (k int PRIMARY KEY)", "SET LOGGED"},
		"inherited":       {"CREATE TABLE t (k int PRIMARY KEY); CREATE TABLE child () INHERITS (t)", "inherit from"},
		"generated":       {"CREATE TABLE t (k int PRIMARY KEY, a text, b text, c text GENERATED ALWAYS AS (a || b) STORED)", "REPLICA IDENTITY FULL"},
		"a generated key": {"CREATE TABLE t (k int, g int GENERATED ALWAYS AS (k) STORED PRIMARY KEY)", "REPLICA IDENTITY FULL"},
		"partitioned":     {"CREATE TABLE t (k int) PARTITION BY LIST (k); CREATE TABLE p PARTITION OF t DEFAULT; ALTER TABLE p REPLICA IDENTITY FULL", "add a primary key"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReplica(t, c.definition+"; CREATE TABLE fine (k int PRIMARY KEY)", "fine", "t")
			r.restart()
			rowtest.Fails(t, r.failure(), c.phrase)
			rowtest.Equal(t, r.db.Query("SELECT count(*) FROM pg_publication; SELECT count(*)"+ourSlots), "0", "0")
		})
	}
}

func TestTheCheckOfAStreamGivesTheStatementsThatMendEverything(t *testing.T) {
	for _, publication := range []string{"", "it's mine"} {
		t.Run("publication "+publication, func(t *testing.T) {
			r := newReplica(t, "CREATE TABLE t (k int, n int); INSERT INTO t VALUES (1, 1)", "t")
			user, owner := r.db.Name, r.db.Name+"_owner"
			r.db.Query("CREATE ROLE " + user + " LOGIN PASSWORD 'secret'; CREATE ROLE " + owner + "; ALTER TABLE t OWNER TO " + owner + "; GRANT USAGE ON SCHEMA " + user + " TO " + user)
			defer r.db.Query("DROP OWNED BY " + user + ", " + owner + "; DROP ROLE " + user + ", " + owner)
			defer r.stop()
			r.options["user"], r.options["password"], r.options["publication"] = user, "secret", publication
			source := r.build(r.tables[0])
			defer source.Close()
			check := func() error { return source.Properties().Check(t.Context()) }
			rowtest.Fails(t, check(), "REPLICATION", "GRANT SELECT", "REPLICA IDENTITY FULL")
			mended(t, r.db, check, "publication")
			r.after()
			r.after("UPDATE t SET n = 2")
		})
	}
}

func TestAUsersPublicationMustHaveEveryChange(t *testing.T) {
	r := newReplica(t, oneRow, "t")
	r.options["publication"] = "p"
	source := r.build(r.tables[0])
	defer source.Close()
	for definition, phrase := range map[string]string{
		"FOR TABLE other": "lacks", "FOR TABLE t WHERE (k > 1)": "leaves out rows", "FOR TABLE t (k)": "leaves out rows or columns",
		"FOR ALL TABLES WITH (publish = 'insert')": "some kinds of changes",
	} {
		r.db.Query("DROP PUBLICATION IF EXISTS p; CREATE PUBLICATION p " + definition)
		rowtest.Fails(t, source.Properties().Check(t.Context()), phrase)
	}
	r.db.Query("DROP PUBLICATION p; CREATE PUBLICATION p FOR ALL TABLES")
	r.after()
	r.after("INSERT INTO other VALUES (1); UPDATE t SET n = 2")
}
