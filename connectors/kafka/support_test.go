package kafka_test

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/internal/kafkatest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

var numbers = record.Schema{{Name: "n", Type: record.Type{Kind: record.BigInt}}}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if reflect.DeepEqual(got, want) { // far quicker than Diff
		return
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func failsWith(t testing.TB, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Fatalf("got the error %v, want one with %q", err, phrase)
		}
	}
}

func retryable(err error) bool {
	var r interface{ Retryable() bool }
	return errors.As(err, &r) && r.Retryable()
}

// upTo returns from, from+1, … to-1.
func upTo(from, to int64) (ns []int64) {
	for n := from; n < to; n++ {
		ns = append(ns, n)
	}
	return ns
}

func objects(ns ...int64) []string {
	values := make([]string, len(ns))
	for i, n := range ns {
		values[i] = fmt.Sprintf(`{"n":%d}`, n)
	}
	return values
}

// fixture is a topic of a test's own.
type fixture struct {
	t       testing.TB
	brokers []string
	topic   string
}

func newTopic(t *testing.T, partitions int, settings ...string) fixture {
	t.Helper()
	t.Parallel()
	return topicOn(t, kafkatest.Brokers(t), partitions, settings...)
}

func topicOn(t testing.TB, brokers []string, partitions int, settings ...string) fixture {
	t.Helper()
	return fixture{t, brokers, kafkatest.Topic(t, brokers, partitions, settings...)}
}

func (f fixture) admin() *kadm.Client { return kadm.NewClient(kafkatest.Client(f.t, f.brokers)) }

func (f fixture) produce(partition int, ns ...int64) {
	f.t.Helper()
	kafkatest.Produce(f.t, f.brokers, f.topic, partition, objects(ns...)...)
}

func (f fixture) produceRecords(records []*kgo.Record, options ...kgo.Opt) {
	f.t.Helper()
	client := kafkatest.Client(f.t, f.brokers, append(options, kgo.DefaultProduceTopic(f.topic))...)
	defer client.Close()
	must(f.t, client.ProduceSync(f.t.Context(), records...).FirstErr())
}

// transact writes to partition 0 in a transaction, and returns what ends it.
func (f fixture) transact(client *kgo.Client, ns ...int64) (end func(kgo.TransactionEndTry)) {
	f.t.Helper()
	must(f.t, client.BeginTransaction())
	kafkatest.Send(f.t, client, f.topic, 0, objects(ns...)...)
	return func(how kgo.TransactionEndTry) { must(f.t, client.EndTransaction(f.t.Context(), how)) }
}

func (f fixture) transactionalClient() *kgo.Client {
	return kafkatest.Client(f.t, f.brokers, kgo.TransactionalID(rand.Text()))
}

// consumed returns, in order, the numbers that a read-committed consumer sees.
func (f fixture) consumed() (ns []int64) {
	f.t.Helper()
	for _, r := range kafkatest.Consume(f.t, f.brokers, f.topic) {
		var row struct{ N int64 }
		must(f.t, json.Unmarshal(r.Value, &row))
		ns = append(ns, row.N)
	}
	slices.Sort(ns)
	return ns
}

func (f fixture) source(config kafka.SourceConfig) connector.Source {
	config.Brokers, config.Topic = f.brokers, f.topic
	source := kafka.Source(config)
	f.t.Cleanup(func() { source.Close() })
	return source
}

func (f fixture) openSource(config kafka.SourceConfig, position json.RawMessage) connector.Source {
	f.t.Helper()
	source := f.source(config)
	must(f.t, source.Open(f.t.Context(), position))
	return source
}

func positionOf(t testing.TB, source connector.Source) json.RawMessage {
	t.Helper()
	position, err := source.Position()
	must(t, err)
	return position
}

func offer(t testing.TB, source connector.Source, want connector.Want) connector.Offer {
	t.Helper()
	o, err := source.Offer(t.Context(), want)
	must(t, err)
	return o
}

func read(t testing.TB, source connector.Source, splits []connector.Split) (ns []int64) {
	t.Helper()
	for _, split := range splits {
		must(t, source.Read(t.Context(), split, numbers, func(b *record.Batch) error {
			ns = append(ns, b.Columns[0].Ints[:b.Len]...)
			return nil
		}))
	}
	return ns
}

// nextBatch reads an offer of all there is, and returns the first error.
func nextBatch(t testing.TB, source connector.Source) error {
	o, err := source.Offer(t.Context(), connector.Want{})
	for i := 0; i < len(o.Splits) && err == nil; i++ {
		err = source.Read(t.Context(), o.Splits[i], numbers, func(*record.Batch) error { return nil })
	}
	return err
}

// drain reads all there is, so many records to a batch.
func drain(t testing.TB, source connector.Source, records int64) (ns []int64) {
	t.Helper()
	for {
		splits := offer(t, source, connector.Want{Records: records}).Splits
		if len(splits) == 0 {
			return ns
		}
		ns = append(ns, read(t, source, splits)...)
		must(t, source.Advance(splits))
	}
}

// sink returns the sink of one more process.
func (f fixture) sink(config kafka.SinkConfig) connector.Sink {
	config.Brokers, config.Topic = f.brokers, f.topic
	sink := kafka.Sink(config)
	f.t.Cleanup(func() { sink.Close() })
	return sink
}

func newOutput(schema record.Schema) connector.Output {
	return connector.Output{Pipeline: hex.EncodeToString([]byte(rand.Text()[:8])), Name: "out", Epoch: 1, Schema: schema}
}

// run is one process's part in one start of a pipeline.
type run struct {
	t testing.TB
	connector.Sink
	out connector.Output
}

func (f fixture) start(config kafka.SinkConfig, schema record.Schema) run {
	f.t.Helper()
	r := run{f.t, f.sink(config), newOutput(schema)}
	must(f.t, r.open(0, 0))
	return r
}

func (f fixture) worker(of run) run { return run{f.t, f.sink(kafka.SinkConfig{}), of.out} }

// next returns the driver of the following start, not yet opened.
func (f fixture) next(after run, config kafka.SinkConfig) run {
	after.out.Epoch++
	return run{f.t, f.sink(config), after.out}
}

func (r run) open(done, planned int64) error {
	return r.Open(r.t.Context(), r.out, connector.Resume{Done: done, Planned: planned})
}

func (r run) begin(batch int64, partition int) connector.Writer {
	r.t.Helper()
	w, err := r.Begin(r.t.Context(), r.out, batch, partition)
	must(r.t, err)
	r.t.Cleanup(w.Abort)
	return w
}

func (r run) publish(batch int64, partition int, rows *record.Batch) error {
	r.t.Helper()
	w := r.begin(batch, partition)
	defer w.Abort()
	if err := w.Write(rows); err != nil {
		return err
	}
	_, err := w.Finish()
	return err
}

// many is enough rows that a writer sends some before it is finished.
const many = 70_000

// stall writes rows 0 to many, and leaves their transaction open.
func (r run) stall(batch int64, partition int) connector.Writer {
	r.t.Helper()
	w := r.begin(batch, partition)
	must(r.t, w.Write(rowsOf(upTo(0, many)...)))
	return w
}

func rowsOf(ns ...int64) *record.Batch {
	b := record.NewBatch(numbers)
	b.Len, b.Columns[0].Ints = len(ns), ns
	return b
}
