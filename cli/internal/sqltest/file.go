// Package sqltest runs the tests of SQL pipelines. A test replaces the pipeline's sources and
// sinks, feeds it rows in steps, and compares what it writes. docs/testing.md has the format.
package sqltest

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/streamd/streamd/internal/suggest"
)

// File is a parsed test file.
type File struct {
	Path  string
	lines []string
	setup []*step // those before the first test, with which each test starts
	Tests []Test
}

// Test is one run of a pipeline, from nothing.
type Test struct {
	Name  string
	steps []*step
}

// A step is a line that starts with a verb, and the indented rows below it.
type step struct {
	line           int // from 1
	verb, argument string
	rows           []string
	end            int      // the last line of its rows, or else its own
	rewritten      []string // if it is not nil, the rows that are to replace its own
}

// Parse reads a test file.
func Parse(path, text string) (*File, error) {
	f := &File{Path: path, lines: strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n")}
	var last *step
	for i, line := range f.lines {
		trimmed := strings.TrimSpace(line)
		switch {
		case trimmed == "" || strings.HasPrefix(trimmed, "--"):
		case strings.IndexFunc(line, unicode.IsSpace) == 0 || trimmed[0] == '{':
			if last == nil || !verbs[last.verb].takesRows {
				return nil, f.errorAt(i+1, "a row must follow send, delete, expect or holds")
			}
			last.rows, last.end = append(last.rows, trimmed), i+1
		default:
			verb := strings.Fields(trimmed)[0]
			last = &step{line: i + 1, end: i + 1, verb: verb, argument: strings.TrimSpace(trimmed[len(verb):])}
			if err := f.add(last); err != nil {
				return nil, err
			}
		}
	}
	if f.Tests == nil {
		f.Tests, f.setup = []Test{{steps: f.setup}}, nil
	}
	return f, nil
}

func (f *File) add(s *step) error {
	_, known := verbs[s.verb]
	switch {
	case s.verb == "test":
		f.Tests = append(f.Tests, Test{Name: s.argument})
	case !known:
		return f.errorAt(s.line, "unknown step %q%s", s.verb, suggest.Hint(s.verb, verbNames()))
	case f.Tests == nil:
		f.setup = append(f.setup, s)
	default:
		t := &f.Tests[len(f.Tests)-1]
		t.steps = append(t.steps, s)
	}
	return nil
}

// Title names one of the file's tests.
func (f *File) Title(t Test) string { return strings.TrimSuffix(f.Path+": "+t.Name, ": ") }

func (f *File) errorAt(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", f.Path, line, fmt.Errorf(format, args...))
}

// Rewritten returns the file's text with the rows that its tests got in place of those that differed, and whether any did.
func (f *File) Rewritten() (text string, changed bool) {
	steps := slices.Clone(f.setup)
	for _, t := range f.Tests {
		steps = append(steps, t.steps...)
	}
	lines := slices.Clone(f.lines)
	for _, s := range slices.Backward(steps) {
		if s.rewritten == nil {
			continue
		}
		lineEnd := f.lines[0][len(strings.TrimSuffix(f.lines[0], "\r")):]
		var rows []string
		for _, row := range s.rewritten {
			rows = append(rows, "  "+row+lineEnd)
		}
		lines, changed = slices.Replace(lines, s.line, s.end, rows...), true
	}
	return strings.Join(lines, "\n"), changed
}
