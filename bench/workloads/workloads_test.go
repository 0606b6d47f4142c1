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

// These tests work each answer out again, in the plainest way and from the records' text alone.

func sized(records int) Spec { return Spec{Records: records, Density: records, Partitions: 3, Seed: 7} }

func generate(in *Input, spec Spec) (records []string) {
	in.Generate(spec, func(record []byte) { records = append(records, string(record)) })
	return records
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}

func verdict(a Answer, rows []string) error {
	c := a.NewCheck()
	for _, row := range rows {
		if err := c.Add([]byte(row)); err != nil {
			return err
		}
	}
	return c.Done()
}

func rfc3339(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.RFC3339Nano) }

func TestTheSeedDecidesTheInput(t *testing.T) {
	for _, w := range append(slices.Clone(Main), Nexmark[0]) {
		spec, other := sized(1001), sized(1001)
		other.Seed++
		if first := generate(w.Input, spec); len(first) != 1001 {
			t.Errorf("%s has %d records, want 1001", w, len(first))
		} else if !slices.Equal(first, generate(w.Input, spec)) || slices.Equal(first, generate(w.Input, other)) {
			t.Errorf("%s does not follow its seed", w)
		}
	}
}

func TestEachWorkloadHasEachEnginesSQL(t *testing.T) {
	for _, w := range Main {
		for _, file := range []string{"streamd.sql", "spark.sql", "flink.sql", "duckdb.sql"} {
			if _, err := os.Stat(filepath.Join(w.Name, file)); err != nil {
				t.Error(err)
			}
		}
	}
}

// finalWatermark fails the test if an engine could find a record late.
func finalWatermark(t *testing.T, spec Spec, times []int64) int64 {
	const delay = 5 * second
	var watermark int64
	for _, at := range times[:len(times)-spec.Partitions] {
		if at < watermark {
			t.Fatalf("a record at %d is behind the watermark %d", at, watermark)
		}
		watermark = max(watermark, at-delay)
	}
	return slices.Min(times[len(times)-spec.Partitions:]) - delay
}

func TestYSB(t *testing.T) {
	spec := sized(100_000)
	ads, err := csv.NewReader(bytes.NewReader(adsTable(spec)["ads.csv"])).ReadAll()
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
	records := generate(adEventsInput, spec)
	if record := records[0]; len(decode[map[string]any](t, record)) != 7 || len(record) < 230 || len(record) > 270 {
		t.Errorf("want seven fields in about 250 bytes: %s", record)
	}

	views := map[string]int{}
	var times []int64
	var lastEnd int64
	for _, text := range records {
		e := decode[struct {
			Ad   string `json:"ad_id"`
			Type string `json:"event_type"`
			Time int64  `json:"event_time"`
		}](t, text)
		times = append(times, e.Time)
		if campaign, known := campaigns[e.Ad]; known && e.Type == "view" {
			start := e.Time / 10_000 * 10_000
			views[fmt.Sprintf(`"window_start":%q,"campaign_id":%q`, rfc3339(start), campaign)]++
			lastEnd = max(lastEnd, start+10_000)
		}
	}
	if watermark := finalWatermark(t, spec, times); watermark <= lastEnd {
		t.Fatalf("the watermark %d leaves open the window that ends at %d", watermark, lastEnd)
	}
	var rows []string
	for key, n := range views {
		rows = append(rows, fmt.Sprintf(`{%s,"views":%d}`, key, n))
	}
	answer := solveYSB(spec)
	if err := verdict(answer, rows); err != nil || len(rows) != 200 {
		t.Fatalf("the answer for two windows has %d rows, and gives %v", len(rows), err)
	}

	edit := func(from, to string) []string {
		return append(slices.Clip(rows[1:]), strings.Replace(rows[0], from, to, 1))
	}
	if err := verdict(answer, edit("0Z", "0.000+00:00")); err != nil {
		t.Errorf("another spelling of a time: %v", err)
	}
	rejects(t, answer, []wrong{
		{"no rows", nil, "200 rows are missing"},
		{"a lost row", rows[1:], "1 rows are missing"},
		{"a doubled row", append(rows[:1:1], rows...), "repeats"},
		{"an early result", append(edit(`"views":`, `"views":-`), rows[0]), "not in the answer"},
		{"another count", edit(`"views":`, `"views":1`), "not in the answer"},
		{"another window", edit("0Z", "1Z"), "not in the answer"},
		{"another column", edit("{", `{"extra":null,`), "not in the answer"},
		{"another name", edit("views", "count"), "not in the answer"},
		{"two rows in one", edit("}", "}{}"), "follows"},
		{"a row cut short", edit("}", ""), "the row"},
		{"a tombstone", append(slices.Clip(rows[1:]), ""), `the row ""`},
	})
}

