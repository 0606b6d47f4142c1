// Package discard is a sink that keeps nothing, for measuring the rest of a pipeline.
package discard

import (
	"context"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream"
)

// Connector is USING discard.
var Connector = table.Connector{
	Name: "discard",
	Sink: func(table.Spec) (stream.Sink, error) { return Sink(), nil },
}

// Sink returns a sink that accepts every row.
func Sink() stream.Sink { return sink{} }

type sink struct{}

func (sink) Open(context.Context, stream.Output, stream.Resume) error { return nil }
func (sink) Commit(context.Context, int64, [][]byte) error            { return nil }
func (sink) Flush(context.Context) error                              { return nil }
func (sink) PublishesAtCommit() bool                                  { return true }
func (sink) Close() error                                             { return nil }

func (sink) Begin(context.Context, stream.Output, int64, int) (stream.Writer, error) {
	return writer{}, nil
}

type writer struct{}

func (writer) Write(*record.Batch) error { return nil }
func (writer) Finish() ([]byte, error)   { return nil, nil }
func (writer) Abort()                    {}
