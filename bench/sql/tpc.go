package main

import (
	"archive/zip"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The queries of TPC-H and TPC-DS are read from Spark's jar of tests, so that they are in Spark's words and not ours.
const (
	sparkTests    = "org.apache.spark:spark-sql_2.13:4.0.0:jar:tests"
	sparkTestsJar = "spark-sql_2.13-4.0.0-tests.jar"
	downloads     = ".cache/bench"
)

// tpcSuite generates the tables of tpch or tpcds, unless an earlier run has.
func tpcSuite(ctx context.Context, name string, scale float64) (s suite, err error) {
	s.title = fmt.Sprint(name, " at scale ", scale)
	s.dir, err = filepath.Abs(filepath.Join(downloads, fmt.Sprint(name, "-", scale)))
	if err != nil {
		return s, err
	}
	err = unlessExists(ctx, s.dir, "tpcgen-cli", name, "parquet", "-s", fmt.Sprint(scale), "--output-dir", s.dir)
	if err != nil {
		return s, fmt.Errorf("generating the tables (pip install tpcgen-cli): %w", err)
	}
	files, err := fs.Glob(os.DirFS(s.dir), "*.parquet")
	if err != nil {
		return s, err
	}
	for _, file := range files {
		s.tables = append(s.tables, strings.TrimSuffix(file, ".parquet"))
	}
	s.tables = slices.DeleteFunc(s.tables, func(table string) bool { return table == "dbgen_version" })
	s.queries, err = tpcQueries(ctx, name)
	if err == nil && name == "tpcds" {
		err = breakTies(ctx, s)
	}
	return s, err
}

var (
	finalLimit = regexp.MustCompile(`(?i)(\sLIMIT\s+\d+)?[\s;]*$`)
	innermost  = regexp.MustCompile(`\([^()]*\)`)
	orderBy    = regexp.MustCompile(`(?i)ORDER\s+BY`)
)

// breakTies adds each column to the ORDER BY of each query. Several leave the order of their rows
// open, and with it which rows their LIMIT keeps, so that right answers would differ.
func breakTies(ctx context.Context, s suite) error {
	duck, err := startDuckDB(ctx)
	if err != nil {
		return err
	}
	defer duck.close()
	if _, err := runAll(ctx, duck, s.forTables(duckDialect.declare)); err != nil {
		return err
	}
	for i, q := range s.queries {
		end := finalLimit.FindStringIndex(q.text)[0]
		body, keyword := q.text[:end], " ORDER BY "
		columns, err := duck.run(ctx, "SELECT row_number() OVER () FROM (DESCRIBE "+body+")")
		if err != nil {
			return fmt.Errorf("%s: %w", q.name, err)
		}
		outer := body
		for innermost.MatchString(outer) {
			outer = innermost.ReplaceAllString(outer, " ")
		}
		if orderBy.MatchString(outer) {
			keyword = ", "
		}
		s.queries[i].text = body + keyword + strings.Join(columns.values, ", ") + q.text[end:]
	}
	return nil
}

func unlessExists(ctx context.Context, path string, command ...string) error {
	_, err := os.Stat(path)
	if err == nil {
		return nil
	}
	output, err := exec.CommandContext(ctx, command[0], command[1:]...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", command[0], err, output)
	}
	return nil
}

var (
	comment = regexp.MustCompile(`--.*`)
	// The generator follows a later version of TPC-DS, which renamed one column.
	asGenerated = regexp.MustCompile(`\bc_last_review_date\b`)
)

func tpcQueries(ctx context.Context, folder string) (queries []query, err error) {
	path := filepath.Join(downloads, sparkTestsJar)
	err = unlessExists(ctx, path, "mvn", "--batch-mode", "--quiet", "dependency:copy", "-Dartifact="+sparkTests, "-DoutputDirectory="+downloads)
	if err != nil {
		return nil, err
	}
	jar, err := zip.OpenReader(path)
	if err != nil {
		return nil, err
	}
	defer jar.Close()
	files, err := fs.Glob(jar, folder+"/q*.sql")
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		text, err := fs.ReadFile(jar, file)
		if err != nil {
			return nil, err
		}
		statement := comment.ReplaceAllString(string(text), "")
		statement = asGenerated.ReplaceAllString(statement, "c_last_review_date_sk")
		queries = append(queries, query{strings.TrimSuffix(filepath.Base(file), ".sql"), statement})
	}
	number := func(q query) int {
		n, _ := strconv.Atoi(strings.Trim(q.name, "qab"))
		return n
	}
	slices.SortStableFunc(queries, func(a, b query) int { return number(a) - number(b) })
	return queries, nil
}
