package sql_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/rddtest"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/streamtest"
)

// tableOf returns what a table with the key c holds after these upserts and deletions.
func tableOf(t *testing.T, changes []string) []string {
	rows := map[string]string{}
	for _, change := range changes {
		text, deleted := strings.CutPrefix(change, "-")
		var row struct{ C json.RawMessage }
		if err := json.Unmarshal([]byte(text), &row); err != nil {
			t.Fatal(err)
		}
		if deleted {
			delete(rows, string(row.C))
		} else {
			rows[string(row.C)] = text
		}
	}
	return slices.Sorted(maps.Values(rows))
}

const keyedWhole = "CREATE TABLE board USING memory OPTIONS (mode 'complete', key 'c');"

func TestAKeyedSinkHoldsJustTheCompleteResult(t *testing.T) {
	for i, queries := range [][]string{
		{"SELECT sum(v) AS n, k AS c FROM sa GROUP BY k ORDER BY n DESC, c LIMIT 2"},
		{"SELECT k AS c, sum(v) AS n FROM sa GROUP BY k HAVING sum(v) % 2 = 0"},
		{"SELECT session_window.start AS c, count(*) AS n FROM sa GROUP BY session_window(t, '5 seconds')"},
		{"SELECT * FROM (SELECT k AS c, rank() OVER (ORDER BY sum(v)) AS place FROM sa GROUP BY k) WHERE place = 1"},
		{ // a key moves from one INSERT to the other
			"SELECT k AS c, 'odd' AS kind FROM sa GROUP BY k HAVING sum(v) % 3 = 1",
			"SELECT k AS c, 'even' AS kind FROM sa GROUP BY k HAVING sum(v) % 3 = 2",
		},
	} {
		t.Run(queries[0], func(t *testing.T) {
			t.Parallel()
			random, r := rand.New(rand.NewPCG(uint64(i), 1)), newRig(t, 2)
			r.sinks["board"] = r.sinks["sink"]
			create := keyedWhole
			if len(queries) > 1 {
				create = strings.Replace(create, "key 'c'", "key 'c', on_conflict 'replace'", 1)
			}
			for range 12 {
				for range 3 {
					r.topics["a"].Append(random.IntN(2), event(random.IntN(100), fmt.Sprint("k", random.IntN(6)), random.IntN(20)))
				}
				r.cluster = &rddtest.Cluster{Partitions: 1 + random.IntN(4), Workers: random.IntN(3)}
				r.run(create+"INSERT INTO board "+strings.Join(queries, "; INSERT INTO board "), engine.CaughtUp)

				var want []string
				for _, query := range queries {
					r.sinks["other"] = &streamtest.Sink{}
					script := strings.ReplaceAll(rigTables+"INSERT INTO other "+query, "STREAM ", "")
					if out := run(t, sql.NewSession(rdd.Local(), r.config()), script); out != "" {
						t.Fatal(out)
					}
					want = append(want, r.sinks["other"].Rows()...)
				}
				if diff := cmp.Diff(tableOf(t, want), tableOf(t, r.sinks["sink"].Rows())); diff != "" {
					t.Fatalf("(-batch +stream):\n%s", diff)
				}
			}
			if !slices.ContainsFunc(r.sinks["sink"].Rows(), func(row string) bool { return row[0] == '-' }) {
				t.Error("no row ever left the result")
			}
		})
	}
}

func TestRowsLeaveASinkThroughEdits(t *testing.T) {
	const top = keyedWhole + "INSERT INTO board SELECT k AS c, sum(v) AS n FROM sa GROUP BY k ORDER BY n DESC LIMIT 2"
	r := newRig(t, 1)
	r.sinks["board"], r.sinks["leaders"] = r.sinks["sink"], r.sinks["sink"]
	r.feed(top, event(1, "a", 1), event(1, "b", 2))
	r.expect("sink", `{"c":"b","n":2}`, `{"c":"a","n":1}`)
	renamed := strings.ReplaceAll(top, "board", "leaders")
	r.feed(renamed, event(1, "c", 3))
	r.expect("sink", `{"c":"c","n":3}`, `{"c":"b","n":2}`, `-{"c":"a","n":null}`)
	r.feed(strings.Replace(renamed, "LIMIT 2", "LIMIT 1", 1), event(1, "c", 1))
	r.expect("sink", `{"c":"c","n":4}`, `-{"c":"b","n":null}`)
	r.expectOwn("SELECT state FROM streamd.operators", "state", "streamd.state_1")
	r.expectOwn("SELECT count(*) AS n FROM streamd.state_1", "n", "3")
}

