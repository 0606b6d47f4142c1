package console_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/streamd/streamd/connectors/console"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

func TestRowsArePrintedByCommitAlone(t *testing.T) {
	out := connector.Output{Schema: record.Schema{{Name: "n", Type: record.Type{Kind: record.Int}}}}
	for format, want := range map[string]string{"json": "{\"n\":1}\n{\"n\":1}\n{\"n\":2}\n{\"n\":2}\n", "table": "n\n-\n1\n1\n2\n2\n"} {
		var printed strings.Builder
		sink, err := console.Connector.Sink(table.Spec{Options: table.Options{"format": format}, Stdout: &printed})
		if err := errors.Join(err, sink.Open(t.Context(), out, connector.Resume{})); err != nil {
			t.Fatal(err)
		}
		for batch := int64(1); batch <= 2; batch++ {
			before, b := printed.Len(), record.NewBatch(out.Schema)
			b.Len, b.Columns[0].Ints = 1, []int64{batch}
			w, _ := sink.Begin(t.Context(), out, batch, 0)
			writeErr := errors.Join(w.Write(b), w.Write(b))
			receipt, err := w.Finish()
			if printed.Len() != before {
				t.Error("a task printed")
			}
			if err := errors.Join(writeErr, err, sink.Commit(t.Context(), batch, [][]byte{nil, receipt})); err != nil {
				t.Fatal(err)
			}
		}
		if printed.String() != want {
			t.Errorf("%s: got %q", format, &printed)
		}
	}
}
