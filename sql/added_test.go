package sql_test

import (
	"strings"
	"testing"

	"github.com/streamd/streamd/stream/engine"
)

func TestAnAddedInsertWritesOnlyWholeWindows(t *testing.T) {
	const first = "INSERT INTO sink SELECT count(*) AS n FROM sa GROUP BY window(t, '1 hour');"
	const sums = " SELECT sum(v) AS s FROM sa GROUP BY "
	for added, want := range map[string][]string{
		"INSERT INTO other" + sums + "window(t, '1 minute')":              {`{"s":4}`, `{"s":8}`},
		"INSERT INTO other" + sums + "window(t, '2 minutes', '1 minute')": {`{"s":4}`, `{"s":8}`, `{"s":8}`},
		"INSERT INTO other" + sums + "session_window(t, '45 seconds')":    {`{"s":8}`},
		"INSERT INTO other" + sums + "day_window(t, 'UTC')":               nil,
		"INSERT INTO early" + sums + "window(t, '1 minute')":              {`{"s":4}`, `{"s":8}`},
	} {
		t.Run(added, func(t *testing.T) {
			r := newRig(t, 1)
			r.sinks["early"] = r.sinks["other"]
			r.feed(first, event(10, "k", 1))
			r.feed(first+added, event(40, "k", 2))
			r.feed(first+added, event(70, "k", 4), event(200, "k", 8))
			r.run(first+added, engine.Drained)
			r.expect("sink", `{"n":4}`)
			r.expect("other", want...)
		})
	}
}

func TestAnAddedInsertThatCannotTellWhatItMissedIsRefused(t *testing.T) {
	const (
		timed   = "INSERT INTO sink SELECT v FROM sa;"
		untimed = "INSERT INTO sink SELECT v FROM STREAM a;"
		windows = "INSERT INTO other SELECT sum(v) AS s FROM sa GROUP BY window(t, '1 minute')"
	)
	for name, c := range map[string]struct {
		earlier []string
		edited  string
		refused bool
	}{
		"windows":                {[]string{timed}, timed + windows, false},
		"windows of a new table": {[]string{untimed}, untimed + strings.Replace(windows, "sa", "sb", 1), false},
		"no event times":         {[]string{untimed}, untimed + windows, true},
		"old event times":        {[]string{timed, untimed}, untimed + windows, true},
		"after a deduplication":  {[]string{timed}, timed + strings.Replace(windows, "sa", "(SELECT DISTINCT ON (k) * FROM sa)", 1), true},
		"an outer join": {[]string{timed}, timed + `INSERT INTO other SELECT p.v, q.v AS w FROM sa p LEFT JOIN sa q
			ON p.k = q.k AND q.t BETWEEN p.t - INTERVAL 1 MINUTE AND p.t - INTERVAL 1 SECOND`, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			for i, script := range c.earlier {
				r.feed(script, event(100*i, "k", 1))
			}
			err := r.try(c.edited, engine.CaughtUp)
			if (err != nil) != c.refused || err != nil && !strings.Contains(err.Error(), "read before") {
				t.Fatalf("got %v", err)
			}
		})
	}
}
