package kafka_test

import (
	"compress/gzip"
	"encoding/binary"
	stdjson "encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamd/streamd/connectors/files"
	"github.com/streamd/streamd/connectors/internal/rowtest"
	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/internal/kafkatest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// These tests read what integration/debezium/record.sh has recorded.

type recordedMessage struct {
	Topic      string
	Key, Value recordedPart
}

// recordedPart is a key or a value, as each converter encodes it. It is empty for a null.
type recordedPart struct {
	Bare, Wrapped, Schema string
	Avro                  []byte
}

func recorded[T any](t testing.TB, name string) (lines []T) {
	f, err := os.Open("testdata/debezium/" + name + ".jsonl.gz")
	must(t, err)
	defer f.Close()
	text, err := gzip.NewReader(f)
	must(t, err)
	for d := stdjson.NewDecoder(text); d.More(); {
		var line T
		must(t, d.Decode(&line))
		lines = append(lines, line)
	}
	return lines
}

// messagesOf returns a table's messages, among all that are about no table.
func messagesOf(t testing.TB, settings, table string) []recordedMessage {
	return slices.DeleteFunc(recorded[recordedMessage](t, settings), func(m recordedMessage) bool {
		return strings.HasPrefix(m.Topic, "db.shop.") && m.Topic != "db.shop."+table
	})
}

func (p recordedPart) as(encoding string, r *registry, subject string) []byte {
	switch {
	case p.Bare == "":
		return nil
	case encoding == "bare":
		return []byte(p.Bare)
	case encoding == "wrapped":
		return []byte(p.Wrapped)
	}
	id := r.Add(registered{Subject: subject, Schema: p.Schema}).ID
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), p.Avro...)
}

// sendRecorded produces messages to three partitions, and returns the registry that has their schemas.
func (f fixture) sendRecorded(messages []recordedMessage, encoding string) *registry {
	r := newRegistry(f.t)
	var records []*kgo.Record
	for _, m := range messages {
		topic := m.Topic
		if strings.HasPrefix(topic, "db.shop.") {
			topic = f.topic
		}
		records = append(records, &kgo.Record{
			Partition: int32(crc32.ChecksumIEEE([]byte(m.Key.Bare)) % 3),
			Key:       m.Key.as(encoding, r, topic+"-key"), Value: m.Value.as(encoding, r, topic+"-value"),
		})
	}
	f.produceRecords(records, kgo.ProducerBatchCompression(kgo.NoCompression()))
	return r
}

// replay puts messages where a test's table finds them, and returns the end of its CREATE TABLE, less a parenthesis.
func replay(f fixture, messages []recordedMessage, encoding, place string) string {
	if place == "file" {
		var text []byte
		for _, m := range messages {
			value := m.Value.as(encoding, nil, "")
			if value == nil {
				value = []byte("null")
			}
			text = append(append(text, value...), '\n')
		}
		path := filepath.Join(f.t.TempDir(), "events.json")
		must(f.t, os.WriteFile(path, text, 0o666))
		return fmt.Sprintf("USING json OPTIONS (path '%s'", path)
	}
	r := f.sendRecorded(messages, encoding)
	using := fmt.Sprintf("USING kafka OPTIONS (brokers '%s', topic '%s'", f.brokers[0], f.topic)
	if encoding == "avro" {
		using += fmt.Sprintf(", format 'avro', registry '%s', registry_user 'me', registry_password '%s'", r.URL, secret)
	}
	return using
}

// finalRows returns PostgreSQL's own rows of a table, sorted.
func finalRows(t *testing.T, table, columns string) (rows []string) {
	schema := rowtest.Schema(t, columns)
	for _, line := range recorded[struct{ Table, Row string }](t, "tables") {
		if line.Table == table {
			row := strings.Replace(line.Row, `{"k": `, `{"k":`, 1) // as Debezium spells an hstore
			rows = append(rows, string(json.NewEncoder(schema).Append(nil, rowtest.Batch(t, schema, row), 0)))
		}
	}
	if len(rows) == 0 {
		t.Fatalf("%s has no rows", table)
	}
	return slices.Sorted(slices.Values(rows))
}

