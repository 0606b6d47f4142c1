package sql_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/storage/storagetest"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/rddtest"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/streamtest"
)

var rebuilds = flag.Int("rebuilds", 25, "how many random edits to rebuild")

const rebuildTables = `
	CREATE TABLE a (k STRING, v INT, t TIMESTAMP) USING memory;
	CREATE TABLE c (id INT, k STRING, v INT, PRIMARY KEY (id)) USING memory;
	CREATE VIEW sa AS SELECT * FROM STREAM a WATERMARK t DELAY OF INTERVAL 5 SECONDS;
	CREATE TABLE keyed USING memory OPTIONS (key 'k');
	CREATE TABLE windows USING memory OPTIONS (key 'k, start');
	CREATE TABLE events USING memory OPTIONS (envelope 'debezium');
	CREATE TABLE added USING memory; CREATE TABLE more USING memory;
`

// editor runs one program after another on a checkpoint.
type editor struct {
	*testing.T
	topics  map[string]*streamtest.Topic
	sinks   map[string]*streamtest.Sink
	folder  storage.Tree
	tables  string
	build   string // stands for the executable
	workers int
}

func newEditor(t *testing.T) *editor {
	return (&editor{T: t, topics: map[string]*streamtest.Topic{"a": streamtest.NewTopic(2), "c": streamtest.NewTopic(2)}}).afresh()
}

// afresh returns an editor with the same input, and no checkpoint or output.
func (e *editor) afresh() *editor {
	sinks := map[string]*streamtest.Sink{"keyed": {Keyed: true}, "windows": {Keyed: true}, "events": {}, "added": {}, "more": {}}
	return &editor{T: e.T, topics: e.topics, sinks: sinks, tables: rebuildTables, folder: storage.Dir(e.TempDir())}
}

func (e *editor) try(script string, o engine.Options) error {
	config := sql.Config{Connectors: []table.Connector{{
		Name: "memory", Options: []string{"key", "envelope", "table"},
		Source: func(s table.Spec) (connector.Source, error) { return e.topics[s.Name].Source(), nil },
		Sink:   func(s table.Spec) (connector.Sink, error) { return e.sinks[s.Name], nil },
	}}}
	program := engine.Program{Text: e.tables + script, Build: e.build, Declare: func(p *stream.Pipeline, text string) error {
		return sql.Compile(p, config, "pipeline.sql", text)
	}}
	if o.Checkpoint == nil {
		o.Checkpoint = e.folder
	}
	o.Until, o.History, o.Log = max(o.Until, engine.CaughtUp), time.Hour, slog.New(slog.DiscardHandler)
	o.Now = func() time.Time { return hour.Add(72 * time.Hour) }
	cluster := rddtest.Cluster{Partitions: 2, Workers: e.workers}
	return cluster.Run(e.Context(), func(ctx context.Context, rc *rdd.Context) error { return engine.Run(ctx, rc, program, o) })
}

func (e *editor) run(script string, o engine.Options) {
	e.Helper()
	if err := e.try(script, o); err != nil {
		e.Fatalf("%s: %v", script, err)
	}
}

func (e *editor) feed(script string, records ...string) {
	e.Helper()
	for i, r := range records {
		e.topics["a"].Append(i%2, r)
	}
	e.run(script, engine.Options{})
}

var withRebuild = engine.Options{Rebuild: engine.RebuildFirst}

// holds returns the rows that a sink is left with. Those of a keyed sink start with their keys.
func (e *editor) holds(sink string) []string {
	rows := e.sinks[sink].Rows()
	if e.sinks[sink].Keyed {
		byKey := map[string]string{}
		for _, text := range rows {
			row, deleted := strings.CutPrefix(text, "-")
			key := strings.Join(strings.Split(strings.TrimSuffix(row, "}"), ",")[:map[string]int{"keyed": 1, "windows": 2}[sink]], ",")
			if byKey[key] = row; deleted {
				delete(byKey, key)
			}
		}
		rows = slices.Collect(maps.Values(byKey))
	} else if sink == "events" {
		rows = e.afterEvents(rows)
	}
	return slices.Sorted(slices.Values(rows))
}

