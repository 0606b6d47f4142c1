// Sql times batch queries on streamd, Spark SQL and DuckDB, from Parquet files and from each
// engine's cache, and checks that their results agree. Run it from the repository's root:
//
//	go run ./bench/sql
package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/bench/peer"
)

var (
	rows    = pflag.Int("rows", 10_000_000, "rows of the largest table")
	seed    = pflag.Int("seed", 1, "of the data")
	names   = pflag.StringSlice("engines", []string{"streamd", "spark", "duckdb"}, "the engines to run; the others are compared with the first")
	runs    = pflag.Int("runs", 3, "runs of each query, of which the fastest is reported")
	own     = pflag.StringArray("query", nil, "run this `SQL` in place of the usual queries")
	profile = pflag.String("cpu-profile", "", "write streamd's CPU profile to this file")
)

type engine interface {
	run(ctx context.Context, statement string) (outcome, error)
	close()
}

type outcome struct {
	label     string
	wall, cpu time.Duration
	values    []string // row after row
	cached    int      // bytes, of all tables; 0 if the engine does not say
}

var engines = map[string]struct {
	start func(ctx context.Context, scratch string) (engine, error)
	dialect
}{"streamd": {startStreamd, streamdDialect}, "spark": {startSpark, sparkDialect}, "duckdb": {startDuckDB, duckDialect}}

func main() {
	if pflag.Parse(); len(*own) > 0 {
		queries = nil
	}
	for i, text := range *own {
		queries = append(queries, struct{ name, text string }{fmt.Sprint("query ", i+1), text})
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := compare(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func compare(ctx context.Context) error {
	if len(*names) == 0 || slices.ContainsFunc(*names, func(name string) bool { return engines[name].start == nil }) {
		return fmt.Errorf("--engines takes streamd, spark and duckdb, not %q", *names)
	}
	dir, err := os.MkdirTemp("", "streamd-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := writeTables(ctx, dir); err != nil {
		return fmt.Errorf("writing the tables with DuckDB (pip install duckdb): %w", err)
	}
	stopProfile, err := peer.Profile(*profile)
	if err != nil {
		return err
	}
	defer stopProfile()
	results := make([][]outcome, len(*names))
	for i, name := range *names {
		began := time.Now()
		if results[i], err = measure(ctx, name, dir); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		fmt.Fprintln(os.Stderr, name, "took", time.Since(began).Round(time.Second))
		for k, o := range results[i] {
			if want := results[0][k].values; !slices.EqualFunc(o.values, want, agree) {
				return fmt.Errorf("%s: %s gave %v, and %s gave %v", o.label, (*names)[0], want, name, o.values)
			}
		}
	}
	report(results)
	return nil
}

func writeTables(ctx context.Context, dir string) error {
	duck, err := startDuckDB(ctx, dir)
	if err != nil {
		return err
	}
	defer duck.close()
	_, err = runAll(ctx, duck, generate(dir, *rows, *seed))
	return err
}

// runAll returns the statements' total time, and the size of the cache after the last.
func runAll(ctx context.Context, e engine, statements []string) (total outcome, err error) {
	for _, statement := range statements {
		o, err := e.run(ctx, statement)
		if err != nil {
			return total, err
		}
		total.wall, total.cpu, total.cached = total.wall+o.wall, total.cpu+o.cpu, o.cached
	}
	return total, nil
}

// measure returns the outcomes of the queries on files, of caching the tables, and of the queries on those.
func measure(ctx context.Context, name, dir string) ([]outcome, error) {
	kind := engines[name]
	e, err := kind.start(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer e.close()
	forTables := func(format string) (statements []string) {
		for _, table := range tables {
			statements = append(statements, fmt.Sprintf(format, table, path(dir, table)))
		}
		return statements
	}
	if _, err := runAll(ctx, e, slices.Concat(kind.settings, forTables(kind.declare))); err != nil {
		return nil, err
	}
	cold, err := fastest(ctx, e, "cold")
	if err != nil {
		return nil, err
	}
	caching, err := runAll(ctx, e, forTables(kind.cache))
	if err != nil {
		return nil, err
	}
	caching.label = "caching the tables, once"
	cached, err := fastest(ctx, e, "cached")
	return slices.Concat(cold, []outcome{caching}, cached), err
}

// fastest goes round the queries, so that each round warms a JVM for the next.
func fastest(ctx context.Context, e engine, mode string) ([]outcome, error) {
	best := make([]outcome, len(queries))
	for round := range max(1, *runs) {
		for i, q := range queries {
			o, err := e.run(ctx, q.text)
			switch o.label = q.name + ", " + mode; {
			case err != nil:
				return nil, err
			case round > 0 && !slices.EqualFunc(o.values, best[i].values, agree):
				return nil, fmt.Errorf("%s gave %v, and then %v", o.label, best[i].values, o.values)
			case round == 0 || o.wall < best[i].wall:
				best[i] = o
			}
		}
	}
	return best, nil
}

// agree allows for doubles that were summed in another order. Integers and amounts of money must be exact.
func agree(a, b string) bool {
	x, errA := strconv.ParseFloat(a, 64)
	y, errB := strconv.ParseFloat(b, 64)
	_, fraction, _ := strings.Cut(a, ".")
	return a == b || errA == nil && errB == nil && (x == y || len(fraction) > 2 && math.Abs(x-y) <= 1e-9*math.Abs(x))
}

func report(results [][]outcome) {
	fmt.Printf("| %d rows | %s s | CPU s |", *rows, (*names)[0])
	for _, name := range (*names)[1:] {
		fmt.Printf(" %s s | CPU s | Times as long |", name)
	}
	fmt.Printf("\n|---|%s\n", strings.Repeat("--:|", 3*len(results)-1))
	for k, first := range results[0] {
		fmt.Printf("| %s | %.3f | %.3f |", first.label, first.wall.Seconds(), first.cpu.Seconds())
		for _, other := range results[1:] {
			o := other[k]
			fmt.Printf(" %.3f | %.3f | %.1f |", o.wall.Seconds(), o.cpu.Seconds(), o.wall.Seconds()/first.wall.Seconds())
		}
		fmt.Println()
	}
	for i, name := range *names {
		if size := results[i][len(results[i])-1].cached; size > 0 {
			fmt.Printf("\nThe cached tables take %.1f MB in %s.\n", float64(size)/1e6, name)
		}
	}
}
