package results

import (
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestSittingsAddUp(t *testing.T) {
	docs := t.TempDir()
	page := filepath.Join(docs, "performance.md")
	timed := func(name, engine string, records, runs int, seconds float64) Row {
		return Row{Table: "throughput-files", Case: name, Column: engine, Records: records, Runs: runs, Seconds: seconds}
	}
	err := errors.Join(
		os.WriteFile(page, []byte("Before\n<!-- throughput-files -->\n<!-- /throughput-files -->\n<!-- memory -->\nStale\n<!-- /memory -->\nAfter\n"), 0o666),
		Publish(docs, timed("ysb", "streamd", 10e6, 3, 9), timed("ysb", "spark", 10e6, 3, 20), timed("etl", "streamd", 10e6, 3, 3)),
		Publish(docs, timed("ysb", "flink", 10e6, 1, 10), timed("ysb", "duckdb", 10e6, 3, 2), timed("etl", "flink", 1e6, 3, 1)),
		Publish(docs, timed("ysb", "streamd", 10e6, 3, 0.8)),
	)
	want := `Before
<!-- throughput-files -->

| From files: thousands of records a second | Records | Runs | streamd | spark | flink | duckdb | streamd ÷ best streaming peer | streamd ÷ duckdb |
|---|--:|--:|--:|--:|--:|--:|--:|--:|
| ysb | 10,000,000 | 1 | 12,500 | 500 | 1,000 | 5,000 | 12.5 | 2.5 |
| etl | 10,000,000 | 3 | 3,330 | – | – | – | – | – |
| etl | 1,000,000 | 3 | – | – | 1,000 | – | – | – |

<!-- /throughput-files -->
<!-- memory -->

Not measured yet.

<!-- /memory -->
After
`
	if diff := cmp.Diff(want, read(t, page)); diff != "" || err != nil {
		t.Error(diff, err)
	}

	var chart struct {
		Bars []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(read(t, filepath.Join(docs, "performance.svg"))), &chart); err != nil {
		t.Fatal(err)
	}
	var widths []string
	for _, bar := range chart.Bars[1:] {
		widths = append(widths, bar.Width)
	}
	if got := strings.Join(widths, " "); got != "220 8 17 88 220 220" {
		t.Errorf("the bars have the lengths %s", got)
	}
}

func TestADamagedFileIsLeftAlone(t *testing.T) {
	for text, want := range map[string]string{
		"a,b\n": "does not start with table,case",
		strings.Join(heading, ",") + "\nfiles,ysb,spark,3,ten,1,1,1,1\n": "performance.csv:2",
	} {
		path := filepath.Join(t.TempDir(), "performance.csv")
		err := errors.Join(os.WriteFile(path, []byte(text), 0o666), Publish(filepath.Dir(path), Row{}))
		if err == nil || !strings.Contains(err.Error(), want) || read(t, path) != text {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