func queried(t *testing.T, format string, args ...any) []string {
	t.Helper()
	rows, err := rowtest.Query(t, fmt.Sprintf(format, args...), kafka.Connector, files.JSON)
	must(t, err)
	return slices.Sorted(slices.Values(rows))
}

func eachEncoding(t *testing.T, test func(t *testing.T, encoding, place string)) {
	for _, way := range [][2]string{{"bare", "topic"}, {"wrapped", "topic"}, {"avro", "topic"}, {"bare", "file"}, {"wrapped", "file"}} {
		t.Run(way[0]+" in a "+way[1], func(t *testing.T) {
			t.Parallel()
			test(t, way[0], way[1])
		})
	}
}

func TestRealEventsGivePostgreSQLsOwnTables(t *testing.T) {
	t.Parallel()
	const (
		kinds = `id BIGINT, flag BOOLEAN, small SMALLINT, single FLOAT, twice DOUBLE, price DECIMAL(12,2), free DECIMAL(20,6), note STRING, tag STRING,
			doc STRING, raw BINARY, day DATE, zoned TIMESTAMP, words ARRAY<STRING>, prices ARRAY<DECIMAL(6,2)>, days ARRAY<DATE>, later INT`
		huge, micros, millis = ", huge DECIMAL(38,10)", ", micros TIMESTAMP, clock INTERVAL DAY TO SECOND", ", millis TIMESTAMP, clock_millis INTERVAL DAY TO SECOND"
		docs                 = `id INT, version INT, body STRING, raw BINARY, doc STRING, docb STRING, words ARRAY<STRING>, counts ARRAY<INT>, longs ARRAY<BIGINT>,
			tags ARRAY<STRING>, docs ARRAY<STRING>, pairs `
	)
	// Some settings lose digits, and without a schema all of a table's times must have one unit.
	for settings, s := range map[string]struct{ kinds, bareKinds, bareOptions, hstore string }{
		"precise": {huge + micros + millis, huge + micros, ", epoch 'micros', decimal_handling 'precise'", "STRING"},
		"string":  {huge + micros + millis, huge + micros + millis, ", epoch 'nanos', decimal_handling 'string'", "MAP<STRING, STRING>"},
		"double":  {millis, millis, ", epoch 'millis'", "STRING"},
	} {
		t.Run(settings, func(t *testing.T) {
			brokers := newTopic(t, 1).brokers
			eachEncoding(t, func(t *testing.T, encoding, place string) {
				more, options := s.kinds, ""
				if encoding == "bare" {
					more, options = s.bareKinds, s.bareOptions
				}
				for _, table := range []struct{ name, columns, key string }{
					{"kinds", kinds + more, ", PRIMARY KEY (id)"},
					{"docs", docs + s.hstore, ", PRIMARY KEY (id)"},
					{"full_docs", docs + s.hstore, ", PRIMARY KEY (id)"},
					{"full_docs", docs + s.hstore, ""},
					{"rates", "day DATE, band DECIMAL(6,2), rate INT", ", PRIMARY KEY (day, band)"},
					{"visits", "page STRING, seconds INT", ""},
				} {
					messages := messagesOf(t, settings, table.name)
					options := options
					if table.key != "" { // Debezium repeats its latest events after a crash
						messages = append(messages, messages[len(messages)/3:]...)
					} else {
						options += ", without_key 'trust'"
					}
					using := replay(topicOn(t, brokers, 3), messages, encoding, place)
					got := queried(t, "CREATE TABLE t (%s%s) %s, envelope 'debezium'%s); SELECT * FROM t", table.columns, table.key, using, options)
					rowtest.Equal(t, got, finalRows(t, table.name, table.columns)...)
				}
			})
		})
	}
}

