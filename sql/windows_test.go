package sql_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/rddtest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
)

const rowGap = `CASE v WHEN 0 THEN '0 seconds' WHEN 1 THEN '2 seconds' WHEN 2 THEN '9 seconds' WHEN 3 THEN '40 seconds' END`

// Each window is paired with a batch query that gives the same rows without it.
var spelledOutWindows = []struct{ sink, windowed, plain string }{
	{
		"sink", `SELECT cumulative_window.start AS s, cumulative_window.end AS e, k, count(*) AS n, count(DISTINCT v) AS d
			FROM sa GROUP BY k, cumulative_window(t, '2 minutes', '2 seconds', '-7 seconds')`,
		`SELECT timestamp_seconds(s) AS s, timestamp_seconds(s + step) AS e, k, count(*) AS n, count(DISTINCT v) AS d
			FROM (SELECT *, unix_timestamp(t) AS at, (at + 7) div 120 * 120 - 7 AS s FROM a) JOIN (SELECT id AS step FROM range(2, 121, 2)) ON at < s + step GROUP BY k, s, step`,
	},
	{
		"early", `SELECT cumulative_window.end AS e, k, sum(v) AS value FROM sa GROUP BY k, cumulative_window(t, '1 minute', '20 seconds')`,
		`SELECT timestamp_seconds(s + step) AS e, k, sum(v) AS value
			FROM (SELECT *, unix_timestamp(t) AS at, at div 60 * 60 AS s FROM a) JOIN (SELECT id AS step FROM range(20, 61, 20)) ON at < s + step GROUP BY k, s, step`,
	},
	{
		"sink", `SELECT session_window.start AS s, session_window.end AS e, k, count(*) AS n FROM sa GROUP BY k, session_window(t, ` + rowGap + `)`,
		`WITH timed AS (SELECT k, t, t + INTERVAL 1 SECOND * array(2, 9, 40)[v - 1] AS e, row_number() OVER (ORDER BY t) AS n FROM a WHERE v IN (1, 2, 3)),
			reached AS (SELECT *, max(e) OVER (PARTITION BY k ORDER BY n ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reach FROM timed),
			numbered AS (SELECT *, count_if(t > reach) OVER (PARTITION BY k ORDER BY n) AS session FROM reached)
			SELECT min(t) AS s, max(e) AS e, k, count(*) AS n FROM numbered GROUP BY k, session`,
	},
}

func TestWindowsGiveWhatTheirDefinitionsDo(t *testing.T) {
	for i, c := range spelledOutWindows {
		for seed := range *seeds {
			t.Run(fmt.Sprintf("query %d seed %d", i+1, seed), func(t *testing.T) {
				t.Parallel()
				random := rand.New(rand.NewPCG(uint64(i), uint64(seed)))
				compareWithBatch(t, random, c.sink, c.windowed)

				r := newRig(t, 1)
				r.topics["a"].Append(0, randomEvents(random, 90)...)
				script := strings.ReplaceAll(rigTables+"INSERT INTO sink "+c.windowed+"; INSERT INTO other "+c.plain, "STREAM ", "")
				if out := run(t, sql.NewSession(rdd.Local(), r.config()), script); out != "" {
					t.Fatal(out)
				}
				want := r.take("other")
				r.expect("sink", want...)
				if len(want) < 10 {
					t.Errorf("only %d rows were compared", len(want))
				}
			})
		}
	}
}

func TestAnotherGapDoesNotTakeOverSessions(t *testing.T) {
	r := newRig(t, 1)
	const script = "INSERT INTO sink SELECT count(*) AS n FROM sa GROUP BY session_window(t, INTERVAL 1 SECOND * v)"
	r.feed(script, event(0, "x", 5))
	err := r.try(strings.Replace(script, "* v", "* id", 1), engine.CaughtUp)
	if err == nil || !strings.Contains(err.Error(), "sessions with a gap of") {
		t.Errorf("got %v", err)
	}
}

// unreadable is a source that offers records, and fails to read them.
type unreadable struct{ connector.Source }

func (unreadable) Read(context.Context, connector.Split, record.Schema, func(*record.Batch) error) error {
	return errors.New("unreadable")
}

