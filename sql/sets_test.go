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

// Both explosions are of one list, so the two counts are spelt alike in the state.
const pairs = `INSERT INTO sink SELECT count(DISTINCT low) AS n, count(DISTINCT high) AS m
	FROM (SELECT array(v, 1000 + v * 2) AS vs FROM sa) LATERAL VIEW explode(vs) AS low LATERAL VIEW explode(vs) AS high WHERE low < high`

func TestSetsThatAreSpeltAlikeKeepTheirOwnMembers(t *testing.T) {
	r := newRig(t, 1)
	r.feed(pairs, valuesAt(1, 0, 100)...)
	r.feed(pairs, valuesAt(1, 1000, 1100)...)
	r.feed(pairs, append(valuesAt(1, 0, 100), valuesAt(1, 1000, 1101)...)...)
	r.expect("sink", `{"n":100,"m":100}`, `{"n":200,"m":200}`, `{"n":201,"m":201}`)
}

func TestAnEditKeepsApartMeasuresThatAreSpeltAlike(t *testing.T) {
	sums := strings.ReplaceAll(pairs, "count(", "sum(")
	r := newRig(t, 1)
	r.feed(strings.Replace(sums, "AS m", "AS m, count(*) AS c", 1), valuesAt(1, 0, 100)...)
	r.feed(sums, event(1, "k", 0), event(1, "k", 1000))
	r.expect("sink", `{"n":4950,"m":109900,"c":100}`, `{"n":5950,"m":112900}`)
}

func TestRemovingOneOfTwoMeasuresThatAreSpeltAlikeNeedsConsent(t *testing.T) {
	r := newRig(t, 1)
	r.feed(pairs, valuesAt(1, 0, 10)...)
	if err := r.try(strings.Replace(pairs, "count(DISTINCT low) AS n, ", "", 1), engine.CaughtUp); err == nil || !strings.Contains(err.Error(), "had several of") {
		t.Errorf("got %v", err)
	}
}
