package json

import (
	"bytes"
	"errors"
	"regexp"
)

// Framer finds the ends of the records in a file. A record is an object that starts a line, or follows another object, or is an
// element of an array that makes up the whole file. A record may span many lines. An object inside another is never taken for a
// record, and a record that was cut short does not swallow the records after it.
//
// Where a record ends does not depend on the text before it, so a file can be read from the start of any record.
type Framer struct {
	newline byte
	array   bool // the file is an array of objects
	margin  int  // the indentation of records in a pretty-printed file, or -1

	exact   bool  // the last record did not end a line, so looking for a line end would take long
	open    bool  // the array's closing bracket has not come yet
	passing *walk // the search for the end of a record that is too large
}

const (
	byteOrderMark = "\ufeff"
	whiteSpace    = " \t\r\n"
)

// arrayStart matches the start of an array of objects, up to and including the first byte after its bracket and any white space.
var arrayStart = regexp.MustCompile(`^\x{feff}?\s*\[\s*[{\]]`)

// NewFramer returns the framer of a file that starts with head.
func NewFramer(head []byte, newline byte) *Framer {
	f := &Framer{newline: newline, margin: -1}
	if start := arrayStart.Find(head); start != nil {
		f.array = true
		if line := start[bytes.LastIndexByte(start, newline)+1:]; indentation(line) == len(line)-1 {
			f.margin = len(line) - 1
		}
		return f
	}
	for line := range bytes.SplitSeq(bytes.TrimPrefix(head, []byte(byteOrderMark)), []byte{newline}) {
		if text := bytes.TrimSpace(line); len(text) > 0 {
			if last := text[len(text)-1]; last == '{' || last == '[' {
				f.margin = indentation(line)
			}
			break
		}
	}
	return f
}

func indentation(line []byte) int { return len(line) - len(bytes.TrimLeft(line, " \t")) }

// Next returns the length of the first record in data, including what separates it from the next, and how many line ends that length
// contains. The length is 0 if it needs more data to tell. The argument all says that data reaches the end of the file.
//
// To be fast it takes a line of JSON Lines for one record without looking into it. So a record
// that turns out to be invalid must be given to [Framer.Split].
func (f *Framer) Next(data []byte, all bool) (size, lines int) {
	switch {
	case f.array:
		size = f.element(data, all)
	case f.exact:
		size = f.record(data, all)
	default:
		if i := bytes.IndexByte(data, f.newline); i > 0 && i+1 < len(data) && data[0] == '{' && endsRecord(data, i) {
			return i + 1, 1
		}
		size = f.record(data, all)
	}
	if size > 0 {
		f.exact = data[size-1] != f.newline
	}
	return size, bytes.Count(data[:size], []byte{f.newline})
}

// Split returns the objects that stand back to back in a record of Next.
func (f *Framer) Split(text []byte) (records [][]byte) {
	if f.array || !bytes.HasPrefix(text, []byte("{")) {
		return [][]byte{text}
	}
	for len(text) > 0 {
		size := f.record(text, true)
		records, text = append(records, text[:size]), text[size:]
	}
	return records
}

// endsRecord reports whether the line break at i lies between } and {, where no JSON value can have one.
func endsRecord(data []byte, i int) bool {
	return data[i+1] == '{' && (data[i-1] == '}' || i > 1 && data[i-1] == '\r' && data[i-2] == '}')
}

// startsRecord reports whether the quote at i follows }{ and starts a name. A quote that ends a string cannot look like that.
func startsRecord(data []byte, i int) bool {
	return i > 1 && data[i-1] == '{' && data[i-2] == '}' && data[i+1] > ' ' && bytes.IndexByte([]byte(",:]}"), data[i+1]) < 0
}

// LastStart returns the last offset in some text of the file at which a record surely starts, or -1. The file must not be an array.
func (f *Framer) LastStart(text []byte) int {
	for i := len(text) - 2; i > 0; i-- {
		switch {
		case text[i] == f.newline && endsRecord(text, i):
			return i + 1
		case text[i] == '"' && startsRecord(text, i):
			return i - 1
		}
	}
	return -1
}

