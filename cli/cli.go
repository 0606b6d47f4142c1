// Package cli is the streamd command. A program with jobs written in Go calls
// [Main] with them, and its binary has every command, as the driver and as a worker.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/service"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream"
)

// Job is a pipeline or a batch job written in Go, which `run NAME` runs. It has either
// Declare or Run.
type Job struct {
	Name string
	// Declare declares the pipeline. Every process calls it, and must declare the same.
	Declare func(p *stream.Pipeline) error
	// Run is a program on RDDs. Every process calls it, and must build the same ones. What
	// a worker writes to out is discarded. If it is a binary's only job, `run NAME` is implied.
	Run func(ctx context.Context, rc *rdd.Context, out io.Writer, set Settings) error
}

// Main runs the command that the process's arguments name, and exits: with 0 if it is
// done, 1 if it failed and 2 if it was used wrongly.
func Main(jobs ...Job) {
	a := &app{name: filepath.Base(os.Args[0]), jobs: jobs, connectors: connectors, stdout: os.Stdout, stderr: os.Stderr}
	os.Exit(a.main(os.Args[1:]))
}

// AddConnector lets the SQL of every command name c after USING. Call it before [Main], or
// from init, so that workers have it too. It panics if the name is taken.
func AddConnector(c table.Connector) {
	if slices.ContainsFunc(connectors, func(other table.Connector) bool { return strings.EqualFold(other.Name, c.Name) }) {
		panic(fmt.Errorf("cli.AddConnector(%q): there is already a connector of that name", c.Name))
	}
	connectors = append(connectors, c)
}

type app struct {
	name           string
	jobs           []Job
	connectors     []table.Connector
	stdout, stderr io.Writer
	jsonLogs       bool
	level          slog.Level
	log            *slog.Logger
}

// command declares its flags, and returns what to do once they are parsed. That
// is to finish cleanly once ctx ends.
type command struct {
	name, operands, summary string
	define                  func(*app, *pflag.FlagSet) action
}

type action func(ctx context.Context, operands []string) error

var commands = []command{
	{"demo", "", "Show a pipeline at work, on generated ad clicks and an embedded broker", (*app).demoCommand},
	{"run", "PIPELINE", "Run a .sql file, or a Go job built into this binary, until stopped", (*app).runCommand},
	{"worker", "", "Join a cluster and run its tasks", (*app).workerCommand},
	{"sql", "", "Run batch SQL, or an interactive shell", (*app).sqlCommand},
	{"check", "PIPELINE", "Validate a pipeline, and say what it does to its checkpoint", (*app).checkCommand},
	{"replay", "[PIPELINE]", "Compute a past batch again in this process, to look at it", (*app).replayCommand},
	{"rewind", "[PIPELINE]", "Take state and positions back, to undo a bad deploy", (*app).rewindCommand},
	{"serve", "", "Run many pipelines, with an API and a web page", (*app).serveCommand},
	{"submit", "PIPELINE", "Start a pipeline on a server", submitCommand(service.Client.Submit)},
	{"update", "PIPELINE", "Replace a server's pipeline, and keep its state", submitCommand(service.Client.Update)},
	{"list", "", "List a server's pipelines", (*app).listCommand},
	{"pause", "NAME", "Stop a server's pipeline after its batch", tellCommand("pause")},
	{"resume", "NAME", "Start it again", tellCommand("resume")},
	{"drain", "NAME", "Process what is there, and close its windows for good", tellCommand("drain")},
	{"delete", "NAME", "Stop it and forget it; its checkpoint stays", tellCommand("delete")},
	{"version", "", "Print the version", (*app).versionCommand},
}

// usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func (a *app) main(args []string) (status int) {
	switch args = a.impliedRun(args); {
	case len(args) == 0:
		a.usage(a.stderr)
		return 2
	case args[0] == "help" && len(args) > 1:
		args = []string{args[1], "--help"}
	case args[0] == "help" || args[0] == "--help" || args[0] == "-h":
		a.usage(a.stdout)
		return 0
	case args[0] == "--version":
		args[0] = "version"
	}
	err, help := a.unknown(args[0]), "--help"
	if at := slices.IndexFunc(commands, func(c command) bool { return c.name == args[0] }); at >= 0 {
		err, help = a.execute(commands[at], args[1:]), args[0]+" --help"
	}
	if err == nil {
		return 0
	}
	fmt.Fprintf(a.stderr, "%s: %s\n", a.name, printable(err.Error()))
	if _, wrong := errors.AsType[usageError](err); wrong {
		fmt.Fprintf(a.stderr, "See '%s %s'.\n", a.name, help)
		return 2
	}
	return 1
}

func (a *app) unknown(name string) error {
	var names []string
	for _, c := range commands {
		names = append(names, c.name)
	}
	return usagef("unknown command %q%s", name, suggest.Hint(name, names))
}

func (a *app) execute(c command, args []string) error {
	flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	flags.SortFlags, flags.Usage = false, func() {}
	flags.SetOutput(io.Discard)
	act := c.define(a, flags)
	verbose := flags.BoolP("verbose", "v", false, "log every batch")
	flags.BoolVar(&a.jsonLogs, "log-json", false, "log as JSON")
	if err := flags.Parse(args); errors.Is(err, pflag.ErrHelp) {
		usage := strings.Join(strings.Fields(fmt.Sprint(a.name, " ", c.name, " ", c.operands, " [flags]")), " ")
		fmt.Fprintf(a.stdout, "%s.\n\nUsage: %s\n\nFlags:\n%s", c.summary, usage, flags.FlagUsagesWrapped(100))
		return nil
	} else if err != nil {
		return flagError(flags, err)
	}
	if want := len(strings.Fields(c.operands)); flags.NArg() > want {
		return usagef("unexpected argument %q", flags.Arg(want))
	} else if flags.NArg() < want && !strings.HasPrefix(c.operands, "[") {
		return usagef("%s needs a %s", c.name, c.operands)
	}

	level := slog.LevelInfo
	if *verbose {
		level = slog.LevelDebug
	}
	a.setLog(level)
	// The first signal asks for a clean end. It also restores the default, so a second kills.
	ctx, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer restore()
	context.AfterFunc(ctx, restore)
	return act(ctx, flags.Args())
}

func (a *app) setLog(level slog.Level) {
	a.level = level
	if options := (&slog.HandlerOptions{Level: level}); a.jsonLogs {
		a.log = slog.New(slog.NewJSONHandler(a.stderr, options))
	} else {
		a.log = slog.New(slog.NewTextHandler(a.stderr, options))
	}
	slog.SetDefault(a.log)
}

func flagError(flags *pflag.FlagSet, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return usageError{err}
	}
	var names []string
	flags.VisitAll(func(f *pflag.Flag) { names = append(names, "--"+f.Name) })
	return usagef("%w%s", err, suggest.Hint("--"+unknown.GetSpecifiedName(), names))
}

func (a *app) usage(w io.Writer) {
	fmt.Fprintf(w, "%s processes streams in small batches, exactly once.\n\nUsage: %s COMMAND [flags]\n\nCommands:\n", a.name, a.name)
	columns := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	for _, c := range commands {
		fmt.Fprintf(columns, "  %s %s\t%s\n", c.name, c.operands, c.summary)
	}
	_ = columns.Flush() // as with Fprintf, there is nowhere to report a failure
	if len(a.jobs) > 0 {
		fmt.Fprintf(w, "\nJobs in this binary: %s\n", strings.Join(a.jobNames(), ", "))
	}
	fmt.Fprintf(w, "\nSee '%s COMMAND --help' for a command's flags.\n", a.name)
}

// printable keeps a record that an error quotes from driving the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

func (a *app) versionCommand(*pflag.FlagSet) action {
	return func(context.Context, []string) error {
		version := "unknown"
		if info, ok := debug.ReadBuildInfo(); ok {
			version = info.Main.Version
		}
		_, err := fmt.Fprintf(a.stdout, "%s %s, checkpoint format %d, %s %s/%s\n", a.name, version, storage.Format, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		return err
	}
}
