package sql_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/rdd/rddtest"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/stream/engine"
)

var timeOrderSeeds = flag.Int("time-order", 40, "how many random queries with OVER and ASOF JOIN to check")

type timedRow struct {
	ID int       `json:"id"`
	K  *string   `json:"k"`
	V  *int      `json:"v"`
	T  time.Time `json:"t"`
}

// timedCase is a query over the streams sa and sb, and their records in the order in which they come.
type timedCase struct {
	Query  string
	Tables map[string][]timedRow
}

// randomTimedRows has nulls, equal times, bursts and silences. Each row is at most the disorder behind an earlier one.
func randomTimedRows(r *rand.Rand, n int) (rows []timedRow) {
	now, tick := hour, pick(r, time.Second, time.Second, 30*time.Millisecond)
	for id := range n {
		now = now.Add(tick * time.Duration(pick(r, 0, 0, 1, 1, 2, 5, 14)))
		behind := tick * time.Duration(r.Int64N(int64(disorder*time.Second/tick)+1))
		rows = append(rows, timedRow{id, orNull(r, pick(r, "p", "p", "q", "r")), orNull(r, r.IntN(10)), now.Add(-behind)})
	}
	return rows
}

// randomFrame returns two bounds, of which the first is not after the second.
func randomFrame(r *rand.Rand, distance string) string {
	bound := func(offset int) string {
		switch {
		case offset < 0:
			return fmt.Sprintf(distance+" PRECEDING", -offset)
		case offset > 0:
			return fmt.Sprintf(distance+" FOLLOWING", offset)
		}
		return "CURRENT ROW"
	}
	to := pick(r, 0, 0, 0, -1, -40, 1, 3, 35)
	from := pick(r, "UNBOUNDED PRECEDING", bound(to), bound(to-1), bound(to-4), bound(to-70), bound(to-70))
	return " BETWEEN " + from + " AND " + bound(to)
}

// randomWindowFunction has one answer, since only functions that treat ties alike are ordered by the time alone.
func randomWindowFunction(r *rand.Rand, partition string) string {
	tied, total := partition+" ORDER BY t", partition+pick(r, " ORDER BY t, id", " ORDER BY t, id DESC", " ORDER BY t, v DESC NULLS LAST, id")
	aggregate := pick(r, "sum(v)", "count(v)", "count(*)", "count(DISTINCT v)", "sum(DISTINCT v)", "min(v)", "max(k)", "max_by(id, id * 7 % 1009)", "sum(id) FILTER (WHERE v > 4)")
	nulls := pick(r, "", " IGNORE NULLS")
	switch r.IntN(8) {
	case 0:
		return pick(r, "rank()", "dense_rank()", aggregate) + " OVER (" + tied + pick(r, "", ", v NULLS FIRST") + ")"
	case 1:
		return "row_number() OVER (" + total + ")"
	case 2, 3:
		return fmt.Sprintf("%s(v%s%s) OVER (%s)", pick(r, "lag", "lead"), pick(r, "", ", 2", ", 50", ", 3, id", ", 1, -1"), nulls, total)
	case 4:
		return pick(r, "first_value(v", "last_value(v", "nth_value(v, 3") + nulls + ") OVER (" + total + " ROWS" + randomFrame(r, "%d") + ")"
	case 5:
		return aggregate + " OVER (" + total + " ROWS" + randomFrame(r, "%d") + ")"
	}
	return aggregate + " OVER (" + tied + " RANGE" + randomFrame(r, "INTERVAL %d SECONDS") + ")"
}

var waitsForRows = regexp.MustCompile(`lead|ROWS.*FOLLOWING`)

// randomOverQuery has at most one function that waits for later rows, since the results of that have no event time for another.
func randomOverQuery(r *rand.Rand, from string) string {
	query, waits := "SELECT id", false
	for i := range 1 + r.IntN(4) {
		function := randomWindowFunction(r, pick(r, "PARTITION BY k", "PARTITION BY k", "PARTITION BY k, id % 2", ""))
		if !waits || !waitsForRows.MatchString(function) {
			query += fmt.Sprintf(", %s AS f%d", function, i)
		}
		waits = waits || waitsForRows.MatchString(function)
	}
	return query + " FROM " + from + pick(r, "", "", " QUALIFY f0 IS NULL OR id % 3 > 0")
}

