package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/connectors/console"
	"github.com/streamd/streamd/internal/format/render"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/engine"
)

// script is some SQL to run. An empty File ends the session.
type script struct{ File, Text string }

// A prompter is the driver's side of a SQL session.
type prompter interface {
	// next returns the next script, and the context to run it in.
	next(ctx context.Context, session *sql.Session) (context.Context, script, error)
	// done takes its outcome, and returns an error if that ends the session.
	done(err error) error
}

// queries is the input and the output format of a SQL session. Only the driver has it.
type queries struct {
	prompter
	format string
	vars   setFlag
}

func (q *queries) lookup(name string) (string, bool) { return q.vars.lookup(name) }

func defineFormat(flags *pflag.FlagSet) *string {
	format := render.Formats[0]
	flags.Func("format", "how to print results: `"+strings.Join(render.Formats, "|")+"` (default "+format+")", func(text string) error {
		format = text
		if !slices.Contains(render.Formats, text) {
			return errors.New("it must be one of " + strings.Join(render.Formats, ", "))
		}
		return nil
	})
	return &format
}

func (a *app) sqlCommand(flags *pflag.FlagSet) action {
	text := flags.StringP("execute", "e", "", "the SQL `text` to run")
	file := flags.StringP("file", "f", "", "the `file` of SQL to run")
	format := defineFormat(flags)
	checkpoint := flags.String("checkpoint", "", "a pipeline's checkpoint `folder`, to read its rejected records, batches and state as tables")
	vars := defineSettings(flags)
	cluster := defineCluster(flags)

	return func(ctx context.Context, _ []string) (err error) {
		if flags.Changed("execute") && flags.Changed("file") {
			return usagef("sql takes -e or -f, not both")
		} else if err := cluster.check(); err != nil {
			return err
		}
		s := spec{Queries: true}
		s.Dir, err = os.Getwd()
		if err == nil && *checkpoint != "" {
			s.Checkpoint, err = absolute(*checkpoint)
		}
		if err != nil {
			return err
		}
		only := script{"-e", *text}
		switch {
		case flags.Changed("file"):
			only.File = *file
			only.Text, err = readScriptFile(*file)
		case !flags.Changed("execute") && !isTerminal(os.Stdin):
			only.File = "stdin"
			only.Text, err = readScript(only.File, os.Stdin)
		}
		if err != nil {
			return err
		}
		if !flags.Changed("verbose") && !cluster.open() {
			a.setLog(slog.LevelWarn)
		}
		return a.driveOne(ctx, cluster, s, func(rc *rdd.Context) error {
			q := &queries{&single{script: only}, *format, vars}
			if only.File == "-e" && !flags.Changed("execute") {
				shell := a.newShell(rc)
				defer shell.close()
				ctx, q.prompter = context.WithoutCancel(ctx), shell
			} else {
				defer a.showTasks(rc)()
			}
			return a.runQueries(ctx, rc, s, q)
		})
	}
}

// single is a prompter that gives one script.
type single struct{ script }

func (s *single) next(ctx context.Context, _ *sql.Session) (context.Context, script, error) {
	only := s.script
	s.script = script{}
	return ctx, only, nil
}

func (*single) done(err error) error { return err }

// runQueries is the job function of a SQL session. On a worker, q is nil.
func (a *app) runQueries(ctx context.Context, rc *rdd.Context, s spec, q *queries) error {
	config := sql.Config{Connectors: a.connectors, Dir: s.Dir, Stdout: io.Discard}
	config.Lookup = func(name string) (string, bool) {
		value, set, _ := rdd.Setting(rc, name, q.lookup) // the next action reports a failure
		return value, set
	}
	format := "json"
	if q != nil {
		config.Stdout, format = a.stdout, q.format
	}
	session := sql.NewSession(rc, config)
	defer session.Close()
	if err := a.registerCheckpoint(ctx, session, s, config.Lookup); err != nil {
		return err
	}
	for {
		running := ctx
		next, err := rdd.Outside(rc, func() (next script, err error) {
			running, next, err = q.next(ctx, session)
			return next, err
		})
		if err != nil || next.File == "" {
			return err
		}
		if err := a.runScript(running, rc, session, next, format); q != nil {
			err = q.done(err)
			if err != nil {
				return err
			}
		}
	}
}

func register(session *sql.Session, tables []engine.OwnTable) {
	for _, t := range tables {
		session.Register(t.Name, t.Columns, t.Source)
	}
}

func (a *app) registerCheckpoint(ctx context.Context, session *sql.Session, s spec, vars func(string) (string, bool)) error {
	if s.Checkpoint == "" {
		return nil
	}
	store, err := storage.Open(s.Checkpoint)
	if err != nil {
		return err
	}
	register(session, engine.OwnTables(store))
	s, err = a.checkpointSpec(s.Checkpoint)
	if err != nil {
		return err
	}
	tables, err := engine.StateTables(ctx, a.program(s, sql.Config{Connectors: a.connectors, Offline: true}), engine.Options{Checkpoint: store, Vars: vars})
	register(session, tables)
	if err != nil {
		a.log.Warn("the state cannot be read as tables", "error", err)
	}
	return nil
}

func (a *app) runScript(ctx context.Context, rc *rdd.Context, session *sql.Session, s script, format string) error {
	out := io.Discard
	if rc.Driver() != nil {
		out = a.stdout
	}
	for result, err := range session.Run(ctx, s.File, s.Text) {
		if err == nil && result.Follow != nil {
			_, err = rdd.Outside(rc, func() (bool, error) { return true, a.followQuery(ctx, result, format) })
		} else if err == nil {
			err = printResult(out, format, result)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func printResult(w io.Writer, format string, result *sql.Result) error {
	printer, err := render.New(w, format, result.Schema)
	if result.Plan && format == "table" {
		printer = drawing{printer, w}
	}
	if err != nil {
		return err
	}
	for rows, err := range result.Batches() {
		if err == nil {
			err = printer.Write(rows)
		}
		if err != nil {
			return err
		}
	}
	return printer.Close()
}

// drawing prints a plan as it is.
type drawing struct {
	render.Printer
	w io.Writer
}

func (d drawing) Write(b *record.Batch) error {
	_, err := fmt.Fprintln(d.w, printable(string(b.Columns[0].Data)))
	return err
}

func (drawing) Close() error { return nil }

// followQuery runs a query on a stream in this process, until ctx ends. Nothing of it is kept.
func (a *app) followQuery(ctx context.Context, result *sql.Result, format string) error {
	folder, err := os.MkdirTemp("", "streamd-follow-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	sink, err := console.Connector.Sink(table.Spec{Options: table.Options{"format": format}, Stdout: a.stdout})
	if err != nil {
		return err
	}
	rc := rdd.Local()
	defer rc.Close()
	program := engine.Program{Declare: func(p *stream.Pipeline, _ string) error { return result.Follow(p, sink) }}
	return engine.Run(context.WithoutCancel(ctx), rc, program, engine.Options{Checkpoint: storage.Dir(folder), Interval: 250 * time.Millisecond, Stop: ctx.Done()})
}
