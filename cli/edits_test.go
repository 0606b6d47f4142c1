package cli

import (
	"strings"
	"testing"
)

// wantSaid runs a command, which must exit with a status and print each of some texts. It returns the output.
func wantSaid(t *testing.T, wantStatus int, command string, texts ...string) string {
	t.Helper()
	status, output := callWithConnectors(strings.Fields(command)...)
	if status != wantStatus {
		t.Fatalf("%s exited with %d:\n%s", command, status, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("%s did not print %q:\n%s", command, text, output)
		}
	}
	return output
}

func wantIcebergRows(t *testing.T, want string) {
	t.Helper()
	wantOutput(t, 0, want, "sql", "--format", "csv", "-e", "SELECT * FROM iceberg.`out` ORDER BY 1, 2")
}

const (
	runOnce     = "run p.sql --once"
	dailyTotals = `CREATE TABLE t (v INT, day DATE) USING json OPTIONS (path 'in', dates 'mdy');
		CREATE TABLE o USING iceberg OPTIONS (path 'out', key 'day');
		INSERT INTO o SELECT day, sum(v) AS total FROM STREAM t GROUP BY day;`
	ambiguousDay = `{"v":1,"day":"01/02/2026"}` + "\n"
)

func TestARebuildDeletesTheKeysThatOtherOptionsDecoded(t *testing.T) {
	inFolder(t, "p.sql", dailyTotals, "in/1.json", ambiguousDay)
	wantSaid(t, 0, runOnce)
	wantIcebergRows(t, "day,total\n2026-01-02,1\n")
	save(t, ".", "p.sql", strings.Replace(dailyTotals, "mdy", "dmy", 1))
	if log := wantSaid(t, 0, runOnce+" --rebuild", "is corrected"); strings.Contains(log, "is kept") {
		t.Errorf("the log says that the rebuilt state is kept:\n%s", log)
	}
	wantIcebergRows(t, "day,total\n2026-02-01,1\n")
}

func TestARebuildAsksIfAVariableDecodedTheEarlierKeys(t *testing.T) {
	inFolder(t, "p.sql", strings.Replace(dailyTotals, "mdy", "${ORDER}", 1), "in/1.json", ambiguousDay)
	wantSaid(t, 0, runOnce+" --set ORDER=mdy")
	wantSaid(t, 1, runOnce+" --set ORDER=dmy --rebuild", "the variables had other values")
}

func TestDecodingAChangingTableInAnotherWayNeedsARebuild(t *testing.T) {
	script := strings.Replace(dailyTotals, "day DATE", "day DATE PRIMARY KEY", 1)
	inFolder(t, "p.sql", script, "in/1.json", ambiguousDay)
	wantSaid(t, 0, runOnce)
	save(t, ".", "p.sql", strings.Replace(script, "'in'", "'in', list_interval '2s'", 1))
	wantSaid(t, 0, runOnce)

	save(t, ".", "p.sql", strings.Replace(script, "mdy", "dmy", 1))
	save(t, ".", "in/2.json", `{"v":5,"day":"01/02/2026"}`+"\n")
	wantSaid(t, 1, runOnce, "may miss a row that was read before")
	wantSaid(t, 0, runOnce+" --rebuild")
	wantSaid(t, 0, runOnce)
	wantIcebergRows(t, "day,total\n2026-02-01,5\n")
}

func TestTheRefusalOfAnEditAfterARewindLeadsToARebuild(t *testing.T) {
	script := strings.Replace(dailyTotals, "day DATE", "day DATE PRIMARY KEY", 1)
	inFolder(t, "p.sql", script, "in/1.json", ambiguousDay)
	wantSaid(t, 0, runOnce)
	save(t, ".", "in/2.json", `{"v":5,"day":"01/03/2026"}`+"\n")
	save(t, ".", "p.sql", script+" -- deployed")
	wantSaid(t, 0, runOnce)
	wantSaid(t, 0, "rewind p.sql --to 1")

	mended := strings.Replace(script, "GROUP", "WHERE v > 1 GROUP", 1)
	save(t, ".", "p.sql", mended)
	const steps = "first run the program as it was at batch 1, with --once and without --rebuild, and then run this program with --rebuild"
	wantSaid(t, 1, runOnce, steps)
	wantSaid(t, 1, runOnce+" --rebuild", steps)
	save(t, ".", "p.sql", script)
	wantSaid(t, 0, runOnce)
	save(t, ".", "p.sql", mended)
	wantSaid(t, 0, runOnce+" --rebuild")
	wantIcebergRows(t, "day,total\n2026-01-03,5\n")
}

