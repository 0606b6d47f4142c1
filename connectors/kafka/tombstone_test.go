package kafka_test

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamd/streamd/connectors/internal/rowtest"
	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

func TestATombstoneHasTheTimeOfItsMessage(t *testing.T) {
	f, sent := newTopic(t, 1), time.Now().Add(-time.Minute).Truncate(time.Millisecond)
	f.produceRecords([]*kgo.Record{{Key: []byte("1"), Timestamp: sent}})
	spec := table.Spec{Columns: rowtest.Schema(t, "id INT"), Key: []string{"id"}, Options: f.options()}
	source, err := kafka.Connector.Source(spec)
	must(t, err)
	defer source.Close()
	must(t, source.Open(t.Context(), nil))
	columns := slices.Concat(spec.Columns, record.Schema{connector.UnchangedColumn, connector.ChangeColumn, connector.PositionColumn})
	var times []int64
	for _, split := range offer(t, source, connector.Want{Tasks: 1}).Splits {
		must(t, source.Read(t.Context(), split, columns, func(b *record.Batch) error {
			times = append(times, b.Columns[3].Children[2].Ints...)
			return nil
		}))
	}
	if !slices.Equal(times, []int64{sent.UnixMicro()}) {
		t.Errorf("the times are %v, not %v", times, sent.UnixMicro())
	}
}
