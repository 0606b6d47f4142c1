// Package results keeps the benchmark's figures in a CSV file, and makes the tables and the chart
// of docs/performance.md from it. A run replaces only the rows that it measured.
package results

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Row is the medians of some runs, for one cell of a table.
type Row struct {
	Table, Case, Column string
	Runs                int
	Records             int // read by each run
	Written             int // rows
	Seconds, CPUSeconds float64
	PeakMiB             float64
}

// Set is rows in the order in which they were first measured.
type Set []Row

// With returns the set with a row added, or in the place of the one for the same cell.
func (s Set) With(row Row) Set {
	i := slices.IndexFunc(s, func(r Row) bool { return r.Table == row.Table && r.Case == row.Case && r.Column == row.Column })
	if i < 0 {
		return append(s, row)
	}
	return slices.Concat(s[:i], Set{row}, s[i+1:])
}

var heading = []string{"table", "case", "column", "runs", "records", "written", "seconds", "cpu_seconds", "peak_mib"}

// Read returns a file's rows, which are none if it does not exist.
func Read(path string) (s Set, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	lines, err := csv.NewReader(file).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	} else if len(lines) == 0 || !slices.Equal(lines[0], heading) {
		return nil, fmt.Errorf("%s does not start with %s", path, strings.Join(heading, ","))
	}
	for i, line := range lines[1:] {
		r := Row{Table: line[0], Case: line[1], Column: line[2]}
		if _, err := fmt.Sscanln(strings.Join(line[3:], " "), &r.Runs, &r.Records, &r.Written, &r.Seconds, &r.CPUSeconds, &r.PeakMiB); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+2, err)
		}
		s = append(s, r)
	}
	return s, nil
}

// Write replaces a file with the rows.
func (s Set) Write(path string) error {
	short := func(x float64) string { return strconv.FormatFloat(x, 'g', 4, 64) }
	lines := [][]string{heading}
	for _, r := range s {
		lines = append(lines, []string{
			r.Table, r.Case, r.Column, strconv.Itoa(r.Runs), strconv.Itoa(r.Records), strconv.Itoa(r.Written),
			short(r.Seconds), short(r.CPUSeconds), short(r.PeakMiB),
		})
	}
	var text strings.Builder
	return errors.Join(csv.NewWriter(&text).WriteAll(lines), os.WriteFile(path, []byte(text.String()), 0o666))
}
