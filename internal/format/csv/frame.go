// Package csv reads CSV as people save it, and writes it so that spreadsheets
// keep text as text.
//
// Reading has three separate steps, so that a large file can be read in pieces and a bad record kept as it was. A [Framer] finds where records
// end, [Options.Layout] learns the separator and columns from the start of the file, and a [Decoder] turns records into rows.
package csv

import (
	"bytes"
	"cmp"
	"strings"
)

// separators are those that are recognised without being named.
const separators = ",;\t|"

// maxQuotedLines is the most bytes of a record that has a line break in quotes.
// It bounds the search for the end of a quote that was never closed.
const maxQuotedLines = 1 << 20

// Dialect says how a file marks its fields. The zero value is RFC 4180 with any of the usual separators.
type Dialect struct {
	Separator byte // 0 for whichever of comma, semicolon, tab and bar fits the columns
	Quote     byte // 0 for the double quote
	NoQuotes  bool // no field is in quotes
	Escape    byte // inside quotes, makes a quote or itself plain text; 0 if quotes are only doubled
	Comment   byte // starts a line that is skipped; 0 for none
	// These keep the spaces around a field that is not in quotes.
	KeepLeadingSpace, KeepTrailingSpace bool
}

func (d *Dialect) quote() byte { return cmp.Or(d.Quote, '"') }

func (d *Dialect) isComment(line []byte) bool {
	if d.Comment == 0 {
		return false
	}
	line = bytes.TrimPrefix(line, []byte(byteOrderMark))
	return len(line) > 0 && line[0] == d.Comment
}

// Framer finds the ends of records. It needs no layout, and so lets any of the
// usual separators stand before and after a quoted field.
type Framer struct {
	Dialect
	Newline byte // \n, or \r in a file that has nothing else
}

// Next returns the length of the first record in data, with its line end, or 0 if it needs more data to tell.
// If all is set, no more data will come, and it returns 0 only for empty data.
//
// A quote that is not properly closed spoils only the line that it opens on.
func (f *Framer) Next(data []byte, all bool) int {
	end := f.lineEnd(data, 0, all)
	if f.NoQuotes || f.isComment(data) {
		return end
	}
	for p := 0; ; {
		open := bytes.IndexByte(data[p:max(p, end)], f.quote())
		if open < 0 {
			return end
		}
		p += open + 1
		if !f.startsField(data[:p-1]) {
			continue
		}
		reach := min(len(data), max(end, maxQuotedLines))
		closing := f.closingQuote(data[:reach], p)
		if closing < 0 {
			if all || reach >= maxQuotedLines {
				return end
			}
			return 0
		}
		p = closing + 1
		if p > end {
			next := f.lineEnd(data, p, all)
			if next > 0 && !f.endsField(data[p:next]) {
				return end
			}
			end = next
		}
	}
}

func (f *Framer) lineEnd(data []byte, from int, all bool) int {
	if i := bytes.IndexByte(data[from:], f.Newline); i >= 0 {
		return from + i + 1
	}
	if all {
		return len(data)
	}
	return 0
}

func (f *Framer) separates(c byte) bool {
	return c == f.Separator || f.Separator == 0 && strings.IndexByte(separators, c) >= 0
}

func (f *Framer) startsField(before []byte) bool {
	for i := len(before) - 1; i >= 0 && !f.separates(before[i]); i-- {
		if before[i] != ' ' {
			return string(before) == byteOrderMark
		}
	}
	return true
}

func (f *Framer) endsField(after []byte) bool {
	for _, c := range after {
		if c != ' ' || f.Separator == ' ' {
			return c == '\r' || c == '\n' || f.separates(c)
		}
	}
	return true
}

// closingQuote returns the position of the first quote from p on that is neither doubled nor escaped, or -1.
func (d *Dialect) closingQuote(data []byte, p int) int {
	for quote := d.quote(); ; {
		from, i := p, bytes.IndexByte(data[p:], quote)
		if i < 0 {
			return -1
		}
		p += i
		switch {
		case d.Escape != 0 && endsInOddRun(data[from:p], d.Escape):
			p++
		case p+1 < len(data) && data[p+1] == quote:
			p += 2
		default:
			return p
		}
	}
}

func endsInOddRun(text []byte, c byte) (odd bool) {
	for i := len(text) - 1; i >= 0 && text[i] == c; i-- {
		odd = !odd
	}
	return odd
}

// candidates returns the separators to try.
func (d *Dialect) candidates() string {
	if d.Separator == 0 {
		return separators
	}
	return string(d.Separator)
}
