package sql_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/streamd/streamd/stream/engine"
)

// TestEdits runs a script on the values 2 and 9, edits it, and drains it with the value 5.
func TestEdits(t *testing.T) {
	const (
		totals   = `INSERT INTO sink SELECT min(v) AS lo, max(v) AS hi FROM sa GROUP BY k, id, window(t, '1 minute')`
		filtered = `; INSERT INTO other SELECT max(v) AS hi FROM sa WHERE v < 9 GROUP BY k, id, window(t, '1 minute')`
		kept     = `{"lo":2,"hi":9}`
		sessions = `INSERT INTO sink SELECT min(v) AS lo, max(v) AS hi FROM sa GROUP BY session_window(t, '1 minute')`
		sliding  = `INSERT INTO sink SELECT min(v) AS lo, max(v) AS hi FROM sa GROUP BY window(t, '90 seconds', '1 minute')`
		join     = `INSERT INTO sink SELECT p.v, q.v AS w, p.k FROM sa p JOIN sa q ON p.k = q.k AND p.id <=> q.id AND q.t BETWEEN p.t + INTERVAL 2 SECONDS AND p.t + INTERVAL 9 SECONDS`
		views    = `WITH p AS (SELECT sum(v) AS s FROM sa WHERE v < 9), q AS (SELECT sum(v) AS s FROM sa) INSERT INTO sink TABLE p UNION ALL TABLE q`
		halves   = `INSERT INTO sink SELECT sum(v) AS s FROM sa WHERE v < 9 UNION ALL SELECT sum(v) FROM sa WHERE v > 2`
		pairs    = `INSERT INTO sink SELECT sum(p.v) AS s FROM sa p JOIN sa q ON q.t BETWEEN p.t + INTERVAL 1 SECOND AND p.t + INTERVAL 9 SECONDS`
		flags    = `INSERT INTO sink SELECT sum(p) AS p, sum(q) AS q FROM (SELECT 1 AS p, 0 AS q FROM sa WHERE v < 3 UNION ALL SELECT 0, 1 FROM sa)`
		mirror   = `INSERT INTO sink SELECT p, q, count(*) AS n FROM (SELECT v * 0 AS p, v * 0 + 1 AS q FROM sa UNION ALL SELECT v * 0 + 1, v * 0 FROM sa WHERE v > 3) GROUP BY p, q`
		unpaid   = `INSERT INTO sink SELECT v FROM sa WHERE NOT EXISTS (SELECT 1 FROM sb WHERE sb.k = sa.k AND sb.t BETWEEN sa.t AND sa.t + INTERVAL 1 HOUR)`
		both     = `INSERT INTO sink SELECT p.v, q.v AS w FROM (SELECT * FROM sa WHERE v = 2) p JOIN (SELECT * FROM sa WHERE v = 5) q ON q.t BETWEEN p.t - INTERVAL 9 SECONDS AND p.t + INTERVAL 9 SECONDS`
		within   = `INSERT INTO sink SELECT DISTINCT ON (k) WITHIN INTERVAL 1 SECOND OF t v FROM sa`
		updating = `CREATE TABLE out USING memory OPTIONS (mode '%s');`
		open     = updating + `INSERT INTO out SELECT v, count(*) AS n FROM sa GROUP BY v, window(t, '1 minute')`
	)
	edit := func(script string, changes ...string) string { return strings.NewReplacer(changes...).Replace(script) }
	for name, c := range map[string]struct {
		before, after string
		set           [2]string // a variable
		refusal       string    // some of it, unless the edit is safe
		sink, other   string    // rows, once any refusal is overruled
	}{
		"reformatted": {after: "-- again\ninsert into SINK select MIN(e.V) lo,\n max((v)) hi from SA e group by window(t, interval 60 seconds), id, k", sink: kept},
		"renamed":     {after: edit(totals, "AS lo", "AS least"), sink: `{"least":2,"hi":9}`},
		"reordered":   {after: edit(totals, "min(v) AS lo, max(v) AS hi", "max(v) AS hi, min(v) AS lo"), sink: `{"hi":9,"lo":2}`},
		"filtered":    {after: edit(totals, "GROUP", "WHERE x IS NULL GROUP") + " HAVING max(v) > 3", sink: kept},
		"through a view": {after: `CREATE VIEW w AS SELECT k AS p, id AS q, v AS c, t FROM sa;
			INSERT INTO sink SELECT min(c) lo, max(c) hi FROM w GROUP BY p, q, window(t, '1 minute')`, sink: kept},
		"another delay":      {set: [2]string{"DELAY", "30"}, sink: kept},
		"another sink":       {after: edit(totals, "sink", "other"), other: kept},
		"a second sink":      {after: edit(totals, "sink", "other") + ";" + totals, sink: kept, other: kept},
		"a new operator":     {after: totals + "; INSERT INTO other SELECT DISTINCT v FROM sa", sink: kept, other: `{"v":5}`},
		"an operator less":   {before: totals + "; INSERT INTO other SELECT DISTINCT v FROM sa", after: totals, refusal: "dropped for good", sink: kept},
		"an operator above":  {after: edit(totals, "AS hi", "AS hi, rank() OVER (PARTITION BY window ORDER BY max(v)) AS r"), sink: `{"lo":2,"hi":9,"r":1}`},
		"a look-alike more":  {after: totals + filtered, sink: kept},
		"a look-alike less":  {before: totals + filtered, after: totals, refusal: "dropped for good", sink: kept},
		"the other one less": {before: totals + filtered, after: edit(filtered, "v < 9", "v < 5"), refusal: "dropped for good", other: `{"hi":2}`},
		"one state made two": {
			before: totals + edit(filtered, "max(v) AS hi", "min(v) AS lo, max(v) AS hi", "WHERE v < 9", ""), after: totals + filtered,
			refusal: "its sink has had rows from", sink: kept,
		},
		"look-alikes swapped":            {before: views, after: edit(views, "TABLE p", "TABLE q", "TABLE q", "SELECT -s FROM p"), sink: `{"s":16} {"s":-7}`},
		"unnamed look-alikes swapped":    {before: halves, after: edit(halves, "< 9", "> 2", "> 2", "< 9", "SELECT sum(v) FROM", "SELECT -sum(v) FROM"), sink: `{"s":14} {"s":-7}`},
		"an unnamed look-alike's filter": {before: halves, after: edit(halves, "< 9", "< 8"), refusal: "has become", sink: `{"s":5} {"s":14}`},
		"an aggregate less":              {after: edit(totals, "min(v) AS lo, ", ""), sink: `{"hi":9}`},
		"an aggregate more":              {after: edit(totals, "AS lo", "AS lo, count(*) AS n"), refusal: "no history for n, which starts empty; it keeps hi, lo", sink: `{"lo":2,"n":1,"hi":9}`},
		"one more in sessions":           {before: sessions, after: edit(sessions, "min(v) AS lo", "avg(v) AS n"), refusal: "no history for n, which starts empty; it drops min(a.v)", sink: `{"n":5.0,"hi":9}`},
		"one less in panes":              {before: sliding, after: edit(sliding, ", max(v) AS hi", ""), sink: `{"lo":2} {"lo":2}`},
		"another argument":               {after: edit(totals, "max(v)", "max(v + 1)"), refusal: "no history for hi, which starts empty; it drops max(a.v) and keeps lo", sink: `{"lo":2,"hi":6}`},
		"other keys":                     {after: edit(totals, "k, id", "k"), refusal: "has become", sink: `{"lo":5,"hi":5}`},
		"another window":                 {after: edit(totals, "1 minute", "2 minutes"), refusal: "windows of 2m0s", sink: `{"lo":5,"hi":5}`},
		"a variable in a key": {
			before: edit(totals, "k, id", "k || '${TAG}'"), set: [2]string{"TAG", "new"}, refusal: "has become", sink: `{"lo":5,"hi":5}`,
		},
		"a variable in a measure": {
			before: edit(totals, "max(v)", "max(v) FILTER (WHERE k <> '${TAG}')"), set: [2]string{"TAG", "new"}, refusal: "no history", sink: `{"lo":2,"hi":5}`,
		},
		"a variable in a filter": {before: edit(totals, "GROUP", "WHERE k <> '${TAG}' GROUP"), set: [2]string{"TAG", "new"}, sink: kept},
		"a variable in options":  {set: [2]string{"URL", "elsewhere"}, sink: kept},
		"other columns of a key": {before: "INSERT INTO sink SELECT DISTINCT ON (k, id) v FROM sa", after: "INSERT INTO sink SELECT DISTINCT ON (id, k) t, x FROM sa"},
		"a join rearranged": {before: join, sink: `{"k":"k","w":5,"v":2}`, after: `INSERT INTO sink SELECT l.k, r.v AS w, l.v FROM sa l, sa r
			WHERE r.id <=> l.id AND r.k = l.k AND l.x IS NULL AND r.t - l.t BETWEEN INTERVAL 2 SECONDS AND INTERVAL 9 SECONDS`},
		"a union's sums swapped": {before: flags, after: edit(flags, "sum(p) AS p, sum(q) AS q", "sum(q) AS q, sum(p) AS p"), sink: `{"q":3,"p":1}`},
		"a union's sum less":     {before: flags, after: edit(flags, "sum(p) AS p, ", ""), sink: `{"q":3}`},
		"a union's other sum":    {before: edit(flags, ", sum(q) AS q", ""), after: flags, refusal: "no history", sink: `{"p":1,"q":1}`},
		"a union's keys swapped": {before: mirror, after: edit(mirror, "BY p, q", "BY q, p"), sink: `{"p":0,"q":1,"n":3} {"p":1,"q":0,"n":2}`},
		"a union's filter":       {before: flags, after: edit(flags, "v < 3", "v < 6"), sink: `{"p":2,"q":3}`},
		"a union's parts swapped": {
			before: flags, after: edit(flags, "1 AS p, 0 AS q FROM sa WHERE v < 3", "0 AS p, 1 AS q FROM sa", "0, 1 FROM sa", "1, 0 FROM sa WHERE v < 3"),
			refusal: "another order", sink: `{"p":0,"q":1}`,
		},
		"another query and sink": {after: edit(totals, "sink", "other", "GROUP", "WHERE v > 3 GROUP"), refusal: "an edit of its own"},
		"another WITHIN":         {before: within, after: edit(within, "1 SECOND", "1 HOUR"), refusal: "within 1h0m0s", sink: `{"v":5}`},
		"a join less":            {before: unpaid, after: "INSERT INTO sink SELECT v FROM sa", refusal: "never gets", sink: `{"v":5}`},
		"a join more":            {before: "INSERT INTO sink SELECT v FROM sa", after: unpaid, refusal: "read before", sink: `{"v":5}`},
		"early results":          {before: fmt.Sprintf(open, "append"), after: fmt.Sprintf(open, "update"), sink: `{"v":2,"n":1} {"v":5,"n":1} {"v":9,"n":1}`},
		"early results in panes": {
			before: edit(open, "%s", "append", "'1 minute'", "'2 minutes', '1 minute'"), after: edit(open, "%s", "update", "'1 minute'", "'2 minutes', '1 minute'"),
			sink: strings.Repeat(`{"v":2,"n":1} {"v":5,"n":1} {"v":9,"n":1} `, 2),
		},
		"a join's sides swapped": {before: both, after: edit(both, "v = 2", "v = 5", "v = 5", "v = 2"), refusal: "changed sides"},
		"a join's columns":       {before: join, after: edit(join, "p.k FROM", "p.x FROM"), refusal: "now needs"},
		"a join's bound":         {before: join, after: edit(join, "9 SECONDS", "20 SECONDS"), refusal: "2s to 20s"},
		"a self-join's sides":    {before: pairs, after: edit(pairs, "sum(p.v)", "sum(q.v)"), refusal: "no history for s, which starts empty; it drops sum(a.v)"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, before := newRig(t, 1), cmp.Or(c.before, totals)
			r.variables["TAG"], r.sinks["out"] = "old", r.sinks["sink"]
			r.feed(before, event(1, "k", 2), event(2, "k", 9))
			r.take("sink")
			r.take("other")
			r.variables[c.set[0]], r.cluster.Partitions = c.set[1], 3
			r.topics["a"].Append(0, event(3, "k", 5))
			after := cmp.Or(c.after, before)
			if c.refusal != "" {
				if err := r.try(after, engine.Drained); err == nil || !strings.Contains(err.Error(), c.refusal) {
					t.Fatalf("got %v, want a refusal with %q", err, c.refusal)
				}
				r.options.AcceptChanges = true
			}
			r.run(after, engine.Drained)
			r.expect("sink", strings.Fields(c.sink)...)
			r.expect("other", strings.Fields(c.other)...)
		})
	}
}

