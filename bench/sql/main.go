// Sql times batch queries on streamd, Spark SQL and DuckDB, from Parquet files and from each
// engine's cache, and checks that their results agree. Run it from the repository's root:
//
//	go run ./bench/sql
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/bench/peer"
)

var (
	suiteName = pflag.String("suite", "orders", "orders, tpch or tpcds")
	scale     = pflag.Float64("scale", 1, "of tpch and tpcds")
	only      = pflag.StringSlice("only", nil, "run just the queries with these names")
	rows      = pflag.Int("rows", 10_000_000, "of the table orders")
	seed      = pflag.Int("seed", 1, "of the data")
	names     = pflag.StringSlice("engines", []string{"streamd", "spark", "duckdb"}, "the engines to run; the others are compared with the first")
	runs      = pflag.Int("runs", 3, "runs of each query, of which the fastest is reported")
	own       = pflag.StringArray("query", nil, "run this `SQL` in place of the usual queries")
	profile   = pflag.String("cpu-profile", "", "write streamd's CPU profile to this file")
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
	start func(ctx context.Context) (engine, error)
	dialect
}{"streamd": {startStreamd, streamdDialect}, "spark": {startSpark, sparkDialect}, "duckdb": {startDuckDB, duckDialect}}

// A suite is some queries, and the folder that has a Parquet file for each of their tables.
type suite struct {
	title, dir string
	tables     []string
	queries    []query
	cached     bool // the queries run again on cached tables
}

func (s suite) forTables(format string) (statements []string) {
	for _, table := range s.tables {
		statements = append(statements, fmt.Sprintf(format, table, path(s.dir, table)))
	}
	return statements
}

type query struct{ name, text string }

func main() {
	pflag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := compare(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func chooseSuite(ctx context.Context, scratch string) (s suite, err error) {
	switch *suiteName {
	case "orders":
		s, err = ordersSuite(ctx, scratch)
	case "tpch", "tpcds":
		s, err = tpcSuite(ctx, *suiteName, *scale)
	default:
		err = fmt.Errorf("--suite takes orders, tpch or tpcds, not %q", *suiteName)
	}
	if len(*only)+len(*own) > 0 {
		s.queries = slices.DeleteFunc(s.queries, func(q query) bool { return !slices.Contains(*only, q.name) })
	}
	for i, text := range *own {
		s.queries = append(s.queries, query{fmt.Sprint("query ", i+1), text})
	}
	return s, err
}

func compare(ctx context.Context) error {
	if len(*names) == 0 || slices.ContainsFunc(*names, func(name string) bool { return engines[name].start == nil }) {
		return fmt.Errorf("--engines takes streamd, spark and duckdb, not %q", *names)
	}
	scratch, err := os.MkdirTemp("", "streamd-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	s, err := chooseSuite(ctx, scratch)
	if err != nil {
		return err
	}
	stopProfile, err := peer.Profile(*profile)
	if err != nil {
		return err
	}
	defer stopProfile()
	results := make([][]outcome, len(*names))
	for i, name := range *names {
		began := time.Now()
		results[i], err = measure(ctx, name, s)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		fmt.Fprintln(os.Stderr, name, "took", time.Since(began).Round(time.Second))
	}
	differences := report(s.title, results)
	if differences > 0 {
		return fmt.Errorf("%d results differ", differences)
	}
	return nil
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
func measure(ctx context.Context, name string, s suite) ([]outcome, error) {
	kind := engines[name]
	e, err := kind.start(ctx)
	if err != nil {
		return nil, err
	}
	defer e.close()
	if _, err := runAll(ctx, e, slices.Concat(kind.settings, s.forTables(kind.declare))); err != nil {
		return nil, err
	}
	if !s.cached {
		return fastest(ctx, e, kind.tunings, s.queries, "")
	}
	cold, err := fastest(ctx, e, kind.tunings, s.queries, ", cold")
	if err != nil {
		return nil, err
	}
	caching, err := runAll(ctx, e, s.forTables(kind.cache))
	if err != nil {
		return nil, err
	}
	caching.label = "caching the tables, once"
	cached, err := fastest(ctx, e, kind.tunings, s.queries, ", cached")
	return slices.Concat(cold, []outcome{caching}, cached), err
}

// fastest returns each query's fastest run. It runs all the queries in each round, so that one round warms a JVM for the next.
func fastest(ctx context.Context, e engine, tunings [][]string, queries []query, suffix string) ([]outcome, error) {
	best := make([]outcome, len(queries))
	for round := range max(1, *runs) * max(1, len(tunings)) {
		if tunings != nil {
			if _, err := runAll(ctx, e, tunings[round%len(tunings)]); err != nil {
				return nil, err
			}
		}
		for i, q := range queries {
			o, err := e.run(ctx, q.text)
			o.label = q.name + suffix
			switch {
			case err != nil:
				return nil, fmt.Errorf("%s: %w", o.label, err)
			case round > 0 && difference(o, best[i]) != "":
				return nil, fmt.Errorf("%s differs between runs: %s", o.label, difference(o, best[i]))
			case round == 0 || o.wall < best[i].wall:
				best[i] = o
			}
		}
	}
	return best, nil
}