func TestARefusalNamesLongExpressionsByTheirAliases(t *testing.T) {
	const script = `CREATE TABLE raw USING text OPTIONS (path 'in');
		CREATE TABLE o USING discard;
		CREATE VIEW req AS SELECT regexp_extract(value, 'GET (/[a-z]*) HTTP', 1) AS route,
			CAST(regexp_extract(value, ' ([0-9]+)$', 1) AS INT) AS status FROM STREAM raw;
		INSERT INTO o SELECT route, count_if(status >= 500) AS errors, max(status) AS worst FROM req GROUP BY route;`
	inFolder(t, "p.sql", script, "in/1.txt", "GET /a HTTP 200\n")
	wantSaid(t, 0, runOnce)
	save(t, ".", "p.sql", strings.Replace(script, "500", "400", 1))
	if refusal := wantSaid(t, 1, "check p.sql", "has no history for errors,", "it drops count_if(", "keeps worst"); strings.Contains(refusal, "::") {
		t.Errorf("the refusal has stored notation:\n%s", refusal)
	}
	save(t, ".", "p.sql", strings.Replace(script, "GET", "PUT", 1))
	wantSaid(t, 1, "check p.sql", "and is now route")
}

func TestRunningTotalsInFilesComeWithAWarningUnlessTheModeIsChosen(t *testing.T) {
	const warning = "gets another row for a group"
	for sink, warns := range map[string]bool{
		"json OPTIONS (path 'out')":                true,
		"json OPTIONS (path 'out', mode 'update')": false,
		"iceberg OPTIONS (path 'out', key 'day')":  false,
		"console": false,
	} {
		inFolder(t, "p.sql", strings.Replace(dailyTotals, "iceberg OPTIONS (path 'out', key 'day')", sink, 1), "in/1.json", ambiguousDay)
		for _, command := range []string{"check p.sql", runOnce, runOnce} {
			if output := wantSaid(t, 0, command); strings.Contains(output, warning) != warns {
				t.Errorf("into %s, %s printed:\n%s", sink, command, output)
			}
		}
	}
}

func TestAFullJoinOnUniqueKeysFeedsAKeyedSinkUnlessNullsCollide(t *testing.T) {
	const (
		tables = `CREATE TABLE a (k INT PRIMARY KEY, g INT, v INT) USING json OPTIONS (path 'a');
			CREATE TABLE b (id INT PRIMARY KEY, k BIGINT, w INT) USING json OPTIONS (path 'b');
			CREATE TABLE o USING iceberg OPTIONS (path 'out', key 'k');
			CREATE VIEW sums AS SELECT k, sum(w) AS w FROM STREAM b GROUP BY k;
			CREATE VIEW groups AS SELECT g AS k, sum(v) AS v FROM STREAM a GROUP BY g;
			INSERT INTO o `
		both    = "SELECT coalesce(l.k, r.k) AS k, v, w FROM "
		several = "several rows of this query's result may have the same key"
	)
	for query, refusal := range map[string]string{
		both + "STREAM a l FULL JOIN sums r ON l.k = r.k":                                                 "",
		"SELECT k, v, w FROM sums FULL JOIN STREAM a USING (k) WHERE v > 0 OR w > 0":                      "",
		both + "groups l FULL JOIN sums r ON l.k <=> r.k":                                                 "",
		both + "(SELECT * FROM groups WHERE k IS NOT NULL) l FULL JOIN sums r ON l.k = r.k":               "",
		both + "groups l FULL JOIN sums r ON l.k = r.k":                                                   "is null; those rows do not match",
		both + "STREAM a l FULL JOIN sums r ON l.k = r.k AND v < w":                                       several,
		both + "STREAM a l FULL JOIN sums r ON l.k = r.k AND v = w":                                       several,
		both + "STREAM a l FULL JOIN STREAM b r ON l.k = r.k":                                             several,
		"SELECT coalesce(l.k, r.k, 0) AS k, v, w FROM STREAM a l FULL JOIN sums r ON l.k = r.k":           several,
		"SELECT coalesce(coalesce(l.k, r.k), 0) AS k, v, w FROM STREAM a l FULL JOIN sums r ON l.k = r.k": several,
		"SELECT l.k, v, w FROM STREAM a l FULL JOIN sums r ON l.k = r.k":                                  several,
	} {
		t.Run(query, func(t *testing.T) {
			inFolder(t, "p.sql", tables+query, "a/1.json", `{"k":1,"g":1,"v":10}`+"\n", "b/1.json", `{"id":1,"k":2,"w":5}`+"\n")
			if refusal != "" {
				wantSaid(t, 1, runOnce, refusal)
				return
			}
			wantSaid(t, 0, runOnce)
			wantIcebergRows(t, "k,v,w\n1,10,\n2,,5\n")
			save(t, ".", "b/2.json", `{"id":1,"k":1,"w":6}`+"\n")
			wantSaid(t, 0, runOnce)
			wantIcebergRows(t, "k,v,w\n1,10,6\n")
		})
	}
}

