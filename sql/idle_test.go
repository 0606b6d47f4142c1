package sql_test

import (
	"testing"
	"time"

	"github.com/streamd/streamd/stream/engine"
)

func TestAQuietTableStopsHoldingWindowsOpen(t *testing.T) {
	const perMinute = "SELECT window, sum(v) AS v FROM sb GROUP BY window(t, '1 minute')"
	for name, c := range map[string]struct {
		query string
		b     []string
		want  []string
	}{
		"a union":             {"SELECT sum(v) AS s FROM (TABLE sa UNION ALL TABLE sb) GROUP BY window(t, '1 minute')", []string{event(2, "k", 10)}, []string{`{"s":11}`}},
		"an empty table":      {"SELECT sum(v) AS s FROM (TABLE sa UNION ALL TABLE sb) GROUP BY window(t, '1 minute')", nil, []string{`{"s":1}`}},
		"an outer join":       {"SELECT p.v, q.v AS w FROM sa p LEFT JOIN sb q ON p.k = q.k AND q.t BETWEEN p.t AND p.t + INTERVAL 1 MINUTE", []string{event(2, "other", 10)}, []string{`{"v":1,"w":null}`}},
		"its own open window": {"SELECT sum(v) AS s FROM (SELECT t, v FROM sa UNION ALL SELECT window_time(window), v FROM (" + perMinute + ")) GROUP BY window(t, '2 minutes')", []string{event(2, "k", 10)}, []string{`{"s":11}`}},
	} {
		t.Run(name, func(t *testing.T) {
			r, script := newRig(t, 1), "INSERT INTO sink "+c.query
			r.topics["b"].Append(0, c.b...)
			r.feed(script, event(1, "k", 1))
			r.pass(20 * time.Second)
			r.feed(script, event(600, "k", 2))
			r.expect("sink")

			r.pass(20 * time.Second)
			r.run(script, engine.CaughtUp)
			r.expect("sink", c.want...)
			r.expectRejected()
		})
	}
}

func TestATableWithUnreadRecordsIsNotQuiet(t *testing.T) {
	const script = "INSERT INTO sink SELECT sum(v) AS s FROM (TABLE sa UNION ALL TABLE sb) GROUP BY window(t, '1 minute')"
	r := newRig(t, 1)
	r.topics["b"].Append(0, event(1, "k", 1))
	r.feed(script, event(600, "k", 2))
	r.pass(time.Hour)
	r.topics["b"].Append(0, event(2, "k", 4), event(3, "k", 8), event(90, "k", 16))
	r.options.BatchRecords = 1
	r.feed(script, event(601, "k", 32))
	r.expect("sink", `{"s":13}`)
	r.expectRejected()
}
