package cli

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record/render"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/stream"
)

func (a *app) sqlCommand(flags *pflag.FlagSet) action {
	text := flags.StringP("execute", "e", "", "the SQL `text` to run")
	file := flags.StringP("file", "f", "", "the `file` of SQL to run")
	format := flags.String("format", render.Formats[0], "how to print results: "+strings.Join(render.Formats, ", "))
	checkpoint := flags.String("checkpoint", "", "a pipeline's checkpoint `folder`, to read streamd.rejected and streamd.batches from")
	vars := defineSettings(flags)
	var memory memoryFlag
	memory.define(flags)

	return func(ctx context.Context, _ []string) error {
		if flags.Changed("execute") == flags.Changed("file") {
			return usagef("sql needs either -e or -f")
		}
		if !slices.Contains(render.Formats, *format) {
			return usagef("--format must be one of %s", strings.Join(render.Formats, ", "))
		}
		name := "-e"
		if flags.Changed("file") {
			contents, err := os.ReadFile(*file)
			if err != nil {
				return err
			}
			name, *text = *file, string(contents)
		}
		dir, err := os.Getwd()
		if err != nil {
			return err
		}
		rc := rdd.Local(rdd.WithMemory(memory.apply(1)))
		defer rc.Close()
		session := sql.NewSession(rc, sql.Config{Connectors: connectors, Lookup: vars.lookup, Dir: dir, Stdout: a.stdout})
		if *checkpoint != "" {
			store, err := storage.Open(*checkpoint)
			if err != nil {
				return err
			}
			for _, t := range stream.OwnTables(store) {
				session.Register(t.Name, t.Columns, t.Source)
			}
		}
		for result, err := range session.Run(ctx, name, *text) {
			if err == nil {
				err = printResult(a.stdout, *format, result)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

func printResult(w io.Writer, format string, result *sql.Result) error {
	printer, err := render.New(w, format, result.Schema)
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
