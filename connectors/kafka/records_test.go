package kafka_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamd/streamd/connectors/internal/rowtest"
	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/internal/kafkatest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
)

func (f fixture) spec(columns string, options ...string) table.Spec {
	spec := table.Spec{Options: with(table.Options{"brokers": strings.Join(f.brokers, ","), "topic": f.topic}, options...)}
	if columns != "" {
		spec.Columns = rowtest.Schema(f.t, columns)
	}
	return spec
}

func readTable(t *testing.T, spec table.Spec, columns record.Schema) []string {
	t.Helper()
	source, err := kafka.Connector.Source(spec)
	must(t, err)
	rows, err := rowtest.Read(t, source, columns)
	must(t, err)
	return rows
}

// writeTable returns each row, or why it was refused.
func writeTable(t *testing.T, spec table.Spec, rows ...string) ([]string, error) {
	sink, err := kafka.Connector.Sink(spec)
	if err != nil {
		return nil, err
	}
	b := rowtest.Batch(t, spec.Columns, rows...)
	err = rowtest.Write(t, sink, spec.Columns, b)
	return rowtest.Text(spec.Columns, b), err
}

func TestMetadataIsRead(t *testing.T) {
	f, at := newTopic(t, 1, "retention.ms=-1"), time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC)
	f.produceRecords([]*kgo.Record{
		{Key: []byte("1"), Value: []byte(`{"n":1}`), Timestamp: at, Headers: []kgo.RecordHeader{{Key: "a", Value: []byte("x")}, {Key: "b"}, {Key: "a", Value: []byte("y")}}},
		{Key: []byte("2"), Timestamp: at.Add(-time.Millisecond)},
		{Key: []byte("three"), Value: []byte(`{"n":3}`), Timestamp: at},
		{Value: []byte(`{`), Timestamp: at},
		{Value: []byte(`{"n":5}`), Timestamp: at},
	}, kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	spec := f.spec("_key INT, n INT, _headers MAP<STRING, STRING>, _timestamp TIMESTAMP, _tombstone BOOLEAN, _partition INT, _OFFSET BIGINT, _topic STRING")
	rows := readTable(t, spec, spec.Columns[:7])
	failsWith(t, fmt.Errorf("%s", rows[3]), "malformed")
	equal(t, append(rows[:3], rows[4]), []string{
		`{"_key":1,"n":1,"_headers":{"b":null,"a":"y"},"_timestamp":"2026-01-31T09:00:00Z","_tombstone":false,"_partition":0,"_OFFSET":0}`,
		`{"_key":2,"n":null,"_headers":{},"_timestamp":"2026-01-31T08:59:59.999Z","_tombstone":true,"_partition":0,"_OFFSET":1}`,
		`malformed: field _key: "three" is not a valid INT`,
		`{"_key":null,"n":5,"_headers":{},"_timestamp":"2026-01-31T09:00:00Z","_tombstone":false,"_partition":0,"_OFFSET":4}`,
	})
	// Whether a tombstone is a row depends on the table, and not on what a query reads of it.
	equal(t, readTable(t, spec, spec.Columns[1:2])[1], `{"n":null}`)
	equal(t, readTable(t, spec, spec.Columns[7:])[1], `{"_topic":"`+f.topic+`"}`)
	spec = f.spec("_key STRING, kafka_offset BIGINT", "metadata_prefix", "kafka_")
	equal(t, readTable(t, spec, spec.Columns)[1], `{"_key":null,"kafka_offset":2}`)

	_, err := kafka.Connector.Source(f.spec("_offset STRING"))
	failsWith(t, err, "must be BIGINT", "metadata_prefix")
}

