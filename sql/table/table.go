// Package table is the contract between SQL and the connectors: what a CREATE
// TABLE statement declares, and how that becomes a source or a sink.
package table

import (
	"context"
	"io"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/connector"
)

// Connector is what USING names. Its functions check the options and do no I/O.
type Connector struct {
	Name string
	// Options lists the options that it knows. SQL refuses any other.
	Options []string
	// Source is nil if the table cannot be read, and Sink if it cannot be written.
	Source func(Spec) (connector.Source, error)
	Sink   func(Spec) (connector.Sink, error)
	// Infer, which does I/O, returns the columns of a table that was declared without
	// any. If it is nil or returns none, they are worked out from the first records.
	Infer func(context.Context, Spec) (record.Schema, error)
}

// Spec is a declared table.
type Spec struct {
	Name    string
	Columns record.Schema // for a sink declared without columns, the query's
	// Inferred is set for a source whose Columns were not declared.
	Inferred *record.Inferred
	Options  Options
	// Variables holds, for each option, where the value of a variable was filled into it.
	Variables map[string][]syntax.Span
	// Allow, unless it is nil, must pass every path that an option names.
	Allow func(path string) error
	// Confinement, which may be nil, opens those paths. Its ReadFile checks the path again, since links can change.
	Confinement *storage.Confinement

	Dir    string    // what relative paths start from
	Stdout io.Writer // where results for the terminal go; only the driver's is seen
}
