package sql_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/rddtest"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/engine"
)

// counts writes each window's start, in seconds after the hour, and its count.
func counts(sink, window string) string {
	return fmt.Sprintf("INSERT INTO %s SELECT unix_timestamp(window.start) - %d AS s, count(*) AS n FROM sa GROUP BY window(t, %s)", sink, hour.Unix(), window)
}

func events(seconds ...int) (records []string) {
	for _, s := range seconds {
		records = append(records, event(s, "k", 1))
	}
	return records
}

func TestWindowsBefore1970AndOfAWeek(t *testing.T) {
	const query = "INSERT INTO sink SELECT window.start, window.end FROM sa GROUP BY window(t, '%s')"
	for size, c := range map[string][3]string{
		"10 seconds": {"1969-12-31T23:59:35Z", "1969-12-31T23:59:30Z", "1969-12-31T23:59:40Z"},
		"7 days":     {"2024-01-01T00:00:00Z", "2023-12-28T00:00:00Z", "2024-01-04T00:00:00Z"},
	} {
		r := newRig(t, 1)
		r.topics["a"].Append(0, fmt.Sprintf(`{"t":%q}`, c[0]))
		r.run(fmt.Sprintf(query, size), engine.Drained)
		r.expect("sink", fmt.Sprintf(`{"start":%q,"end":%q}`, c[1], c[2]))
	}
}

func TestAFastClockMakesNothingLate(t *testing.T) {
	r := newRig(t, 1)
	for _, batch := range [][]string{events(1), {`{"t":"2099-01-01T00:00:00Z"}`}, events(2, 3), events(30)} {
		r.feed(counts("sink", "'10 seconds'"), batch...)
	}
	r.expect("sink", `{"s":0,"n":3}`)
	r.expectRejected("future")
}

func TestUnevenCatchUpDropsNothing(t *testing.T) {
	r := newRig(t, 2)
	for i := range 1000 {
		r.topics["a"].Append(0, events(i/10)...)
		r.topics["a"].Append(1, events(i*10)...)
	}
	r.options.BatchRecords = 200
	r.run(counts("sink", "'1 hour'"), engine.Drained)
	r.expect("sink", `{"s":0,"n":1360}`, `{"s":3600,"n":360}`, `{"s":7200,"n":280}`)
	r.expectRejected()
}

func TestQuietPartitionsStopHoldingWindows(t *testing.T) {
	r, query := newRig(t, 3), counts("sink", "'10 seconds'")
	r.feed(query, events(1, 30)...)
	r.expect("sink")
	r.pass(time.Minute)
	r.feed(query)
	r.expect("sink", `{"s":0,"n":1}`)
}

func TestAClosedWindowDoesNotReopen(t *testing.T) {
	r := newRig(t, 1)
	for _, seconds := range []int{6, 100, 7} {
		r.feed(counts("sink", "'10 seconds', '5 seconds'"), events(seconds)...)
	}
	r.expect("sink", `{"s":0,"n":1}`, `{"s":5,"n":1}`)
	r.feed(counts("sink", "'10 seconds', '5 seconds'"), events(200)...)
	r.expect("sink", `{"s":95,"n":1}`, `{"s":100,"n":1}`)
	r.expectRejected("late")
}

func TestALateRowCorrectsItsWindowForAWhile(t *testing.T) {
	r, query := newRig(t, 1), counts("patient", "'10 seconds'")
	r.feed(query, events(1, 30)...)
	r.expect("patient", `{"s":0,"n":1}`)
	r.feed(query, events(2)...)
	r.expect("patient", `{"s":0,"n":2}`)
	r.feed(query, events(100)...)
	r.feed(query, events(3)...)
	r.expect("patient", `{"s":30,"n":1}`)
	r.expectRejected("late")
}

func TestASecondAggregateTakesAllOfTheFirst(t *testing.T) {
	const query = `INSERT INTO sink SELECT sum(n) AS n FROM (SELECT window, count(*) AS n FROM sa GROUP BY window(t, '10 seconds'))
		GROUP BY window(window_time(window), '1 minute')`
	r := newRig(t, 1)
	r.feed(query, events(1, 12, 55)...)
	r.feed(query, events(130)...)
	r.expect("sink", `{"n":3}`)
}

const leftJoin = `INSERT INTO sink SELECT a.k, b.v FROM sa a LEFT JOIN sb b ON a.k = b.k AND b.t BETWEEN a.t AND a.t + INTERVAL 5 SECONDS`

