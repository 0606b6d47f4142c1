package workloads

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// generate returns the records of each partition.
func generate(generator func(Spec, Emit) Dataset, spec Spec) ([][]string, Dataset) {
	partitions := make([][]string, spec.Partitions)
	data := generator(spec, func(p int, value []byte) { partitions[p] = append(partitions[p], string(value)) })
	return partitions, data
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}

func verdict(data Dataset, rows []string) error {
	c := data.NewCheck()
	for _, row := range rows {
		if err := c.Add([]byte(row)); err != nil {
			return err
		}
	}
	return c.Done()
}

func TestTheSeedDecidesTheInput(t *testing.T) {
	for _, w := range All {
		all := func(seed uint64) []string {
			partitions, _ := generate(w.Generate, Spec{Records: 1001, Partitions: 3, Seed: seed})
			return slices.Concat(partitions...)
		}
		if first := all(1); len(first) != 1001 {
			t.Errorf("%s has %d records, want 1001", w.Name, len(first))
		} else if !slices.Equal(first, all(1)) || slices.Equal(first, all(2)) {
			t.Errorf("%s does not follow its seed", w.Name)
		}
	}
}

func TestEachWorkloadHasEachEnginesSQL(t *testing.T) {
	for _, w := range All {
		for _, file := range []string{"streamd.sql", "spark.sql", "flink.sql"} {
			if _, err := os.Stat(filepath.Join(w.Name, file)); err != nil {
				t.Error(err)
			}
		}
	}
}

// solveYSB works from the records alone, and fails the test if an engine could find
// one late or be left with a window open.
func solveYSB(t *testing.T, partitions [][]string, data Dataset) (rows []string) {
	const delay = 5 * time.Second
	ads, err := csv.NewReader(bytes.NewReader(data.Files["ads.csv"])).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	campaigns := map[string]string{}
	for _, ad := range ads[1:] {
		campaigns[ad[0]] = ad[1]
	}
	if distinct := slices.Compact(slices.Sorted(maps.Values(campaigns))); len(campaigns) != 1000 || len(distinct) != 100 {
		t.Fatalf("%d ads in %d campaigns", len(campaigns), len(distinct))
	}

	views := map[string]int{}
	var ends, watermarks []time.Time
	for _, records := range partitions {
		var watermark time.Time
		for _, text := range records {
			e := decode[struct {
				Ad   string `json:"ad_id"`
				Type string `json:"event_type"`
				Time int64  `json:"event_time"`
			}](t, text)
			at := time.UnixMilli(e.Time).UTC()
			if at.Before(watermark) {
				t.Fatalf("%s is late", text)
			} else if at.Add(-delay).After(watermark) {
				watermark = at.Add(-delay)
			}
			if campaign, known := campaigns[e.Ad]; known && e.Type == "view" {
				start := at.Truncate(10 * time.Second)
				views[fmt.Sprintf(`"window_start":%q,"campaign_id":%q`, start.Format(time.RFC3339), campaign)]++
				ends = append(ends, start.Add(10*time.Second))
			}
		}
		watermarks = append(watermarks, watermark)
	}
	if last := slices.MaxFunc(ends, time.Time.Compare); !slices.MinFunc(watermarks, time.Time.Compare).After(last) {
		t.Fatalf("the watermarks %v leave open the window that ends at %v", watermarks, last)
	}
	for key, n := range views {
		rows = append(rows, fmt.Sprintf(`{%s,"views":%d}`, key, n))
	}
	return rows
}

func TestYSB(t *testing.T) {
	partitions, data := generate(generateYSB, Spec{Records: 100_000, Partitions: 3, Seed: 7})
	if record := partitions[0][0]; len(decode[map[string]any](t, record)) != 7 || len(record) < 230 || len(record) > 270 {
		t.Errorf("want seven fields in about 250 bytes: %s", record)
	}
	rows := solveYSB(t, partitions, data)
	if err := verdict(data, rows); err != nil || len(rows) != 200 {
		t.Fatalf("the answer for two windows has %d rows, and gives %v", len(rows), err)
	}

	edit := func(from, to string) []string {
		return append(slices.Clip(rows[1:]), strings.Replace(rows[0], from, to, 1))
	}
	rejects(t, data, []wrong{
		{"no rows", nil, "200 of 200 keys have no row"},
		{"a lost row", rows[1:], "1 of 200 keys have no row"},
		{"a doubled row", append(rows[:1:1], rows...), "repeats"},
		{"an early result", append(edit(`"views":`, `"views":-`), rows[0]), "repeats"},
		{"another count", edit(`"views":`, `"views":1`), "should be"},
		{"another window", edit("0Z", "1Z"), "not in the answer"},
		{"another column", edit("{", `{"extra":1,`), "extra"},
		{"a tombstone", append(slices.Clip(rows[1:]), ""), `the row ""`},
	})
}

func TestTotals(t *testing.T) {
	partitions, data := generate(generateTotals, Spec{Records: 10_000, Partitions: 2, Seed: 7})
	amounts := map[string][]int{}
	var changes []string
	last := map[string]string{}
	for _, text := range slices.Concat(partitions...) {
		o := decode[struct {
			User   string `json:"user_id"`
			Amount int    `json:"amount"`
		}](t, text)
		amounts[o.User] = append(amounts[o.User], o.Amount)
		sum := 0
		for _, amount := range amounts[o.User] {
			sum += amount
		}
		last[o.User] = fmt.Sprintf(`{"user_id":%q,"orders":%d,"spent":%d,"largest":%d}`, o.User, len(amounts[o.User]), sum, slices.Max(amounts[o.User]))
		changes = append(changes, last[o.User])
	}
	if len(last) < 1950 || len(last) > 2000 {
		t.Errorf("%d keys, want about a fifth of the records", len(last))
	}
	finals := slices.Collect(maps.Values(last))
	for _, rows := range [][]string{changes, finals} {
		if err := verdict(data, rows); err != nil {
			t.Fatalf("%d right rows: %v", len(rows), err)
		}
	}

	edit := func(column string) []string {
		return append(slices.Clip(finals[1:]), strings.Replace(finals[0], column+`":`, column+`":1`, 1))
	}
	backwards := slices.Clone(changes)
	slices.Reverse(backwards)
	rejects(t, data, []wrong{
		{"a lost key", finals[1:], "1 of"},
		{"a lost change", changes[:len(changes)-1], "should be"},
		{"a doubled change", append(changes[:1:1], changes...), "repeats"},
		{"changes out of order", backwards, "undoes"},
		{"another count", edit("orders"), "should be"},
		{"another sum", edit("spent"), "should be"},
		{"another maximum", edit("largest"), "should be"},
		{"another key", append(slices.Clip(finals[1:]), `{"user_id":"nobody"}`), "not in the answer"},
	})
}

type wrong struct {
	name    string
	rows    []string
	message string
}

func rejects(t *testing.T, data Dataset, outputs []wrong) {
	t.Helper()
	for _, output := range outputs {
		if err := verdict(data, output.rows); err == nil || !strings.Contains(err.Error(), output.message) {
			t.Errorf("%s: got %v, want %q", output.name, err, output.message)
		}
	}
}
