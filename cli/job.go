package cli

import (
	"cmp"
	"context"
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
	"github.com/streamd/streamd/connectors/iceberg"
	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/connectors/postgres"
	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/internal/executable"
	"github.com/streamd/streamd/internal/memory"
	"github.com/streamd/streamd/internal/retry"
	"github.com/streamd/streamd/internal/service"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
)

var connectors = []table.Connector{
	kafka.Connector, files.JSON, files.CSV, files.Parquet, files.Avro, files.Text,
	iceberg.Connector, postgres.Connector, http.Connector, console.Connector, discard.Connector,
}

// spec is what the driver sends its workers: all that they need to build its graph.
type spec struct {
	Job        string // the name of a Go job; empty for SQL
	File, Text string // SQL
	Dir        string // the driver's working folder
	Checkpoint string // an absolute path, or s3://…
	Partitions int
	Queries    bool // the job is a SQL session, whose statements come through the journal
	DryRun     bool
	Settings   Settings // of a batch job

	Confinement storage.Confinement // of a service's pipeline, and otherwise zero
}

var specs = codec.Must[spec]()

// resolve finds the pipeline that an operand names, and its default checkpoint folder.
func (a *app) resolve(operand string) (s spec, err error) {
	s.Dir, err = os.Getwd()
	if err != nil {
		return s, err
	}
	s.Checkpoint = strings.TrimSuffix(operand, ".sql") + ".checkpoint"
	if slices.Contains(a.jobNames(), operand) {
		s.Job = operand
		return s, nil
	}
	text, err := readScriptFile(operand)
	if os.IsNotExist(err) && filepath.Ext(operand) == "" {
		return s, fmt.Errorf("%q is neither a file nor a job in this binary%s", operand, suggest.Hint(operand, a.jobNames()))
	}
	s.File, s.Text = operand, text
	return s, err
}

func (a *app) jobNames() (names []string) {
	for _, j := range a.jobs {
		names = append(names, j.Name)
	}
	return names
}

// program returns the pipeline of a spec. It fills in config's Lookup and Dir itself.
func (a *app) program(s spec, config sql.Config) engine.Program {
	if s.Confinement.Own != "" {
		config.Connectors = confine(config.Connectors, &s.Confinement)
	}
	program := engine.Program{Text: s.Text, Declare: func(p *stream.Pipeline, text string) error {
		if text == "" && s.Job != "" {
			return a.jobs[slices.Index(a.jobNames(), s.Job)].Declare(p)
		}
		config.Lookup, config.Dir = p.Var, s.Dir
		return sql.Compile(p, config, s.File, text)
	}}
	if s.Job != "" {
		if hash, err := executable.Hash(); err == nil {
			program.Build = fmt.Sprintf("%016x", hash)
		}
	}
	return program
}

// runPipeline is the job function: the driver and every worker call it. Only the driver has a monitor.
func (a *app) runPipeline(ctx context.Context, rc *rdd.Context, s spec, options engine.Options, monitor *service.Monitor) (err error) {
	ctx = retry.ForPipeline(ctx, s.name())
	options.Checkpoint, err = engine.OpenStore(s.Checkpoint)
	if err != nil {
		return err
	}
	if os.Getenv("GOGC") == "" {
		memory.PaceCollector()
	}
	stdout := io.Discard
	if monitor != nil {
		if err := storage.Check(ctx, options.Checkpoint); err != nil {
			return err
		}
		if options.Until != engine.Retried { // a retry has the lock already
			release, err := showPresence(ctx, options.Checkpoint, options.Stop, a.log)
			if err != nil {
				return err
			}
			defer release()
		}
		stdout = a.stdout
		defer monitor.Attach(ctx, &options, rc.Driver())()
	}
	if s.DryRun {
		options.Redirect = func(string) connector.Sink { return console.Sink(stdout) }
	}
	return engine.Run(ctx, rc, a.program(s, sql.Config{Connectors: a.connectors, Stdout: stdout}), options)
}

// pipelineFlags name a pipeline's checkpoint and fill its variables.
type pipelineFlags struct {
	checkpoint string
	set        setFlag
}

func definePipeline(flags *pflag.FlagSet) *pipelineFlags {
	f := &pipelineFlags{}
	flags.StringVar(&f.checkpoint, "checkpoint", "", "the `folder` or s3://bucket/prefix for the log and the state (default PIPELINE.checkpoint, beside its file)")
	f.set = defineSettings(flags)
	return f
}

func (a *app) locate(f *pipelineFlags, operand string) (spec, error) {
	s, err := a.resolve(operand)
	if err == nil {
		s.Checkpoint, err = absolute(cmp.Or(f.checkpoint, s.Checkpoint))
	}
	return s, err
}

// checkpointSpec returns a spec for a command that was given only a checkpoint folder. It reads nothing: its Text is
// empty, and the engine loads any SQL from the checkpoint. A checkpoint does not say which Go job wrote it, so if
// this binary has exactly one job, and that is a pipeline, the spec names it.
func (a *app) checkpointSpec(checkpoint string) (s spec, err error) {
	s.File = "the checkpoint's program"
	if len(a.jobs) == 1 && a.jobs[0].Declare != nil {
		s.Job = a.jobs[0].Name
	}
	s.Dir, err = os.Getwd()
	if err == nil {
		s.Checkpoint, err = absolute(checkpoint)
	}
	return s, err
}

// open returns a pipeline for a command that does not run it.
func (a *app) open(f *pipelineFlags, operands []string) (program engine.Program, options engine.Options, err error) {
	s, err := a.checkpointSpec(f.checkpoint)
	if len(operands) > 0 {
		s, err = a.locate(f, operands[0])
	} else if f.checkpoint == "" {
		err = usagef("name a PIPELINE, or its --checkpoint")
	}
	if err == nil && a.batchJob(s.Job) != nil {
		err = fmt.Errorf("%s is a batch job, and not a pipeline", s.Job)
	} else if err == nil {
		options.Checkpoint, err = storage.Open(s.Checkpoint)
	}
	options.Vars = f.set.lookup
	return a.program(s, sql.Config{Connectors: a.connectors, Stdout: io.Discard}), options, err
}

func absolute(location string) (string, error) {
	if _, err := storage.Open(location); err != nil || storage.IsS3(location) {
		return location, err
	}
	return filepath.Abs(location)
}