// IsArray reports whether the file is an array of objects.
func (f *Framer) IsArray() bool { return f.array }

// record returns the length of the first record of a file that is not an array, or 0 if it needs more data.
func (f *Framer) record(data []byte, all bool) int {
	text := bytes.TrimPrefix(data, []byte(byteOrderMark))
	margin := indentation(text)
	switch {
	case margin < len(text) && f.margin >= 0 && margin > f.margin && !isSpace(text[margin]):
		return f.strays(data, all)
	case margin < len(text) && (text[margin] == '{' || text[margin] == '['):
		w := walk{Framer: f, margin: margin}
		return w.measure(data, all)
	}
	return len(f.line(data, 0, all))
}

// element returns the length of the first element of an array with the comma or bracket after it, or 0.
// The array's opening bracket is a record of its own, and so is white space that follows its end.
func (f *Framer) element(data []byte, all bool) (size int) {
	if len(data) == 0 {
		return 0
	}
	if data[0] != '{' {
		if start := arrayStart.Find(data); start != nil {
			f.open = true
			return len(start) - 1
		}
		size = leadingSpace(data)
		if size > 0 {
			return size
		}
	}
	w := walk{Framer: f, margin: f.margin}
	size = w.measure(data, all)
	if size == 0 {
		return 0
	}
	f.open = w.last != ']' || w.depth >= 0
	size += leadingSpace(data[size:])
	if size == len(data) && f.open && !all {
		return 0 // so a file that has been read to its end either has its bracket or was left without
	}
	return size
}

func leadingSpace(data []byte) (n int) {
	for n < len(data) && isSpace(data[n]) {
		n++
	}
	return n
}

// Element returns the value in a record of an array, which is empty for the array's own brackets.
func Element(text []byte) []byte {
	for len(text) > 0 && isSpace(text[len(text)-1]) {
		text = text[:len(text)-1]
	}
	if n := len(text); n > 0 && (text[n-1] == ',' || text[n-1] == ']') {
		return text[:n-1]
	}
	if string(bytes.TrimLeft(text, byteOrderMark+whiteSpace)) == "[" {
		return nil
	}
	return text
}

var errOpenArray = errors.New("invalid JSON: the file starts with [ but does not end with ], so it may have been cut short")

// End returns an error if the file cannot end after the records that were passed.
func (f *Framer) End() error {
	if f.open {
		return errOpenArray
	}
	return nil
}

// Pass goes through a record that is too large to hold. It returns how much of data it no longer needs, and whether the record ends there.
func (f *Framer) Pass(data []byte) (size int, done bool) {
	if f.passing == nil {
		f.passing = &walk{Framer: f, margin: indentation(data)}
		if f.array {
			f.passing.margin = f.margin
		}
	}
	w := f.passing
	size, done = w.advance(data)
	if done {
		f.passing, f.open = nil, false
		return max(0, size), true
	}
	size = max(0, w.at-len(`}{`))
	w.at, w.lineStart, w.passed = w.at-size, w.lineStart-size, w.passed+size
	return size, false
}

// line returns the line that starts at from, or nil if it has not ended.
func (f *Framer) line(data []byte, from int, all bool) []byte {
	if i := bytes.IndexByte(data[from:], f.newline); i >= 0 {
		return data[from : from+i+1]
	}
	if all && from < len(data) {
		return data[from:]
	}
	return nil
}

// strays returns the length of the indented lines that remain of a damaged record. They do not make an object, so they are rejected together.
func (f *Framer) strays(data []byte, all bool) (end int) {
	for end < mostInDoubt {
		line := f.line(data, end, all)
		if line == nil && !all && (end == 0 || len(data) <= mostInDoubt) {
			return 0
		}
		if indentation(line) <= f.margin {
			break
		}
		end += len(line)
	}
	return end
}
