package sql_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// This file makes random row patterns, and matches them by plain backtracking.

type patternRow struct {
	id, seconds, v int
	key            string
}

// An attempt is the rows of one partition, and the variable of each that has been taken since start.
type attempt struct {
	rows  []patternRow
	start int
	taken string
}

// rowsOf returns the indexes of the rows that a variable has taken, or of all for '*'.
func (a attempt) rowsOf(variable byte) (rows []int) {
	for i := range a.taken {
		if variable == '*' || a.taken[i] == variable {
			rows = append(rows, a.start+i)
		}
	}
	return rows
}

const absent = -1 << 30

func (a attempt) first(variable byte, offset int) int {
	rows := a.rowsOf(variable)
	if offset >= len(rows) {
		return absent
	}
	return rows[offset]
}

func (a attempt) last(variable byte, offset int) int {
	return a.first(variable, cmp.Or(max(len(a.rowsOf(variable))-offset, 0), 1<<20)-1)
}

// v returns a row's value, which is absent if there is no such row.
func (a attempt) v(row int) int {
	if row < 0 {
		return absent
	}
	return a.rows[row].v
}

func (a attempt) sum(variable byte) int {
	total := 0
	for _, row := range a.rowsOf(variable) {
		total += a.v(row)
	}
	if a.rowsOf(variable) == nil {
		return absent
	}
	return total
}

func (a attempt) current() int { return a.v(a.last('*', 0)) }

func atMost(x, y int) bool { return x != absent && y != absent && x <= y }

// conditions may define any variable, which stands for X in them.
var conditions = []struct {
	sql  string
	test func(a attempt, x byte) bool
}{
	{"", func(attempt, byte) bool { return true }},
	{"v = 0", func(a attempt, _ byte) bool { return a.current() == 0 }},
	{"X.v < 2", func(a attempt, _ byte) bool { return a.current() < 2 }},
	{"X.v >= 2", func(a attempt, _ byte) bool { return a.current() >= 2 }},
	{"v % 2 = 0", func(a attempt, _ byte) bool { return a.current()%2 == 0 }},
	{"nullif(LAST(X.v), 3) > 0", func(a attempt, _ byte) bool { return a.current() != 3 && a.current() > 0 }},
	{"X.v >= PREV(X.v)", func(a attempt, _ byte) bool { return atMost(a.v(a.last('*', 0)-1), a.current()) }},
	{"v > 0 AND v <= PREV(v, 2)", func(a attempt, _ byte) bool { return a.current() > 0 && atMost(a.current(), a.v(a.last('*', 0)-2)) }},
	{"A.v IS NULL OR X.v <= A.v", func(a attempt, _ byte) bool {
		return a.rowsOf('A') == nil || atMost(a.current(), a.v(a.last('A', 0)))
	}},
	{"LAST(X.v, 1) IS NULL OR X.v >= LAST(X.v, 1)", func(a attempt, x byte) bool {
		return a.last(x, 1) == absent || atMost(a.v(a.last(x, 1)), a.current())
	}},
	{"FIRST(v) <= v", func(a attempt, _ byte) bool { return atMost(a.v(a.start), a.current()) }},
	{"sum(X.v) < 6", func(a attempt, x byte) bool { return a.sum(x) < 6 }},
	{"count(*) < 5 AND v <> 1", func(a attempt, _ byte) bool { return len(a.taken) < 5 && a.current() != 1 }},
}

const patternMeasures = `FIRST(id) AS a, LAST(id) - FIRST(id) AS b, count(A.*) AS c, sum(B.v) AS d, LAST(A.v, 1) AS e, FIRST(B.v, 1) AS f,
	PREV(FIRST(v), ${BACK}) AS g, B.v AS h, count(DISTINCT v) AS i, collect_list(A.id) AS j, CLASSIFIER() AS l`