func TestARealTombstoneDeletesWhenCompactionHasTakenItsEvent(t *testing.T) {
	brokers := newTopic(t, 1).brokers
	const columns = "day DATE, band DECIMAL(6,2), rate INT"
	messages := slices.DeleteFunc(messagesOf(t, "precise", "rates"), func(m recordedMessage) bool { return strings.Contains(m.Value.Bare, `"op":"d"`) })
	for _, encoding := range []string{"bare", "wrapped", "avro"} {
		using := replay(topicOn(t, brokers, 3), messages, encoding, "topic")
		got := queried(t, "CREATE TABLE t (%s, PRIMARY KEY (day, band)) %s, envelope 'debezium'); SELECT * FROM t", columns, using)
		rowtest.Equal(t, got, finalRows(t, "rates", columns)...)
	}
}

func TestRealEventsStopATableWithNoPrimaryKey(t *testing.T) {
	brokers := newTopic(t, 1).brokers
	eachEncoding(t, func(t *testing.T, encoding, place string) {
		using := replay(topicOn(t, brokers, 3), messagesOf(t, "precise", "visits"), encoding, place)
		_, err := rowtest.Query(t, "CREATE TABLE t (page STRING, seconds INT) "+using+", envelope 'debezium'); SELECT * FROM t", kafka.Connector, files.JSON)
		failsWith(t, err, "no PRIMARY KEY", "without_key")
	})
}

func TestRealEventsWithoutWholeRowsNeedAPrimaryKey(t *testing.T) {
	brokers := newTopic(t, 1).brokers
	eachEncoding(t, func(t *testing.T, encoding, place string) {
		using := replay(topicOn(t, brokers, 3), messagesOf(t, "precise", "docs"), encoding, place)
		script := "CREATE TABLE t (id INT, version INT) " + using + ", envelope 'debezium', without_key 'trust'); SELECT * FROM t"
		_, err := rowtest.Query(t, script, kafka.Connector, files.JSON)
		failsWith(t, err, "REPLICA IDENTITY FULL")
	})
}

func TestTheColumnsOfRealEventsAreInferred(t *testing.T) {
	brokers := newTopic(t, 1).brokers
	const declared = `id BIGINT, flag BOOLEAN, small SMALLINT, single FLOAT, twice DOUBLE, price DECIMAL(12,2), huge DECIMAL(38,10), free DECIMAL(38,18), note STRING,
		tag STRING, doc STRING, raw BINARY, day DATE, micros TIMESTAMP, millis TIMESTAMP, zoned TIMESTAMP, clock INTERVAL DAY TO SECOND,
		clock_millis INTERVAL DAY TO SECOND, words ARRAY<STRING>, prices ARRAY<DECIMAL(6,2)>, days ARRAY<DATE>, later INT`
	eachEncoding(t, func(t *testing.T, encoding, place string) {
		table, columns, key := "kinds", declared, "(PRIMARY KEY (id))"
		if encoding == "bare" {
			table, columns, key = "visits", "page STRING, seconds BIGINT", ""
		}
		using := replay(topicOn(t, brokers, 3), messagesOf(t, "precise", table), encoding, place)
		rowtest.Equal(t, queried(t, "CREATE TABLE t %s %s, envelope 'debezium', without_key 'trust'); SELECT * FROM t", key, using), finalRows(t, table, columns)...)
	})
}

func TestAnIntegerColumnTakesTheCountOfARealTime(t *testing.T) {
	brokers := newTopic(t, 1).brokers
	eachEncoding(t, func(t *testing.T, encoding, place string) {
		using := replay(topicOn(t, brokers, 3), messagesOf(t, "double", "kinds"), encoding, place)
		got := queried(t, "CREATE TABLE t (id INT PRIMARY KEY, day INT, millis BIGINT) %s, envelope 'debezium'); SELECT day, millis FROM t WHERE id = 1", using)
		rowtest.Equal(t, got, `{"day":20484,"millis":1769903999123}`)
	})
}

