// Connectors times each source, sink and format through the streamd binary, beside
// the tool that one would otherwise use, and prints a Markdown table. run.sh starts it.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

var (
	binary = pflag.String("streamd", "streamd", "the binary to time")
	rows   = pflag.Int("rows", 2_000_000, "rows in each case; those of PostgreSQL have a quarter")
	runs   = pflag.Int("runs", 2, "runs of each case, of which the quickest counts")
	only   = pflag.String("only", "", "run the cases that match this regular expression")
)

func main() {
	pflag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "connectors:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	*binary, err = filepath.Abs(*binary)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "streamd-connectors-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.Chdir(dir); err != nil {
		return err
	}
	s, err := connect(context.Background())
	if err != nil {
		return err
	}
	if _, err := duckdb(generate())(); err != nil {
		return err
	}
	fmt.Println("| Case | Rows/s | CPU per row | Reference | Its rows/s | Its CPU per row | Speed against it |\n|---|---|---|---|---|---|---|")
	for _, c := range cases(s) {
		if wanted.MatchString(c.name) {
			if err := c.report(); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	if wanted.MatchString(latencyName) {
		return reportLatency(context.Background(), s)
	}
	return nil
}

// cost is the time that a client took, without its server's CPU.
type cost struct {
	wall, cpu time.Duration
	output    string
}

type trial func() (cost, error)

type benchCase struct {
	name      string
	rows      int
	prepare   func() error // before each run, untimed; may be nil
	ours      trial
	reference string
	theirs    trial // nil if there is no reference
	// count returns how many rows a run has read or written, given what it printed.
	count func(output string) (string, error)
}

func (c benchCase) best(t trial) (best cost, err error) {
	for range *runs {
		if c.prepare != nil {
			if err := c.prepare(); err != nil {
				return best, err
			}
		}
		got, err := t()
		if err != nil {
			return best, err
		}
		if count, err := c.count(got.output); err != nil || count != fmt.Sprint(c.rows) {
			return best, errors.Join(err, fmt.Errorf("%.100s rows went through, and not %d", count, c.rows))
		}
		if best.wall == 0 || got.wall < best.wall {
			best = got
		}
	}
	return best, nil
}

func (c benchCase) report() error {
	cells := func(of cost) string {
		return fmt.Sprintf("%.2f M | %d ns", float64(c.rows)/of.wall.Seconds()/1e6, of.cpu.Nanoseconds()/int64(c.rows))
	}
	ours, err := c.best(c.ours)
	if err != nil {
		return err
	}
	comparison := "| | |"
	if c.theirs != nil {
		theirs, err := c.best(c.theirs)
		if err != nil {
			return fmt.Errorf("%s: %w", c.reference, err)
		}
		comparison = fmt.Sprintf("%s | %s | %.1f×", c.reference, cells(theirs), theirs.wall.Seconds()/ours.wall.Seconds())
	}
	fmt.Printf("| %s | %s | %s |\n", c.name, cells(ours), comparison)
	return nil
}

// command times a whole process.
func command(name string, args ...string) trial {
	return func() (cost, error) {
		var log bytes.Buffer
		cmd := exec.Command(name, args...)
		cmd.Stderr = &log
		start := time.Now()
		output, err := cmd.Output()
		if err != nil {
			return cost{}, fmt.Errorf("%s: %w\n%s", name, err, &log)
		}
		return cost{time.Since(start), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), strings.TrimSpace(string(output))}, nil
	}
}

// duckdb times only the statement, and not the start of Python.
func duckdb(statement string) trial {
	return func() (cost, error) {
		c, err := command("python3", "-c", `import duckdb, sys, time
db = duckdb.connect(config={"autoinstall_known_extensions": False})
db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
wall, cpu = time.perf_counter_ns(), time.process_time_ns()
first = db.execute(sys.argv[1]).fetchall()[0][0]
print(time.perf_counter_ns() - wall, time.process_time_ns() - cpu, first)`, statement)()
		if err == nil {
			_, err = fmt.Sscan(c.output, &c.wall, &c.cpu, &c.output)
		}
		return c, err
	}
}

// query times a batch query, whose first column is its count of rows.
func query(text string) trial {
	return func() (cost, error) {
		c, err := command(*binary, "sql", "--format", "csv", "-e", text)()
		_, row, _ := strings.Cut(c.output, "\n")
		c.output, _, _ = strings.Cut(row, ",")
		return c, err
	}
}

// pipeline times a copy from one table to another, with a new checkpoint. Any tables in before are copied first,
// untimed and with the same checkpoint, so that the timed run is an edit of the pipeline.
func pipeline(from, to string, before ...string) trial {
	return func() (last cost, err error) {
		from := slices.Concat(before, []string{from})
		err = os.RemoveAll("job.checkpoint")
		for i := 0; i < len(from) && err == nil; i++ {
			text := fmt.Sprintf("CREATE TABLE t %s; CREATE TABLE sink USING %s; INSERT INTO sink SELECT * FROM STREAM t;", from[i], to)
			err = os.WriteFile("job.sql", []byte(text), 0o666)
			if err == nil {
				last, err = command(*binary, "run", "job.sql", "--once")()
			}
		}
		return last, err
	}
}
