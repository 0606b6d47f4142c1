package sql_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/stream/engine"
)

func TestARowIsWrittenOnceTheWatermarkHasPassedItsFrame(t *testing.T) {
	r := newRig(t, 1)
	const script = `INSERT INTO sink SELECT v, lag(v) OVER (ORDER BY t) AS before FROM sa;
		INSERT INTO other SELECT v, sum(v) OVER (ORDER BY t RANGE BETWEEN CURRENT ROW AND INTERVAL 5 SECONDS FOLLOWING) AS soon FROM sa`
	r.feed(script, event(1, "k", 2), event(0, "k", 1), event(2, "k", 3))
	r.expect("sink", `{"v":1,"before":null}`)
	r.feed(script, event(7, "k", 4), event(0, "k", 9))
	r.expect("sink", `{"v":2,"before":1}`, `{"v":3,"before":2}`)
	r.expect("other", `{"v":1,"soon":6}`)
	r.expectRejected("late")
}

func TestARollingFrameFreesAKeyThatHasGoneQuiet(t *testing.T) {
	r := newRig(t, 1)
	const script = `INSERT INTO sink SELECT sum(v) OVER (PARTITION BY k ORDER BY t RANGE INTERVAL 5 MINUTES PRECEDING) AS s FROM sa`
	for second := range 200 {
		r.topics["a"].Append(0, event(second, "quiet", 1))
	}
	r.feed(script, event(400, "busy", 1))
	r.expectOwn("SELECT k FROM streamd.state_1", "k", "quiet")
	r.feed(script, event(501, "busy", 1))
	r.expectOwn("SELECT k FROM streamd.state_1", "k", "busy")
}

func TestOverRejectsARowThatAJoinLeftWithoutATime(t *testing.T) {
	r := newRig(t, 1)
	r.topics["b"].Append(0, event(1, "k", 7))
	r.topics["a"].Append(0, event(0, "k", 1), event(0, "alone", 2))
	r.run(`INSERT INTO sink SELECT p.v, row_number() OVER (ORDER BY q.t) AS n
		FROM sa p LEFT JOIN sb q ON p.k = q.k AND q.t BETWEEN p.t AND p.t + INTERVAL 1 MINUTE`, engine.Drained)
	r.expect("sink", `{"v":1,"n":1}`)
	r.expectRejected("failed")
}

func TestALookbackDoesNotDelayAWindow(t *testing.T) {
	r := newRig(t, 1)
	r.topics["b"].Append(0, event(-3600, "k", 7), event(61, "other", 0))
	r.feed(`INSERT INTO sink SELECT sum(q.v) AS s FROM sa p JOIN sb q ON p.k = q.k AND q.t BETWEEN p.t - INTERVAL 1 DAY AND p.t
		GROUP BY window(p.t, '1 minute')`, event(5, "k", 1), event(61, "k", 1))
	r.expect("sink", `{"s":7}`)
}

func TestAQuietRightSideDoesNotHoldUpAnAsOfJoin(t *testing.T) {
	r := newRig(t, 1)
	const script, week = `INSERT INTO sink SELECT p.v, q.v AS rate FROM sa p ASOF JOIN sb q USING (k, t)`, 7 * 24 * 3600
	r.topics["b"].Append(0, event(-2*week, "k", 10), event(-week, "k", 20))
	r.feed(script, event(0, "k", 1), event(5, "k", 2))
	r.pass(time.Minute)
	r.feed(script)
	r.expect("sink", `{"v":1,"rate":20}`)
	r.expectOwn("SELECT right_v FROM streamd.state_1", "right_v", "20")

	// A late version is reported, since the first row has missed it. Later rows do not miss it.
	r.topics["b"].Append(0, event(-1, "k", 30), event(-5, "k", 40))
	r.feed(script, event(9, "k", 3))
	r.pass(time.Minute)
	r.feed(script)
	r.expect("sink", `{"v":2,"rate":30}`)
	r.expectRejected("late", "late")
}

