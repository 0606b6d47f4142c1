package sql_test

import (
	"fmt"
	"testing"

	"github.com/streamd/streamd/stream/engine"
)

// noneWith tests that no row of a's key has a value within so many seconds after a.
func noneWith(value, seconds int) string {
	return fmt.Sprintf(" AND NOT EXISTS (SELECT 1 FROM sa b WHERE b.k = a.k AND b.v = %d AND b.t BETWEEN a.t AND a.t + INTERVAL %d SECONDS)", value, seconds)
}

func TestChainedJoinsWaitForTheLongestBoundAndNotTheirSum(t *testing.T) {
	script := "INSERT INTO sink SELECT k FROM sa a WHERE v = 0" + noneWith(1, 100) + noneWith(2, 120) + noneWith(3, 100)
	r := newRig(t, 1)
	r.variables["DELAY"] = "0"
	r.feed(script, event(0, "lost", 0), event(0, "shipped", 0), event(0, "cancelled", 0), event(0, "returned", 0))
	r.feed(script, event(50, "shipped", 1), event(90, "returned", 3), event(110, "other", 9))
	r.feed(script, event(120, "cancelled", 2))
	r.expect("sink")
	r.feed(script, event(121, "other", 9))
	r.expect("sink", `{"k":"lost"}`)
	r.feed(script, event(1000, "other", 9))
	r.expect("sink")
	r.expectRejected()
}

func TestAWindowAfterChainedJoinsClosesWithTheLongestBound(t *testing.T) {
	script := "INSERT INTO sink SELECT count(*) AS n FROM sa a WHERE v = 0" + noneWith(1, 100) + noneWith(2, 100) + " GROUP BY window(t, '1 minute')"
	r := newRig(t, 1)
	r.variables["DELAY"] = "0"
	r.feed(script, event(0, "a", 0), event(59, "b", 0), event(159, "other", 9))
	r.expect("sink")
	r.feed(script, event(160, "other", 9))
	r.expect("sink", `{"n":2}`)
}

func TestAWindowsStartIsNotLateAfterJoinsByItsStartAndItsEnd(t *testing.T) {
	script := `INSERT INTO sink SELECT sum(n) AS n
		FROM (SELECT window.start AS s, window.end AS e, k, count(*) AS n FROM sa WHERE v = 0 GROUP BY window(t, '20 seconds'), k) p
		LEFT JOIN sa b ON b.k = p.k AND b.v = 1 AND b.t BETWEEN p.s AND p.s + INTERVAL 5 SECONDS
		LEFT JOIN sa c ON c.k = p.k AND c.v = 2 AND c.t BETWEEN p.e AND p.e + INTERVAL 60 SECONDS
		GROUP BY window(p.s, '10 seconds')`
	r := newRig(t, 1)
	r.variables["DELAY"] = "0"
	r.feed(script, event(0, "a", 0))
	r.feed(script, event(75, "other", 9))
	r.feed(script, event(1000, "other", 9))
	r.expect("sink", `{"n":1}`)
	r.expectRejected()
}

func TestAStepThatAnEditPutsBetweenJoinsTakesTheRowsThatTheFirstStillHolds(t *testing.T) {
	waiting := "SELECT * FROM sa a WHERE v = 0" + noneWith(1, 100)
	script := "INSERT INTO sink SELECT k FROM (%s) a WHERE true" + noneWith(2, 5)
	edited := fmt.Sprintf(script, "SELECT DISTINCT ON (k) WITHIN INTERVAL 1 SECOND OF t * FROM ("+waiting+")")
	r := newRig(t, 1)
	r.variables["DELAY"] = "0"
	r.feed(fmt.Sprintf(script, waiting), event(10, "held", 0), event(50, "other", 9))
	r.options.AcceptChanges = true
	r.feed(edited, event(1000, "other", 9))
	r.expect("sink", `{"k":"held"}`)
	r.expectRejected()
}

func TestARebuildDoesNotRepeatTheWindowsAfterAJoin(t *testing.T) {
	script := "INSERT INTO sink SELECT k, count(*) AS n FROM sa a WHERE v = 0 AND k <> '%s'" + noneWith(1, 100) + " GROUP BY k, window(t, '10 seconds')"
	r := newRig(t, 1)
	r.variables["DELAY"] = "0"
	r.sinks["sink"].Keyed = false // so that it gets no past results
	r.feed(fmt.Sprintf(script, "x"), event(0, "closed", 0), event(60, "open", 0), event(150, "other", 9))
	r.expect("sink", `{"k":"closed","n":1}`)
	r.options.Rebuild = engine.RebuildFirst
	r.run(fmt.Sprintf(script, "y"), engine.CaughtUp)
	r.feed(fmt.Sprintf(script, "y"), event(1000, "other", 9))
	r.expect("sink", `{"k":"open","n":1}`)
	r.expectRejected()
}

// The edit puts the left side further behind, while the stored marks have one watermark for both sides.
func TestARebuildDoesNotRepeatTheUnmatchedRowsOfAJoin(t *testing.T) {
	script := func(seconds int) string {
		return "INSERT INTO sink SELECT c.k FROM (SELECT * FROM sa a WHERE v = 0" + noneWith(1, seconds) + ") a " +
			"RIGHT JOIN (SELECT * FROM sa WHERE v = 2) c ON c.k = a.k AND c.t BETWEEN a.t AND a.t + INTERVAL 5 SECONDS"
	}
	r := newRig(t, 1)
	r.variables["DELAY"] = "0"
	r.sinks["sink"].Keyed = false // so that it gets no past results
	r.feed(script(0), event(100, "written", 2), event(150, "held", 2))
	r.expect("sink", `{"k":"written"}`)
	r.options.Rebuild = engine.RebuildFirst
	r.run(script(100), engine.CaughtUp)
	r.feed(script(100), event(1000, "other", 9))
	r.expect("sink", `{"k":"held"}`)
}