// measures spells patternMeasures as JSON.
func (a attempt) measures(back int) string {
	var ids []string
	for _, row := range a.rowsOf('A') {
		ids = append(ids, fmt.Sprint(a.rows[row].id))
	}
	different := map[int]bool{}
	for _, row := range a.rowsOf('*') {
		different[a.v(row)] = true
	}
	first, last := a.rows[a.start], a.rows[a.last('*', 0)]
	text := fmt.Sprintf(`{"k":%q`, first.key)
	for i, x := range []int{
		first.id, last.id - first.id, len(ids), a.sum('B'), a.v(a.last('A', 1)), a.v(a.first('B', 1)), a.v(a.start - back), a.v(a.last('B', 0)), len(different),
	} {
		text += fmt.Sprintf(`,"%c":%d`, 'a'+i, x)
	}
	text = strings.ReplaceAll(text, fmt.Sprint(absent), "null")
	return text + fmt.Sprintf(`,"j":[%s],"l":"%c"}`, strings.Join(ids, ","), a.taken[len(a.taken)-1])
}

// A term is a variable, or else a sequence or a choice of parts. It is repeated from least to most times.
type term struct {
	variable          byte
	parts             []term
	choice, reluctant bool
	least, most       int
}

const many = 1 << 20

func randomTerm(random *rand.Rand, depth int) term {
	bounds := [][2]int{{1, 1}, {1, 1}, {1, 1}, {0, many}, {1, many}, {1, many}, {0, 1}, {2, 2}, {2, many}, {0, 2}, {1, 3}}[random.IntN(11)]
	t := term{variable: "ABC"[random.IntN(3)], least: bounds[0], most: bounds[1], reluctant: random.IntN(3) == 0, choice: random.IntN(2) == 0}
	if depth > 0 && random.IntN(3) == 0 {
		t.parts = []term{randomTerm(random, depth-1), randomTerm(random, depth-1)}
	}
	return t
}

func (t term) String() string {
	text := string(t.variable)
	if t.parts != nil {
		var parts []string
		for _, part := range t.parts {
			parts = append(parts, part.String())
		}
		text = "(" + strings.Join(parts, map[bool]string{true: " | ", false: " "}[t.choice]) + ")"
	}
	quantifier, short := map[[2]int]string{{1, 1}: "", {0, many}: "*", {1, many}: "+", {0, 1}: "?", {2, 2}: "{2}", {2, many}: "{2,}", {0, 2}: "{,2}"}[[2]int{t.least, t.most}]
	if !short {
		quantifier = fmt.Sprintf("{%d,%d}", t.least, t.most)
	}
	if t.reluctant && quantifier != "" {
		quantifier += "?"
	}
	return text + quantifier
}

func (t term) canBeEmpty() bool {
	if t.least == 0 || t.parts == nil {
		return t.least == 0
	}
	if t.choice {
		return slices.ContainsFunc(t.parts, term.canBeEmpty)
	}
	return !slices.ContainsFunc(t.parts, func(part term) bool { return !part.canBeEmpty() })
}

// patternCase is one MATCH_RECOGNIZE.
type patternCase struct {
	pattern      term
	defined      map[byte]int // indexes in conditions
	skip         string
	within, back int
	ties         string // the rest of ORDER BY
}

func randomPatternCase(random *rand.Rand) patternCase {
	c := patternCase{pattern: term{least: 1, most: 1}, defined: map[byte]int{}, back: random.IntN(3), ties: []string{", id", ", v DESC, id"}[random.IntN(2)]}
	for !strings.Contains(c.pattern.String(), "A") || !strings.Contains(c.pattern.String(), "B") || c.pattern.canBeEmpty() {
		c.pattern.parts = nil
		for range 1 + random.IntN(3) {
			c.pattern.parts = append(c.pattern.parts, randomTerm(random, 2))
		}
	}
	for _, variable := range []byte("ABC") {
		c.defined[variable] = random.IntN([]int{6, len(conditions)}[random.IntN(2)])
	}
	c.skip = []string{"PAST LAST ROW", "PAST LAST ROW", "PAST LAST ROW", "TO NEXT ROW", "TO LAST B", "TO FIRST B"}[random.IntN(6)]
	c.within = []int{0, 0, 10, 40}[random.IntN(4)]
	return c
}