func TestAPartitionWhoseRecordsAreAllFilteredOutStopsHoldingTheWatermark(t *testing.T) {
	r := newRig(t, 2)
	const script = `INSERT INTO sink SELECT count(*) AS n FROM (SELECT * FROM STREAM a WHERE v = 1) WATERMARK t DELAY OF INTERVAL 1 SECOND
		GROUP BY window(t, '1 minute')`
	for range 2 {
		r.expect("sink")
		r.topics["a"].Append(1, `{"v":0}`)
		r.feed(script, event(0, "k", 1), event(61, "k", 1))
		r.pass(20 * time.Second)
	}
	r.topics["a"].Append(1, `{"v":0}`)
	r.feed(script, event(62, "k", 1))
	r.expect("sink", `{"n":2}`)
	r.expectRejected()
}

func TestAnAsOfJoinSeesEveryVersionOfAChangingTable(t *testing.T) {
	at := func(second int) time.Time { return hour.Add(time.Duration(second) * time.Second) }
	put := func(second int, currency string, rate int) string {
		return fmt.Sprintf(`{"currency":%q,"rate":%d,"t":%q,"$change":0}`, currency, rate, at(second).Format(time.RFC3339))
	}
	remove := func(second int, currency string) string {
		return fmt.Sprintf(`{"currency":%q,"$change":1,"$position":{"changed_us":%d}}`, currency, at(second).UnixMicro())
	}
	order := func(second int, currency string) string {
		return fmt.Sprintf(`{"id":%d,"currency":%q,"t":%q,"$change":0}`, second, currency, at(second).Format(time.RFC3339))
	}
	steps := []step{
		{"rates": {put(0, "eur", 1), put(10, "eur", 2), put(10, "eur", 3), put(0, "gbp", 4)}, "orders": {order(5, "eur"), order(10, "eur")}},
		// The second gbp is put in the transaction that deletes the first, with an earlier time than the commit.
		{"rates": {remove(20, "eur"), remove(20, "gbp"), put(19, "gbp", 5)}, "orders": {order(19, "eur"), order(21, "eur"), order(22, "gbp")}},
		{"rates": {put(30, "eur", 6), put(30, "gbp", -1)}, "orders": {order(31, "eur"), order(32, "gbp")}},
		{"rates": {put(99, "eur", 7)}, "orders": {order(99, "eur")}},
	}
	want := []string{
		`{"id":10,"rate":3}`, `{"id":19,"rate":3}`, `{"id":21,"rate":null}`, `{"id":22,"rate":5}`, `{"id":31,"rate":6}`, `{"id":32,"rate":null}`,
		`{"id":5,"rate":1}`, `{"id":99,"rate":7}`,
	}
	for name, ordersKey := range map[string]string{"appended orders": "", "changing orders": ", PRIMARY KEY (id)"} {
		t.Run(name, func(t *testing.T) {
			tables := `CREATE TABLE orders (id INT, currency STRING, t TIMESTAMP` + ordersKey + `) USING steps;
				CREATE TABLE rates (currency STRING PRIMARY KEY, rate INT, t TIMESTAMP) USING steps;
				CREATE TABLE events USING rows OPTIONS (envelope 'debezium');`
			const query = `INSERT INTO events SELECT id, rate FROM STREAM orders WATERMARK t DELAY OF INTERVAL 1 SECOND o
				ASOF LEFT JOIN (SELECT * FROM STREAM rates WATERMARK t DELAY OF INTERVAL 1 SECOND WHERE rate > 0) r USING (currency, t)`
			s := newStepper(t, tables+query)
			s.now, s.options.Until = at(100), engine.Drained
			s.options.OnBatch = func(engine.Report) {
				if err := s.sinks["events"].applyEvents(); err != nil {
					t.Error(err)
				}
			}
			s.run(steps...)
			check := func(kind string) {
				if got := s.sinks["events"].contents(); fmt.Sprint(got) != fmt.Sprint(want) || s.rejected() != nil {
					t.Errorf("the %s gives %v, and rejects %v", kind, got, s.rejected())
				}
				s.sinks["events"] = &mirror{rows: map[string]int{}}
			}
			check("stream")
			if out := run(t, sql.NewSession(rdd.Local(), s.config()), tables+strings.ReplaceAll(query, "STREAM ", "")); out != "" {
				t.Fatal(out)
			}
			s.options.OnBatch(engine.Report{})
			check("batch query")
		})
	}
}