func TestInferredColumnsLastAsLongAsTheCheckpoint(t *testing.T) {
	const script = "INSERT INTO sink SELECT * FROM STREAM loose; INSERT INTO other SELECT DISTINCT n FROM STREAM loose"
	r := newRig(t, 1)
	r.topics["loose"].Append(0, "{\"n\":1,\"a `b\":[{\"c:\":1.5}]}")
	r.feed(script)
	r.topics["loose"].Append(0, `{"n":2,"more":true}`, `{"n":"three"}`)
	r.feed(script)
	r.feed(script)
	r.expect("sink", "{\"a `b\":[{\"c:\":1.5}],\"n\":1}", "{\"a `b\":null,\"n\":2}")
	r.expectRejected("malformed")
	r.expectOwn("SELECT sum(n) AS n FROM streamd.state_1", "n", "3")
}

func TestTwoUsesOfALookupTableKeepTheirOwnTotals(t *testing.T) {
	const query = `INSERT INTO sink SELECT %s FROM sa JOIN names p ON sa.k = p.k AND p.name LIKE 'a%%' JOIN names q ON sa.k = q.k AND q.name LIKE 'b%%'`
	r := newRig(t, 1)
	r.topics["names"].Append(0, `{"k":"k","name":"a"}`, `{"k":"k","name":"bbbbbbbbbb"}`)
	r.feed(fmt.Sprintf(query, "sum(length(p.name)) AS p, sum(length(q.name)) AS q"), event(1, "k", 1))
	r.take("sink")
	r.feed(fmt.Sprintf(query, "sum(length(q.name)) AS q, sum(length(p.name)) AS p"), event(2, "k", 1))
	r.expect("sink", `{"q":20,"p":2}`)
}
