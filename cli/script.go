package cli

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/streamd/streamd/sql/syntax"
)

// readScript reads a script. It stops reading as soon as the script is known to be too large.
func readScript(name string, r io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(r, syntax.MaxBytes+1))
	if len(text) > syntax.MaxBytes {
		return "", fmt.Errorf("%s: %w", name, syntax.ErrTooLarge)
	}
	return string(text), err
}

// readScriptFile returns a script with the files that it includes.
func readScriptFile(path string) (string, error) {
	text, err := readText(path)
	if err != nil {
		return "", err
	}
	return syntax.Script{File: path, Text: text}.WithIncludes(readText)
}

func readText(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return readScript(path, f)
}

// typed is a statement that is typed a line at a time. Once it is too large it stops growing, and the
// next line that ends in a semicolon completes it, so that the parser refuses it.
type typed struct {
	text     strings.Builder
	complete bool
}

// shortStatement is the size up to which a statement is parsed after every line, so that a mistake
// ends it at once. Doing that for a long statement would take quadratic time.
const shortStatement = 4 << 10

func (t *typed) add(line string) {
	trimmed := strings.TrimSpace(line)
	switch {
	case t.text.Len() == 0 && trimmed == "":
		return
	case t.text.Len() <= syntax.MaxBytes:
		t.text.WriteString(line + "\n")
	}
	switch text := t.text.String(); {
	case len(text) > syntax.MaxBytes:
		t.complete = strings.HasSuffix(trimmed, ";")
	case len(text) <= shortStatement || strings.Contains(trimmed, ";") && mayEndStatement.MatchString(trimmed):
		t.complete = syntax.Complete(text) || slices.Contains([]string{"exit\n", "quit\n", "help\n"}, text)
	}
}

var mayEndStatement = regexp.MustCompile(`;\s*(--.*|/\*.*)?$`)
