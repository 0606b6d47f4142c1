package sql_test

import (
	"fmt"
	"testing"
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
