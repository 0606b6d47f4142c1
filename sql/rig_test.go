package sql_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/rddtest"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/streamtest"
)

// hour is an hour before midnight in Oslo, on the eve of a day that has 23.
var hour = time.Date(2026, 3, 28, 22, 0, 0, 0, time.UTC)

// event returns a record so many seconds after the hour.
func event(seconds int, key string, value int) string {
	return fmt.Sprintf(`{"k":%q,"v":%d,"t":%q}`, key, value, hour.Add(time.Duration(seconds)*time.Second).Format(time.RFC3339))
}

// rigTables has the streams a and b, which the views sa and sb give a watermark.
const rigTables = `
	CREATE TABLE a (id INT, k STRING, v INT, x DOUBLE, t TIMESTAMP) USING memory OPTIONS (url '${URL}');
	CREATE TABLE b (id INT, k STRING, v INT, x DOUBLE, t TIMESTAMP) USING memory;
	CREATE TABLE names (k STRING, name STRING) USING memory OPTIONS (refresh '5 minutes');
	CREATE TABLE loose USING memory;
	CREATE VIEW sa AS SELECT * FROM STREAM a WATERMARK t DELAY OF INTERVAL ${DELAY} SECONDS;
	CREATE VIEW sb AS SELECT * FROM STREAM b WATERMARK t DELAY OF INTERVAL ${DELAY} SECONDS;
	CREATE TABLE sink USING memory; CREATE TABLE other USING memory;
	CREATE TABLE early USING memory OPTIONS (mode 'update'); CREATE TABLE whole USING memory OPTIONS (mode 'complete');
	CREATE TABLE patient USING memory OPTIONS (lateness '1 minute');
`

// rig is a pipeline's surroundings, in memory, which outlast each run.
type rig struct {
	*testing.T
	topics    map[string]*streamtest.Topic
	sinks     map[string]*streamtest.Sink
	taken     map[string]int
	variables map[string]string
	cluster   *rddtest.Cluster
	options   engine.Options
	wrap      func(connector.Source) connector.Source // applied to each source

	mu  sync.Mutex
	now time.Time
}

func newRig(t *testing.T, partitions int) *rig {
	r := &rig{
		T: t, topics: map[string]*streamtest.Topic{}, sinks: map[string]*streamtest.Sink{}, taken: map[string]int{},
		variables: map[string]string{"DELAY": "1", "URL": "anywhere"}, cluster: &rddtest.Cluster{Partitions: 2}, now: hour.Add(72 * time.Hour),
		wrap: func(s connector.Source) connector.Source { return s },
	}
	for _, name := range []string{"a", "b", "names", "loose"} {
		r.topics[name] = streamtest.NewTopic(partitions)
	}
	for _, name := range []string{"sink", "other", "early", "whole", "patient"} {
		r.sinks[name] = &streamtest.Sink{Keyed: true}
	}
	r.options = engine.Options{Checkpoint: storage.Dir(t.TempDir()), Now: func() time.Time { return r.pass(0) }, Log: slog.New(slog.DiscardHandler)}
	return r
}

// pass moves the clock on, and reads it.
func (r *rig) pass(d time.Duration) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now = r.now.Add(d)
	return r.now
}

func (r *rig) config() sql.Config {
	return sql.Config{
		Connectors: []table.Connector{{
			Name: "memory", Options: []string{"url", "key"},
			Source: func(s table.Spec) (connector.Source, error) { return r.wrap(r.topics[s.Name].Source()), nil },
			Sink:   func(s table.Spec) (connector.Sink, error) { return r.sinks[s.Name], nil },
		}},
		Lookup: func(name string) (string, bool) {
			value, ok := r.variables[name]
			return value, ok
		},
	}
}

func program(cfg sql.Config, script string) engine.Program {
	return engine.Program{Text: rigTables + script, Declare: func(p *stream.Pipeline, text string) error {
		return sql.Compile(p, cfg, "pipeline.sql", text)
	}}
}

func (r *rig) try(script string, until engine.Until) error {
	options := r.options
	options.Until = until
	return r.cluster.Run(r.Context(), func(ctx context.Context, rc *rdd.Context) error {
		return engine.Run(ctx, rc, program(r.config(), script), options)
	})
}

func (r *rig) run(script string, until engine.Until) {
	r.Helper()
	if err := r.try(script, until); err != nil {
		r.Fatal(err)
	}
}

// feed adds records to the stream a, and runs a script until it has read them.
func (r *rig) feed(script string, records ...string) {
	r.Helper()
	r.topics["a"].Append(0, records...)
	r.run(script, engine.CaughtUp)
}

// take returns the rows that a sink has been given since the last call.
func (r *rig) take(sink string) []string {
	rows := r.sinks[sink].Rows()[r.taken[sink]:]
	r.taken[sink] += len(rows)
	return rows
}

func (r *rig) expect(sink string, want ...string) {
	r.Helper()
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(r.take(sink)))); diff != "" {
		r.Errorf("%s (-want +got):\n%s", sink, diff)
	}
}

// expectOwn queries the checkpoint as streamd sql does: with no source, sink or variable of an option.
func (r *rig) expectOwn(query string, want ...string) {
	r.Helper()
	offline := sql.Config{Offline: true, Lookup: func(name string) (string, bool) { return r.variables[name], name != "URL" }}
	offline.Connectors = []table.Connector{{
		Name:   "memory",
		Source: func(table.Spec) (connector.Source, error) { panic("a source was opened") },
		Sink:   func(table.Spec) (connector.Sink, error) { panic("a sink was opened") },
	}}
	tables, err := engine.StateTables(r.Context(), program(offline, ""), r.options)
	if err != nil {
		r.Fatal(err)
	}
	s := sql.NewSession(rdd.Local(), sql.Config{})
	for _, t := range append(tables, engine.OwnTables(r.options.Checkpoint)...) {
		s.Register(t.Name, t.Columns, t.Source)
	}
	if diff := cmp.Diff(strings.Join(want, "\n")+"\n", run(r, s, query)); diff != "" {
		r.Errorf("%s (-want +got):\n%s", query, diff)
	}
}

func (r *rig) expectRejected(reasons ...string) {
	r.Helper()
	r.expectOwn("SELECT reason FROM streamd.rejected ORDER BY 1", append([]string{"reason"}, reasons...)...)
}
