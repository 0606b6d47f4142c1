package sql_test

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/streamd/streamd/rdd/rddtest"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/streamtest"
)

// The golden file is what checkpoints hold. If it changes, the state that users have stored is no longer found,
// so a change needs a new ledger.DescriptorVersion and a migration.
func TestDescriptorsKeepTheirSpelling(t *testing.T) {
	const golden = "testdata/descriptors.jsonl"
	r := newRig(t, 1)
	r.variables["TAG"] = "secret"
	r.topics["latest"], r.sinks["mirror"] = streamtest.NewTopic(1), &streamtest.Sink{Keyed: true}
	r.topics["names"].Append(0, `{"k":"k","name":"n"}`)
	r.feed(`
		INSERT INTO whole SELECT count(*) AS n FROM sa GROUP BY k || '${TAG}', CAST(x AS INT), window(t, '1 minute', '20 seconds', '5 seconds');
		INSERT INTO sink SELECT count(DISTINCT v) FILTER (WHERE x > 0) AS n FROM sa JOIN names USING (k) GROUP BY name, session_window(t, '5 seconds');
		INSERT INTO sink SELECT sum(p) AS n FROM (SELECT 1 AS p, t FROM sa WHERE v < 3 UNION ALL SELECT v, t FROM sa UNION ALL SELECT v, t FROM sb)
			GROUP BY day_window(t, 'Europe/Oslo');
		INSERT INTO sink SELECT count(*) AS n FROM sb GROUP BY window(t, '1 hour'), t + INTERVAL 90 SECONDS * v, int(date(t) - DATE '2026-01-01'),
			if(v > 1, date(t) - DATE '2026-01-01', INTERVAL 1 HOUR), to_timestamp(t, 'yyyy-MM-dd HH:mm:ss');
		INSERT INTO other SELECT DISTINCT ON (CASE WHEN v IN (1, 2) THEN k END) WITHIN INTERVAL 1 SECOND OF t v AS n FROM sa;
		WITH pairs AS (SELECT q.v FROM sa p FULL JOIN sa q ON p.k = q.k AND p.id <=> q.id AND q.t BETWEEN p.t AND p.t + INTERVAL 9 SECONDS)
		INSERT INTO early SELECT max(v) AS n FROM pairs GROUP BY v % 2;
		CREATE TABLE latest (id INT PRIMARY KEY, k STRING, v INT) USING memory; CREATE TABLE mirror USING memory OPTIONS (key 'k', on_conflict 'replace');
		INSERT INTO mirror SELECT k, name, min(v + 1) AS v FROM STREAM latest LEFT JOIN names USING (k)
			WHERE id NOT IN (SELECT id FROM sb UNION ALL SELECT explode(array(1, v)) FROM sa) GROUP BY ROLLUP (k, name) ORDER BY v LIMIT 3`, event(1, "k", 1))
	h, err := ledger.ReadHistory(t.Context(), r.options.Checkpoint)
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for id, op := range h.Checkpoint.Operators {
		op.Query = "" // it follows the optimiser, and no unedited query needs it to find its state
		line, err := json.Marshal([]any{op, h.Checkpoint.State[id].Layout, h.Checkpoint.Places[id].Sides})
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, string(line)+"\n")
	}
	slices.Sort(lines)
	got := strings.Join(lines, "")
	if os.Getenv("UPDATE_FORMAT") != "" {
		if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(golden)
	if diff := cmp.Diff(string(want), got); err != nil || diff != "" {
		t.Errorf("%v; %s (-want +got):\n%s", err, golden, diff)
	}
}

