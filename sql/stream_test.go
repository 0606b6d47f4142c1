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
	"github.com/streamd/streamd/stream/engine"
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
func (p *pipeline) run(script, input string, until engine.Until) (string, error) {
	p.runs++
	p.write(fmt.Sprintf("in/%d.jsonl", p.runs), input)
	program := engine.Program{Text: p.tables + script, Declare: func(pipeline *stream.Pipeline, text string) error {
		return sql.Compile(pipeline, config(p.dir), "pipeline.sql", text)
	}}
	err := engine.Run(p.Context(), local(1+p.runs%3), program, engine.Options{Checkpoint: p.checkpoint(), Until: until, Log: slog.New(slog.DiscardHandler)})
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
	for _, t := range engine.OwnTables(p.checkpoint()) {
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
				until := engine.CaughtUp
				if input == nil {
					until = engine.Drained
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

func TestSecretsStayOutOfTheCheckpoint(t *testing.T) {
	p := newPipeline(t)
	const script = `INSERT INTO sink SELECT count(*) FILTER (WHERE city <> '${SECRET}') AS n, sum(CAST(city || '${SECRET}' AS INT)) AS s
		FROM STREAM trips JOIN riders ON rider = name AND plan <> '${SECRET}' GROUP BY md5(rider || '${SECRET}')`
	if rows, err := p.run(script, `{"rider":"ana"}`+"\n"+`{"rider":"bo","city":"Oslo"}`+"\n", engine.CaughtUp); err != nil || rows == "" {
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
