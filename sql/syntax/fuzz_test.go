package syntax_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/streamd/streamd/internal/fuzztest"
	"github.com/streamd/streamd/sql/syntax"
)

// FuzzParse checks that any text either parses or gives an error that can be located.
func FuzzParse(f *testing.F) {
	f.Add("\ufeffCREATE TABLE t (a ARRAY<MAP<INT, DECIMAL(3,1)>>) USING x OPTIONS (p '${V}\\u00e9', 'q' = 1);\r\n")
	f.Add("WITH c(a) AS (VALUES 1) INSERT INTO s SELECT f(DISTINCT a) FILTER (WHERE b) OVER (ORDER BY 1 ROWS 1 PRECEDING) FROM c")
	f.Add("SELECT CASE a WHEN -1.e3 THEN x'00' END::INT, `a``b`.* FROM STREAM t WATERMARK ts DELAY OF INTERVAL '1:2' HOUR TO MINUTE u /* */")
	f.Add("(SELECT a[1].b >>> 2 NOT IN (SELECT 1) FROM a LEFT JOIN (b, c) USING (k)) EXCEPT ALL TABLE t LIMIT ${V}")
	f.Add("SELECT * FROM t MATCH_RECOGNIZE (ORDER BY a MEASURES FINAL LAST(A.b) c AFTER MATCH SKIP TO A PATTERN ((A{2,}? | B*)+ C??) DEFINE A AS b) m")
	f.Add("CREATE TABLE t (a INT, WATERMARK FOR a AS a - 1) WITH ('connector' = 'kafka')")
	f.Add("SELECT * FROM TABLE(HOP(TABLE t PARTITION BY k, DESCRIPTOR(a), INTERVAL '1' DAY)) JOIN u FOR SYSTEM_TIME AS OF a v ON a = b")
	f.Fuzz(func(t *testing.T, text string) {
		fuzztest.Bound(t, len(text))
		_, err := syntax.Parse(text, func(string) (string, bool) { return "-1", true })
		if err == nil {
			return
		}
		if _, ok := errors.AsType[*syntax.Error](err); !ok {
			t.Fatalf("%v has no position", err)
		}
		if located := (syntax.Script{File: "f", Text: text}).Locate(err).Error(); !strings.HasSuffix(located, "^") {
			t.Fatalf("%s has no caret", located)
		}
	})
}

func TestVariables(t *testing.T) {
	got := syntax.Variables("SELECT '${A}:${B}', ${A} -- ${comment}\n, `${name}`, '\\${escaped}', r'${C}")
	if want := []string{"A", "B", "C"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestQueryVariablesLeaveOutOptions(t *testing.T) {
	got := syntax.QueryVariables("CREATE TABLE t USING x OPTIONS (password '${A}', topic '${B}'); SELECT f('${C}') FROM t WHERE n > ${B}")
	if want := []string{"C", "B"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestErrorsInFilesAsEditorsSaveThem(t *testing.T) {
	for text, want := range map[string]string{
		"\ufeffSELECT\t?":                 "f:1:8: unexpected character '?'\n  SELECT ?\n         ^",
		"-- note\r\nSELECT\u00a0‘a’;\r\n": "f:2:8: unexpected character '‘'\n  SELECT\u00a0‘a’;\n         ^",
		"SELECT 'caf\xe9'":                "f:1:8: this string is not UTF-8; save the script as UTF-8\n  SELECT 'caf\ufffd'\n         ^",
		"\xff\xfeS\x00E\x00":              "f:1:1: this is UTF-16; save the script as UTF-8\n  \ufffd\ufffdS E \n  ^",
	} {
		_, err := syntax.Parse(text, nil)
		if got := (syntax.Script{File: "f", Text: text}).Locate(err); got == nil || got.Error() != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
