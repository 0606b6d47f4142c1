// Package csv reads CSV as people save it, and writes it so that spreadsheets
// keep text as text.
//
// Reading has three steps, which are apart so that a large file can be read in
// pieces and a bad record kept as it was: a [Framer] finds where records end,
// [Options.Layout] learns the separator and columns from the start of the file, and
// a [Decoder] turns records into rows.
package csv

import (
	"bytes"
	"strings"
)

// separators are those that are recognised without being named.
const separators = ",;\t|"

// maxQuotedLines is the most bytes of a record that has a line break in quotes.
// It bounds the search for the end of a quote that was never closed.
const maxQuotedLines = 1 << 20

// Framer finds the ends of records. It needs no layout, and so lets any of the
// usual separators stand before and after a quoted field.
type Framer struct {
	Newline   byte // \n, or \r in a file that has nothing else
	Separator byte // 0 if it was not named
}

// Next returns the length of the first record in data with its line end, or 0 if
// it needs more data to tell. If data is all there is, it returns 0 only at its end.
//
// A quote that is not properly closed spoils only the line that it opens on.
func (f Framer) Next(data []byte, all bool) int {
	end := f.lineEnd(data, 0, all)
	for p := 0; ; {
		open := bytes.IndexByte(data[p:max(p, end)], '"')
		if open < 0 {
			return end
		}
		if p += open + 1; !f.startsField(data[:p-1]) {
			continue
		}
		reach := min(len(data), max(end, maxQuotedLines))
		closing := closingQuote(data[:reach], p)
		if closing < 0 {
			if all || reach >= maxQuotedLines {
				return end
			}
			return 0
		}
		if p = closing + 1; p > end {
			next := f.lineEnd(data, p, all)
			if next > 0 && !f.endsField(data[p:next]) {
				return end
			}
			end = next
		}
	}
}

func (f Framer) lineEnd(data []byte, from int, all bool) int {
	if i := bytes.IndexByte(data[from:], f.Newline); i >= 0 {
		return from + i + 1
	}
	if all {
		return len(data)
	}
	return 0
}

func (f Framer) separates(c byte) bool {
	return c == f.Separator || f.Separator == 0 && strings.IndexByte(separators, c) >= 0
}

func (f Framer) startsField(before []byte) bool {
	for i := len(before) - 1; i >= 0 && !f.separates(before[i]); i-- {
		if before[i] != ' ' {
			return string(before) == byteOrderMark
		}
	}
	return true
}

func (f Framer) endsField(after []byte) bool {
	for _, c := range after {
		if c != ' ' || f.Separator == ' ' {
			return c == '\r' || c == '\n' || f.separates(c)
		}
	}
	return true
}

// closingQuote returns the position of the first quote from p on that is not doubled, or -1.
func closingQuote(data []byte, p int) int {
	for {
		i := bytes.IndexByte(data[p:], '"')
		if i < 0 {
			return -1
		}
		if p += i; p+1 == len(data) || data[p+1] != '"' {
			return p
		}
		p += 2
	}
}

// candidates returns the separators to try.
func (f Framer) candidates() string {
	if f.Separator == 0 {
		return separators
	}
	return string(f.Separator)
}
