package sqltest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/engine"
)

// Runner runs tests.
type Runner struct {
	// Connectors are those that a pipeline may name. Only their names and options are used.
	Connectors []table.Connector
	// ReadScript returns the text of a SQL file.
	ReadScript func(path string) (string, error)
	// Rewrite has a difference recorded for [File.Rewritten], in place of failing the test.
	Rewrite bool
}

// run is a test that is under way. Each step that feeds the pipeline runs it from the checkpoint of the step before.
type run struct {
	Runner
	ctx      context.Context
	file     *File
	pipeline string // its path
	vars     map[string]string
	options  engine.Options
	now      time.Time
	tables   *tables
	started  bool

	rejections  int     // how many have been expected
	differences []error // which do not end the test
}

// startOfTests is what the clock shows until a test sets it. It is later than any event time, which would otherwise be refused as being in the future.
var startOfTests = time.Date(2100, time.January, 1, 0, 0, 0, 0, time.UTC)

// Run runs one of a file's tests, and returns all that is wrong.
func (runner Runner) Run(ctx context.Context, f *File, t Test) error {
	if !slices.ContainsFunc(t.steps, func(s *step) bool { return s.verb == "expect" || s.verb == "holds" }) {
		return errors.New(`this test checks nothing; add a line such as "expect TABLE"`)
	}
	scratch, err := os.MkdirTemp("", "streamd-test-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	name, _, _ := strings.Cut(filepath.Base(f.Path), ".")
	r := &run{
		Runner: runner, ctx: ctx, file: f, pipeline: filepath.Join(filepath.Dir(f.Path), name+".sql"),
		vars: map[string]string{}, now: startOfTests, tables: newTables(filepath.Join(scratch, "tables")),
	}
	r.options = engine.Options{
		Checkpoint: storage.Dir(filepath.Join(scratch, "checkpoint")), Until: engine.CaughtUp, KeepGoing: true,
		Now: func() time.Time { return r.now }, Log: slog.New(slog.DiscardHandler),
	}
	for _, s := range slices.Concat(f.setup, t.steps) {
		if err := r.take(s); err != nil {
			return errors.Join(append(r.differences, f.errorAt(s.line, "%w", err))...)
		}
	}
	unexpected, err := r.newRejections()
	for _, rejection := range unexpected {
		err = errors.Join(err, fmt.Errorf("%s: a record was rejected as %s, and no step \"expect rejected\" lists it: %s\n  %s",
			f.Path, rejection.Reason, rejection.Message, rejection.Record))
	}
	return errors.Join(append(r.differences, err)...)
}

type verb struct {
	take      func(*run, *step) error
	takesRows bool
	declares  bool // it must come before the pipeline starts
}

var verbs = map[string]verb{
	"pipeline":  {take: (*run).choosePipeline, declares: true},
	"set":       {take: (*run).set, declares: true},
	"columns":   {take: (*run).declareColumns, declares: true},
	"send":      {take: (*run).feed, takesRows: true},
	"delete":    {take: (*run).feed, takesRows: true},
	"clock":     {take: (*run).setClock},
	"advance":   {take: (*run).advance},
	"watermark": {take: (*run).raiseWatermark},
	"drain":     {take: (*run).drain},
	"expect":    {take: (*run).expect, takesRows: true},
	"holds":     {take: (*run).holds, takesRows: true},
}

func verbNames() []string { return append(slices.Sorted(maps.Keys(verbs)), "test") }

func (r *run) take(s *step) error {
	v := verbs[s.verb]
	if v.declares && r.started {
		return fmt.Errorf("%s must come before the steps that run the pipeline", s.verb)
	}
	return v.take(r, s)
}

// catchUp runs the pipeline until it has done all that it can.
func (r *run) catchUp() error {
	text, err := r.ReadScript(r.pipeline)
	if err != nil {
		return err
	}
	// A variable that only OPTIONS use need not be set, since the test replaces the tables.
	needed := syntax.QueryVariables(text)
	r.options.Vars = func(name string) (string, bool) {
		value, set := r.vars[name]
		return value, set || !slices.Contains(needed, name)
	}
	program := engine.Program{Text: text, Declare: func(p *engine.Pipeline, text string) error {
		return sql.Compile(p, sql.Config{Connectors: r.tables.standIns(r.Connectors), Lookup: p.Var}, r.pipeline, text)
	}}
	rc := rdd.Local()
	r.started = true
	return errors.Join(engine.Run(r.ctx, rc, program, r.options), rc.Close())
}

// start runs the pipeline if no step has yet, so that its tables are known.
func (r *run) start() error {
	if r.started {
		return nil
	}
	return r.catchUp()
}

func (r *run) choosePipeline(s *step) error {
	r.pipeline = filepath.Join(filepath.Dir(r.file.Path), s.argument)
	return nil
}

func (r *run) set(s *step) error {
	name, value, found := strings.Cut(s.argument, "=")
	if !found {
		return errors.New("set takes NAME=VALUE")
	}
	r.vars[strings.TrimSpace(name)] = strings.TrimSpace(value)
	return nil
}

func (r *run) declareColumns(s *step) error {
	statements, err := syntax.Parse("CREATE TABLE "+s.argument+" USING json", nil)
	if err != nil {
		return fmt.Errorf("columns takes a table and its columns, as in \"columns ads (id INT, PRIMARY KEY (id))\": %w", err)
	}
	declared := statements[0].(*syntax.CreateTable)
	r.tables.declared[strings.ToLower(declared.Name)] = declared
	return nil
}

func (r *run) feed(s *step) error {
	err := r.start()
	if err == nil {
		err = r.tables.feed(s.argument, s.rows, s.verb == "delete")
	}
	if err != nil {
		return err
	}
	return r.catchUp()
}

func timeOf(text string) (time.Time, error) {
	v := record.NewVector(record.Type{Kind: record.Timestamp})
	if err := v.AppendParsed([]byte(text)); err != nil {
		return time.Time{}, fmt.Errorf("%q is not a time such as 2026-01-31 12:00:00", text)
	}
	return time.UnixMicro(v.Ints[0]), nil
}

func (r *run) setClock(s *step) error {
	now, err := timeOf(s.argument)
	switch {
	case err != nil:
		return err
	case !r.started:
		r.now = now
		return nil
	case now.Before(r.now):
		return errors.New("the clock cannot go back; set it before the first step that runs the pipeline")
	}
	r.now = now
	return r.catchUp()
}

func (r *run) advance(s *step) error {
	length, err := time.ParseDuration(s.argument)
	if err != nil || length < 0 {
		return fmt.Errorf("%q is not a length of time such as 90s or 15m", s.argument)
	}
	r.now = r.now.Add(length)
	return r.catchUp()
}

func (r *run) raiseWatermark(s *step) (err error) {
	r.options.LeastWatermark, err = timeOf(s.argument)
	if err != nil {
		return err
	}
	return r.catchUp()
}

func (r *run) drain(*step) error {
	r.options.Until = engine.Drained
	return r.catchUp()
}
