package cli

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/streamd/streamd/sql"
)

// history is whole statements, each on one line, oldest first.
type history struct {
	file       string
	statements []string
}

const keptStatements = 1000

func loadHistory() *history {
	folder, err := os.UserConfigDir()
	if err != nil {
		return &history{}
	}
	h := &history{file: filepath.Join(folder, "streamd", "history")}
	text, _ := os.ReadFile(h.file) // there may be none yet
	h.statements = strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	return h
}

func (h *history) remember(statement string) {
	if line := sql.OneLine(statement); line != "" && !strings.Contains(line, "\n") && (h.Len() == 0 || h.At(0) != line) {
		h.statements = append(h.statements[max(0, len(h.statements)+1-keptStatements):], line)
	}
}

// save leaves out the statements that may hold a secret.
func (h *history) save() error {
	if h.file == "" {
		return nil
	}
	kept := slices.DeleteFunc(h.statements, secretive.MatchString)
	return errors.Join(os.MkdirAll(filepath.Dir(h.file), 0o700), os.WriteFile(h.file, []byte(strings.Join(kept, "\n")+"\n"), 0o600))
}

var secretive = regexp.MustCompile(`(?i)password|secret|token|authorization|\bheaders\b|https?://|://[^/]*@`)

// Add does nothing. The terminal calls it for each line, but remember records whole statements.
func (h *history) Add(string)        {}
func (h *history) Len() int          { return len(h.statements) }
func (h *history) At(age int) string { return h.statements[len(h.statements)-1-age] }
