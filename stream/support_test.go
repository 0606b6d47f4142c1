package stream_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/rddtest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/streamtest"
	"github.com/streamd/streamd/windows"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var hour = time.Date(2026, 1, 1, 10, 0, 0, 0, time.UTC)

type event struct {
	Key   string    `json:"k"`
	Value int64     `json:"v"`
	Time  time.Time `json:"t"`
}

// at returns a record so many seconds after a round hour.
func at(seconds int, key string, value int64) string {
	return fmt.Sprintf(`{"k":%q,"v":%d,"t":%q}`, key, value, hour.Add(time.Duration(seconds)*time.Second).Format(time.RFC3339))
}

// sum is a row of output. Start is in seconds after the hour.
type sum struct {
	Start int    `json:"start"`
	Key   string `json:"k"`
	Sum   int64  `json:"sum"`
}

func sums(s stream.Stream[event], name string, window time.Duration) stream.Stream[stream.Total[string, int64]] {
	if window == 0 {
		return stream.Fold(s, name, summing(nil))
	}
	return stream.Fold(s, name, summing(windows.Tumbling{Size: window}))
}

func keyOf(e event) string { return e.Key }

func summing(window windows.Kind) stream.Folder[event, string, int64] {
	return stream.Folder[event, string, int64]{
		Key:    keyOf,
		Add:    func(total *int64, e event) { *total += e.Value },
		Merge:  func(total *int64, other int64) { *total += other },
		Window: window,
	}
}

func asSum(t stream.Total[string, int64]) sum {
	if t.End.IsZero() {
		return sum{0, t.Key, t.Value}
	}
	return sum{int(t.Start.Unix() - hour.Unix()), t.Key, t.Value}
}

// rig is a pipeline with its surroundings, which outlast each run.
type rig struct {
	t       *testing.T
	topic   *streamtest.Topic
	sink    *streamtest.Sink
	cluster rddtest.Cluster
	options engine.Options
	now     time.Time
	delay   time.Duration
	memory  int64 // of a local run, unless it is 0
	latest  bool  // only the last row for each start and key counts
	log     lockedBuffer
	text    string
	build   string
	declare func(p *stream.Pipeline, text string)
}

// newRig sums values by key in windows of a size, or in none if that is zero.
func newRig(t *testing.T, partitions int, window time.Duration) *rig {
	r := &rig{t: t, topic: streamtest.NewTopic(partitions), sink: &streamtest.Sink{}, now: hour.Add(24 * time.Hour)}
	r.cluster.Partitions, r.delay = 2, time.Second
	r.options = engine.Options{
		Checkpoint: storage.Dir(t.TempDir()), Now: func() time.Time { return r.now },
		Log: slog.New(slog.NewJSONHandler(&r.log, nil)),
	}
	r.declare = func(p *stream.Pipeline, _ string) { r.write(sums(r.events(p), "sums", window)) }
	return r
}

func (r *rig) events(p *stream.Pipeline) stream.Stream[event] {
	return stream.FromTimed(p, "events", r.topic.Source(), func(e event) time.Time { return e.Time }, r.delay)
}

func (r *rig) write(totals stream.Stream[stream.Total[string, int64]]) {
	stream.To(stream.Map(totals, asSum), "out", r.sink)
}

func (r *rig) try(ctx context.Context, until engine.Until) error {
	options := r.options
	options.Until = until
	if r.memory == 0 {
		return r.cluster.Run(ctx, func(ctx context.Context, rc *rdd.Context) error { return engine.Run(ctx, rc, r.program(), options) })
	}
	rc := rdd.Local(rdd.WithMemory(r.memory))
	return errors.Join(engine.Run(ctx, rc, r.program(), options), rc.Close())
}

func (r *rig) program() engine.Program {
	return engine.Program{Text: r.text, Build: r.build, Declare: func(p *stream.Pipeline, text string) error {
		r.declare(p, text)
		return nil
	}}
}

func (r *rig) run(until engine.Until) {
	r.t.Helper()
	if err := r.try(r.t.Context(), until); err != nil {
		r.t.Fatal(err)
	}
}

// feed runs the pipeline once, over more records in the first partition.
func (r *rig) feed(records ...string) {
	r.t.Helper()
	r.topic.Append(0, records...)
	r.run(engine.CaughtUp)
}