func TestMetadataIsWritten(t *testing.T) {
	f := newTopic(t, 1, "retention.ms=-1")
	rows, err := writeTable(t, f.spec("_key BINARY, n INT, _headers MAP<STRING, STRING>, _timestamp TIMESTAMP, _tombstone BOOLEAN", "compression", "lz4"),
		`{"_key":"AP8=","n":1,"_headers":{"a":"x","b":null},"_timestamp":"2026-01-31T09:00:00Z"}`,
		`{"_key":"","n":2,"_timestamp":"2020-01-01T00:00:00.001Z","_tombstone":true}`,
		`{"n":3,"_timestamp":"1969-01-01"}`)
	must(t, err)
	var got []string
	for _, r := range kafkatest.Consume(t, f.brokers, f.topic) {
		got = append(got, fmt.Sprintf("%q %s %t %q %d", r.Key, r.Value, r.Value == nil, r.Headers, r.Timestamp.UnixMilli()))
	}
	equal(t, got, []string{`"\x00\xff" {"n":1} false [{"a" "x"} {"b" ""}] 1769850000000`, `""  true [] 1577836800001`})
	equal(t, rows[2], "refused: its timestamp is before 1970, which Kafka does not allow")
}

func TestTimestampsThatTheTopicWouldRefuse(t *testing.T) {
	if !kafkatest.Real() {
		t.Skip("the embedded broker has no limits on timestamps; run under integration/kafka.sh")
	}
	limits := []string{"message.timestamp.before.max.ms=7200000", "message.timestamp.after.max.ms=3600000"}
	after := time.Hour
	if !kafkatest.HasConfig(t, kafkatest.Brokers(t), "log.message.timestamp.after.max.ms") { // before Kafka 3.6
		limits, after = []string{"message.timestamp.difference.max.ms=7200000"}, 2*time.Hour
	}
	write := func(f fixture) []string {
		var rows []string
		for n, d := range []time.Duration{-3 * time.Hour, -90 * time.Minute, 30 * time.Minute, after + 30*time.Minute} {
			rows = append(rows, fmt.Sprintf(`{"n":%d,"_timestamp":%q}`, n, time.Now().Add(d).Format(time.RFC3339)))
		}
		rows, err := writeTable(t, f.spec("n INT, _timestamp TIMESTAMP"), append(rows, `{"n":4}`)...)
		must(t, err)
		return rows
	}
	f := newTopic(t, 1, limits...)
	rows := write(f)
	equal(t, f.consumed(), []int64{1, 2, 4})
	equal(t, rows[0], "refused: its timestamp is too old: the topic's message.timestamp.before.max.ms is 7200000")
	equal(t, rows[3], fmt.Sprint("refused: its timestamp is too far ahead: the topic's message.timestamp.after.max.ms is ", after.Milliseconds()))

	f = topicOn(t, f.brokers, 1, append(limits, "message.timestamp.type=LogAppendTime")...)
	write(f)
	equal(t, f.consumed(), []int64{0, 1, 2, 3, 4})
}

func TestCSVAndPlainValues(t *testing.T) {
	for _, c := range []struct{ format, columns, row, value string }{
		{"csv", "n INT, s STRING, day DATE", `{"n":1,"s":"a,\"b\"","day":null}`, `1,"a,""b""",`},
		{"text", "line STRING", `{"line":"a\nb"}`, "a\nb"},
		{"text", "n INT", `{"n":7}`, "7"},
		{"bytes", "value BINARY", `{"value":"AP8="}`, "\x00\xff"},
	} {
		t.Run(c.format, func(t *testing.T) {
			f := newTopic(t, 1)
			spec := f.spec(c.columns, "format", c.format)
			_, err := writeTable(t, spec, c.row)
			must(t, err)
			equal(t, kafkatest.Values(kafkatest.Consume(t, f.brokers, f.topic)), []string{c.value})
			equal(t, readTable(t, spec, spec.Columns), []string{c.row})
		})
	}
	f := newTopic(t, 1)
	kafkatest.Produce(t, f.brokers, f.topic, 0, "x;1,5;1.2.2026\r\n")
	spec := f.spec("s STRING, d DOUBLE, day DATE", "format", "csv", "sep", ";", "decimal", ",", "dates", "dmy")
	equal(t, readTable(t, spec, spec.Columns[1:]), []string{`{"d":1.5,"day":"2026-02-01"}`})
	_, err := kafka.Connector.Source(f.spec("a INT, b INT", "format", "text"))
	failsWith(t, err, "one column")
}
