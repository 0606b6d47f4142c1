package record

import (
	"errors"
	"log/slog"
	"sync"
)

// Inferred describes a table whose columns were inferred and not declared, so that later
// records may have fields that no column holds. It is safe for concurrent use.
type Inferred struct {
	Table   string
	Columns Schema
	// Starred says that a query asks for its columns with *.
	Starred bool

	warned sync.Once
}

var errNotInferred = errors.New("it was not there when the table's columns were inferred, so * would leave it out; list the columns in CREATE TABLE")

// InferredRead is one task's reading of an inferred table. It is nil if the columns were declared.
type InferredRead struct {
	*Inferred
	whole bool
}

// Read starts a task's read of some of the columns. Extra fields are errors only if the query has a * and also reads every column.
// If a * is in a subquery whose result uses only some columns, extra fields cannot change the result.
func (in *Inferred) Read(columns Schema) *InferredRead {
	if in == nil {
		return nil
	}
	return &InferredRead{in, in.Starred && len(columns) >= len(in.Columns)}
}

// Extra is called for a field that no column holds. It returns an error if the query wants whole records. Otherwise
// the result does not depend on the field, so it only logs a warning, once for the table.
func (in *InferredRead) Extra(field string) error {
	if in.whole {
		return &FieldError{Field: field, Err: errNotInferred}
	}
	in.warned.Do(func() {
		slog.Warn("records have a field that was not there when the columns were inferred; to read it, list the columns", "table", in.Table, "field", field)
	})
	return nil
}