// crashAfter runs the pipeline until it has done a batch, and gives it no clean end.
func (r *rig) crashAfter(batch int64) {
	r.t.Helper()
	ctx, crash := context.WithCancel(r.t.Context())
	defer crash()
	r.options.OnBatch = func(report engine.Report) {
		if report.Batch == batch {
			crash()
		}
	}
	if err := r.try(ctx, engine.CaughtUp); ctx.Err() == nil {
		r.t.Fatalf("the run ended before batch %d: %v", batch, err)
	}
	r.options.OnBatch = nil
}

func (r *rig) fails(words ...string) {
	r.t.Helper()
	err := r.try(r.t.Context(), engine.CaughtUp)
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			r.t.Fatalf("got error %v, want one with %q", err, word)
		}
	}
}

func parseSums(t *testing.T, lines []string) []sum {
	rows := make([]sum, len(lines))
	for i, text := range lines {
		if err := json.Unmarshal([]byte(text), &rows[i]); err != nil {
			t.Fatalf("%v in the output %q", err, text)
		}
	}
	return rows
}

// latest keeps the last row for each start and key.
func latest(all []sum) (rows []sum) {
	places := map[sum]int{}
	for _, row := range all {
		if at, seen := places[sum{row.Start, row.Key, 0}]; seen {
			rows[at] = row
		} else {
			places[sum{row.Start, row.Key, 0}], rows = len(rows), append(rows, row)
		}
	}
	return rows
}

func (r *rig) output() []sum {
	rows := parseSums(r.t, r.sink.Rows())
	if r.latest {
		return latest(rows)
	}
	return rows
}

// sameRows compares in any order.
func sameRows[T any](t *testing.T, what string, want, got []T) {
	t.Helper()
	sorted := func(rows []T) (texts []string) {
		for _, row := range rows {
			texts = append(texts, fmt.Sprint(row))
		}
		slices.Sort(texts)
		return texts
	}
	if want, got := sorted(want), sorted(got); !slices.Equal(want, got) {
		t.Fatalf("%s (-want +got):\n%s", what, cmp.Diff(want, got))
	}
}

func (r *rig) want(want ...sum) {
	r.t.Helper()
	sameRows(r.t, "output", want, r.output())
}

// own returns some columns of one of the pipeline's own tables, a row to a string.
func (r *rig) own(name string, columns ...string) []string {
	r.t.Helper()
	return r.rows(engine.OwnTables(r.options.Checkpoint), name, columns)
}

// state returns some columns of the first operator's state, sorted.
func (r *rig) state(columns ...string) []string {
	r.t.Helper()
	tables, err := engine.StateTables(r.t.Context(), r.program(), r.options)
	if err != nil {
		r.t.Fatal(err)
	}
	return slices.Sorted(slices.Values(r.rows(tables, "streamd.state_1", columns)))
}

func (r *rig) rows(tables []engine.OwnTable, name string, columns []string) []string {
	r.t.Helper()
	table := tables[slices.IndexFunc(tables, func(t engine.OwnTable) bool { return t.Name == name })]
	var schema record.Schema
	for _, c := range columns {
		schema = append(schema, table.Columns[table.Columns.Index(c)])
	}
	batches, err := engine.Scan(r.t.Context(), rdd.Local(), name, table.Source, schema)
	if err != nil {
		r.t.Fatal(err)
	}
	rows, err := rdd.Collect(r.t.Context(), rdd.Map(batches, func(b *record.Batch) (rows []string) {
		for row := range b.Len {
			var text []byte
			for _, column := range b.Columns {
				text = append(record.AppendText(text, column, row), ' ')
			}
			rows = append(rows, string(bytes.TrimSpace(text)))
		}
		return rows
	}))
	if err != nil {
		r.t.Fatal(err)
	}
	return slices.Concat(rows...)
}

func (r *rig) wantRejected(want ...string) {
	r.t.Helper()
	if diff := cmp.Diff(want, r.own("streamd.rejected", "reason", "position")); diff != "" {
		r.t.Fatalf("rejected (-want +got):\n%s", diff)
	}
}

func (r *rig) files(folder string) []string {
	r.t.Helper()
	names, err := r.options.Checkpoint.List(r.t.Context(), folder)
	if err != nil {
		r.t.Fatal(err)
	}
	return names
}

type lockedBuffer struct {
	mu sync.Mutex
	bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.Buffer.Write(p)
}
