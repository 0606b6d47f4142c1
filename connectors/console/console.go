// Package console is a sink that prints rows.
//
// Only the driver's output is seen, so tasks send it their rows and it prints each
// batch as it commits. A terminal keeps no marker: after a crash, the last batch
// may be printed again.
package console

import (
	"cmp"
	"context"
	"io"
	"os"

	"github.com/streamd/streamd/internal/format/render"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

// Connector is USING console.
var Connector = table.Connector{
	Name:    "console",
	Options: []string{"format", "envelope"},
	Sink: func(spec table.Spec) (connector.Sink, error) {
		format, err := spec.Options.OneOf("format", "json", "table", "csv")
		return &sink{w: cmp.Or[io.Writer](spec.Stdout, os.Stdout), format: format}, err
	},
}

// Sink returns a sink that prints one JSON object a line.
func Sink(w io.Writer) connector.Sink { return &sink{w: w, format: "json"} }

type sink struct {
	w       io.Writer
	format  string
	printer render.Printer
	batch   *record.Batch
}

func (s *sink) Open(_ context.Context, out connector.Output, _ connector.Resume) (err error) {
	s.batch = record.NewBatch(out.Schema)
	s.printer, err = render.New(s.w, s.format, out.Schema)
	return err
}

func (s *sink) Begin(context.Context, connector.Output, int64, int) (connector.Writer, error) {
	return &writer{}, nil
}

func (*sink) Properties(record.Schema) connector.SinkProperties {
	return connector.SinkProperties{PublishesAtCommit: true}
}

func (s *sink) Commit(_ context.Context, _ int64, receipts [][]byte) error {
	for _, rows := range receipts {
		if err := record.EachBatch(s.batch, rows, s.printer.Write); err != nil {
			return err
		}
	}
	return s.printer.Flush()
}

func (s *sink) Flush(context.Context) error { return nil }
func (s *sink) Close() error                { return nil }

type writer struct{ rows []byte }

func (w *writer) Write(b *record.Batch) error {
	if b.Len > 0 {
		w.rows = record.AppendBatch(w.rows, b)
	}
	return nil
}

func (w *writer) Finish() ([]byte, error) { return w.rows, nil }
func (w *writer) Abort()                  {}