func (c patternCase) sql(table string) string {
	var definitions []string
	for _, variable := range []byte("ABC") {
		if condition := conditions[c.defined[variable]].sql; condition != "" && strings.Contains(c.pattern.String(), string(variable)) {
			definitions = append(definitions, string(variable)+" AS "+strings.ReplaceAll(condition, "X", string(variable)))
		}
	}
	text := fmt.Sprintf("SELECT * FROM %s MATCH_RECOGNIZE (PARTITION BY k ORDER BY t%s MEASURES %s\nAFTER MATCH SKIP %s PATTERN %s",
		table, c.ties, strings.ReplaceAll(patternMeasures, "${BACK}", fmt.Sprint(c.back)), c.skip, c.pattern)
	if c.within > 0 {
		text += fmt.Sprintf(" WITHIN INTERVAL %d SECONDS", c.within)
	}
	if definitions != nil {
		text += " DEFINE " + strings.Join(definitions, ", ")
	}
	return text + ")"
}

// backtracker tries the ways to match in the order of preference, and stops at the first for which then returns true.
type backtracker struct {
	patternCase
	steps int
}

const mostSteps = 20_000

func (b *backtracker) repeat(t term, done int, a attempt, then func(attempt) bool) bool {
	again := func() bool {
		return done < t.most && b.once(t, a, func(after attempt) bool {
			if done >= t.least && after.taken == a.taken {
				return then(after) // an optional repeat that takes no rows is the last
			}
			return b.repeat(t, done+1, after, then)
		})
	}
	switch {
	case done < t.least:
		return again()
	case t.reluctant:
		return then(a) || again()
	}
	return again() || then(a)
}

func (b *backtracker) once(t term, a attempt, then func(attempt) bool) bool {
	b.steps++
	row := a.start + len(a.taken)
	switch {
	case b.steps > mostSteps:
		return false
	case t.parts == nil:
		a.taken += string(t.variable)
		inTime := row < len(a.rows) && (b.within == 0 || a.rows[row].seconds-a.rows[a.start].seconds < b.within)
		return inTime && conditions[b.defined[t.variable]].test(a, t.variable) && then(a)
	case t.choice:
		return slices.ContainsFunc(t.parts, func(part term) bool { return b.repeat(part, 0, a, then) })
	}
	return b.inSequence(t.parts, a, then)
}

func (b *backtracker) inSequence(parts []term, a attempt, then func(attempt) bool) bool {
	if len(parts) == 0 {
		return then(a)
	}
	return b.repeat(parts[0], 0, a, func(after attempt) bool { return b.inSequence(parts[1:], after, then) })
}

type patternAnswer struct {
	matches []string // sorted
	stuck   bool     // AFTER MATCH SKIP could not go on
	tooSlow bool     // for backtracking
}

// answer takes the rows in the order in which they came.
func (c patternCase) answer(rows []patternRow) (answer patternAnswer) {
	partitions := map[string][]patternRow{}
	for _, row := range rows {
		partitions[row.key] = append(partitions[row.key], row)
	}
	for _, rows := range partitions {
		slices.SortStableFunc(rows, func(x, y patternRow) int {
			if x.seconds == y.seconds && strings.Contains(c.ties, "v DESC") {
				return y.v - x.v
			}
			return x.seconds - y.seconds
		})
		b := &backtracker{patternCase: c}
		for start := 0; start < len(rows); start++ {
			var found attempt
			if !b.once(c.pattern, attempt{rows: rows, start: start}, func(a attempt) bool { found = a; return true }) {
				continue
			}
			answer.matches = append(answer.matches, found.measures(c.back))
			resume := map[string]int{
				"PAST LAST ROW": start + len(found.taken), "TO NEXT ROW": start + 1, "TO LAST B": found.last('B', 0), "TO FIRST B": found.first('B', 0),
			}[c.skip]
			answer.stuck = answer.stuck || resume <= start
			start = max(start, resume-1)
		}
		answer.tooSlow = answer.tooSlow || b.steps > mostSteps
	}
	slices.Sort(answer.matches)
	return answer
}