func TestOperatorsKeepTheirShortNamesThroughEdits(t *testing.T) {
	const (
		byKey   = "INSERT INTO sink SELECT count(*) AS n FROM sa GROUP BY k;"
		byValue = "INSERT INTO sink SELECT count(*) AS n FROM sa GROUP BY v;"
		named   = `WITH firsts AS (SELECT DISTINCT k FROM sa), pairs AS (SELECT max(p.k) AS k FROM STREAM a p JOIN STREAM b q ON p.id = q.id)
			INSERT INTO other TABLE firsts UNION ALL TABLE pairs;`
	)
	r := newRig(t, 1)
	r.cluster = &rddtest.Cluster{Partitions: 2, Workers: 2}
	var reported []string
	r.options.OnBatch = func(report engine.Report) { reported = slices.Sorted(maps.Keys(report.State)) }
	r.feed(byKey+named, event(1, "k", 1))
	r.feed(byValue+named+byKey, event(2, "k", 1))
	if diff := cmp.Diff([]string{"aggregate_1", "aggregate_2", "firsts", "pairs_aggregate_1", "pairs_join_1"}, reported); diff != "" {
		t.Errorf("the report's operators (-want +got):\n%s", diff)
	}
	r.expectOwn("SELECT state, name, definition FROM streamd.operators WHERE name NOT LIKE 'pairs%' ORDER BY 1", "state | name | definition",
		"streamd.state_1 | aggregate_1 | kind aggregate; source a; key a.k: STRING",
		"streamd.state_2 | aggregate_2 | kind aggregate; source a; key a.v: INT",
		"streamd.state_3 | firsts | kind distinct; source a; key a.k: STRING")
	r.expectOwn("SELECT * FROM streamd.state_1", "k | count(1)", "k | 2")

	err := r.try(strings.Replace(byValue, "BY v", "BY id, window(t, '1 minute')", 1)+named+byKey, engine.CaughtUp)
	want := `the state "aggregate_2" has become a new state, which starts empty: its key was a.v and is now id, and ` +
		`its event time was none and is now t, and its time range was none and is now windows of 1m0s. Undo`
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want a refusal with %q", err, want)
	}
}

// Each case runs on the values 2 and 9, and after the edit on 5.
func TestStateFollowsItsName(t *testing.T) {
	view := func(name, filter string) string {
		return "CREATE VIEW " + name + " AS SELECT sum(v) AS s FROM sa WHERE " + filter + ";"
	}
	const apart, together = "INSERT INTO sink TABLE p; INSERT INTO other TABLE q", "INSERT INTO sink TABLE p UNION ALL SELECT -s FROM q"
	views := view("p", "v < 9") + view("q", "v > 2")
	distinct := "WITH p AS (SELECT DISTINCT k FROM sa WHERE v < 2), q AS (SELECT DISTINCT k FROM sa WHERE v > 2) INSERT INTO sink TABLE p UNION ALL SELECT upper(k) FROM q"
	for name, c := range map[string]struct{ before, after, sink, other, refusal string }{
		"another query and sink": {before: views + "INSERT INTO sink TABLE p", after: view("p", "v < 8") + "INSERT INTO other TABLE p", other: `{"s":7}`},
		"sinks swapped":          {before: views + apart, after: views + "INSERT INTO sink TABLE q; INSERT INTO other TABLE p", sink: `{"s":14}`, other: `{"s":7}`},
		"names swapped": {
			before: views + apart, after: view("q", "v < 9") + view("p", "v > 2") + "INSERT INTO sink TABLE q; INSERT INTO other TABLE p",
			sink: `{"s":7}`, other: `{"s":14}`,
		},
		"both filters edited": {before: views + together, after: view("p", "v > 2") + view("q", "v > 3") + together, sink: `{"s":7} {"s":-14}`},
		"names given": {
			before: "INSERT INTO sink SELECT sum(v) AS s FROM sa WHERE v < 9 UNION ALL SELECT -s FROM (SELECT sum(v) AS s FROM sa WHERE v > 2)",
			after:  views + together, sink: `{"s":7} {"s":-14}`,
		},
		"deduplications": {before: distinct, after: strings.NewReplacer("v < 2", "v < 6", "v > 2", "v > 3").Replace(distinct), sink: `{"k":"k"}`},
		"a name with other keys": {
			before: views + apart, after: view("p", "v < 9") + view("q", "v > 2 GROUP BY k") + apart,
			refusal: `the state "q" has become a new state, which starts empty: its key was none and is now k`,
		},
		"a look-alike in the same sink": {
			before: views + "INSERT INTO sink TABLE p UNION ALL TABLE p", after: views + together, refusal: `its sink has had rows from the state "p"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 1)
			r.feed(c.before, event(1, "k", 2), event(2, "k", 9))
			r.take("sink")
			r.take("other")
			r.topics["a"].Append(0, event(3, "k", 5))
			err := r.try(c.after, engine.CaughtUp)
			if (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Fatalf("got the error %v, want %q", err, c.refusal)
			}
			r.expect("sink", strings.Fields(c.sink)...)
			r.expect("other", strings.Fields(c.other)...)
		})
	}
}