// randomAsOfJoin gives the columns of a stream. DuckDB may take any of the right rows that tie, so they agree in what is selected.
func randomAsOfJoin(r *rand.Rand) string {
	right := pick(r, "sb", "sb", "(SELECT * FROM sb WHERE id % 40 = 3)", "b")
	keys := pick(r, "l.k = r.k AND ", "l.k = r.k AND ", "l.k IS NOT DISTINCT FROM r.k AND l.v % 2 = r.v % 2 AND ", "")
	comparison := pick(r, "l.t >= r.t", "l.t > r.t", "r.t <= l.t")
	if right == "b" {
		comparison = pick(r, comparison, "l.t <= r.t", "l.t < r.t")
	}
	return fmt.Sprintf("(SELECT l.id, l.k, CAST(minute(r.t) * 60 + second(r.t) AS INT) AS v, l.t FROM sa l ASOF %sJOIN %s r ON %s%s) j",
		pick(r, "", "LEFT "), right, keys, comparison)
}

func newTimedCase(seed int) timedCase {
	r := rand.New(rand.NewPCG(uint64(seed), 3))
	c := timedCase{Tables: map[string][]timedRow{"a": randomTimedRows(r, 300), "b": randomTimedRows(r, 200)}}
	switch r.IntN(6) {
	case 0, 1:
		c.Query = "SELECT id, v FROM " + randomAsOfJoin(r)
	case 2:
		c.Query = randomOverQuery(r, randomAsOfJoin(r))
	default:
		c.Query = randomOverQuery(r, "sa")
	}
	return c
}

// duckDBAnswers returns the sorted rows of each case.
func duckDBAnswers(t *testing.T, cases []timedCase) [][]string {
	return withDuckDB[[][]string](t, cases, `def answer(case):
    for name, rows in case["Tables"].items():
        values = ", ".join("(%s)" % ", ".join(map(literal, row.values())) for row in rows)
        db.execute(f"""CREATE OR REPLACE TABLE {name} (id INT, k TEXT, v INT, t TIMESTAMP); INSERT INTO {name} VALUES {values};
                       CREATE OR REPLACE VIEW s{name} AS FROM {name}""")
    result = db.sql(case["Query"])
    return sorted(json.dumps(dict(zip(result.columns, row)), separators=",:") for row in result.fetchall())
json.dump([answer(case) for case in json.load(sys.stdin)], sys.stdout)`)
}

// Records come out of order and with equal times, in batches of any size. Restarts change the partitions, the workers and the memory.
func TestOverAndAsOfJoinsMatchDuckDB(t *testing.T) {
	n := *timeOrderSeeds
	if testing.Short() {
		n /= 8
	}
	var cases []timedCase
	for seed := range n {
		cases = append(cases, newTimedCase(seed))
	}
	for seed, want := range duckDBAnswers(t, cases) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			cases[seed].check(t, rand.New(rand.NewPCG(uint64(seed), 4)), want)
		})
	}
}

func (c timedCase) check(t *testing.T, random *rand.Rand, want []string) {
	partitions := 1 + random.IntN(3)
	r := newRig(t, partitions)
	r.variables["DELAY"] = fmt.Sprint(disorder)
	send := func(table string, rows []timedRow) {
		for _, row := range rows {
			text, _ := json.Marshal(row)
			r.topics[table].Append(random.IntN(partitions), string(text))
		}
	}
	a, b := c.Tables["a"], c.Tables["b"]
	static := strings.Contains(c.Query, "JOIN b ")
	if static {
		send("b", b)
		b = nil
	}
	for until := engine.CaughtUp; until != engine.Drained; {
		fromA, fromB := min(len(a), random.IntN(200)), min(len(b), random.IntN(200))
		if fromA == len(a) {
			fromB, until = len(b), engine.Drained
		}
		send("a", a[:fromA])
		send("b", b[:fromB])
		a, b = a[fromA:], b[fromB:]
		r.cluster = &rddtest.Cluster{Partitions: 1 + random.IntN(4), Workers: pick(random, 0, 0, 0, 2)}
		if !static { // with so little memory, state is read from its files
			r.cluster.Memory = pick[int64](random, 0, 32<<10)
		}
		r.options.BatchRecords = pick[int64](random, 7, 25, 200)
		if err := r.try("INSERT INTO sink "+c.Query, until); err != nil {
			t.Fatalf("%s: %v", c.Query, err)
		}
	}
	r.expectRejected()
	batch := strings.ReplaceAll(rigTables+"INSERT INTO other "+c.Query, "STREAM ", "")
	if out := run(t, sql.NewSession(rdd.Local(), r.config()), batch); out != "" {
		t.Fatal(out)
	}
	for kind, sink := range map[string]string{"stream": "sink", "batch": "other"} {
		if diff := cmp.Diff(want, slices.Sorted(slices.Values(r.take(sink)))); diff != "" {
			t.Errorf("%s\n(-DuckDB +%s):\n%.2000s", c.Query, kind, diff)
		}
	}
}