func TestWindowsByTheClockCloseWithoutRecords(t *testing.T) {
	for i, from := range []string{
		"STREAM a GROUP BY k, window(current_timestamp(), '10 seconds')",
		"(SELECT *, now() AS seen FROM STREAM a) WHERE v >= 0 GROUP BY k, window(seen, '10 seconds')",
		"STREAM a WATERMARK current_timestamp() AS seen DELAY OF INTERVAL 0 SECONDS GROUP BY k, window(seen, '10 seconds')",
		// The clock must not move the watermark beneath it, or every later record would be late.
		"(SELECT DISTINCT ON (id) WITHIN INTERVAL 1 HOUR OF t * FROM sa) GROUP BY k, window(current_timestamp(), '10 seconds')",
	} {
		t.Run(from, func(t *testing.T) {
			t.Parallel()
			script := "CREATE VIEW counts AS SELECT window, k, count(*) AS n FROM " + from + `;
				INSERT INTO sink SELECT unix_timestamp(window.end) AS e, k, n FROM counts;
				INSERT INTO other SELECT unix_timestamp(window.end) AS e, sum(n) AS n FROM counts GROUP BY window(window, '30 seconds')`
			checkWindowsByTheClock(t, rand.New(rand.NewPCG(4, uint64(i))), script)
		})
	}
}

func checkWindowsByTheClock(t *testing.T, random *rand.Rand, script string) {
	type group struct {
		end int64
		key string
	}
	r, open, id, latest := newRig(t, 1), map[string]map[group]int{"sink": {}, "other": {}}, 0, int64(0)
	for range 14 {
		r.cluster = &rddtest.Cluster{Partitions: 1 + random.IntN(3)}
		now := r.pass([]time.Duration{-12, 1, 4, 10, 25}[random.IntN(5)] * time.Second).Unix()
		records := random.IntN(2) * random.IntN(6)
		for range records {
			id++
			key, at := fmt.Sprint("k", random.IntN(2)), max(now, latest) // a clock that is set back opens no window again
			r.topics["a"].Append(0, patternRow{id: id, seconds: id, key: key}.record())
			open["sink"][group{at/10*10 + 10, `"k":"` + key + `",`}]++
			open["other"][group{end: at/30*30 + 30}]++
		}
		if records > 0 && random.IntN(2) == 0 {
			readable := r.wrap
			r.wrap = func(s connector.Source) connector.Source { return unreadable{s} }
			if r.try(script, engine.CaughtUp) == nil {
				t.Fatal("the batch did not fail")
			}
			r.wrap, now = readable, r.pass(20*time.Second).Unix() // its records still count at its first time
		}
		r.run(script, engine.CaughtUp)
		latest = max(latest, now)
		for sink, groups := range open {
			var want []string
			for g, n := range groups {
				if g.end <= latest {
					want = append(want, fmt.Sprintf(`{"e":%d,%s"n":%d}`, g.end, g.key, n))
					delete(groups, g)
				}
			}
			if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(r.take(sink)))); diff != "" {
				t.Fatalf("%s at %d (-want +got):\n%s", sink, now, diff)
			}
		}
	}
	r.expectRejected()
	if len(r.sinks["other"].Rows()) == 0 {
		t.Error("no window closed")
	}
}

// Its answer depends on the clock, so the benchmark cannot check it.
func TestNexmarkQ12(t *testing.T) {
	const script = `CREATE TABLE events (kind STRING, bidder BIGINT) USING memory;
		CREATE VIEW bid AS SELECT *, current_timestamp() AS p_time FROM STREAM events WHERE kind = 'bid';
		INSERT INTO sink SELECT bidder, count(*) AS bid_count, window.start AS starttime, window.end AS endtime
		FROM bid GROUP BY bidder, window(p_time, '10 seconds')`
	r := newRig(t, 1)
	r.topics["events"] = r.topics["a"]
	r.feed(script, `{"kind":"bid","bidder":7}`, `{"kind":"person"}`, `{"kind":"bid","bidder":8}`)
	r.pass(9 * time.Second)
	r.feed(script, `{"kind":"bid","bidder":7}`)
	r.expect("sink")
	r.pass(time.Second)
	r.feed(script)
	const window = `,"starttime":"2026-03-31T22:00:00Z","endtime":"2026-03-31T22:00:10Z"}`
	r.expect("sink", `{"bidder":7,"bid_count":2`+window, `{"bidder":8,"bid_count":1`+window)
}