func TestTotals(t *testing.T) {
	spec := sized(10_000)
	amounts := map[string][]int{}
	var changes []string
	last := map[string]string{}
	for _, text := range generate(ordersInput, spec) {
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
	finals, answer := slices.Collect(maps.Values(last)), solveTotals(spec)
	for _, rows := range [][]string{changes, finals} {
		if err := verdict(answer, rows); err != nil {
			t.Fatalf("%d right rows: %v", len(rows), err)
		}
	}

	edit := func(column string) []string {
		return append(slices.Clip(finals[1:]), strings.Replace(finals[0], column+`":`, column+`":1`, 1))
	}
	backwards := slices.Clone(changes)
	slices.Reverse(backwards)
	rejects(t, answer, []wrong{
		{"a lost key", finals[1:], "1 rows are missing"},
		{"a lost change", changes[:len(changes)-1], "1 keys end with"},
		{"a doubled change", append(changes[:1:1], changes...), "repeats"},
		{"changes out of order", backwards, "undoes"},
		{"another count", edit("orders"), "1 keys end with"},
		{"another sum", edit("spent"), "1 keys end with"},
		{"another maximum", edit("largest"), "1 keys end with"},
		{"another key", append(slices.Clip(finals), `{"user_id":"nobody"}`), "not in the answer"},
	})

	trace := traceTotals(spec)
	for n, row := range changes {
		if records, err := trace([]byte(row)); err != nil || !slices.Equal(records, []int{n}) {
			t.Fatalf("the change that record %d made shows %v: %v", n, records, err)
		}
	}
}

type clickRecord struct {
	ID     int    `json:"click_id"`
	User   string `json:"user_id"`
	Page   string `json:"page_id"`
	Device string `json:"device"`
	Dwell  int    `json:"dwell_ms"`
	Time   int64  `json:"click_time"`
}

func readClicks(t *testing.T, spec Spec) (all []clickRecord, watermark int64) {
	var times []int64
	for _, text := range generate(clicksInput, spec) {
		c := decode[clickRecord](t, text)
		all, times = append(all, c), append(times, c.Time)
	}
	return all, finalWatermark(t, spec, times)
}

// acceptsWindows takes rows and their windows' ends. Those that the watermark leaves open may be left out.
func acceptsWindows(t *testing.T, answer Answer, ends map[string]int64, watermark int64, about int) {
	t.Helper()
	all := slices.Collect(maps.Keys(ends))
	closed := slices.DeleteFunc(slices.Clone(all), func(row string) bool { return ends[row] > watermark })
	if len(closed) == len(all) || len(all) < about*95/100 || len(all) > about*105/100 {
		t.Errorf("%d of %d windows close; want all but a few of about %d", len(closed), len(all), about)
	}
	for _, rows := range [][]string{all, closed} {
		if err := verdict(answer, rows); err != nil {
			t.Errorf("%d right rows: %v", len(rows), err)
		}
	}
	rejects(t, answer, []wrong{{"a lost row", closed[1:], "1 rows are missing"}})
}

func TestSliding(t *testing.T) {
	type window struct {
		page  string
		start int64
	}
	spec := sized(20_004)
	all, watermark := readClicks(t, spec)
	counts := map[window]int{}
	for _, c := range all {
		for start := c.Time / 2000 * 2000; start+10_000 > c.Time; start -= 2000 {
			counts[window{c.Page, start}]++
		}
	}
	ends := map[string]int64{}
	for w, n := range counts {
		ends[fmt.Sprintf(`{"window_start":%q,"page_id":%q,"clicks":%d}`, rfc3339(w.start), w.page, n)] = w.start + 10_000
	}
	acceptsWindows(t, solveSliding(spec), ends, watermark, 6000)
}

func TestSessions(t *testing.T) {
	type session struct{ start, end, clicks int64 }
	spec := sized(20_000)
	all, watermark := readClicks(t, spec)
	sessions := map[string][]session{}
	for _, c := range all {
		merged := session{c.Time, c.Time + 10_000, 1}
		apart := slices.DeleteFunc(sessions[c.User], func(s session) bool {
			touches := s.start <= c.Time+10_000 && c.Time <= s.end
			if touches {
				merged = session{min(merged.start, s.start), max(merged.end, s.end), merged.clicks + s.clicks}
			}
			return touches
		})
		sessions[c.User] = append(apart, merged)
	}
	ends := map[string]int64{}
	for user, list := range sessions {
		for _, s := range list {
			ends[fmt.Sprintf(`{"user_id":%q,"session_start":%q,"session_end":%q,"clicks":%d}`, user, rfc3339(s.start), rfc3339(s.end), s.clicks)] = s.end
		}
	}
	acceptsWindows(t, solveSessions(spec), ends, watermark, 11_600)
}

func TestETL(t *testing.T) {
	spec := sized(2000)
	all, _ := readClicks(t, spec)
	var rows []string
	for _, c := range all {
		if c.Device == "mobile" {
			rows = append(rows, fmt.Sprintf(`{"click_time":%d,"click_id":%d,"user_id":%q,"page_id":%q,"dwell_ms":%d}`, c.Time, c.ID, c.User, c.Page, c.Dwell))
		}
	}
	if err := verdict(solveETL(spec), rows); err != nil || len(rows) < 900 || len(rows) > 1100 {
		t.Errorf("%d rows, which should be about half, give %v", len(rows), err)
	}
}

func TestAHotKeyHasHalfTheRecords(t *testing.T) {
	spec := sized(10_000)
	spec.Hot = true
	for in, key := range map[*Input]string{adEventsInput: "ad_id", ordersInput: "user_id", clicksInput: "user_id"} {
		counts := map[any]int{}
		for _, text := range generate(in, spec) {
			counts[decode[map[string]any](t, text)[key]]++
		}
		if most := slices.Max(slices.Collect(maps.Values(counts))); most < 4800 || most > 5200 {
			t.Errorf("the commonest key of %s has %d records", in.Name, most)
		}
	}
}

type wrong struct {
	name    string
	rows    []string
	message string
}

func rejects(t *testing.T, answer Answer, outputs []wrong) {
	t.Helper()
	for _, output := range outputs {
		if err := verdict(answer, output.rows); err == nil || !strings.Contains(err.Error(), output.message) {
			t.Errorf("%s: got %v, want %q", output.name, err, output.message)
		}
	}
}
