package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode"

	"golang.org/x/term"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/sql/syntax"
)

// shell prompts a person at a terminal.
type shell struct {
	*app
	rc       *rdd.Context
	terminal *term.Terminal
	keys     keys
	history  *history
	names    []string

	began  time.Time
	finish func()
}

const prompt, continuation = "streamd> ", "      -> "

const (
	greeting = "End a statement with ; and leave with Ctrl-D. Tab completes, and Ctrl-C cancels a query.\n"
	examples = `  CREATE TABLE t USING json OPTIONS (path 'in');   -- or csv, parquet, text, kafka, postgres
  SHOW TABLES;  DESCRIBE t;  CACHE TABLE t;  EXPLAIN SELECT ...;
  SELECT * FROM t LIMIT 10;  SELECT * FROM STREAM t;
`
)

func (a *app) newShell(rc *rdd.Context) *shell {
	// Between queries the terminal is raw, and Ctrl-C is a key.
	signal.Reset(syscall.SIGTERM)
	s := &shell{app: a, rc: rc, history: loadHistory()}
	s.terminal = term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{&s.keys, os.Stderr}, prompt)
	s.terminal.History, s.terminal.AutoCompleteCallback = s.history, s.complete
	fmt.Fprint(a.stderr, greeting)
	return s
}

func (s *shell) close() {
	if err := s.history.save(); err != nil {
		s.log.Warn("cannot save the history", "error", err)
	}
}

// keys reads the keyboard. The line editor would take Ctrl-C for the end of the input, so
// keys replaces it by Ctrl-E, Ctrl-U and Enter, which discard the line.
type keys struct {
	pending     []byte
	interrupted bool
}

func (k *keys) Read(p []byte) (int, error) {
	if len(k.pending) == 0 {
		n, err := os.Stdin.Read(p)
		if err != nil {
			return 0, err
		}
		k.pending = bytes.ReplaceAll(p[:n], []byte("\x03"), []byte("\x05\x15\r"))
		k.interrupted = len(k.pending) > n
	}
	n := copy(p, k.pending)
	k.pending = k.pending[n:]
	return n, nil
}

func (s *shell) next(ctx context.Context, session *sql.Session) (context.Context, script, error) {
	s.names = session.Names()
	text, err := s.read()
	switch word := strings.ToLower(strings.Trim(text, " ;\n")); {
	case errors.Is(err, io.EOF) || word == "exit" || word == "quit":
		return ctx, script{}, nil
	case err != nil:
		return ctx, script{}, err
	case word == "help":
		fmt.Fprint(s.stderr, greeting, examples)
		return s.next(ctx, session)
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	s.began = time.Now()
	hide := s.showTasks(s.rc)
	s.finish = func() {
		hide()
		stop()
	}
	return ctx, script{"input", text}, nil
}

func (s *shell) done(err error) error {
	s.finish()
	switch {
	case errors.Is(err, context.Canceled):
		fmt.Fprintln(s.stderr, "Cancelled.")
	case err != nil:
		fmt.Fprintln(s.stderr, printable(err.Error()))
	default:
		fmt.Fprintf(s.stderr, "(%v)\n", time.Since(s.began).Round(100*time.Microsecond))
	}
	return nil
}

// read returns the next statement.
func (s *shell) read() (text string, err error) {
	keyboard := int(os.Stdin.Fd())
	cooked, err := term.MakeRaw(keyboard)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, term.Restore(keyboard, cooked)) }()
	var statement typed
	for !statement.complete {
		s.terminal.SetPrompt(prompt)
		if statement.text.Len() > 0 {
			s.terminal.SetPrompt(continuation)
		}
		if width, height, err := term.GetSize(keyboard); err == nil && width > 0 {
			_ = s.terminal.SetSize(width, height) // it only redraws
		}
		line, err := s.terminal.ReadLine()
		if err != nil {
			fmt.Fprint(os.Stderr, "\r\n")
			return "", err
		}
		statement.add(line)
		if s.keys.interrupted {
			statement, s.keys.interrupted = typed{}, false
		}
	}
	text = statement.text.String()
	if len(text) <= syntax.MaxBytes {
		s.history.remember(text)
	}
	return text, nil
}

// complete extends the word before the cursor by the common prefix of the names that match it. If that adds nothing, it lists those names.
func (s *shell) complete(line string, cursor int, key rune) (string, int, bool) {
	start := 1 + strings.LastIndexFunc(line[:cursor], func(r rune) bool {
		return r <= unicode.MaxASCII && !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_'
	})
	if key != '\t' || start == cursor {
		return "", 0, false
	}
	typed := strings.ToLower(line[start:cursor])
	matches := slices.DeleteFunc(slices.Clone(s.names), func(name string) bool { return !strings.HasPrefix(strings.ToLower(name), typed) })
	if len(matches) == 0 {
		return "", 0, false
	}
	common := []rune(matches[0])
	for _, name := range matches {
		for !strings.HasPrefix(strings.ToLower(name), strings.ToLower(string(common))) {
			common = common[:len(common)-1]
		}
	}
	if len(string(common)) <= len(typed) && len(matches) > 1 {
		fmt.Fprintln(s.terminal, printable(strings.Join(matches[:min(len(matches), 40)], "  ")))
		return "", 0, false
	}
	return line[:start] + string(common) + line[cursor:], start + len(string(common)), true
}