func (e *editor) afterEvents(events []string) (rows []string) {
	copies := map[string]int{}
	for _, text := range events {
		var event struct{ Before, After json.RawMessage }
		if err := json.Unmarshal([]byte(text), &event); err != nil {
			e.Fatal(err)
		}
		copies[string(event.Before)]--
		copies[string(event.After)]++
	}
	for row, n := range copies {
		if row == "" || row == "null" {
			continue
		} else if n < 0 {
			e.Errorf("%s was taken back, but had not been written", row)
		}
		rows = append(rows, slices.Repeat([]string{row}, max(n, 0))...)
	}
	return rows
}

func (e *editor) expect(sink string, want ...string) {
	e.Helper()
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), e.holds(sink)); diff != "" {
		e.Errorf("%s (-want +got):\n%s", sink, diff)
	}
}

// These are the queries that a random program chooses from, for each sink.
var (
	keyedQueries = []string{
		"SELECT k, sum(v) AS total FROM sa GROUP BY k",
		"SELECT k, sum(v) AS total, count(DISTINCT v) AS n FROM sa GROUP BY k",
		"SELECT k, avg(v) AS total FROM sa WHERE k < 'k4' GROUP BY k",
		"SELECT concat('v', v % 7) AS k, max(k) AS total FROM sa GROUP BY 1",
		"SELECT k, sum(v) AS total FROM sa GROUP BY k HAVING sum(v) % 2 = 0",
		"SELECT k, v FROM sa WHERE v < 3",
		"SELECT k, count(*) AS n FROM STREAM c GROUP BY k",
		"SELECT k, min(v) AS least FROM STREAM c WHERE v > 10 GROUP BY k",
		"SELECT c.k, count(*) AS n FROM STREAM c JOIN STREAM a ON c.v = a.v GROUP BY c.k",
	}
	windowQueries = []string{
		"SELECT k, window.start, count(*) AS n FROM sa GROUP BY k, window(t, '10 seconds')",
		"SELECT k, window.start, count(*) AS n, sum(v) AS total FROM sa WHERE v > 8 GROUP BY k, window(t, '10 seconds')",
		"SELECT k, window.start, count(*) AS n FROM sa GROUP BY k, window(t, '35 seconds')",
		"SELECT k, window.start, max(v) AS n FROM sa GROUP BY k, window(t, '20 seconds', '4 seconds')",
		"SELECT k, session_window.start, count(*) AS n FROM sa GROUP BY k, session_window(t, '6 seconds')",
	}
	eventQueries = []string{
		"SELECT k, sum(v) AS n FROM sa GROUP BY k",
		"SELECT k, count(*) AS n FROM sa WHERE v % 3 = 0 GROUP BY k",
		"SELECT k, bigint(v) AS n FROM STREAM c",
		"SELECT k, sum(v) AS n FROM STREAM c GROUP BY k ORDER BY n DESC, k LIMIT 3",
		"SELECT k, count(*) AS n FROM sa GROUP BY k, window(t, '15 seconds')",
		"SELECT k, bigint(v) AS n FROM sa WHERE v > 15 UNION ALL SELECT k, count(*) FROM STREAM c GROUP BY k",
	}
	addedQueries = []string{
		"SELECT k, v, t FROM sa",
		"SELECT k, window.start, sum(v) AS total FROM sa GROUP BY k, window(t, '10 seconds')",
		"SELECT k, t, lag(v) OVER (PARTITION BY k ORDER BY t) AS before FROM sa",
		"SELECT l.k, l.t, r.v FROM sa l LEFT JOIN sa r ON l.v = r.v AND r.t BETWEEN l.t + INTERVAL 1 SECOND AND l.t + INTERVAL 9 SECONDS",
	}
)

