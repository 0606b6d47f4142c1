package sql_test

import (
	"fmt"
	"testing"

	"github.com/streamd/streamd/stream/engine"
)

// The join gives its rows in the order of their keys' hashes, which a live run with one row in each batch never sees.
func TestADeduplicationAfterAJoinKeepsTheSameRowsInABackfill(t *testing.T) {
	const unanswered = ` v, t FROM sa a WHERE NOT EXISTS
		(SELECT 1 FROM sa b WHERE b.v = a.v + 1000 AND b.t BETWEEN a.t AND a.t + INTERVAL 30 SECONDS)`
	for _, c := range []struct {
		distinct string
		kept     []int
	}{
		{"DISTINCT ON (k) WITHIN INTERVAL 6 MINUTES OF t", []int{0, 7, 14, 21, 28, 35}},
		{"DISTINCT ON (k)", []int{0}},
	} {
		for _, batchRecords := range []int64{1, 1000} {
			t.Run(fmt.Sprint(c.distinct, " in batches of ", batchRecords), func(t *testing.T) {
				script := "INSERT INTO sink SELECT v, unix_seconds(t) % 60 AS second FROM (SELECT " + c.distinct + unanswered + ")"
				r := newRig(t, 1)
				r.options.BatchRecords = batchRecords
				var records, want []string
				for minute := range 40 {
					records = append(records, event(60*minute, "k", minute))
				}
				for _, v := range c.kept {
					want = append(want, fmt.Sprintf(`{"v":%d,"second":0}`, v))
				}
				r.feed(script, records...)
				r.run(script, engine.Drained)
				r.expect("sink", want...)
			})
		}
	}
}

func TestADeduplicationOrdersTheUnmatchedRowsOfAnOuterJoinByTheTimeThatTheyHave(t *testing.T) {
	const script = `INSERT INTO sink SELECT v, unix_seconds(coalesce(answered, asked)) % 60 AS second FROM (
		SELECT DISTINCT ON (a.k) a.v, a.t AS asked, b.t AS answered
		FROM sa a LEFT JOIN sa b ON b.v = a.v + 1000 AND b.t BETWEEN a.t AND a.t + INTERVAL 30 SECONDS)`
	r := newRig(t, 1)
	r.options.BatchRecords = 1000
	var records []string
	for minute := range 40 {
		records = append(records, event(60*minute, "k", minute))
	}
	r.feed(script, records...)
	r.run(script, engine.Drained)
	r.expect("sink", `{"v":0,"second":0}`)
}
