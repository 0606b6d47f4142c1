// Spill runs batch queries on more data than their memory, and again with memory to spare. It prints their times and
// resident peaks, and fails if the two results of a query differ. Run it from the repository's root:
//
//	go run ./bench/spill
package main

import (
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

var (
	rows   = pflag.Int("rows", 5_800_000, "of the table; the default makes 830 MB of JSON")
	format = pflag.String("format", "json", "json or parquet")
	memory = pflag.String("memory", "256MiB", "the budget of the second run")
)

const generate = `INSERT INTO events SELECT id, id * 2654435761 %% 3000017, element_at(array('view', 'click', 'cart', 'buy'), int(id * 40503 %% 65537 %% 4) + 1),
	id * 69069 %% 100003 / 100, md5(string(id)), concat('https://example.com/p/', id * 1664525 %% 1000003) FROM range(%d)`

// Each query reads the table's long columns, and has its rows in one order.
var queries = []struct{ name, text string }{
	{"`GROUP BY`, a group for each row", "SELECT count(*), sum(n), max(u) FROM (SELECT count(*) AS n, max(url) AS u FROM events GROUP BY session)"},
	{"`GROUP BY` with `collect_list`", "SELECT count(*), sum(size(l)) FROM (SELECT collect_list(concat(url, session)) AS l FROM events GROUP BY user_id)"},
	{"`ORDER BY`, printing every row", "SELECT * FROM events ORDER BY session"},
	{"`ORDER BY` with four different keys", "SELECT * FROM events ORDER BY kind"},
	{"A self-join", "SELECT count(*), max(a.url), max(b.url), sum(b.id) FROM events a JOIN events b ON a.session = b.session"},
	{"A left join to four keys", "SELECT count(*), max(b.url), max(b.session) FROM (SELECT * FROM events WHERE id < 4) a LEFT JOIN events b ON a.kind = b.kind"},
	{"`OVER`, many partitions", over("PARTITION BY user_id ORDER BY id")},
	{"`OVER`, four partitions", over("PARTITION BY kind ORDER BY session")},
	{"`OVER`, one partition", over("ORDER BY session")},
}

func over(window string) string {
	return "SELECT max(total), max(previous), max(session) FROM (SELECT session, sum(id) OVER w AS total, lag(url) OVER w AS previous " +
		"FROM events WINDOW w AS (" + window + "))"
}

func main() {
	pflag.Parse()
	folder, err := os.MkdirTemp("", "streamd-bench-")
	if err == nil {
		err = compare(folder)
		_ = os.RemoveAll(folder) // it is temporary in any case
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func compare(folder string) error {
	if output, err := exec.Command("go", "build", "-o", folder, "./cmd/streamd").CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	if _, err := run(folder, fmt.Sprintf(generate, *rows)); err != nil {
		return err
	}
	fmt.Printf("| Query | Seconds in memory | Under %s | Times as long | Peak in memory, MiB | Under %[1]s |\n|---|--:|--:|--:|--:|--:|\n", *memory)
	for _, q := range queries {
		free, err := run(folder, q.text)
		if err != nil {
			return err
		}
		bound, err := run(folder, q.text, "--memory", *memory)
		if err != nil {
			return err
		} else if bound.checksum != free.checksum {
			return fmt.Errorf("%s gives other rows under --memory %s", q.text, *memory)
		}
		fmt.Printf("| %s | %.1f | %.1f | %.1f | %d | %d |\n", q.name, free.seconds, bound.seconds, bound.seconds/free.seconds, free.peak>>20, bound.peak>>20)
	}
	return nil
}

type outcome struct {
	seconds  float64
	peak     int64 // bytes
	checksum uint32
}

func run(folder, statement string, flags ...string) (o outcome, err error) {
	const table = "CREATE TABLE events (id BIGINT, user_id BIGINT, kind STRING, amount DOUBLE, session STRING, url STRING) USING %s OPTIONS (path 'events'); %s"
	arguments := []string{"sql", "--format", "csv", "-e", fmt.Sprintf(table, *format, statement)}
	cmd := exec.Command(filepath.Join(folder, "streamd"), append(arguments, flags...)...)
	output, began := crc32.NewIEEE(), time.Now()
	cmd.Dir, cmd.Stdout, cmd.Stderr = folder, output, os.Stderr
	if err := cmd.Run(); err != nil {
		return o, fmt.Errorf("%s: %w", statement, err)
	}
	const maxrssUnit = 1 << 10 // on Linux
	return outcome{time.Since(began).Seconds(), cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss * maxrssUnit, output.Sum32()}, nil
}
