package kafka_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamd/streamd/connectors/internal/rowtest"
	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/internal/kafkatest"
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

func TestAnAvroFieldThatWasNotInferredIsNotDroppedFromAStar(t *testing.T) {
	const schema = `{"type":"record","name":"R","fields":[{"name":"n","type":"long"},{"name":"later","type":["null","long"]},
		{"name":"s","type":{"type":"record","name":"S","fields":[{"name":"x","type":"long"},{"name":"y","type":["null","long"]}]}}]}`
	f, columns := newTopic(t, 1), rowtest.Schema(t, "n BIGINT, s STRUCT<x: BIGINT>")
	row := func(later, y any) string {
		return framed(t, 1, schema, object{"n": 1, "later": later, "s": object{"x": 2, "y": y}})
	}
	kafkatest.Produce(t, f.brokers, f.topic, 0, row(nil, nil), row(3, nil), row(nil, 4))
	registry := answering(t, http.StatusNotFound, map[string]any{"/schemas/ids/1?subject=" + f.topic + "-value": registered{Schema: schema}})
	source, err := kafka.Connector.Source(table.Spec{
		Columns: columns, Inferred: &record.Inferred{Columns: columns, Starred: true},
		Options: table.Options{"brokers": strings.Join(f.brokers, ","), "topic": f.topic, "format": "avro", "registry": registry},
	})
	must(t, err)
	rows, err := rowtest.Read(t, source, columns)
	if err != nil || len(rows) != 3 || rows[0] != `{"n":1,"s":{"x":2}}` || !strings.Contains(rows[1], "field later: it was not") || !strings.Contains(rows[2], "field y: it was not") {
		t.Errorf("got %q, %v", rows, err)
	}
	rows, err = rowtest.Read(t, source, columns[:1])
	if err != nil || !slices.Equal(rows, []string{`{"n":1}`, `{"n":1}`, `{"n":1}`}) {
		t.Errorf("one column: got %q, %v", rows, err)
	}
}
