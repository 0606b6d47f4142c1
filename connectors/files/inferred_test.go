package files_test

import (
	"strings"
	"testing"

	"github.com/streamd/streamd/connectors/files"
	"github.com/streamd/streamd/connectors/internal/rowtest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

func TestAReadOfFewColumnsDoesNotMakeAStarDropAField(t *testing.T) {
	columns := rowtest.Schema(t, "a INT, b INT")
	lines := strings.Repeat(`{"a":1,"b":2}`+"\n", 2*record.BatchRows) + `{"a":1,"b":2,"later":3}` + "\n"
	spec := local(t, files.JSON, columns).holding(lines).spec()
	spec.Inferred = &record.Inferred{Columns: columns, Starred: true}
	source, err := files.JSON.Source(spec)
	must(t, err)
	defer source.Close()
	must(t, source.Open(t.Context(), nil))
	offer, err := source.Offer(t.Context(), connector.Want{Records: 1 << 20})
	must(t, err)
	rejected := 0
	for _, split := range offer.Splits {
		must(t, source.Read(t.Context(), split, columns, func(b *record.Batch) error {
			rejected += len(b.Origin.Raw.Rejections)
			b.Origin.Raw.Rejections = nil
			return source.Read(t.Context(), split, columns[:1], func(*record.Batch) error { return nil })
		}))
	}
	if rejected != 1 {
		t.Errorf("%d records were rejected", rejected)
	}
}
