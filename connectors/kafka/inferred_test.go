package kafka_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamd/streamd/connectors/internal/rowtest"
	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
)

func TestAFieldThatWasNotInferredIsNotDroppedFromAStar(t *testing.T) {
	f, columns := newTopic(t, 1), rowtest.Schema(t, "n BIGINT")
	f.produceRecords([]*kgo.Record{{Topic: f.topic, Value: []byte(`{"n":1}`)}, {Topic: f.topic, Value: []byte(`{"n":2,"later":3}`)}})
	source, err := kafka.Connector.Source(table.Spec{
		Columns: columns, Inferred: &record.Inferred{Columns: columns, Starred: true},
		Options: table.Options{"brokers": strings.Join(f.brokers, ","), "topic": f.topic},
	})
	must(t, err)
	rows, err := rowtest.Read(t, source, columns)
	if err != nil || len(rows) != 2 || rows[0] != `{"n":1}` || !strings.Contains(rows[1], "field later") {
		t.Errorf("got %q, %v", rows, err)
	}
}
