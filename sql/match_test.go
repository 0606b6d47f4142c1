package sql_test

import (
	"fmt"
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

// randomPatternRows has ties and disorder.
func randomPatternRows(random *rand.Rand) (rows []patternRow) {
	now := 0
	for id := range 48 {
		now += []int{0, 0, 0, 1, 2, 9}[random.IntN(6)]
		rows = append(rows, patternRow{id: id, seconds: now - random.IntN(3)*disorder/2, v: random.IntN(5), key: fmt.Sprint("k", random.IntN(3))})
	}
	return rows
}

func (row patternRow) record() string {
	return fmt.Sprintf(`{"id":%d,%s`, row.id, event(row.seconds, row.key, row.v)[1:])
}

func TestBatchPatternsMatchAsBacktrackingDoes(t *testing.T) {
	t.Parallel()
	matches := 0
	for seed := range 200 * *seeds {
		random := rand.New(rand.NewPCG(1, uint64(seed)))
		c, rows := randomPatternCase(random), randomPatternRows(random)
		want := c.answer(rows)
		if want.tooSlow {
			continue
		}
		r := newRig(t, 1)
		for _, row := range rows {
			r.topics["a"].Append(0, row.record())
		}
		out := run(t, sql.NewSession(rdd.Local(), r.config()), rigTables+"INSERT INTO sink "+c.sql("a"))
		switch {
		case want.stuck && !strings.Contains(out, "cannot go on") && !strings.Contains(out, "for ever"):
			t.Errorf("seed %d: %s\nshould be unable to skip, but gave %q", seed, c.sql("a"), out)
		case want.stuck || len(want.matches) == 0 && strings.Contains(out, "every match starts with B"):
		case out != "":
			t.Errorf("seed %d: %s\n%s", seed, c.sql("a"), out)
		default:
			matches += len(want.matches)
			if diff := cmp.Diff(want.matches, slices.Sorted(slices.Values(r.take("sink")))); diff != "" {
				t.Fatalf("seed %d: %s\n(-backtracking +streamd):\n%s", seed, c.sql("a"), diff)
			}
		}
	}
	if matches < 1000 {
		t.Errorf("only %d matches were compared", matches)
	}
}

func TestStreamPatternsMatchAsBacktrackingDoes(t *testing.T) {
	for seed := range 3 * *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(2, uint64(seed)))
			rows, partitions := randomPatternRows(random), 1+random.IntN(3)
			r, script, want := newRig(t, partitions), "", []string(nil)
			r.variables["DELAY"] = fmt.Sprint(disorder)
			for queries := 0; queries < 8; {
				c := randomPatternCase(random)
				if partitions == 1 && c.ties == ", id" {
					c.ties = "" // they stay as they came
				}
				answer := c.answer(rows)
				if answer.stuck || answer.tooSlow || len(answer.matches) == 0 {
					continue
				}
				queries++
				script += fmt.Sprintf("INSERT INTO sink SELECT %d AS query, * FROM (%s);\n", queries, c.sql("sa"))
				for _, match := range answer.matches {
					want = append(want, fmt.Sprintf(`{"query":%d,%s`, queries, match[1:]))
				}
			}
			for len(rows) > 0 {
				n, until := min(len(rows), 1+random.IntN(25)), engine.CaughtUp
				for _, row := range rows[:n] {
					r.topics["a"].Append(random.IntN(partitions), row.record())
				}
				rows = rows[n:]
				if len(rows) == 0 {
					until = engine.Drained
				}
				r.cluster = &rddtest.Cluster{Partitions: 1 + random.IntN(4), Workers: random.IntN(3)}
				r.options.BatchRecords = 3 + random.Int64N(8)
				r.run(script, until)
			}
			r.expectRejected()
			r.expect("sink", want...)
			if t.Failed() {
				t.Log(script)
			}
		})
	}
}

func patternScript(measures, pattern string) string {
	return "INSERT INTO sink SELECT * FROM sa MATCH_RECOGNIZE (PARTITION BY k ORDER BY t MEASURES " + measures + " PATTERN " + pattern + ")"
}

func TestAMatchIsWrittenOnceItIsCertain(t *testing.T) {
	r := newRig(t, 1)
	script := patternScript("count(B.*) AS n", "(A B+) WITHIN INTERVAL 1 MINUTE DEFINE A AS v = 1, B AS v = 2")
	r.feed(script, event(0, "x", 1), event(1, "x", 2), event(2, "x", 2), event(2, "y", 1), event(3, "y", 2), event(30, "z", 0))
	r.expect("sink")
	r.expectOwn("SELECT k FROM streamd.state_1 ORDER BY k", "k", "x", "y")

	r.feed(script, event(31, "y", 0), event(33, "z", 0))
	r.expect("sink", `{"k":"y","n":1}`)

	// WITHIN ends the match of x, which gets no more rows, and frees its state.
	r.feed(script, event(61, "z", 0))
	r.expect("sink", `{"k":"x","n":2}`)
	r.expectOwn("SELECT k FROM streamd.state_1", "k")

	r.feed(script, event(59, "x", 1))
	r.expectRejected("late")
}

func TestWithinFreesTheRowsOfPrev(t *testing.T) {
	r := newRig(t, 1)
	script := patternScript("B.v AS v", "(A B) WITHIN INTERVAL 1 MINUTE DEFINE B AS v > PREV(v)")
	r.feed(script, event(0, "x", 1), event(50, "y", 1), event(100, "z", 0))
	r.expectOwn("SELECT k FROM streamd.state_1", "k", "y")
}