func TestBranchesThatCouldOverwriteEachOthersTotalsAreRefused(t *testing.T) {
	totals := func(tag, from string) string {
		return fmt.Sprintf("SELECT %s AS tag, k, sum(v) AS total FROM %s GROUP BY 1, k", tag, from)
	}
	const and, union = "; INSERT INTO keyed ", " UNION ALL "
	for _, c := range []struct {
		options, query string
		refused        bool
	}{
		{"key 'tag, k'", totals("'a'", "sa") + and + totals("'b'", "sb"), false},
		{"key 'tag, k'", totals("'a'", "sa") + union + totals("'b'", "sb"), false},
		{"key 'tag, k'", totals("'a'", "sa") + and + totals("'a'", "sb"), true},
		{"key 'k'", totals("'a'", "sa") + and + totals("'b'", "sb"), true},
		{"key 'k'", totals("'a'", "sa") + union + totals("'b'", "sb"), true},
		{"key 'k', on_conflict 'replace'", totals("'a'", "sa") + union + totals("'b'", "sb"), false},
		{"key 'tag, k'", totals("'a'", "sa") + union + totals("k", "sb"), true},
		{"key 'k'", totals("'a'", "sa WHERE k = 'x'") + and + totals("'a'", "sb WHERE k IN ('y', 'z')"), false},
		{"key 'k'", totals("'a'", "sa WHERE k = 'z'") + and + totals("'a'", "sb WHERE k IN ('y', 'z')"), true},
		{"key 'k'", totals("'a'", "sa WHERE 'x' = k") + and + totals("'a'", "sb WHERE v > 0 AND (k = 'y' OR k = 'z')"), false},
		{"key 'k'", totals("'a'", "sa WHERE 'z' = k") + and + totals("'a'", "sb WHERE k = 'y' OR k = 'z'"), true},
		{"key 'k'", totals("'a'", "sa WHERE k = 'x'") + and + totals("'a'", "sb WHERE k = 'y' OR v > 0"), true},
		{"key 'k'", totals("'a'", "(TABLE sa UNION ALL TABLE sb)"), false},
		{"key 'k'", "SELECT 'a' AS tag, k, v FROM sa" + union + totals("'b'", "sb"), true},
		{"key 'k'", "SELECT k, v FROM sa" + and + "SELECT k, v FROM sb", false},
	} {
		r := newRig(t, 1)
		r.sinks["keyed"] = r.sinks["sink"]
		err := r.try("CREATE TABLE keyed USING memory OPTIONS ("+c.options+"); INSERT INTO keyed "+c.query, engine.CaughtUp)
		if (err != nil) != c.refused || err != nil && !strings.Contains(err.Error(), "may write the same key") {
			t.Errorf("%s with %s gave %v", c.query, c.options, err)
		}
	}
}

func TestAKeyedSinkThatBecomesCompleteNeedsConsent(t *testing.T) {
	const top = keyedWhole + "INSERT INTO board SELECT k AS c, sum(v) AS n FROM sa GROUP BY k HAVING sum(v) > 1"
	r := newRig(t, 1)
	r.sinks["board"] = r.sinks["sink"]
	r.feed(strings.Replace(top, "complete", "update", 1), event(1, "a", 2))
	if err := r.try(top, engine.CaughtUp); err == nil || !strings.Contains(err.Error(), "empty it") {
		t.Errorf("got %v", err)
	}
}

func TestRowsThatWereWrittenSinceLeaveASinkAfterARewind(t *testing.T) {
	const top = keyedWhole + "INSERT INTO board SELECT k AS c, sum(v) AS n FROM sa GROUP BY k ORDER BY n DESC LIMIT 1"
	r := newRig(t, 1)
	r.sinks["board"], r.options.History = r.sinks["sink"], time.Hour
	r.feed(top, event(1, "a", 1), event(1, "b", 2))
	if _, err := engine.Rewind(t.Context(), r.options, func(c ledger.Summary) bool { return c.Batch == 0 }, false); err != nil {
		t.Fatal(err)
	}
	r.feed(top, event(1, "a", 5))
	if got := tableOf(t, r.sinks["sink"].Rows()); !slices.Equal(got, []string{`{"c":"a","n":6}`}) {
		t.Errorf("the sink has %v", got)
	}
}

func TestOnlyAResultThatRowsCanLeaveNeedsDeletions(t *testing.T) {
	for query, deletes := range map[string]bool{
		"SELECT upper(k) AS c, sum(v) AS n FROM sa GROUP BY 1 ORDER BY n": false,
		"SELECT k AS c, sum(v) AS n FROM sa GROUP BY k LIMIT 9":           true,
		"SELECT sum(v) AS c FROM sa":                                      true,
	} {
		r := newRig(t, 1)
		r.sinks["board"] = r.sinks["sink"]
		states := 0
		r.options.OnBatch = func(report engine.Report) { states = len(report.State) }
		r.feed(keyedWhole+"INSERT INTO board "+query, event(1, "a", 1))
		if (states == 2) != deletes {
			t.Errorf("%s has %d states", query, states)
		}
	}
}

func TestRowsLeaveASinkAfterASecondRewind(t *testing.T) {
	const top = keyedWhole + "INSERT INTO board SELECT k AS c, sum(v) AS n FROM sa GROUP BY k ORDER BY n DESC LIMIT 1"
	r := newRig(t, 1)
	r.sinks["board"], r.options.History = r.sinks["sink"], time.Hour
	r.feed(top, event(1, "a", 1), event(1, "b", 2))
	for range 2 {
		_, err := engine.Rewind(t.Context(), r.options, func(c ledger.Summary) bool { return c.Batch == 0 }, false)
		if err != nil {
			t.Fatal(err)
		}
	}
	r.feed(top, event(1, "a", 5))
	got := tableOf(t, r.sinks["sink"].Rows())
	if !slices.Equal(got, []string{`{"c":"a","n":6}`}) {
		t.Errorf("the sink has %v", got)
	}
}

func TestAnotherKeyForACompleteResultNeedsConsent(t *testing.T) {
	const totals = keyedWhole + "INSERT INTO board SELECT %s AS c, %s AS n FROM sa GROUP BY k"
	r := newRig(t, 1)
	r.sinks["board"] = r.sinks["sink"]
	r.feed(fmt.Sprintf(totals, "k", "sum(v)"), event(1, "a", 2))
	r.feed(fmt.Sprintf(totals, "k", "sum(v) + 1"), event(1, "b", 2))
	if err := r.try(fmt.Sprintf(totals, "concat('x', k)", "sum(v) + 1"), engine.CaughtUp); err == nil || !strings.Contains(err.Error(), "rows of the old keys") {
		t.Errorf("got %v", err)
	}
}
