package sql_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/streamd/streamd/sql/analyze"
	"github.com/streamd/streamd/sql/syntax"
)

// FuzzQueries checks that no query makes any step panic.
func FuzzQueries(f *testing.F) {
	scripts, _ := filepath.Glob("testdata/*.sql")
	for _, script := range scripts {
		for _, statement := range statementsOf(f, script) {
			f.Add(statement)
		}
	}
	s := newSession(f)
	f.Fuzz(func(t *testing.T, text string) {
		statements, err := syntax.Parse(text, nil)
		if err != nil || len(statements) != 1 || strings.Contains(strings.ToLower(text), "range(") {
			return
		}
		if _, ok := statements[0].(*syntax.Query); !ok {
			return // it might write files
		}
		if out := run(t, s, text); strings.Contains(out, "panic") && !strings.Contains(text, "panic") {
			t.Error(out)
		}
	})
}

func TestLimits(t *testing.T) {
	doubling := "WITH t0 AS (SELECT 1 AS a)"
	aliases := "SELECT 1 AS a0"
	for i := range 40 {
		doubling += fmt.Sprintf(", t%d AS (SELECT * FROM t%d UNION ALL SELECT * FROM t%[2]d)", i+1, i)
		aliases += fmt.Sprintf(", a%d + a%[1]d AS a%d", i, i+1)
	}
	const deep = 100_000
	for name, c := range map[string]struct{ text, want string }{
		"size":        {"SELECT 1" + strings.Repeat(" ", syntax.MaxBytes), "larger than the limit of 4 MiB"},
		"parentheses": {"SELECT " + strings.Repeat("(", deep) + "1", "limit of 1000 levels"},
		"chain":       {"SELECT 1" + strings.Repeat("+1", deep), "limit of 1000 levels"},
		"signs":       {"SELECT " + strings.Repeat("NOT ", deep) + "true", "limit of 1000 levels"},
		"subqueries":  {strings.Repeat("SELECT * FROM (", deep), "limit of 1000 levels"},
		"joins":       {"SELECT 1 FROM " + strings.Repeat("(", deep), "limit of 1000 levels"},
		"unions":      {strings.Repeat("SELECT 1 UNION ", deep), "limit of 1000 levels"},
		"types":       {"SELECT NULL::" + strings.Repeat("ARRAY<", deep), "limit of 1000 levels"},
		"shifts":      {"SELECT 1 " + strings.Repeat("<", deep), "expected"},
		"CTEs":        {doubling + " SELECT * FROM t40", fmt.Sprintf("limit of %d operators", analyze.MaxOperators)},
		"aliases":     {aliases, fmt.Sprintf("limit of %d parts", analyze.MaxExprParts)},
		"between":     {"SELECT true" + strings.Repeat(" BETWEEN false AND true", 40), fmt.Sprintf("limit of %d parts", analyze.MaxExprParts)},
		"case":        {"SELECT " + strings.Repeat("CASE ", 40) + "1" + strings.Repeat(" WHEN 1 THEN 1 WHEN 2 THEN 2 END", 40), fmt.Sprintf("limit of %d parts", analyze.MaxExprParts)},
		"structs":     {strings.Repeat("SELECT struct(a, a AS b) AS a FROM (", 40) + "SELECT 1 AS a" + strings.Repeat(")", 40), fmt.Sprintf("limit of %d parts", analyze.MaxExprParts)},
		"padding":     {"SELECT lpad('', 2000000000, 'x')", "limit of 1048576 characters"},
		"long OR":     {"SELECT count(*) FROM trips WHERE id = 0" + strings.Repeat(" OR id = 1", 900), "count(1)\n1\n"},
		"long IN":     {"SELECT count(*) FROM trips WHERE id IN (1" + strings.Repeat(", 2", 50_000) + ")", "count(1)\n2\n"},
		"long VALUES": {"SELECT sum(col1) AS n FROM VALUES (1, 'a')" + strings.Repeat(", (1, 'a')", 20_000), "n\n20001\n"},
		"long UNION":  {"SELECT count(*) FROM (SELECT 1" + strings.Repeat(" UNION ALL SELECT 1", 500) + ")", "count(1)\n501\n"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := run(t, newSession(t), c.text); !strings.Contains(got, c.want) {
				t.Errorf("got %.300s\nwant %s", got, c.want)
			}
		})
	}
}
