package files_test

import (
	"os"
	"strings"
	"testing"

	"github.com/streamd/streamd/connectors/files"
	"github.com/streamd/streamd/stream/connector"
)

func TestSplitsAndLagAreEstimatedInRecords(t *testing.T) {
	const rows = 100_000
	lines := strings.Repeat(`{"n":1}`+"\n", rows)
	text, columnar := local(t, files.JSON, nil).as("n INT").holding(lines), local(t, files.Parquet, nil).as("n INT")
	columnar.write(strings.Fields(lines)[:1000]...)
	for p, want := range map[*place]int64{&text: rows, &columnar: 1000} {
		source := p.source()
		must(t, source.Open(t.Context(), nil))
		offer, err := source.Offer(t.Context(), connector.Want{Tasks: 3})
		must(t, err)
		var got int64
		for _, split := range offer.Splits {
			got += split.Records
		}
		if got != want {
			t.Errorf("the splits of %s hold %d records, want %d", p.connector.Name, got, want)
		}
	}

	source := text.source()
	must(t, source.Open(t.Context(), nil))
	offer, err := source.Offer(t.Context(), connector.Want{Tasks: 1})
	must(t, err)
	text.holding(lines + lines)
	if lag, err := source.Properties().Lag(t.Context()); err != nil || lag["files"] != 2*rows {
		t.Errorf("with a batch under way and as much appended, the lag is %v, %v", lag, err)
	}
	must(t, source.Advance(offer.Splits))
	must(t, os.RemoveAll(text.Options["path"]))
	if offer, err = source.Offer(t.Context(), connector.Want{Records: 1, Tasks: 1}); err != nil || !offer.Partitions[0].Unreachable {
		t.Errorf("with the folder gone, the offer is %+v, %v", offer, err)
	}
}
