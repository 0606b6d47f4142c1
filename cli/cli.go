// Package cli is the streamd command. A program with jobs written in Go calls
// [Main] with them, and its binary has every command, as the driver and as a worker.
package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/streamd/streamd/internal/capture"
	"github.com/streamd/streamd/rdd"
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
	for _, job := range jobs {
		capture.Share(job.Declare)
		capture.Share(job.Run)
	}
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

func (a *app) setLog(level slog.Level) {
	a.level = level
	if options := (&slog.HandlerOptions{Level: level}); a.jsonLogs {
		a.log = slog.New(slog.NewJSONHandler(a.stderr, options))
	} else {
		a.log = slog.New(slog.NewTextHandler(a.stderr, options))
	}
	slog.SetDefault(a.log)
}

// printable replaces control characters, so that a record which an error quotes cannot send escape sequences to the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