func TestAnAsOfJoinSkipsEventsThatAreSentAgain(t *testing.T) {
	event := func(change, rate, second, lsn, changed, read int) string {
		return fmt.Sprintf(`{"k":"k","v":%d,"t":"2026-01-01T00:00:%02dZ","$change":%d,"$position":{"lsn":%d,"segment":0,"changed_us":%d,"read_ms":%d}}`,
			rate, second, change, lsn, time.Date(2026, 1, 1, 0, 0, changed, 0, time.UTC).UnixMicro()*int64(min(changed, 1)), read)
	}
	snapshot, deletion, tombstone := event(0, 1, 1, 5, 0, 1), event(1, 0, 0, 10, 10, 2), event(1, 0, 0, 0, 25, 0)
	newServer := event(0, 3, 40, 2, 40, 9)
	var orders []string
	for _, second := range []int{5, 15, 22, 30, 45} {
		orders = append(orders, fmt.Sprintf(`{"k":"k","t":"2026-01-01T00:00:%02dZ"}`, second))
	}
	s := newStepper(t, `CREATE TABLE orders (k STRING, t TIMESTAMP) USING steps;
		CREATE TABLE rates (k STRING PRIMARY KEY, v INT, t TIMESTAMP) USING steps;
		CREATE TABLE whole USING rows;
		INSERT INTO whole SELECT second(t) AS s, v FROM STREAM orders WATERMARK t DELAY OF INTERVAL 1 MINUTE
		ASOF LEFT JOIN STREAM rates WATERMARK t DELAY OF INTERVAL 1 MINUTE USING (k, t)`)
	s.options.Until = engine.Drained
	s.run(step{"rates": {snapshot, deletion, tombstone, event(0, 2, 20, 20, 20, 3)}}, step{"rates": {snapshot, deletion, tombstone, newServer}, "orders": orders})
	const want = `[{"s":5,"v":1} {"s":15,"v":null} {"s":22,"v":2} {"s":30,"v":2} {"s":45,"v":3}]`
	if got := fmt.Sprint(s.sinks["whole"].take()); got != want || s.rejected() != nil {
		t.Errorf("the join gives %s, and rejects %v", got, s.rejected())
	}
}

func TestOfRightRowsThatTieTheLastToComeCountsWithoutAWatermarkToo(t *testing.T) {
	s := newStepper(t, `CREATE TABLE l (t INT) USING steps; CREATE TABLE r (t INT, v INT) USING steps;
		CREATE TABLE events USING rows OPTIONS (envelope 'debezium');
		INSERT INTO events SELECT v FROM STREAM l ASOF JOIN STREAM r USING (t)`)
	s.expect(step{"l": {`{"t":2}`}, "r": {`{"t":1,"v":9}`, `{"t":1,"v":5}`}}, "events", `{"op":"c","before":null,"after":{"v":5}}`)
	s.expect(step{"r": {`{"t":1,"v":2}`}}, "events", `{"op":"d","before":{"v":5},"after":null}`, `{"op":"c","before":null,"after":{"v":2}}`)
}

func TestAFilterOnTheResultsOfOverMayBeRemoved(t *testing.T) {
	r := newRig(t, 1)
	const script = `INSERT INTO sink SELECT k, lag(v) OVER (PARTITION BY k ORDER BY t) AS before FROM sa`
	r.feed(script+" QUALIFY k = 'p'", event(1, "p", 1), event(2, "q", 2), event(20, "q", 3))
	r.expect("sink", `{"k":"p","before":null}`)
	r.feed(script, event(30, "q", 4))
	r.expect("sink", `{"k":"q","before":2}`)
}

func TestAnAsOfJoinRejectsTheChangesThatItCannotPlace(t *testing.T) {
	s := newStepper(t, `CREATE TABLE orders (k STRING, t TIMESTAMP) USING steps;
		CREATE TABLE rates (k STRING PRIMARY KEY, v INT, t TIMESTAMP) USING steps;
		CREATE TABLE whole USING rows;
		INSERT INTO whole SELECT v FROM STREAM orders WATERMARK t DELAY OF INTERVAL 1 SECOND
		ASOF JOIN STREAM rates WATERMARK t DELAY OF INTERVAL 1 SECOND USING (k, t)`)
	s.run(step{"rates": {`{"$change":2}`, `{"k":"k","$change":1}`, `{"k":"k","t":"2026-01-01","$change":0,"$unchanged":["v"]}`}})
	messages := strings.Join(s.rejected(), "\n")
	for _, want := range []string{"cannot follow a truncate", "does not say when", "left out the unchanged value of v"} {
		if !strings.Contains(messages, want) {
			t.Errorf("no rejection says %q:\n%s", want, messages)
		}
	}
}

