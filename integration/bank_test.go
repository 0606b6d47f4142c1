package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/streamd/streamd/internal/pgtest"
)

// bankQueries are kept in PostgreSQL by streamd, and also asked of PostgreSQL itself. The first column is the key.
var bankQueries = map[string]string{
	"tiers":     "SELECT tier, count(*) AS accounts, sum(balance) AS total FROM STREAM accounts a JOIN STREAM owners o ON a.owner = o.id GROUP BY tier",
	"overdrawn": "SELECT id, owner, balance FROM STREAM accounts WHERE balance < 100",
}

const bankOwners, openingBalance = 50, 100

// bank is a database whose transactions never change the sum of its balances, and a pipeline that reads it.
type bank struct {
	t               *testing.T
	source, reports pgtest.Schema
	accounts        int
	sql             string

	commits  atomic.Int64
	readings atomic.Int64 // of the reports' total, once that was whole
	stop     func()
}

func newBank(t *testing.T, accounts int) *bank {
	b := &bank{t: t, source: pgtest.NewDatabase(t), reports: pgtest.New(t), accounts: accounts}
	b.source.Query(fmt.Sprintf(`
		CREATE TABLE owners (id int PRIMARY KEY, tier int); INSERT INTO owners SELECT i, i %% 5 FROM generate_series(0, %d - 1) AS i;
		CREATE TABLE accounts (id serial PRIMARY KEY, owner int, balance bigint);
		INSERT INTO accounts (owner, balance) SELECT i %% %[1]d, %d FROM generate_series(1, %d) AS i`, bankOwners, openingBalance, accounts))
	for _, name := range []string{"accounts", "owners"} {
		b.sql += fmt.Sprintf("CREATE TABLE %s USING postgres OPTIONS (url '%s', table '%[1]s');\n", name, b.source.URL)
	}
	for _, sink := range [][2]string{{"tiers", "tier"}, {"overdrawn", "id"}} {
		b.sql += fmt.Sprintf("CREATE TABLE %s USING postgres OPTIONS (url '%s', table '%[1]s', key '%[3]s');\nINSERT INTO %[1]s %[4]s;\n",
			sink[0], b.reports.URL, sink[1], bankQueries[sink[0]])
	}
	b.sql += "CREATE TABLE events USING json OPTIONS (path 'events', envelope 'debezium', roll_age '100ms');\nINSERT INTO events " + bankQueries["overdrawn"] + ";\n"
	b.reports.Query(`CREATE TABLE overdrawn (id int PRIMARY KEY, owner int, balance bigint);
		CREATE TABLE journal (operation text, id int, unchanged boolean);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO journal VALUES (TG_OP, coalesce(OLD.id, NEW.id), OLD = NEW); RETURN NULL; END';
		CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON overdrawn FOR EACH ROW EXECUTE FUNCTION note()`)
	return b
}

// transaction returns one of the bank's, which does nothing if its accounts have gone.
func (b *bank) transaction(random *rand.Rand) string {
	account := func() string {
		return fmt.Sprintf("(SELECT min(id) FROM accounts WHERE id > %d)", random.IntN(b.accounts))
	}
	from, to, amount := account(), account(), 1+random.IntN(30)
	switch random.IntN(8) {
	case 0: // A tier may appear or go.
		return fmt.Sprintf("UPDATE owners SET tier = %d WHERE id = %d", random.IntN(2*bankOwners), random.IntN(bankOwners))
	case 1:
		return "UPDATE accounts SET id = DEFAULT WHERE id = " + from
	case 2:
		return fmt.Sprintf("WITH closed AS (DELETE FROM accounts WHERE id = %s RETURNING balance) INSERT INTO accounts (owner, balance) SELECT %d, balance FROM closed", from, random.IntN(bankOwners))
	case 3: // The money is with an owner who is not there yet, until the last statement.
		return fmt.Sprintf("DELETE FROM owners WHERE id = %d; UPDATE accounts SET owner = %[1]d WHERE id = %s; INSERT INTO owners VALUES (%[1]d, 0)", random.IntN(bankOwners), from)
	}
	return fmt.Sprintf("UPDATE accounts SET balance = balance - %d WHERE id = %s AND %s > 0; UPDATE accounts SET balance = balance + %[1]d WHERE id = %[3]s AND %[2]s > 0", amount, from, to)
}