// randomEditor has random input, in which each key stays in one partition and no record is late.
type randomEditor struct {
	*editor
	random  *rand.Rand
	seconds int
}

func (e *randomEditor) produce() {
	for range e.random.IntN(30) {
		key, id := e.random.IntN(8), e.random.IntN(12)
		e.seconds++
		e.topics["a"].Append(key%2, event(e.seconds, fmt.Sprint("k", key), e.random.IntN(20)))
		e.topics["c"].Append(id%2, fmt.Sprintf(`{"$change":%d,"id":%d,"k":"k%d","v":%d}`, e.random.IntN(5)/4, id, e.random.IntN(8), e.random.IntN(20)))
	}
}

func (e *randomEditor) insert(sink string, queries []string) string {
	return fmt.Sprintf("INSERT INTO %s %s;\n", sink, queries[e.random.IntN(len(queries))])
}

// tryWithCrashes runs a script a few times, or until a run ends. In each, the checkpoint folder fails for good within so many steps.
func (e *randomEditor) tryWithCrashes(script string, o engine.Options, steps int) {
	for crashes := e.random.IntN(6); crashes > 0; crashes-- {
		o.Checkpoint = storagetest.Crashing(e.folder, e.random.IntN(steps))
		if e.try(script, o) == nil {
			break
		}
	}
}

// rebuild runs a script with a rebuild until it ends, after some runs that crash.
func (e *randomEditor) rebuild(script string, how engine.Rebuild) {
	e.tryWithCrashes(script, engine.Options{Rebuild: how, BatchRecords: 20}, 150)
	e.run(script, engine.Options{Rebuild: how})
}

func TestARebuildThatIsKilledAtRandomEndsAsTheNewProgramWouldFromTheStart(t *testing.T) {
	for seed := range uint64(*rebuilds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			e := &randomEditor{editor: newEditor(t), random: rand.New(rand.NewPCG(seed, 1))}
			e.workers = 2 * (e.random.IntN(4) / 3)
			added, events := e.insert("added", addedQueries), e.insert("events", eventQueries)
			keyed := func() string { return e.insert("keyed", keyedQueries) + e.insert("windows", windowQueries) }
			script := added + events + keyed()
			for range 1 + e.random.IntN(2) {
				e.produce()
				e.run(script, engine.Options{})
				// An edit without its history leaves wrong rows, unless it is refused.
				if edited := added + events + keyed(); e.random.IntN(2) == 0 && e.try(edited, engine.Options{AcceptChanges: true}) == nil {
					script = edited
				}
				e.produce()
				e.run(script, engine.Options{})

				edited := added + e.insert("events", eventQueries) + keyed() + "INSERT INTO more SELECT k, v FROM sa; -- " + fmt.Sprint(e.seconds, len(script))
				if e.random.IntN(2) == 0 {
					e.rebuild(edited, engine.PrepareRebuild)
					e.produce()
					e.run(script, engine.Options{})
				}
				e.produce()
				e.rebuild(edited, engine.RebuildFirst)
				script, events = edited, strings.Split(edited, "\n")[1]+"\nINSERT INTO more SELECT k, v FROM sa;\n"
				t.Log(script)
			}
			e.produce()
			e.run(script, engine.Options{Until: engine.Drained})

			fresh := e.afresh()
			fresh.run(script, engine.Options{Until: engine.Drained})
			for sink := range e.sinks {
				e.expect(sink, fresh.holds(sink)...)
			}
		})
	}
}