func TestAMatchedRowIsNotAlsoUnmatched(t *testing.T) {
	r := newRig(t, 1)
	both := func(seconds int, left, right string) {
		r.topics["b"].Append(0, event(seconds, right, 7))
		r.feed(leftJoin, event(seconds, left, 1))
	}
	both(10, "same", "same")
	both(13, "left", "right")
	r.expect("sink", `{"k":"same","v":7}`)
	both(40, "p", "q")
	r.expect("sink", `{"k":"left","v":null}`)
	both(11, "same", "same")
	r.expect("sink")
	r.expectRejected("late", "late")
	r.expectOwn("SELECT * FROM streamd.state_1 ORDER BY side", "side | event_time | left_k | right_v",
		"left | 2026-03-28T22:00:40Z | p | null", "right | 2026-03-28T22:00:40Z | null | 7")
}

func TestDuplicatesAreForgottenOnlyWithinATime(t *testing.T) {
	const script = `INSERT INTO sink SELECT DISTINCT ON (k) v FROM sa;
		INSERT INTO other SELECT DISTINCT ON (k) WITHIN INTERVAL 10 SECONDS OF t v FROM sa`
	r := newRig(t, 1)
	r.feed(script, event(5, "p", 1), event(4, "p", 2))
	r.feed(script, event(15, "p", 3), event(30, "q", 4))
	r.expectOwn("SELECT * FROM streamd.state_2 UNION ALL SELECT upper(k) FROM streamd.state_1 ORDER BY 1", "k", "P", "Q", "q")
	r.feed(script, event(31, "p", 5), event(0, "old", 6))
	r.expect("sink", `{"v":1}`, `{"v":4}`, `{"v":6}`)
	r.expect("other", `{"v":1}`, `{"v":4}`, `{"v":5}`)
	r.expectRejected("late")
}

func TestOpenWindowsCanBeQueried(t *testing.T) {
	r := newRig(t, 1)
	r.feed(`INSERT INTO sink SELECT a.k FROM sa a JOIN names n ON a.k = n.k OR TRUE GROUP BY a.k, n.k, session_window(t, '5 seconds') HAVING sum(v) > 0`)
	r.expectOwn("DESCRIBE streamd.state_1", "col_name | data_type | comment", "k | string | null", "k_2 | string | null",
		"session_window | struct<start:timestamp,end:timestamp> | null", "sum(v) | bigint | null")
	r = newRig(t, 1)
	r.feed(counts("sink", "'10 seconds', '5 seconds'"), events(6, 7, 12)...)
	r.expectOwn("SELECT second(window.end) AS e, `count(1)` AS n FROM streamd.state_1 ORDER BY 1", "e | n", "15 | 3", "20 | 1")
}

// midShuffle is a network that loses a worker just as a block of its is fetched, twice.
type midShuffle struct {
	*rddtest.Cluster
	pieces atomic.Int64
}

func (*midShuffle) Message(context.Context, string, scheduler.Message) {}

func (*midShuffle) Result(_ context.Context, _ string, r scheduler.Result, deliver func(scheduler.Result)) {
	deliver(r)
}

func (n *midShuffle) Piece(holder string, piece []byte) ([]byte, error) {
	if at := n.pieces.Add(1); at == 2 || at == 6 {
		n.Abandon(holder)
		return nil, io.ErrUnexpectedEOF
	}
	return piece, nil
}

func TestALostWorkerChangesNoRandomGroup(t *testing.T) {
	r := newRig(t, 2)
	for id := 1; id <= 10_000; id++ {
		r.topics["a"].Append(id%2, fmt.Sprintf(`{"id":%d}`, id))
	}
	r.options.BatchRecords = 2000
	network := &midShuffle{Cluster: r.cluster}
	r.cluster.Network, r.cluster.Partitions, r.cluster.Workers = network, 6, 4
	r.run("INSERT INTO sink SELECT floor(rand() * 8) AS g, struct(count(*) AS n, sum(id) AS ids) AS value FROM STREAM a GROUP BY g", engine.CaughtUp)
	var count, total int
	for _, row := range final(r.take("sink")) {
		var group, n, ids int
		if _, err := fmt.Sscanf(row, `{"g":%d,"value":{"n":%d,"ids":%d}}`, &group, &n, &ids); err != nil {
			t.Fatal(row, err)
		}
		count, total = count+n, total+ids
	}
	if pieces := network.pieces.Load(); count != 10_000 || total != 50_005_000 || pieces < 6 {
		t.Errorf("the groups have %d rows, whose ids total %d, after %d fetches", count, total, pieces)
	}
}

func TestALookupRefreshesAndCountsWhatItLacks(t *testing.T) {
	r, unmatched := newRig(t, 1), int64(0)
	r.topics["a"].Append(0, events(1, 2, 3)...)
	r.options.BatchRecords = 1
	r.options.OnBatch = func(report engine.Report) {
		if unmatched += report.Unmatched; report.Batch == 1 {
			r.topics["names"].Append(0, `{"k":"k","name":"new"}`)
		}
		r.pass(3 * time.Minute)
	}
	r.feed(`INSERT INTO sink SELECT second(t) AS s FROM STREAM a JOIN names USING (k);
		INSERT INTO other SELECT second(t) AS s FROM STREAM a ANTI JOIN names USING (k)`)
	r.expect("sink", `{"s":3}`)
	r.expect("other", `{"s":1}`, `{"s":2}`)
	if unmatched != 2 {
		t.Errorf("%d rows were counted as unmatched, want 2", unmatched)
	}
}

