package results

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// table is a layout filled in.
type table struct {
	layout
	columns []string
	lines   []line
}

// line is one case at one size: runs on inputs of different sizes are never compared.
type line struct {
	name    string
	records int
	runs    int // the fewest behind any figure
	figures map[string]float64
}

func (s Set) table(l layout) table {
	t := table{layout: l}
	for _, r := range s {
		if r.Table != cmp.Or(borrowed[l.name], l.name) {
			continue
		}
		if !slices.Contains(t.columns, r.Column) {
			t.columns = append(t.columns, r.Column)
		}
		i := slices.IndexFunc(t.lines, func(l line) bool { return l.name == r.Case && l.records == r.Records })
		if i < 0 {
			i, t.lines = len(t.lines), append(t.lines, line{r.Case, r.Records, r.Runs, map[string]float64{}})
		}
		t.lines[i].runs, t.lines[i].figures[r.Column] = min(t.lines[i].runs, r.Runs), l.figure(r)
	}
	return t
}

// Tables returns, in Markdown, each table that has rows.
func (s Set) Tables() string {
	var all []string
	for _, l := range layouts {
		if t := s.table(l); len(t.lines) > 0 {
			all = append(all, t.markdown())
		}
	}
	return strings.Join(all, "\n")
}

func (t table) markdown() string {
	size := "Records"
	if t.name == "driver" {
		size = "Tasks"
	}
	head := slices.Concat([]string{t.unit, size, "Runs"}, t.columns)
	for _, r := range t.ratios {
		head = append(head, r.heading)
	}
	text := fmt.Sprintf("| %s |\n|---|%s\n", strings.Join(head, " | "), strings.Repeat("--:|", len(head)-1))
	for _, l := range t.lines {
		cells := []string{l.name, rounded(float64(l.records)), strconv.Itoa(l.runs)}
		for _, column := range t.columns {
			cells = append(cells, rounded(l.figures[column]))
		}
		for _, r := range t.ratios {
			cells = append(cells, rounded(l.best(r, r.over)/l.best(r, r.under)))
		}
		text += fmt.Sprintf("| %s |\n", strings.Join(cells, " | "))
	}
	return text
}

// best is NaN if none of the columns was measured.
func (l line) best(r ratio, columns []string) float64 {
	var measured []float64
	for _, column := range columns {
		if figure, ok := l.figures[column]; ok {
			measured = append(measured, figure)
		}
	}
	if measured == nil {
		return math.NaN()
	}
	return r.best(measured)
}

// rounded gives three digits, or a dash for what was not measured.
func rounded(x float64) string {
	if x == 0 || math.IsNaN(x) {
		return "–"
	}
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	return humanize.Commaf(x)
}
