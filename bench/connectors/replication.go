package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// replicationCases time a table's snapshot, and a backlog of its changes, through an aggregate of every column.
func replicationCases(s *servers) []benchCase {
	const load = `\copy bench FROM few.csv CSV HEADER`
	job := fmt.Sprintf(`CREATE TABLE t USING postgres OPTIONS (url '%s', table 'bench');
		CREATE TABLE sink USING postgres OPTIONS (url '%[1]s', table 'bench_totals', key 'kind');
		INSERT INTO sink SELECT kind, count(*) AS n, sum(length(visitor) + length(page) + cost + score + hour(ts)) AS total FROM STREAM t GROUP BY kind`, s.postgres)
	run := command(*binary, "run", "replication.sql", "--once")
	prepare := func(steps ...trial) func() error {
		return func() error {
			err := errors.Join(retire("replication"), os.WriteFile("replication.sql", []byte(job), 0o666))
			create := psql(s.postgres, "DROP TABLE IF EXISTS bench, bench_totals, streamd_markers, streamd_undo_bench_totals; "+
				"CREATE TABLE bench "+fmt.Sprintf(pgColumns, "PRIMARY KEY"))
			for _, step := range slices.Concat([]trial{create}, steps, []trial{psql(s.postgres, "VACUUM bench", "CHECKPOINT")}) {
				if err == nil {
					_, err = step()
				}
			}
			return err
		}
	}
	counting := func(condition string) func(string) (string, error) {
		return func(string) (string, error) {
			count, err := counted(psql(s.postgres, "SELECT sum(n) FROM bench_totals WHERE "+condition))("")
			return count, errors.Join(err, retire("replication"))
		}
	}
	updates := fmt.Sprintf(`DO $$ BEGIN SET synchronous_commit = off; FOR i IN 0..%d BY 10 LOOP
		UPDATE bench SET kind = 'changed' WHERE id BETWEEN i AND i + 9; COMMIT; END LOOP; END $$`, *rows/4)
	return []benchCase{
		{name: "PostgreSQL, stream's snapshot", rows: *rows / 4, prepare: prepare(psql(s.postgres, load)), ours: run, count: counting("true")},
		{name: "PostgreSQL, stream of one huge insert", rows: *rows / 4, prepare: prepare(run, psql(s.postgres, load)), ours: run, count: counting("true")},
		{
			name: "PostgreSQL, stream of updates, ten in a transaction", rows: *rows / 4,
			prepare: prepare(psql(s.postgres, load), run, psql(s.postgres, updates)), ours: run, count: counting("kind = 'changed'"),
		},
	}
}

// retire drops the slot and the checkpoint of a job, if it has run.
func retire(job string) error {
	_, err := os.Stat(job + ".checkpoint")
	if err != nil {
		return nil
	}
	_, err = command(*binary, "unsubscribe", job+".sql")()
	return errors.Join(err, os.RemoveAll(job+".checkpoint"))
}

const (
	latencyName      = "PostgreSQL to PostgreSQL, latency"
	latencyInterval  = 10 * time.Millisecond
	commitsPerSecond = 500
	latencyCommits   = 20 * commitsPerSecond
)

// Each transaction adds 1 to one order, so the sum of the report's totals says how many it includes.
const latencySQL = `CREATE TABLE orders USING postgres OPTIONS (url '%s', table 'orders');
	CREATE TABLE customers USING postgres OPTIONS (url '%[1]s', table 'customers');
	CREATE TABLE revenue USING postgres OPTIONS (url '%s', table 'revenue', key 'tier');
	INSERT INTO revenue SELECT tier, count(*) AS n, sum(amount) AS total FROM STREAM orders o JOIN STREAM customers c ON o.customer = c.id GROUP BY tier`

// reportLatency times each commit in one server until a reader of another sees it in a join and an aggregate.
func reportLatency(ctx context.Context, s *servers) (err error) {
	orders := *rows / 4
	_, err = psql(s.postgres, fmt.Sprintf(`CREATE TABLE customers (id int PRIMARY KEY, tier int); INSERT INTO customers SELECT i, i %% 10 FROM generate_series(0, 9999) AS i;
		CREATE TABLE orders (id int PRIMARY KEY, customer int, amount bigint); INSERT INTO orders SELECT i, i %% 10000, 0 FROM generate_series(0, %d - 1) AS i`, orders), "CHECKPOINT")()
	if err == nil {
		err = os.WriteFile("latency.sql", fmt.Appendf(nil, latencySQL, s.postgres, s.reports), 0o666)
	}
	if err == nil {
		_, err = command(*binary, "run", "latency.sql", "--once")()
	}
	if err != nil {
		return err
	}
	var log bytes.Buffer
	pipeline := exec.Command(*binary, "run", "latency.sql", "--interval", latencyInterval.String())
	pipeline.Stderr = &log
	err = pipeline.Start()
	if err != nil {
		return err
	}
	delays, err := timeCommits(ctx, s, orders)
	err = errors.Join(err, pipeline.Process.Signal(syscall.SIGTERM), pipeline.Wait(), retire("latency"))
	if err != nil {
		return fmt.Errorf("%w\n%s", err, &log)
	}
	slices.Sort(delays)
	at := func(quantile float64) time.Duration {
		return delays[int(quantile*float64(len(delays)-1))].Round(time.Millisecond)
	}
	fmt.Printf("\n%s, of %d commits at %d a second and --interval %v: %v at the median, %v at p99, %v at most\n",
		latencyName, len(delays), commitsPerSecond, latencyInterval, at(0.5), at(0.99), at(1))
	return nil
}

// timeCommits counts from when each transaction was due, so a writer that is held up adds to the delays.
func timeCommits(ctx context.Context, s *servers, orders int) (delays []time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	writer, err := pgconn.Connect(ctx, s.postgres)
	if err != nil {
		return nil, err
	}
	defer writer.Close(ctx)
	reader, err := pgconn.Connect(ctx, s.reports)
	if err != nil {
		return nil, err
	}
	defer reader.Close(ctx)
	commit := func(i int) error {
		return writer.Exec(ctx, fmt.Sprint("UPDATE orders SET amount = amount + 1 WHERE id = ", i*7919%orders)).Close()
	}
	// The first commit only waits for the pipeline to start.
	seen, err := 0, commit(0)
	for err == nil && seen == 0 {
		seen, err = commitsSeen(ctx, reader)
	}
	if err != nil {
		return nil, err
	}
	start, written := time.Now(), make(chan error, 1)
	due := func(i int) time.Time { return start.Add(time.Duration(i) * time.Second / commitsPerSecond) }
	go func() {
		var err error
		for i := 1; i <= latencyCommits && err == nil; i++ {
			time.Sleep(time.Until(due(i)))
			err = commit(i)
		}
		written <- err
	}()
	for err == nil && len(delays) < latencyCommits {
		seen, err = commitsSeen(ctx, reader)
		for len(delays) < seen-1 {
			delays = append(delays, time.Since(due(len(delays)+1)))
		}
	}
	if err == nil && len(delays) != latencyCommits {
		err = fmt.Errorf("the report has %d commits, and not %d", len(delays), latencyCommits)
	}
	return delays, errors.Join(err, <-written)
}

func commitsSeen(ctx context.Context, reader *pgconn.PgConn) (int, error) {
	time.Sleep(time.Millisecond)
	result := reader.ExecParams(ctx, "SELECT sum(total) FROM revenue", nil, nil, nil, nil).Read()
	if result.Err != nil {
		return 0, result.Err
	}
	return strconv.Atoi(string(result.Rows[0][0]))
}