func TestARebuildMendsTotalsThatAnAcceptedEditLeftWrong(t *testing.T) {
	const broken = "INSERT INTO keyed SELECT k, sum(10 DIV v) AS n FROM sa GROUP BY k; INSERT INTO added SELECT k, 10 DIV v AS n FROM sa;"
	e, mended := newEditor(t), strings.ReplaceAll(broken, "10 DIV v", "10 DIV greatest(v, 1)")
	e.feed(broken, event(1, "a", 0), event(2, "a", 5), event(3, "b", 0))
	if err := e.try(mended, engine.Options{}); err == nil || !strings.Contains(err.Error(), "--rebuild") {
		t.Fatalf("the edit gave %v", err)
	}
	e.topics["a"].Append(0, event(4, "a", 10))
	e.run(mended, engine.Options{AcceptChanges: true})
	e.expect("keyed", `{"k":"a","n":1}`)

	e.run(mended, withRebuild)
	e.expect("keyed", `{"k":"a","n":13}`, `{"k":"b","n":10}`)
	e.expect("added", `{"k":"a","n":2}`, `{"k":"a","n":1}`)
	rejected, err := ledger.LatestRejections(t.Context(), e.folder, 10)
	if err != nil || len(rejected) != 2 || !slices.Equal(rejected[0].Outputs, []string{"added"}) {
		t.Errorf("the rejected records are %v, %v", rejected, err)
	}

	written := len(e.sinks["keyed"].Rows())
	e.run(mended, withRebuild)
	if again := e.sinks["keyed"].Rows()[written:]; len(again) > 0 {
		t.Errorf("a second start with the same flag wrote %v", again)
	}
}

func TestARebuildGivesEnvelopesOnlyWhatDiffers(t *testing.T) {
	e := newEditor(t)
	e.feed("INSERT INTO events SELECT k, sum(v) AS n FROM sa GROUP BY k", event(1, "same", 1), event(2, "other", 2), event(3, "other", 9), event(4, "gone", 9))
	written := len(e.sinks["events"].Rows())
	e.run("INSERT INTO events SELECT k, sum(v) AS n FROM sa WHERE v < 9 GROUP BY k", withRebuild)
	got := strings.Join(slices.Sorted(slices.Values(e.sinks["events"].Rows()[written:])), "\n")
	if want := `{"op":"d","before":{"k":"gone","n":9},"after":null}` + "\n" + `{"op":"u","before":{"k":"other","n":11},"after":{"k":"other","n":2}}`; got != want {
		t.Errorf("the sink got\n%s", got)
	}
}

func TestARebuildTakesBackTheEnvelopesThatEachEarlierProgramWrote(t *testing.T) {
	const other = "INSERT INTO added SELECT k FROM sa;"
	for _, workers := range []int{0, 2} {
		e := newEditor(t)
		e.workers = workers
		e.feed(other, event(1, "before", 1))
		e.feed(other+"INSERT INTO events SELECT k, v FROM sa", event(2, "good", 2))
		e.feed(other+"INSERT INTO events SELECT k, v * 100 AS v FROM sa", event(3, "bad", 3))
		e.feed(other+"INSERT INTO events SELECT k, v FROM sa", event(4, "mended", 4))
		e.feed(other, event(5, "removed", 5))
		e.run(other+"INSERT INTO events SELECT k, v FROM sa;", withRebuild)
		e.expect("events", `{"k":"before","v":1}`, `{"k":"good","v":2}`, `{"k":"bad","v":3}`, `{"k":"mended","v":4}`, `{"k":"removed","v":5}`)

		e.feed(other+"INSERT INTO events SELECT k, v FROM sa WHERE v > 6", event(6, "left out", 6))
		e.run(other+"INSERT INTO events SELECT k, v FROM sa WHERE v > 4", withRebuild)
		e.expect("events", `{"k":"removed","v":5}`, `{"k":"left out","v":6}`)
	}
}

func TestARebuildGivesNothingTwiceToASinkThatComesBack(t *testing.T) {
	const other, script = "INSERT INTO more SELECT k FROM sa;", "INSERT INTO added SELECT k FROM sa;"
	e := newEditor(t)
	e.feed(other+script, event(1, "a", 1))
	e.feed(other)
	e.run(other+script, withRebuild)
	e.expect("added", `{"k":"a"}`)
}