func TestAnAvroKeyMayBeOneValueAndAnInferredStarLosesNoField(t *testing.T) {
	f, r := newTopic(t, 1), newRegistry(t)
	event := `{"type":"record","name":"E","fields":[{"name":"op","type":"string"},{"name":"ts_ms","type":"long"},{"name":"after","type":` +
		`{"type":"record","name":"V","fields":[{"name":"id","type":"int"},{"name":"later","type":["null","int"]}]}}]}`
	events, keys := r.Add(registered{Subject: f.topic + "-value", Schema: event}).ID, r.Add(registered{Subject: f.topic + "-key", Schema: `"long"`}).ID
	created := func(later any) string {
		return framed(t, events, event, object{"op": "c", "ts_ms": 1, "after": object{"id": 1, "later": later}})
	}
	f.send("", created(nil), "", created(2), framed(t, keys, `"long"`, 1), "", framed(t, 99, `"long"`, 1), "")
	spec := r.spec(f, "id INT", "envelope", "debezium")
	spec.Key, spec.Inferred = []string{"id"}, &record.Inferred{Columns: spec.Columns, Starred: true}
	rowtest.Match(t, rowtest.Changes(t, kafka.Connector, spec), `put {"id":1}`, "malformed…later…inferred…", `remove {"id":1}`, "malformed: it is a tombstone…schema 99")
}

func TestAnEnvelopeInAvroIsReadBack(t *testing.T) {
	f, r := newTopic(t, 3), newRegistry(t)
	spec := r.spec(f, rowtest.AllColumns, "envelope", "debezium")
	events := spec
	events.Columns = connector.Envelope(spec.Columns)
	a, b, c := rowtest.AllRows[0], rowtest.AllRows[1], rowtest.AllRows[2]
	_, err := writeTable(t, events, `{"op":"c","after":`+a+`}`, `{"op":"c","after":`+b+`}`, `{"op":"u","before":`+a+`,"after":`+c+`}`, `{"op":"d","before":`+b+`}`)
	must(t, err)
	rowtest.Equal(t, rowtest.Changes(t, kafka.Connector, spec), "put "+a, "put "+b, "remove "+a, "put "+c, "remove "+b)
}

// BenchmarkEvents reads real inserts, updates, deletes and tombstones from a broker, with one task.
func BenchmarkEvents(b *testing.B) {
	messages := slices.DeleteFunc(messagesOf(b, "precise", "rates"), func(m recordedMessage) bool { return m.Topic != "db.shop.rates" })
	messages = slices.Repeat(messages, 2000)
	events := len(slices.DeleteFunc(slices.Clone(messages), func(m recordedMessage) bool { return m.Value.Bare == "" }))
	for _, encoding := range []string{"bare", "wrapped", "avro"} {
		b.Run(encoding, func(b *testing.B) {
			f := topicOn(b, kafkatest.Brokers(b), 3)
			spec := f.sendRecorded(messages, encoding).spec(f, "day DATE, band DECIMAL(6,2), rate INT", "envelope", "debezium")
			spec.Key = []string{"day", "band"}
			if encoding != "avro" {
				spec.Options = f.options("envelope", "debezium")
			}
			source, err := kafka.Connector.Source(spec)
			must(b, err)
			defer source.Close()
			must(b, source.Open(b.Context(), nil))
			splits := offer(b, source, connector.Want{Tasks: 1}).Splits
			columns := slices.Concat(spec.Columns, record.Schema{connector.UnchangedColumn, connector.ChangeColumn, connector.PositionColumn})
			for b.Loop() {
				rows := 0
				for _, split := range splits {
					must(b, source.Read(b.Context(), split, columns, func(changes *record.Batch) error {
						rows += changes.Len
						return nil
					}))
				}
				if rows < events {
					b.Fatalf("%d events gave %d changes", events, rows)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*events), "ns/event")
		})
	}
}
