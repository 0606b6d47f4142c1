package sql_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/stream"
)

// pipeline is a folder with the input, output and checkpoint of a stream over the tables of testdata/data.
type pipeline struct {
	*testing.T
	dir, tables string
	runs        int
	seen        []string // output files
}

func newPipeline(t *testing.T) *pipeline {
	p := &pipeline{T: t, dir: t.TempDir()}
	p.tables = strings.ReplaceAll(strings.Replace(read(t, "testdata/data/tables.sql"), "trips.jsonl", "in", 1), "\n", " ") + `
		CREATE TABLE sink USING json OPTIONS (path 'out/sink'); CREATE TABLE other USING json OPTIONS (path 'out/other');
		CREATE TABLE early USING json OPTIONS (path 'out/early', mode 'update');
		CREATE TABLE whole USING json OPTIONS (path 'out/whole', mode 'complete'); ` +
		`CREATE TABLE patient USING json OPTIONS (path 'out/patient', lateness '1 minute'); ` +
		`CREATE VIEW timed AS SELECT * FROM STREAM trips WATERMARK at DELAY OF INTERVAL 5 SECONDS;` + "\n"
	p.write("riders.csv", read(t, "testdata/data/riders.csv"))
	return p
}

func (p *pipeline) write(name, text string) {
	path := filepath.Join(p.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)); err != nil {
		p.Fatal(err)
	}
}

// run adds a file of input and starts the pipeline afresh, with another number of
// partitions. It returns the rows that were written, sorted, or the error.
func (p *pipeline) run(script, input string, until stream.Until) (string, error) {
	p.runs++
	p.write(fmt.Sprintf("in/%d.jsonl", p.runs), input)
	program := stream.Program{Text: p.tables + script, Declare: func(pipeline *stream.Pipeline, text string) error {
		return sql.Compile(pipeline, config(p.dir), "pipeline.sql", text)
	}}
	err := stream.Run(p.Context(), local(1+p.runs%3), program, stream.Options{Checkpoint: p.checkpoint(), Until: until, Log: slog.New(slog.DiscardHandler)})
	var rows []string
	files, _ := filepath.Glob(filepath.Join(p.dir, "out/*/*.jsonl"))
	for _, file := range files {
		if !slices.Contains(p.seen, file) {
			p.seen, rows = append(p.seen, file), slices.AppendSeq(rows, strings.Lines(read(p, file)))
		}
	}
	slices.Sort(rows)
	return strings.Join(rows, ""), err
}

func local(partitions int) *rdd.Context { return rdd.OnDriver(rdd.Local().Driver(), partitions) }

func (p *pipeline) checkpoint() storage.Store { return storage.Dir(filepath.Join(p.dir, "checkpoint")) }

func (p *pipeline) rejected() string {
	s := sql.NewSession(rdd.Local(), config(p.dir))
	for _, t := range stream.OwnTables(p.checkpoint()) {
		s.Register(t.Name, t.Columns, t.Source)
	}
	return run(p, s, "SELECT get_json_object(record, '$.id') AS rejected, reason, message FROM streamd.rejected ORDER BY 1")
}

func TestStreams(t *testing.T) {
	trips := slices.Collect(strings.Lines(read(t, "testdata/data/trips.jsonl")))
	golden(t, "testdata/stream/*.sql", func(t *testing.T) func(string) string {
		return func(script string) (out string) {
			p := newPipeline(t)
			for i, input := range [][]string{trips[:2], trips[2:5], trips[5:], nil} {
				until := stream.CaughtUp
				if input == nil {
					until = stream.Drained
				}
				rows, err := p.run(script, strings.Join(input, ""), until)
				if err != nil {
					return fmt.Sprintf("%serror: %v\n", out, err)
				}
				out += fmt.Sprintf("-- run %d\n%s", i+1, rows)
			}
			return out + p.rejected()
		}
	})
}

func TestEditsThatKeepState(t *testing.T) {
	const (
		before = `INSERT INTO sink SELECT city, rider, min(stops) AS lo, max(stops) AS hi FROM STREAM trips GROUP BY city, rider`
		first  = `{"city":"Oslo","rider":"ana","stops":2}` + "\n" + `{"city":"Oslo","rider":"ana","stops":9}` + "\n"
		second = `{"city":"Oslo","rider":"ana","stops":5,"km":1}` + "\n"
		kept   = `{"lo":2,"hi":9}` + "\n"
	)
	for name, c := range map[string]struct{ after, want string }{
		"reordered": {`INSERT INTO sink SELECT lo, hi FROM (SELECT MAX(T.stops) hi, min(stops) lo FROM STREAM Trips t GROUP BY rider, city)`, kept},
		"filtered":  {`INSERT INTO sink SELECT min(stops) lo, max(stops) hi FROM STREAM trips WHERE km > 0 GROUP BY city, rider`, kept},
		"through a view": {`CREATE VIEW v AS SELECT city AS a, rider AS b, stops AS c FROM STREAM trips;
			INSERT INTO sink SELECT min(c) lo, max(c) hi FROM v GROUP BY a, b`, kept},
		"a second sink": {`CREATE VIEW v AS SELECT min(stops) lo, max(stops) hi FROM STREAM trips GROUP BY city, rider;
			INSERT INTO other SELECT hi FROM v; INSERT INTO sink SELECT * FROM v`, `{"hi":9}` + "\n" + kept},
		"other keys":       {`INSERT INTO sink SELECT min(stops) lo, max(stops) hi FROM STREAM trips GROUP BY city`, ""},
		"another argument": {`INSERT INTO sink SELECT min(stops) lo, max(stops + 1) hi FROM STREAM trips GROUP BY city, rider`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPipeline(t)
			if _, err := p.run(before, first, stream.CaughtUp); err != nil {
				t.Fatal(err)
			}
			if got, err := p.run(c.after, second, stream.CaughtUp); got != c.want || (err != nil) != (c.want == "") {
				t.Errorf("got %q and error %v; want %q, or an error if that is empty", got, err, c.want)
			}
		})
	}
}

func TestSecretsStayOutOfTheCheckpoint(t *testing.T) {
	p := newPipeline(t)
	const script = `INSERT INTO sink SELECT count(*) FILTER (WHERE city <> '${SECRET}') AS n, sum(CAST(city || '${SECRET}' AS INT)) AS s
		FROM STREAM trips JOIN riders ON rider = name AND plan <> '${SECRET}' GROUP BY md5(rider || '${SECRET}')`
	if rows, err := p.run(script, `{"rider":"ana"}`+"\n"+`{"rider":"bo","city":"Oslo"}`+"\n", stream.CaughtUp); err != nil || rows == "" {
		t.Fatal(rows, err)
	}
	err := filepath.WalkDir(filepath.Join(p.dir, "checkpoint"), func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(path+read(t, path), secret) {
			t.Errorf("%s holds the secret", path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