func TestWindowsFollowTheTimesOfMatches(t *testing.T) {
	for i, pattern := range []string{
		"(A B) DEFINE B AS v > A.v",
		"(A+ B) DEFINE A AS v < 3, B AS v >= 3",
		"(A B+) WITHIN INTERVAL 50 SECONDS DEFINE B AS v >= 1",
	} {
		t.Run(pattern, func(t *testing.T) {
			t.Parallel()
			compareWithBatch(t, rand.New(rand.NewPCG(3, uint64(i))), "sink", `SELECT window.start, count(*) AS matches, sum(n) AS n
				FROM sa MATCH_RECOGNIZE (PARTITION BY k ORDER BY t, id MEASURES MATCH_ROWTIME() AS at, count(*) AS n PATTERN `+pattern+`)
				GROUP BY window(at, '5 seconds')`)
		})
	}
}

func TestAnEditKeepsPartialMatchesOnlyIfTheyMeanTheSame(t *testing.T) {
	r := newRig(t, 1)
	const measures, pattern = "A.v AS a, sum(B.v) AS b", "(A B+ C) DEFINE A AS v = 1, B AS v > A.v, C AS v = 0"
	r.feed(patternScript(measures, pattern), event(0, "x", 1), event(1, "x", 2), event(5, "x", 3))
	for _, edit := range [][2]string{
		{"B+", "B+?"}, {"v = 1", "v = 2"}, {"> A.v", ">= A.v"}, {"A.v,", "PREV(A.v),"}, {"sum", "max"}, {"C)", "C) WITHIN INTERVAL 1 HOUR"},
		{" PATTERN", " AFTER MATCH SKIP TO NEXT ROW PATTERN"}, {"BY t", "BY t, id"}, {"BY k", "BY id"},
	} {
		err := r.try(strings.Replace(patternScript(measures, pattern), edit[0], edit[1], 1), engine.CaughtUp)
		if err == nil || !strings.Contains(err.Error(), `"pattern_1"`) {
			t.Errorf("changing %s to %s gave %v", edit[0], edit[1], err)
		}
	}
	renamed := patternScript("sum(Up.v) * 10 AS b, Low.v AS a", "(Low Up+ Zero) DEFINE Zero AS v = 0, Up AS v > Low.v, Low AS v = 1")
	r.feed(renamed, event(6, "x", 0), event(9, "x", 0))
	r.expect("sink", `{"k":"x","b":50,"a":1}`)
}

// Two columns with one meaning are stored twice, so using both in place of one changes the encoding.
func TestAnEditThatUsesACopyOfAColumnIsRefused(t *testing.T) {
	r := newRig(t, 1)
	script := strings.Replace(patternScript("A.v AS a, B.v AS b", "(A B)"), "FROM sa", "FROM (SELECT *, v AS copy FROM sa)", 1)
	r.feed(script, event(0, "x", 1), event(1, "x", 2))
	err := r.try(strings.Replace(script, "B.v", "B.copy", 1), engine.Drained)
	if err == nil || !strings.Contains(err.Error(), `"pattern_1"`) {
		t.Errorf("got %v, and the rows %v", err, r.take("sink"))
	}
}

func TestPartialMatchesCountAgainstMemory(t *testing.T) {
	r := newRig(t, 1)
	for i := range 2000 {
		r.topics["a"].Append(0, event(i, strings.Repeat("x", 100), 1))
	}
	script := patternScript("count(*) AS n", "(A+ B) DEFINE B AS v = 0 AND size(collect_list(A.k)) > 1")
	r.cluster.Memory = 64 << 20
	err := r.try(script, engine.CaughtUp)
	if err == nil || !strings.Contains(err.Error(), "raise --memory") {
		t.Errorf("got %v", err)
	}
}

func TestARowWithoutATimeIsRejected(t *testing.T) {
	r := newRig(t, 1)
	r.topics["a"].Append(0, event(0, "x", 1), event(1, "y", 2))
	r.topics["b"].Append(0, event(1, "y", 3))
	r.run(`INSERT INTO sink SELECT * FROM (SELECT sa.k, sb.t FROM sa LEFT JOIN sb ON sa.k = sb.k AND sa.t = sb.t)
		MATCH_RECOGNIZE (ORDER BY t MEASURES A.k AS k PATTERN (A))`, engine.Drained)
	r.expect("sink", `{"k":"y"}`)
	r.expectRejected("failed")
}

func TestAPipelineThatAPatternStoppedGoesOnOnceItIsMended(t *testing.T) {
	r := newRig(t, 1)
	script := patternScript("B.v AS v", "(A B) DEFINE B AS A.v / B.v > 1")
	r.topics["a"].Append(0, event(0, "x", 1), event(1, "x", 0), event(9, "x", 8))
	err := r.try(script, engine.CaughtUp)
	if err == nil || !strings.Contains(err.Error(), "the condition of B failed: division by zero") {
		t.Fatalf("got %v", err)
	}
	r.options.AcceptChanges = true
	r.feed(strings.Replace(script, "A.v / B.v", "try_divide(A.v, B.v)", 1), event(20, "y", 6), event(21, "y", 2), event(30, "y", 1))
	r.expect("sink", `{"k":"y","v":2}`)
}