func TestAWindowHeldByItsEndIsNotLateForTheNextWindow(t *testing.T) {
	r := newRig(t, 1)
	const script = `INSERT INTO sink SELECT sum(n) AS n, sum(before) AS before
		FROM (SELECT window AS w, count(*) AS n, lag(count(*)) OVER (ORDER BY window.end) AS before FROM sa GROUP BY window(t, '10 seconds'))
		GROUP BY window(w, '20 seconds')`
	r.feed(script, event(1, "k", 1), event(12, "k", 1), event(21, "k", 1)) // the watermark is just at a window's end
	r.feed(script, event(25, "k", 1))
	r.expect("sink", `{"n":2,"before":1}`)
	r.expectRejected()
}

func TestAVersionThatAFilterLeavesOutCannotFail(t *testing.T) {
	r := newRig(t, 1)
	r.topics["rates"] = r.topics["b"]
	r.topics["a"].Append(0, event(3, "k", 1), event(10, "k", 2))
	r.topics["b"].Append(0, event(1, "k", 2), event(5, "k", 0))
	r.run(`CREATE TABLE rates (k STRING PRIMARY KEY, v INT, t TIMESTAMP) USING memory;
		INSERT INTO sink SELECT v, inverse FROM sa ASOF LEFT JOIN (
			SELECT k, t, 1 / v AS inverse FROM STREAM rates WATERMARK t DELAY OF INTERVAL 1 SECOND WHERE v <> 0) USING (k, t)`, engine.Drained)
	r.expect("sink", `{"v":1,"inverse":0.5}`, `{"v":2,"inverse":null}`)
	r.expectRejected()
}

func TestAnAsOfJoinReportsAndUsesTheLateVersionsOfAQuietTable(t *testing.T) {
	at := func(second int) time.Time { return hour.Add(time.Duration(second) * time.Second) }
	row := func(second, v int) string {
		return fmt.Sprintf(`{"k":"k","v":%d,"t":%q,"$change":0}`, v, at(second).Format(time.RFC3339))
	}
	for name, c := range map[string]struct{ late, rate string }{
		"an update":                  {row(5, 2), "2"},
		"a delete":                   {fmt.Sprintf(`{"k":"k","$change":1,"$position":{"changed_us":%d}}`, at(5).UnixMicro()), "null"},
		"a version that is left out": {row(5, -1), "null"},
	} {
		s := newStepper(t, `CREATE TABLE orders (k STRING, v INT, t TIMESTAMP) USING steps;
			CREATE TABLE rates (k STRING PRIMARY KEY, v INT, t TIMESTAMP) USING steps;
			CREATE TABLE whole USING rows;
			INSERT INTO whole SELECT o.v, r.v AS rate FROM STREAM orders WATERMARK t DELAY OF INTERVAL 1 SECOND o
			ASOF LEFT JOIN (SELECT * FROM STREAM rates WATERMARK t DELAY OF INTERVAL 1 SECOND WHERE v > 0) r USING (k, t)`)
		s.run(step{"rates": {row(0, 1)}, "orders": {row(10, 10), row(20, 20)}})
		s.now = s.now.Add(time.Minute)
		s.run()
		s.run(step{"rates": {c.late}})
		s.options.Until = engine.Drained
		s.run()
		want := fmt.Sprintf(`[{"v":10,"rate":1} {"v":20,"rate":%s}]`, c.rate)
		if got, rejected := fmt.Sprint(s.sinks["whole"].take()), s.rejected(); got != want || len(rejected) != 1 || !strings.Contains(rejected[0], "late") {
			t.Errorf("after %s, the join gives %s, and rejects %v", name, got, rejected)
		}
	}
}
