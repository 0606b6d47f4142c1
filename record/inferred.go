package record

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
)

// Inferred describes a table whose columns were inferred and not declared, so that later
// records may have fields that no column holds. It is safe for concurrent use.
type Inferred struct {
	Table   string
	Columns Schema
	// Starred says that a query asks for its columns with *.
	Starred bool

	whole  atomic.Bool
	warned sync.Once
}

var errNotInferred = errors.New("it was not there when the table's columns were inferred, so * would leave it out; list the columns in CREATE TABLE")

// Reading tells it which columns a task reads. A * inside a query whose result needs only some of them loses nothing.
func (in *Inferred) Reading(columns Schema) {
	if in != nil {
		in.whole.Store(in.Starred && len(columns) >= len(in.Columns))
	}
}

// Extra deals with a value that no column holds. It returns an error if the query wants whole
// records. Otherwise the result does not depend on the value, and it only warns, once.
func (in *Inferred) Extra(field string) error {
	if in.whole.Load() {
		return &FieldError{Field: field, Err: errNotInferred}
	}
	in.warned.Do(func() {
		slog.Warn("records have a field that was not there when the columns were inferred; to read it, list the columns", "table", in.Table, "field", field)
	})
	return nil
}