// open starts the transactions, and a reader of the reports. Both outlast a restart of the server.
func (b *bank) open() {
	ctx, cancel := context.WithCancel(b.t.Context())
	var running sync.WaitGroup
	random := rand.New(rand.NewPCG(*seed, 5))
	running.Go(func() {
		repeatedly(ctx, b.source.URL, func() string { return b.transaction(random) }, func([]*pgconn.Result) { b.commits.Add(1) })
	})
	running.Go(func() {
		repeatedly(ctx, b.reports.URL, func() string { return "SELECT sum(accounts), sum(total) FROM tiers" }, func(results []*pgconn.Result) {
			got, want := fmt.Sprintf("%s", results[0].Rows[0]), fmt.Sprint([]int{b.accounts, b.accounts * openingBalance})
			if got == want {
				b.readings.Add(1)
			} else if b.readings.Load() > 0 { // until then, the snapshot is arriving
				b.t.Errorf("a reader saw the accounts and their total as %s, and not %s", got, want)
				cancel()
			}
		})
	})
	b.stop = func() {
		cancel()
		running.Wait()
	}
	b.t.Cleanup(b.stop)
}

// repeatedly runs statements a few hundred times a second. It passes over those that fail.
func repeatedly(ctx context.Context, url string, statements func() string, done func([]*pgconn.Result)) {
	var conn *pgconn.PgConn
	for pace := time.Tick(4 * time.Millisecond); ctx.Err() == nil; <-pace {
		if conn == nil || conn.IsClosed() {
			conn, _ = pgconn.Connect(ctx, url)
			continue
		}
		// A statement that was cancelled could commit after the test has stopped waiting for it.
		results, err := conn.Exec(context.WithoutCancel(ctx), statements()).ReadAll()
		if err == nil {
			done(results)
		}
	}
	if conn != nil {
		_ = conn.Close(context.WithoutCancel(ctx))
	}
}

// check compares the sinks of a pipeline that has caught up with PostgreSQL's own answers.
func (b *bank) check(dir string) {
	answer := func(name string) []string {
		return b.source.Query(strings.ReplaceAll(bankQueries[name], "STREAM ", ""))
	}
	for name := range bankQueries {
		sameRows(b.t, name, answer(name), b.reports.Query("TABLE "+name))
	}
	sameRows(b.t, "events", answer("overdrawn"), b.applyEvents(dir))
	if b.readings.Load() == 0 {
		b.t.Error("the reader never saw the whole total")
	}

	// A batch that was written twice would write rows as they already are.
	journal := b.reports.Query("SELECT count(*) FROM journal WHERE unchanged; SELECT count(*) FROM journal WHERE operation = 'DELETE'")
	repeats, deletes := journal[0], journal[1]
	if repeats != "0" || deletes == "0" {
		b.t.Errorf("%s rows were written again as they were, and %s were deleted", repeats, deletes)
	}
	b.t.Logf("%d transactions, %s deleted rows, %d readings of the total", b.commits.Load(), journal[1], b.readings.Load())
}

// applyEvents returns the rows that the file sink's events leave. One that was written twice, or not at all, leaves others.
func (b *bank) applyEvents(dir string) (rows []string) {
	type row struct{ ID, Owner, Balance int }
	counts := map[row]int{}
	for line := range strings.Lines(read(b.t, dir+"/events/*.json*")) {
		var event struct{ Before, After *row }
		err := json.Unmarshal([]byte(line), &event)
		if err != nil {
			b.t.Fatal(err)
		}
		if event.Before != nil {
			counts[*event.Before]--
		}
		if event.After != nil {
			counts[*event.After]++
		}
	}
	for r, count := range counts {
		if count < 0 {
			b.t.Errorf("the events remove %v more often than they add it", r)
		}
		rows = append(rows, slices.Repeat([]string{fmt.Sprint(r.ID, "|", r.Owner, "|", r.Balance)}, max(count, 0))...)
	}
	return rows
}