func TestInsertsShareOneRead(t *testing.T) {
	r, read := newRig(t, 1), int64(0)
	r.options.OnBatch = func(report engine.Report) { read += report.Read }
	r.feed(`INSERT INTO sink SELECT v FROM STREAM a; INSERT INTO other SELECT k, count(*) AS n FROM sa GROUP BY k`, event(1, "p", 2), "{")
	r.expect("sink", `{"v":2}`)
	r.expect("other", `{"k":"p","n":1}`)
	r.expectRejected("malformed")
	if read != 2 {
		t.Errorf("%d records were read, want 2", read)
	}
}

func TestASessionFollowsAStream(t *testing.T) {
	r := newRig(t, 1)
	r.topics["a"].Append(0, event(1, "p", 2), event(2, "p", 3))
	r.options.Until = engine.CaughtUp
	s := sql.NewSession(rdd.Local(), r.config())
	for result, err := range s.Run(t.Context(), "shell", rigTables+"SELECT k, sum(v) AS total FROM STREAM a GROUP BY k") {
		if err == nil {
			follow := func(p *stream.Pipeline, _ string) error { return result.Follow(p, r.sinks["sink"]) }
			err = engine.Run(t.Context(), rdd.Local(), engine.Program{Declare: follow}, r.options)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	r.expect("sink", `{"k":"p","total":5}`)
	if out := run(t, s, "SELECT k FROM sa ORDER BY k"); !strings.Contains(out, "cannot be sorted") {
		t.Errorf("a sorted stream gave %q", out)
	}
}

// The rig's sinks replace rows, but do not say by which columns, and so cannot be given deletions.
func TestAFilterThatATotalMayLaterFailNeedsASinkThatTakesRowsBack(t *testing.T) {
	const (
		totals    = "SELECT k, count(*) AS n, sum(v) AS total FROM sa GROUP BY k"
		retracted = "cannot take a row back"
	)
	for script, refusal := range map[string]string{
		"INSERT INTO sink " + totals + " HAVING sum(v) > 9":                                                               retracted,
		"INSERT INTO sink " + totals + " HAVING count(*) < 9":                                                             retracted,
		"INSERT INTO sink SELECT k FROM (" + totals + ") WHERE n % 2 = 0":                                                 retracted,
		"INSERT INTO patient SELECT k FROM sa GROUP BY k, window(t, '1 minute') HAVING avg(v) > 1":                        retracted,
		"INSERT INTO sink " + totals + " HAVING k <> 'x' AND (count(*) > 1.5 OR 3 >= min(v) AND max(x) >= 2)":             "",
		"INSERT INTO sink SELECT * FROM (" + totals + ") t ANTI JOIN names m ON t.k = m.k AND n > length(name)":           retracted,
		"INSERT INTO sink SELECT t.k FROM (" + totals + ") t LEFT JOIN names m ON t.k = m.k AND n > 1 WHERE name IS NULL": retracted,
		"INSERT INTO early " + totals + " HAVING sum(v) > 9":                                                              "",
		"INSERT INTO sink SELECT k FROM sa GROUP BY k, window(t, '1 minute') HAVING avg(v) > 1":                           "",
	} {
		if err := newRig(t, 1).try(script, engine.CaughtUp); (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Errorf("%s: got %v", script, err)
		}
	}
}

func TestAKeyUnderWhichGroupsWouldOverwriteEachOtherIsRefused(t *testing.T) {
	const (
		windowed = "SELECT window.start, k, sum(v) AS total FROM sa GROUP BY window(t, '1 minute'), k HAVING count(*) > 0"
		named    = "SELECT names.k, name, id, total FROM names JOIN (SELECT k, id, sum(v) AS total FROM sa GROUP BY k, id) USING (k)"
		ranked   = `SELECT * FROM (SELECT window.start, k, row_number() OVER (PARTITION BY window ORDER BY sum(v)) AS place
			FROM sa GROUP BY window(t, '1 minute'), k) WHERE `
	)
	paired := func(join string) string {
		return "SELECT k, window.start, n, m FROM (SELECT window, k, count(*) AS n FROM sa GROUP BY window(t, '1 minute'), k) " +
			join + " (SELECT window, k, count(*) AS m FROM sb GROUP BY window(t, '1 minute'), k) USING (window, k)"
	}
	keyed := func(key, groups string) string {
		return "SELECT " + key + " AS c, sum(v) AS total FROM sa GROUP BY " + groups
	}
	for _, c := range []struct{ options, query, problem string }{
		{"key 'start, K'", windowed, ""},
		{"key 'start'", windowed, "leaves out k"},
		{"key 'k'", windowed, "leaves out window"},
		{"key 'k', on_conflict 'replace'", windowed, ""},
		{"key 'k, id'", named, ""},
		{"key 'name, id'", named, "leaves out k"},
		{"key 'k'", named, "leaves out id"},
		{"key 'k'", "SELECT k, v FROM sb UNION ALL SELECT k, sum(v) FROM sa GROUP BY k, id", "leaves out id"},
		{"key 'k'", "SELECT k, v FROM sa", ""},
		{"key 'c'", keyed("upper(k)", "k"), "more than one k"},
		{"key 'c'", keyed("upper(k)", "upper(k)"), ""},
		{"key 'c'", keyed("id % 10", "id"), "more than one id"},
		{"key 'c'", keyed("CAST(x AS INT)", "x"), "more than one x"},
		{"key 'c'", keyed("CAST(t AS DATE)", "t"), "more than one t"},
		{"key 'c'", keyed("CAST(id AS BIGINT)", "id"), ""},
		{"key 'c'", keyed("md5('x/' || coalesce(k, '?'))", "k"), ""},
		{"key 'c'", keyed("to_json(struct(k, id))", "k, id"), ""},
		{"key 'c'", keyed("concat(id, v)", "id, v"), "more than one id"},
		{"key 'c'", keyed("CAST(k AS INT)", "k"), "more than one k"},
		{"key 'c'", keyed("k", "k, upper(k), 'web'"), ""},
		{"key 'c'", keyed("cumulative_window.start", "cumulative_window(t, '1 hour', '1 minute')"), "more than one cumulative_window"},
		{"key 'c'", keyed("cumulative_window.end", "cumulative_window(t, '1 hour', '1 minute')"), ""},
		{"key 'start, total'", windowed, "leaves out k"},
		{"key 'start, place'", ranked + "place <= 3", ""},
		{"key 'start, k'", ranked + "place <= 3", ""},
		{"key 'start'", ranked + "place <= 3", "leaves out k"},
		{"key 'start'", ranked + "place = 1", ""},
		{"key 'place'", ranked + "place = 1", "leaves out window"},
		{"key 'k'", "SELECT names.k, total FROM (SELECT k, sum(v) AS total FROM sa GROUP BY k) t LEFT JOIN names ON t.k = names.k", "leaves out k"},
		{"key 'k'", paired("JOIN"), "leaves out window"},
		{"key 'k, start'", paired("JOIN"), ""},
		{"key 'k, start'", paired("FULL JOIN"), ""},
		{"key 'c'", keyed("from_utc_timestamp(window.start, 'Europe/Oslo')", "window(t, '1 hour')"), "more than one window"},
		{"key 'c'", keyed("date_format(window.start, 'yyyy-MM-dd hh:mm')", "window(t, '5 minutes')"), "more than one window"},
		{"key 'c'", keyed("to_date(window.start)", "window(t, '1 hour')"), "more than one window"},
		{"key 'c'", keyed("to_date(window.start)", "window(t, '1 day')"), ""},
		{"key 'c'", keyed("to_date(window.end)", "window(t, '7 days', '1 day')"), ""},
		{"key 'c'", keyed("to_date(window.end)", "window(t, '1 day', '1 hour')"), "more than one window"},
		{"key 'c'", keyed("date_format(window.start, 'HH:mm:ss')", "window(t, '7 seconds')"), "more than one window"},
		{"key 'c'", keyed("dayofyear(window.start)", "window(t, '1 day')"), "more than one window"},
		{"key 'c'", keyed("md5(concat_ws('/', k, unix_seconds(window.start)))", "window(t, '1 second'), k"), ""},
		{"key 'c'", keyed("to_date(from_utc_timestamp(day_window.start, 'Europe/London'))", "day_window(t, 'Europe/London')"), ""},
		{"key 'c'", keyed("to_date(day_window.start)", "day_window(t, 'Europe/London')"), "more than one day_window"},
		{"key 'c'", keyed("session_window.start", "session_window(t, '5 minutes')"), ""},
		{"key 'c'", keyed("to_date(session_window.start)", "session_window(t, '5 minutes')"), "more than one session_window"},
	} {
		r := newRig(t, 1)
		r.sinks["keyed"] = r.sinks["sink"]
		err := r.try("CREATE TABLE keyed USING memory OPTIONS ("+c.options+"); INSERT INTO keyed "+c.query, engine.CaughtUp)
		if (err == nil) != (c.problem == "") || err != nil && !strings.Contains(err.Error(), c.problem+",") {
			t.Errorf("%s with %s gave %v", c.query, c.options, err)
		}
	}
}