func TestARebuildStopsWhereItWouldLoseOrRepeatRows(t *testing.T) {
	const (
		windows = "INSERT INTO events SELECT k, count(*) AS n FROM sa WHERE v > %d GROUP BY k, window(t, '10 seconds')"
		totals  = "INSERT INTO keyed SELECT k, sum(v) AS n FROM (SELECT k, v FROM STREAM a %s) GROUP BY k"
		second  = "CREATE TABLE b (k STRING, v INT) USING memory;"
		renamed = "CREATE TABLE renamed USING memory; INSERT INTO renamed SELECT k FROM sa"
		placed  = "CREATE TABLE placed USING memory OPTIONS (key 'k', table '%s'); INSERT INTO placed SELECT k FROM sa"
	)
	for words, scripts := range map[string][]string{
		`that were written as "added"`:      {"INSERT INTO added SELECT k FROM sa", renamed, renamed + ";"},
		`the source "a" has become "b"`:     {"INSERT INTO added SELECT k FROM sa", second + "INSERT INTO added SELECT k FROM STREAM b"},
		`all that came from the source "b"`: {second + fmt.Sprintf(totals, "UNION ALL SELECT k, v FROM STREAM b"), fmt.Sprintf(totals, ""), fmt.Sprintf(totals, "WHERE v > 0")},
		"was t, and is now public.t":        {fmt.Sprintf(placed, "t"), fmt.Sprintf(placed, "public.t")},
		"depend on the clock or on chance":  {"INSERT INTO keyed SELECT uuid() AS k FROM sa", "INSERT INTO keyed SELECT k FROM sa"},
		"not what any one query gives":      {fmt.Sprintf(windows, 0), fmt.Sprintf(windows, 1), fmt.Sprintf(windows, 2)},
		"records that were late":            {fmt.Sprintf(windows, 0), fmt.Sprintf(windows, 0), fmt.Sprintf(windows, 2)},
	} {
		t.Run(words, func(t *testing.T) {
			e := newEditor(t)
			e.topics["b"], e.sinks["renamed"], e.sinks["placed"] = e.topics["c"], e.sinks["added"], e.sinks["keyed"]
			e.feed(scripts[0], event(1, "a", 1), event(2, "a", 2), event(60, "a", 3), event(61, "a", 4))
			for _, script := range scripts[1 : len(scripts)-1] {
				if strings.Contains(script, "window") {
					e.topics["a"].Append(0, event(3, "late", 9))
				}
				e.run(script, engine.Options{})
			}
			if err := e.try(scripts[len(scripts)-1], withRebuild); err == nil || !strings.Contains(err.Error(), words) {
				t.Errorf("the rebuild gave %v", err)
			}
		})
	}
}

func TestARebuildCanFollowAnotherAsSoonAsThatHasCorrectedTheSinks(t *testing.T) {
	const script = "INSERT INTO keyed SELECT k, %s(v) AS n FROM sa GROUP BY k"
	e := newEditor(t)
	e.feed(fmt.Sprintf(script, "sum"), event(1, "a", 1), event(2, "a", 2))
	second, first := errors.New("the first rebuild did not go on"), withRebuild
	first.OnPlan = func(engine.Standing) {
		second = e.try(fmt.Sprintf(script, "min"), engine.Options{Rebuild: engine.PrepareRebuild})
	}
	e.run(fmt.Sprintf(script, "max"), first)
	if second != nil {
		t.Error(second)
	}
}

