// Package discard is a sink that keeps nothing, for measuring the rest of a pipeline.
package discard

import (
	"context"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

// Connector is USING discard.
var Connector = table.Connector{
	Name:    "discard",
	Options: []string{"envelope"},
	Sink:    func(table.Spec) (connector.Sink, error) { return Sink(), nil },
}

// Sink returns a sink that accepts every row.
func Sink() connector.Sink { return sink{} }

type sink struct{}

func (sink) Open(context.Context, connector.Output, connector.Resume) error { return nil }
func (sink) Commit(context.Context, int64, [][]byte) error                  { return nil }
func (sink) Flush(context.Context) error                                    { return nil }
func (sink) Close() error                                                   { return nil }

func (sink) Properties(record.Schema) connector.SinkProperties {
	return connector.SinkProperties{PublishesAtCommit: true}
}

func (sink) Begin(context.Context, connector.Output, int64, int) (connector.Writer, error) {
	return writer{}, nil
}

type writer struct{}

func (writer) Write(*record.Batch) error { return nil }
func (writer) Finish() ([]byte, error)   { return nil, nil }
func (writer) Abort()                    {}
