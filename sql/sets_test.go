package sql_test

import (
	"strings"
	"testing"

	"github.com/streamd/streamd/stream/engine"
)

func valuesAt(second, from, to int) (records []string) {
	for v := from; v < to; v++ {
		records = append(records, event(second, "k", v))
	}
	return records
}

func TestALargeSetIsNotRewrittenAndGoesWithItsWindow(t *testing.T) {
	const script = "INSERT INTO sink SELECT count(DISTINCT v) AS n FROM sa GROUP BY window(t, '1 minute')"
	r := newRig(t, 1)
	var keys, bytes int64
	r.options.OnBatch = func(report engine.Report) {
		for _, size := range report.State {
			keys, bytes = size.Keys, size.Bytes
		}
	}
	r.feed(script, valuesAt(1, 0, 5000)...)
	r.feed(script, valuesAt(2, 4000, 6000)...)
	r.feed(script, event(3, "k", 7))
	if keys != 6001 {
		t.Errorf("the state has %d entries, of %d bytes in all", keys, bytes)
	}
	r.expectOwn("SELECT count(*) AS n FROM streamd.state_1", "n", "1")
	r.feed(script, append(valuesAt(4, 5990, 6010), event(70, "k", 1))...)
	r.expect("sink", `{"n":6010}`)
	r.feed(script, event(71, "k", 2))
	if keys != 1 {
		t.Errorf("%d entries are left", keys)
	}
}

func TestASetThatAnEditRemovesStartsEmptyWhenItComesBack(t *testing.T) {
	const both = "INSERT INTO sink SELECT count(DISTINCT v) AS n, sum(DISTINCT v) AS s FROM sa"
	r := newRig(t, 1)
	r.feed(both, valuesAt(1, 0, 100)...)
	r.feed(strings.Replace(both, "count(DISTINCT v) AS n, ", "", 1), event(1, "k", 5))
	r.options.AcceptChanges = true
	r.feed(both, valuesAt(1, 50, 101)...)
	r.expect("sink", `{"n":100,"s":4950}`, `{"s":4950}`, `{"n":51,"s":5050}`)
}

func TestASetThatAnEditRepeatsHasTheSameMembers(t *testing.T) {
	const one = "INSERT INTO sink SELECT count(DISTINCT v) AS n FROM (SELECT v, v AS w FROM sa)"
	r := newRig(t, 1)
	r.feed(one, valuesAt(1, 0, 100)...)
	r.feed(strings.Replace(one, "AS n", "AS n, count(DISTINCT w) AS m", 1), valuesAt(1, 0, 101)...)
	r.expect("sink", `{"n":100}`, `{"n":101,"m":101}`)
}
