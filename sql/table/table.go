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
	// Load, which may be nil, reads the small files that a table's options name, such as a schema. It runs on the
	// driver alone, when the table is declared, and every process gets its result as [Spec.Loaded].
	Load func(Spec) ([]byte, error)
	// Infer, which does I/O, returns the columns of a table that was declared without
	// any. If it is nil or returns none, they are worked out from the first records.
	Infer func(context.Context, Spec) (record.Schema, error)
	// PrimaryKey is set for a connector whose tables always give changes when read with STREAM (see [connector.Change]). It does
	// I/O, and returns the key of a table that was declared without one, or nothing if the table has none.
	PrimaryKey func(context.Context, Spec) ([]string, error)
}

// Spec is a declared table.
type Spec struct {
	Name    string
	Columns record.Schema // for a sink declared without columns, the query's; with the option 'envelope', [connector.Envelope] of them
	// Key names the columns of a source's PRIMARY KEY, as Columns spells them. A source with
	// a key, or with the option 'envelope', gives changes. A sink gets its key as the option 'key'.
	Key []string
	// Stream says that a source is read with STREAM.
	Stream bool
	// Inferred is set for a source whose Columns were not declared.
	Inferred *record.Inferred
	Options  Options
	// Loaded is what the connector's Load returned.
	Loaded []byte
	// Variables holds, for each option, where the value of a variable was filled into it.
	Variables map[string][]syntax.Span
	// Allow, unless it is nil, must be called on every path that an option names. It fails for a path that the table may not use.
	Allow func(path string) error
	// Confinement, which may be nil, opens those paths. Its ReadFile checks the path again, since links can change.
	Confinement *storage.Confinement

	Dir    string    // what relative paths start from
	Stdout io.Writer // where results for the terminal go; only the driver's is seen
}