func TestARebuildKeepsTheWindowsThatAQuietPartitionNoLongerHeldBack(t *testing.T) {
	const query = " SELECT k, window.start, %s AS n FROM sa GROUP BY k, window(t, '10 seconds');"
	const script = "INSERT INTO windows" + query + "INSERT INTO added" + query
	row := func(start, n int) string {
		return fmt.Sprintf(`{"k":"a","start":"2026-03-28T22:00:%02dZ","n":%d}`, start, n)
	}
	e := newEditor(t)
	e.topics["a"].Append(0, event(1, "a", 5), event(12, "a", 6), event(17, "a", 7))
	e.run(fmt.Sprintf(script, "count(*)", "count(*)"), engine.Options{LeastWatermark: hour.Add(12 * time.Second)})
	edited := fmt.Sprintf(script, "sum(v)", "sum(v)")
	e.run(edited, withRebuild)
	e.expect("windows", row(0, 5))
	e.run(edited, engine.Options{Until: engine.Drained})
	e.expect("added", row(0, 1), row(10, 13))

	e.run(fmt.Sprintf(script, "max(v)", "max(v)"), withRebuild)
	e.expect("windows", row(0, 5), row(10, 7))
	e.expect("added", row(0, 1), row(10, 13))
}

func TestARebuildGoesOnWithTheBatchThatStoppedTheEarlierProgram(t *testing.T) {
	const broken = "INSERT INTO keyed SELECT k, sum(10 DIV v) AS n FROM sa GROUP BY k"
	e := newEditor(t)
	e.feed(broken, event(1, "a", 0), event(2, "a", 5))
	e.topics["a"].Append(0, slices.Repeat([]string{event(3, "a", 0)}, 1500)...)
	if e.try(broken, engine.Options{}) == nil {
		t.Fatal("the bad records did not stop the pipeline")
	}
	e.run(strings.Replace(broken, "DIV v", "DIV greatest(v, 1)", 1), withRebuild)
	e.expect("keyed", `{"k":"a","n":15012}`)
}

func TestRebuildsThatCannotBeRightAreRefusedAndChangeNothing(t *testing.T) {
	const script = "INSERT INTO keyed SELECT k, sum(v) AS n FROM sa GROUP BY k; INSERT INTO added SELECT k FROM sa;"
	for words, edited := range map[string]string{
		"the key or the envelope": "INSERT INTO keyed SELECT v, count(*) AS n FROM sa GROUP BY v",
		"was read, which is not":  "INSERT INTO added SELECT count(*) AS n FROM STREAM a GROUP BY window(current_timestamp(), '1 minute')",
		"cannot delete":           "INSERT INTO keyed SELECT v AS k, count(*) AS n FROM sa GROUP BY v",
	} {
		e := newEditor(t)
		e.feed(script, event(1, "a", 1))
		if strings.Contains(edited, "SELECT v,") {
			e.tables = strings.Replace(rebuildTables, "key 'k'", "key 'v'", 1)
		}
		if err := e.try(edited, withRebuild); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s gave %v", edited, err)
		}
		e.tables = rebuildTables
		e.feed(script, event(2, "a", 2))
		e.expect("keyed", `{"k":"a","n":3}`)
	}
}

func TestTheFilesOfARebuildGoOnceNoCheckpointNeedsThem(t *testing.T) {
	e := newEditor(t)
	e.feed("INSERT INTO keyed SELECT k, sum(v) AS n FROM sa GROUP BY k", event(1, "a", 1))
	e.run("INSERT INTO keyed SELECT k, max(v) AS n FROM sa GROUP BY k", withRebuild)
	left, err := e.folder.List(t.Context(), "rebuild")
	for _, name := range left {
		if !strings.Contains(name, ".state.") && !strings.Contains(name, ".rows.") {
			t.Errorf("%s is left", name)
		}
	}
	if err != nil || len(left) == 0 {
		t.Errorf("%v are left, %v", left, err)
	}
}

func TestARebuildAsksBeforeItCorrectsEnvelopesThatHoldRandomValues(t *testing.T) {
	const script = "INSERT INTO events SELECT k, uuid() AS id FROM sa"
	e := newEditor(t)
	e.feed(script, event(1, "a", 1))
	if err := e.try(script+" WHERE v > 0", withRebuild); err == nil || !strings.Contains(err.Error(), "on chance") {
		t.Errorf("the rebuild gave %v", err)
	}
}
