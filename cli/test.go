package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/cli/internal/sqltest"
)

const testSuffix = ".sqltest"

func (a *app) testCommand(flags *pflag.FlagSet) action {
	runner := sqltest.Runner{Connectors: a.connectors, ReadScript: readScriptFile}
	flags.BoolVar(&runner.Rewrite, "update", false, "rewrite the expected rows with those that the pipelines give")
	only := flags.String("run", "", "run only the tests that have this `text` in their names")
	return func(ctx context.Context, operands []string) error {
		// Hide warnings. They would be about the temporary files that hold a test's rows, as when those rows leave out a column.
		if a.level == slog.LevelInfo {
			a.setLog(slog.LevelError)
		}
		paths, err := findTests(operands)
		if err != nil {
			return err
		}
		var t tally
		for _, path := range paths {
			if err := a.testFile(ctx, runner, path, *only, &t); err != nil {
				a.reportTest(path, err, &t)
			}
		}
		switch {
		case t.failed > 0:
			return fmt.Errorf("%d of %d tests failed", t.failed, t.run)
		case t.run == 0:
			return fmt.Errorf("no test was found; a test's file has a name that ends in %s", testSuffix)
		}
		return nil
	}
}

type tally struct{ run, failed int }

// findTests returns the test files that roots name: each named file, the .sqltest file of
// each named .sql file, and all test files below each folder.
func findTests(roots []string) (paths []string, err error) {
	if len(roots) == 0 {
		roots = []string{"."}
	}
	for _, root := range roots {
		err = errors.Join(err, filepath.WalkDir(root, func(path string, e fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case e.IsDir() && path != root && strings.HasPrefix(e.Name(), "."):
				return filepath.SkipDir
			case !e.IsDir() && path == root && strings.HasSuffix(path, ".sql"):
				paths = append(paths, strings.TrimSuffix(path, ".sql")+testSuffix)
			case !e.IsDir() && (path == root || strings.HasSuffix(path, testSuffix)):
				paths = append(paths, path)
			}
			return nil
		}))
	}
	return paths, err
}

func (a *app) testFile(ctx context.Context, runner sqltest.Runner, path, only string, t *tally) error {
	text, err := readText(path)
	if err != nil {
		return err
	}
	file, err := sqltest.Parse(path, text)
	if err != nil {
		return err
	}
	for _, test := range file.Tests {
		if strings.Contains(test.Name, only) && ctx.Err() == nil {
			a.reportTest(file.Title(test), runner.Run(ctx, file, test), t)
		}
	}
	if text, changed := file.Rewritten(); changed {
		fmt.Fprintln(a.stdout, "updated", printable(path))
		return os.WriteFile(path, []byte(text), 0o666)
	}
	return ctx.Err()
}

func (a *app) reportTest(title string, failure error, t *tally) {
	t.run++
	if failure == nil {
		fmt.Fprintln(a.stdout, "ok  ", printable(title))
		return
	}
	t.failed++
	fmt.Fprintf(a.stdout, "FAIL %s\n%s\n", printable(title), printable(failure.Error()))
}
