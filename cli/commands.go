package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/streamd/streamd/internal/format/render"
	"github.com/streamd/streamd/internal/service"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/suggest"
)

type command struct {
	name, operand, summary string
	example                string // what follows the name
	// define declares the flags, and returns what to do once they are parsed.
	define func(*app, *pflag.FlagSet) action
}

// An action runs a command. It should finish cleanly once ctx ends.
type action func(ctx context.Context, operands []string) error

var commands = []command{
	{"demo", "", "Show a pipeline at work, on generated ad clicks and an embedded broker", "--for 20s", (*app).demoCommand},
	{"run", "PIPELINE", "Run a .sql file, or a Go job built into this binary, until stopped", "clicks.sql --set BROKERS=localhost:9092", (*app).runCommand},
	{"worker", "", "Join a cluster and run its tasks", "--join 10.0.0.1:7946 --bind 10.0.0.2:7946 --secret-file secret", (*app).workerCommand},
	{"sql", "", "Run batch SQL, or an interactive shell", `--checkpoint clicks.checkpoint -e "SELECT * FROM streamd.rejected"`, (*app).sqlCommand},
	{"check", "PIPELINE", "Validate a pipeline, and say what it does to its checkpoint", "clicks.sql --connect", (*app).checkCommand},
	{"test", "[PATH...]", "Run the tests of SQL pipelines, with no servers", "pipelines/ --update", (*app).testCommand},
	{"replay", "[PIPELINE]", "Compute a past batch again in this process, to look at it", "clicks.sql --batch 41", (*app).replayCommand},
	{"retry", "PIPELINE", "Feed rejected records through the mended pipeline, to the outputs that lack them", "clicks.sql --reason malformed", (*app).retryCommand},
	{"rewind", "[PIPELINE]", "Take state and positions back, to undo a bad deploy", "clicks.sql --to 90m", (*app).rewindCommand},
	{"unsubscribe", "[PIPELINE]", "Drop the replication slots and publications of a pipeline that has stopped", "revenue.sql", (*app).unsubscribeCommand},
	{"serve", "", "Run many pipelines, with an API and a web page", "--workers 2", (*app).serveCommand},
	{"submit", "PIPELINE", "Start a pipeline on a server", "clicks.sql", submitCommand(service.Client.Submit)},
	{"update", "PIPELINE", "Replace a server's pipeline, and keep its state", "clicks.sql", submitCommand(service.Client.Update)},
	{"list", "", "List a server's pipelines", "--server localhost:4040", (*app).listCommand},
	{"pause", "NAME", "Stop a server's pipeline until it is resumed", "clicks", tellCommand("pause")},
	{"resume", "NAME", "Start a paused pipeline again", "clicks", tellCommand("resume")},
	{"drain", "NAME", "Have a server's pipeline process what is there, and close its windows for good", "clicks", tellCommand("drain")},
	{"delete", "NAME", "Stop a server's pipeline and forget it, and drop its replication slots; its checkpoint stays", "clicks", tellCommand("delete")},
	{"version", "", "Print the version", "", (*app).versionCommand},
}

// usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func (a *app) main(args []string) (status int) {
	root := a.root()
	root.SetArgs(a.impliedRun(args))
	called, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	fmt.Fprintf(a.stderr, "%s: %s\n", a.name, printable(err.Error()))
	if _, wrong := errors.AsType[usageError](err); wrong {
		fmt.Fprintf(a.stderr, "See '%s --help'.\n", called.CommandPath())
		return 2
	}
	return 1
}

// pflag writes this after the name of every switch. Spaces in its place keep the columns aligned.
const switchValues = "[=true|false]"

func init() {
	cobra.AddTemplateFunc("plainSwitches", strings.NewReplacer(switchValues, strings.Repeat(" ", len(switchValues))).Replace)
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use: a.name, Long: a.name + " processes streams in small batches, exactly once.", Version: version(),
		SilenceErrors: true, SilenceUsage: true, Args: cobra.ArbitraryArgs, RunE: unknownCommand,
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true}, // an unknown command should be reported, and not its flags
	}
	if len(a.jobs) > 0 {
		root.Long += "\n\nJobs in this binary: " + strings.Join(a.jobNames(), ", ")
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(flagError)
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages |", ".FlagUsages | plainSwitches |"))
	cobra.EnableCommandSorting = false
	for _, c := range commands {
		root.AddCommand(a.build(c))
	}
	return root
}

func (a *app) build(c command) *cobra.Command {
	built := &cobra.Command{
		Use: strings.TrimSpace(c.name + " " + c.operand), Short: c.summary,
		Example: "  " + strings.TrimSpace(a.name+" "+c.name+" "+c.example),
		Args:    c.checkOperands, ValidArgsFunction: cobra.NoFileCompletions,
	}
	if strings.Contains(c.operand, "PIPELINE") {
		built.ValidArgsFunction = a.completePipeline
	}
	flags := built.Flags()
	flags.SortFlags = false
	act := c.define(a, flags)
	verbose := flags.BoolP("verbose", "v", false, "log every batch")
	flags.BoolVar(&a.jsonLogs, "log-json", false, "log as JSON")
	if flags.Lookup("format") != nil {
		cobra.CheckErr(built.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(render.Formats, cobra.ShellCompDirectiveNoFileComp)))
	}
	built.RunE = func(_ *cobra.Command, operands []string) error {
		a.setLog(slog.LevelInfo)
		if *verbose {
			a.setLog(slog.LevelDebug)
		}
		// The first signal asks for a clean end. It also restores the default, so a second kills.
		ctx, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		defer restore()
		context.AfterFunc(ctx, restore)
		return act(ctx, operands)
	}
	return built
}

func (c command) checkOperands(_ *cobra.Command, operands []string) error {
	if want := len(strings.Fields(c.operand)); len(operands) > want && !strings.Contains(c.operand, "...") {
		return usagef("unexpected argument %q", operands[want])
	} else if len(operands) < want && !strings.HasPrefix(c.operand, "[") {
		return usagef("%s needs a %s", c.name, c.operand)
	}
	return nil
}

// completePipeline offers the jobs that start with what was typed, or else SQL files.
func (a *app) completePipeline(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	if jobs := slices.DeleteFunc(a.jobNames(), func(name string) bool { return !strings.HasPrefix(name, typed) }); len(jobs) > 0 {
		return jobs, cobra.ShellCompDirectiveNoFileComp
	}
	return []string{"sql"}, cobra.ShellCompDirectiveFilterFileExt
}

func unknownCommand(root *cobra.Command, words []string) error {
	if len(words) == 0 {
		root.PrintErr(root.Long, "\n\n", root.UsageString(), "\n")
		return usagef("name a command")
	}
	var names []string
	for _, c := range root.Commands() {
		names = append(names, c.Name())
	}
	return usagef("unknown command %q%s", words[0], suggest.Hint(words[0], names))
}

func flagError(c *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return usageError{err}
	}
	var names []string
	c.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, "--"+f.Name) })
	return usagef("%w%s", err, suggest.Hint("--"+unknown.GetSpecifiedName(), names))
}

func version() string {
	module := "unknown"
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return fmt.Sprintf("%s, checkpoint format %d, %s %s/%s", module, storage.Format, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func (a *app) versionCommand(*pflag.FlagSet) action {
	return func(context.Context, []string) error {
		_, err := fmt.Fprintln(a.stdout, a.name, "version", version())
		return err
	}
}