func TestWindowsAfterLeadAreRefusedWithAWayRound(t *testing.T) {
	const frame = "RANGE BETWEEN INTERVAL 1 MICROSECOND FOLLOWING AND INTERVAL 1 HOUR FOLLOWING"
	script := func(other string) string {
		return `CREATE TABLE t (ts TIMESTAMP) USING json OPTIONS (path 'in'); CREATE TABLE o USING console;
			INSERT INTO o SELECT max(other - ts) AS gap FROM (SELECT ts, ` + other + ` AS other FROM STREAM t WATERMARK ts DELAY OF INTERVAL 1 SECOND)
			GROUP BY window(ts, '1 hour')`
	}
	inFolder(t, "p.sql", script("lead(ts) OVER (ORDER BY ts)"))
	wantSaid(t, 1, "check p.sql", "after lead", "use lag", frame)
	for _, advised := range []string{"lag(ts) OVER (ORDER BY ts)", "min(ts) OVER (ORDER BY ts " + frame + ")"} {
		save(t, ".", "p.sql", script(advised))
		wantSaid(t, 0, "check p.sql")
	}
}

func TestATestThatChecksNothingFailsAlone(t *testing.T) {
	inFolder(t, "totals.sql", totalsSQL, "totals.sqltest", "set LEAST=0\ntest idle\ndrain\ntest quiet\nexpect totals\n")
	wantSaid(t, 1, "test", "FAIL totals.sqltest: idle", "ok   totals.sqltest: quiet", "1 of 2 tests failed")
}

func TestARebuildAsksAboutALookupTableOnlyIfItHasChanged(t *testing.T) {
	const (
		first, second = "k,team\n1,red\n", "k,team\n1,blue\n"
		script        = `CREATE TABLE t (k INT, v INT) USING json OPTIONS (path 'in');
			CREATE TABLE owners USING csv OPTIONS (path 'owners.csv');
			CREATE TABLE o USING iceberg OPTIONS (path 'out', key 'team');
			CREATE TABLE other USING discard;
			CREATE VIEW joined AS SELECT team, v FROM STREAM t JOIN owners USING (k);
			CREATE VIEW plain AS SELECT 'red' AS team, v FROM STREAM t;
			INSERT INTO other SELECT * FROM joined;
			INSERT INTO o SELECT team, sum(v) AS total FROM VIEW GROUP BY team;`
	)
	for name, c := range map[string]struct {
		view   string
		owners [3]string // in two runs, and then in the rebuild
		asks   bool
	}{
		"never changed":              {"joined", [3]string{first, first, first}, false},
		"changed after the last run": {"joined", [3]string{first, first, second}, true},
		"changed between runs":       {"joined", [3]string{first, second, second}, true},
		"changed back":               {"joined", [3]string{first, second, first}, true},
		"read by another sink":       {"plain", [3]string{first, second, second}, false},
	} {
		t.Run(name, func(t *testing.T) {
			script := strings.Replace(script, "FROM VIEW", "FROM "+c.view, 1)
			inFolder(t, "p.sql", script, "owners.csv", c.owners[0], "in/1.json", `{"k":1,"v":1}`+"\n")
			wantSaid(t, 0, runOnce)
			save(t, ".", "owners.csv", c.owners[1])
			save(t, ".", "in/2.json", `{"k":1,"v":2}`+"\n")
			wantSaid(t, 0, runOnce)
			save(t, ".", "owners.csv", c.owners[2])
			save(t, ".", "p.sql", strings.Replace(script, "sum(v)", "CAST(max(v) AS BIGINT)", 1))
			if c.asks {
				wantSaid(t, 1, "check p.sql", "pass --rebuild", "with --accept-changes too if a lookup table")
				wantSaid(t, 1, runOnce+" --rebuild", "a lookup table may have changed", "both --rebuild and --accept-changes")
				return
			}
			wantSaid(t, 0, runOnce+" --rebuild")
			wantIcebergRows(t, "team,total\nred,2\n")
		})
	}
}

func TestARefusalShowsAliasesAndNoTypes(t *testing.T) {
	const script = `CREATE TABLE t (k STRING, usr STRING, http STRUCT<status INT, ms ARRAY<DECIMAL(9,2)>>) USING json OPTIONS (path 'in');
		CREATE TABLE o USING discard;
		INSERT INTO o SELECT k, count(*) AS n, count(DISTINCT usr) AS users, min(http.status > 1 AND usr <> 'a: B') AS odd FROM STREAM t GROUP BY k;`
	inFolder(t, "p.sql", script, "in/1.json", `{"k":"a"}`+"\n")
	wantSaid(t, 0, runOnce)
	save(t, ".", "p.sql", strings.Replace(script, "min(http.status > 1 AND usr <> 'a: B') AS odd", "max(http.status) AS worst", 1))
	wantSaid(t, 1, "check p.sql", "has no history for worst,", "it drops min(((t.http.status > 1) AND (t.usr <> 'a: B'))) and keeps n, users")
	save(t, ".", "p.sql", strings.Replace(script, "k STRING", "k INT", 1))
	wantSaid(t, 1, "check p.sql", "its key was t.k: STRING and is now t.k: INT")
}
