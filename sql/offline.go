package sql

import (
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

// offline returns a connector whose sources and sinks can only be declared and closed.
func offline(c table.Connector) table.Connector {
	if c.Source != nil {
		c.Source = func(table.Spec) (connector.Source, error) { return unread{}, nil }
	}
	if c.Sink != nil {
		c.Sink = func(table.Spec) (connector.Sink, error) { return unopened{}, nil }
	}
	return c
}

type unread struct{ connector.Source }

func (unread) Properties() connector.SourceProperties { return connector.SourceProperties{} }
func (unread) Close() error                           { return nil }

type unopened struct{ connector.Sink }

func (unopened) Properties(record.Schema) connector.SinkProperties {
	return connector.SinkProperties{Upserts: true}
}
func (unopened) Close() error { return nil }
