package csv

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/streamd/streamd/record"
)

// Heading is what the top of a file says of a table that has no declared columns.
type Heading struct {
	// Names has one for each field. A field that the header does not name is _c and its position.
	Names []string
	// Plain says that the first row is clearly a header: it has no numbers, and some row below it does.
	Plain bool
}

// Heading finds the names of a file's fields, given its first whole records.
func (o Options) Heading(head []byte, newline byte) Heading {
	framer := &Framer{o.Dialect, newline}
	rows := splitAlike(topRows(head, framer), framer.candidates())
	if len(rows) == 0 {
		return Heading{}
	}
	if o.Header == NoHeader {
		return Heading{Names: withPositions(make([]string, len(rows[0].fields)))}
	}
	rows = withoutTitle(rows)
	return Heading{withPositions(rows[0].names()), standsOut(rows)}
}

// PositionalName returns the name of a field that the header does not name.
func PositionalName(position int) string { return fmt.Sprint("_c", position) }

func withPositions(names []string) []string {
	for i, name := range names {
		if name == "" {
			names[i] = PositionalName(i)
		}
	}
	return names
}

// splitAlike splits rows at the separator that gives the most rows the same number of fields. It leaves out blank rows.
func splitAlike(top []row, separators string) (best []row) {
	bestCount, bestWidth := -1, 0
	for _, separator := range []byte(separators) {
		var rows []row
		for _, r := range top {
			r.separator = separator
			r.fields, _ = r.dialect.split(nil, r.line, separator)
			if used(r.fields) > 0 && !bytes.HasPrefix(r.line, []byte("sep=")) {
				rows = append(rows, r)
			}
		}
		width, count := usualWidth(rows)
		// A single column may have semicolons in its values, so its header must not pass for a title.
		if count > 0 && separator != separators[0] && len(withoutTitle(rows)[0].fields) == 1 {
			count = 0
		}
		if count > bestCount || count == bestCount && count > 0 && width > bestWidth {
			best, bestCount, bestWidth = rows, count, width
		}
	}
	return best
}

// usualWidth returns the commonest number of fields above 1, and how many rows have it.
func usualWidth(rows []row) (width, count int) {
	counts := map[int]int{}
	for _, r := range rows {
		n := len(r.fields)
		counts[n]++
		if n > 1 && (counts[n] > count || counts[n] == count && n > width) {
			width, count = n, counts[n]
		}
	}
	return width, count
}

// withoutTitle removes title rows, such as "Sales report,,", from above the header. A row counts as a title if
// it fills little of the table's width, and the next wider row could be a header.
func withoutTitle(rows []row) []row {
	usual, _ := usualWidth(rows)
	width := 0
	for _, r := range rows {
		if len(r.fields) == usual {
			width = max(width, used(r.fields))
		}
	}
	at := slices.IndexFunc(rows, func(r row) bool {
		n := used(r.fields)
		return 2*n > width && (n >= width || !r.hasNumber())
	})
	switch {
	case at <= 0:
		return rows
	case standsOut(rows[at:]):
		return rows[at:]
	case rows[at].separator != ',' && len(rows[0].fields) == 1 && rows[at].start == rows[at-1].end:
		return rows // the file may have one column, whose values contain the separator
	case at+1 < len(rows) && (!rows[at].hasNumber() && (width > 2 || len(rows[0].fields) == 1) || width > 2*used(rows[0].fields) && rows[at].couldName()):
		return rows[at:]
	}
	return rows
}

func standsOut(rows []row) bool {
	return !rows[0].hasNumber() && slices.ContainsFunc(rows[1:], row.hasNumber)
}

func (r row) hasNumber() bool { return slices.ContainsFunc(r.names(), isNumber) }

// isNumber reports whether a field is a number, a date or the like.
func isNumber(text string) bool {
	return strings.ContainsFunc(text, unicode.IsDigit) && !strings.ContainsFunc(strings.NewReplacer("T", "", "Z", "").Replace(text), unicode.IsLetter)
}

var year = regexp.MustCompile(`^(19|20)\d\d$`)

// couldName reports whether a row could be a header: its only numbers, if any, are years. A row with other
// numbers is data, and the sparse row above it is then a header with blank names.
func (r row) couldName() bool {
	return !slices.ContainsFunc(r.names(), func(text string) bool { return isNumber(text) && !year.MatchString(text) })
}

// resembles reports whether a row that names no column looks like a header all the same, as
// "Customer Name,Home City" does to the columns name and city.
func (r row) resembles(table record.Schema) bool {
	if bytes.ContainsAny(r.line, "0123456789") {
		return false
	}
	words := func(text string) string {
		return " " + strings.Join(strings.FieldsFunc(strings.ToLower(text), func(c rune) bool { return !unicode.IsLetter(c) }), " ") + " "
	}
	names, alike := r.names(), 0
	for i := range names {
		names[i] = words(names[i])
	}
	for _, column := range table {
		name := words(column.Name)
		if len(name) > len(" a ") && slices.ContainsFunc(names, func(field string) bool { return strings.Contains(field, name) }) {
			alike++
		}
	}
	return alike > 1 && 2*alike > len(table)
}
