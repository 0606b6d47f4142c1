package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/connectors/console"
	"github.com/streamd/streamd/connectors/discard"
	"github.com/streamd/streamd/connectors/files"
	"github.com/streamd/streamd/connectors/http"
	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/connectors/postgres"
	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream"
)

var connectors = []table.Connector{kafka.Connector, files.JSON, files.CSV, files.Parquet, files.Text, postgres.Connector, http.Connector, console.Connector, discard.Connector}

// spec is what the driver sends its workers: all that they need to build its graph.
type spec struct {
	Job        string // the name of a Go job, or else:
	File, Text string // SQL
	Dir        string // the driver's working folder
	Checkpoint string // an absolute path, or s3://…
	Partitions int
	DryRun     bool
	Settings   Settings // of a batch job
}

var specs = codec.Must[spec]()

// resolve finds the pipeline that an operand names, and its default checkpoint folder.
func (a *app) resolve(operand string) (s spec, err error) {
	if s.Dir, err = os.Getwd(); err != nil {
		return s, err
	}
	s.Checkpoint = strings.TrimSuffix(operand, ".sql") + ".checkpoint"
	if slices.Contains(a.jobNames(), operand) {
		s.Job = operand
		return s, nil
	}
	text, err := os.ReadFile(operand)
	if os.IsNotExist(err) && filepath.Ext(operand) == "" {
		return s, fmt.Errorf("%q is neither a file nor a job in this binary%s", operand, suggest.Hint(operand, a.jobNames()))
	}
	s.File, s.Text = operand, string(text)
	return s, err
}

func (a *app) jobNames() (names []string) {
	for _, j := range a.jobs {
		names = append(names, j.Name)
	}
	return names
}

// runPipeline is the job function: the driver and every worker call it.
func (a *app) runPipeline(ctx context.Context, rc *rdd.Context, s spec, options stream.Options) error {
	stdout := a.stdout
	if rc.Driver() == nil {
		stdout = io.Discard
	}
	store, err := storage.Open(s.Checkpoint)
	if err == nil && rc.Driver() != nil {
		err = storage.Check(ctx, store)
	}
	if err != nil {
		return err
	}
	options.Checkpoint, options.Log = store, a.log
	if s.DryRun {
		options.Redirect = func(string) stream.Sink { return console.Sink(stdout) }
	}
	program := stream.Program{Text: s.Text, Declare: func(p *stream.Pipeline, text string) error {
		if text == "" && s.Job != "" {
			return a.jobs[slices.Index(a.jobNames(), s.Job)].Declare(p)
		}
		return sql.Compile(p, sql.Config{Connectors: connectors, Lookup: p.Var, Dir: s.Dir, Stdout: stdout}, s.File, text)
	}}
	return stream.Run(ctx, rc, program, options)
}

// settings is the values of --set, in front of the environment.
type settings map[string]string

func (s settings) Set(assignment string) error {
	name, value, ok := strings.Cut(assignment, "=")
	if !ok || name == "" {
		return errors.New("it must be NAME=VALUE")
	}
	s[name] = value
	return nil
}

func (settings) String() string { return "" }
func (settings) Type() string   { return "NAME=VALUE" }

func (s settings) lookup(name string) (string, bool) {
	if value, ok := s[name]; ok {
		return value, true
	}
	return os.LookupEnv(name)
}

func defineSettings(flags *pflag.FlagSet) settings {
	s := settings{}
	flags.Var(s, "set", "fill ${NAME} in the SQL; otherwise the environment does")
	return s
}
