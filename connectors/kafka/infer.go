package kafka

import (
	"context"
	"fmt"

	"github.com/streamd/streamd/connectors/internal/changes"
	"github.com/streamd/streamd/internal/format/protobuf"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
)

// infer returns a table's columns. For plain JSON it returns none, and the caller then samples the records.
func infer(ctx context.Context, spec table.Spec) (record.Schema, error) {
	c, err := sourceConfig(spec)
	switch {
	case err == nil && c.Format.isJSON() && c.changes.Envelope:
		return changes.InferJSON(ctx, tableSource, spec)
	case err != nil || c.Format.isJSON():
		return nil, err
	case c.Format == Text:
		return record.Schema{{Name: "value", Type: record.Type{Kind: record.String}}}, nil
	case c.Format == Bytes:
		return record.Schema{{Name: "value", Type: record.Type{Kind: record.Binary}}}, nil
	case c.Format == CSV:
		return nil, optionError("format", "'csv' has no header to name the columns; list them")
	case c.Proto != nil:
		return c.columnsOf(c.Proto)
	}
	subject := c.Subject
	if topics := c.topics(); subject == "" && len(topics) == 0 {
		return nil, optionError("subject", "is required to infer the columns of a pattern's topics")
	} else if subject == "" {
		subject = subjectOf(subject, topics[0])
	}
	s, err := newRegistry(c.Registry, c.Security).latest(ctx, subject)
	if err == nil {
		err = s.checkFormat(c.Format)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("subject %q: %w", subject, err)
	case c.Format == Avro && c.changes.Envelope:
		return s.avro.RowColumns(changes.RowField)
	case c.Format == Avro:
		return s.avro.Columns()
	}
	message, err := s.protobuf.Named(spec.Options["message"])
	if err != nil {
		return nil, optionError("message", "%v", err)
	}
	return c.columnsOf(message)
}

func (c *SourceConfig) columnsOf(message protobuf.Message) (columns record.Schema, err error) {
	if c.changes.Envelope {
		columns, err = protobuf.RowColumns(message, changes.RowField)
	} else {
		columns, err = protobuf.Columns(message)
	}
	if err == nil && len(columns) == 0 {
		err = fmt.Errorf("the message %s has no fields to infer them from", message.FullName())
	}
	return columns, err
}
