package sql_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/streamtest"
)

// The history, b, has other names and types than the live table, a. They overlap by a minute on each side of the seam.
const (
	historyPart = `SELECT k, v, t FROM sb WHERE t < TIMESTAMP '2026-03-28 22:02:30' UNION ALL `
	livePart    = `SELECT name AS k, amount AS v, ts AS t FROM STREAM topic WATERMARK timestamp_seconds(second) AS ts DELAY OF INTERVAL 1 SECOND
		WHERE ts >= TIMESTAMP '2026-03-28 22:02:30'`
	liveTable = `CREATE TABLE topic (name STRING, amount INT, second BIGINT) USING memory;`
)

func liveEvent(second int) string {
	return fmt.Sprintf(`{"name":"k","amount":1,"second":%d}`, hour.Unix()+int64(second))
}

func TestABackfillGoesOnLiveAndKeepsItsStateWithoutTheHistory(t *testing.T) {
	for name, c := range map[string]struct {
		query        string
		before, then []string
	}{
		"windows": {
			"SELECT minute(window.start) AS m, sum(v) AS n FROM events GROUP BY window(t, '2 minutes'), upper(k)",
			[]string{`{"m":0,"n":120}`}, []string{`{"m":2,"n":120}`},
		},
		"over": {
			"SELECT sum(v) OVER (PARTITION BY k ORDER BY t) AS n FROM events QUALIFY n % 100 = 0",
			[]string{`{"n":100}`}, []string{`{"n":200}`},
		},
		"a join": {
			"SELECT count(*) AS n FROM events p JOIN events q ON p.k = q.k AND q.t BETWEEN p.t - INTERVAL 1 MINUTE AND p.t GROUP BY window(p.t, '2 minutes')",
			[]string{`{"n":5490}`}, []string{`{"n":7320}`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			r.topics["topic"] = streamtest.NewTopic(1)
			run := func(parts, sink string, from, to int) {
				for second := from; second < to; second++ {
					r.topics["topic"].Append(0, liveEvent(second))
				}
				r.pass(time.Minute)
				r.run(liveTable+"CREATE VIEW events AS "+parts+"; INSERT INTO "+sink+" "+c.query, engine.CaughtUp)
			}
			for second := range 210 {
				r.topics["b"].Append(0, event(second, "k", 1))
			}
			run(historyPart+livePart, "sink", 90, 180)
			run(historyPart+livePart, "sink", 180, 190)
			r.expect("sink", c.before...)
			run(livePart, "sink", 190, 195)
			run(livePart, "other", 195, 198)
			unfiltered, _, _ := strings.Cut(livePart, "WHERE")
			run(unfiltered, "other", 198, 250)
			r.expect("sink")
			r.expect("other", c.then...)
			r.expectRejected()
		})
	}
}

func TestStreamsLeaveAUnionOneAtATime(t *testing.T) {
	r := newRig(t, 1)
	r.topics["topic"] = streamtest.NewTopic(1)
	parts := []string{"SELECT k, v FROM STREAM a", "SELECT k, v FROM STREAM b", "SELECT name, amount FROM STREAM topic"}
	r.topics["a"].Append(0, event(0, "k", 100))
	r.topics["b"].Append(0, event(0, "k", 10))
	for gone := range parts {
		r.topics["topic"].Append(0, liveEvent(0))
		// The second INSERT reads the same table outside the union, and keeps its state too.
		r.run(liveTable+"INSERT INTO sink SELECT sum(v) AS n FROM ("+strings.Join(parts[gone:], " UNION ALL ")+") u(k, v) GROUP BY k;"+
			"INSERT INTO sink SELECT count(*) AS n FROM STREAM topic GROUP BY name", engine.CaughtUp)
		r.expect("sink", fmt.Sprintf(`{"n":%d}`, 111+gone), fmt.Sprintf(`{"n":%d}`, 1+gone))
	}
}

func TestColumnsThatOnlyTheHistoryToldApartDoNotShareItsState(t *testing.T) {
	for _, measures := range []string{"sum(x) AS x, sum(y) AS y FROM (%s SELECT 0 AS x, 0 AS y", "sum(x) AS x, sum(z) AS y FROM (SELECT x, 0 AS z FROM (%s SELECT 0 AS x, v AS y"} {
		r := newRig(t, 1)
		script := "INSERT INTO sink SELECT " + measures + " FROM STREAM a)" + strings.Repeat(")", strings.Count(measures, "FROM (")-1)
		r.topics["b"].Append(0, event(0, "k", 7))
		r.feed(fmt.Sprintf(script, "SELECT v AS x, 2 * v AS y FROM STREAM b UNION ALL"), event(0, "k", 1))
		if err := r.try(fmt.Sprintf(script, ""), engine.CaughtUp); err == nil || !strings.Contains(err.Error(), "--accept-changes") {
			t.Errorf("%s: removing the history gives %v", script, err)
		}
	}
}
