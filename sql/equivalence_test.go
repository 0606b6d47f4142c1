package sql_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/rddtest"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/stream/engine"
)

var seeds = flag.Int("seeds", 2, "how many inputs each streaming query is tried with")

// disorder is how many seconds an event may be behind an earlier one.
const disorder = 10

// randomEvents has nulls, bursts, silences, and copies of one event.
func randomEvents(random *rand.Rand, n int) (records []string) {
	now := -30
	for id := 1; len(records) < n; id++ {
		now += []int{0, 0, 1, 1, 2, 3, 5, 9, 14}[random.IntN(9)]
		text := event(now-random.IntN(disorder+1), fmt.Sprint("k", random.IntN(4)), random.IntN(5))
		text = strings.Replace(text, `"k3"`, "null", 1)
		text = fmt.Sprintf(`{"id":%d,"x":%s,%s`, id, []string{"-0.0", "1.5", "null"}[random.IntN(3)], text[1:])
		records = append(records, slices.Repeat([]string{text}, 1+random.IntN(6)/5)...)
	}
	return records
}

// final returns the rows that stand in the end. A row with a column named value
// replaces the earlier ones that agree with it in the columns before that.
func final(rows []string) []string {
	last := map[string]string{}
	for i, row := range rows {
		key, _, keyed := strings.Cut(row, `"value":`)
		if !keyed {
			key = fmt.Sprint(i)
		}
		last[key] = row
	}
	return slices.Sorted(maps.Values(last))
}

func TestAStreamGivesWhatItsBatchQueryGives(t *testing.T) {
	for i, line := range slices.Collect(strings.Lines(read(t, "testdata/equivalent.txt"))) {
		sink, query, _ := strings.Cut(line, ": ")
		for seed := range *seeds {
			if testing.Short() && (seed > 0 || i%3 > 0) {
				continue
			}
			t.Run(fmt.Sprintf("line %d seed %d", i+1, seed), func(t *testing.T) {
				t.Parallel()
				compareWithBatch(t, rand.New(rand.NewPCG(uint64(i), uint64(seed))), sink, query)
			})
		}
	}
}

func compareWithBatch(t *testing.T, random *rand.Rand, sink, query string) {
	partitions := 1 + random.IntN(3)
	r := newRig(t, partitions)
	r.variables["DELAY"] = fmt.Sprint(disorder)
	r.topics["names"].Append(0, `{"k":"k0","name":"zero"}`, `{"k":"k1","name":"one"}`, `{"k":"k1","name":"uno"}`, `{"name":"none"}`)
	unsent := [][]string{randomEvents(random, 90), randomEvents(random, 90)}
	for until := engine.CaughtUp; until != engine.Drained; {
		if random.IntN(4) == 0 && len(unsent[0]) < 45 || len(unsent[0]) == 0 {
			until = engine.Drained
		}
		for i, name := range []string{"a", "b"} {
			n := min(len(unsent[i]), random.IntN(60))
			for _, record := range unsent[i][:n] {
				r.topics[name].Append(random.IntN(partitions), record)
			}
			unsent[i] = unsent[i][n:]
		}
		r.cluster = &rddtest.Cluster{Partitions: 1 + random.IntN(4), Workers: random.IntN(3)}
		r.options.BatchRecords = 3 + random.Int64N(20)
		r.run("INSERT INTO "+sink+" "+query, until)
	}
	r.expectRejected()

	script := strings.ReplaceAll(rigTables+"INSERT INTO other "+query, "STREAM ", "")
	if out := run(t, sql.NewSession(rdd.Local(), r.config()), script); out != "" {
		t.Fatal(out)
	}
	want := final(r.take("other"))
	if diff := cmp.Diff(want, final(r.take(sink))); diff != "" || len(want) == 0 {
		t.Errorf("%s(-batch +stream), of %d rows:\n%s", query, len(want), diff)
	}
}
