package json

import (
	"bytes"

	"github.com/streamd/streamd/record"
)

// Framer finds the ends of the records in a file. A record is a line, or a run of lines if its
// first leaves a bracket open, as pretty-printing does. An object inside another is so never
// taken for a record, and a line that was cut short does not swallow the good ones after it.
type Framer struct {
	newline byte
	margin  int // the indentation of records in a pretty-printed file, or -1
}

const byteOrderMark = "\ufeff"

// NewFramer returns the framer of a file that starts with head.
func NewFramer(head []byte, newline byte) Framer {
	for line := range bytes.SplitSeq(bytes.TrimPrefix(head, []byte(byteOrderMark)), []byte{newline}) {
		switch text := bytes.TrimSpace(line); {
		case bytes.HasSuffix(text, []byte("{")) || bytes.HasSuffix(text, []byte("[")):
			return Framer{newline, indentation(line)}
		case len(text) > 0:
			return Framer{newline, -1}
		}
	}
	return Framer{newline, -1}
}

func indentation(line []byte) int { return len(line) - len(bytes.TrimLeft(line, " \t")) }

// Next returns the length of the first record in data with its line end, and how many line breaks are
// inside it. The length is 0 if it needs more data to tell. With all, there is no more.
func (f Framer) Next(data []byte, all bool) (size, breaks int) {
	if i := bytes.IndexByte(data, f.newline); i > 0 && i+1 < len(data) && data[0] == '{' && endsRecord(data, i) {
		return i + 1, 0
	}
	size = f.measure(data, all)
	return size, bytes.Count(data[:max(0, size-1)], []byte{f.newline})
}

// endsRecord reports whether the line break at i lies between } and {, where no JSON value can have one.
func endsRecord(data []byte, i int) bool {
	return data[i+1] == '{' && (data[i-1] == '}' || i > 1 && data[i-1] == '\r' && data[i-2] == '}')
}

// LastStart returns the last place in some text of the file where a record surely starts, or -1.
func (f Framer) LastStart(text []byte) int {
	for i := len(text) - 2; i > 0; i-- {
		if text[i] == f.newline && endsRecord(text, i) {
			return i + 1
		}
	}
	return -1
}

// line returns the line that starts at from, or nil if it has not ended.
func (f Framer) line(data []byte, from int, all bool) []byte {
	if i := bytes.IndexByte(data[from:], f.newline); i >= 0 {
		return data[from : from+i+1]
	}
	if all && from < len(data) {
		return data[from:]
	}
	return nil
}

// mostInDoubt bounds the search for the end of a record that may be a line which was cut short.
const mostInDoubt = 1 << 20

func (f Framer) measure(data []byte, all bool) int {
	first := f.line(data, 0, all)
	text := bytes.TrimPrefix(first, []byte(byteOrderMark))
	margin := indentation(text)
	var open brackets
	switch start := bytes.TrimSpace(text); {
	case len(start) == 0:
		return len(first)
	case f.margin >= 0 && margin > f.margin:
		return f.strays(data, all)
	case start[0] != '{' && start[0] != '[':
		return len(first)
	}
	if endsInString := open.scan(text); endsInString {
		return len(first)
	}
	// An object that starts as far left as the record may be inside it, or be the next record.
	end, firstInDoubt := len(first), 0
	for open.depth > 0 {
		// A record that is too large ends here. Passing one line at a time would scan it again for each.
		line := f.line(data, end, all)
		if line == nil && !all && len(data) <= record.MaxRecordBytes {
			return 0
		}
		inner := indentation(line)
		mayBeNext := line == nil || inner <= margin && bytes.HasPrefix(line[inner:], []byte("{"))
		if mayBeNext && firstInDoubt == 0 {
			firstInDoubt = end
		}
		if line == nil || mayBeNext && !open.wantsValue() || firstInDoubt > 0 && (end > mostInDoubt || open.depth > maxDepth) {
			return firstInDoubt
		}
		open.scan(line)
		end += len(line)
	}
	return end
}

// strays returns the length of the indented lines that are left of a record that was too large to
// hold. Together they are no object, so they are rejected.
func (f Framer) strays(data []byte, all bool) (end int) {
	for end < mostInDoubt {
		line := f.line(data, end, all)
		if line == nil && !all && len(data) <= record.MaxRecordBytes {
			return 0
		}
		if indentation(line) <= f.margin {
			break
		}
		end += len(line)
	}
	return end
}

// brackets follows the nesting of JSON text, without checking it.
type brackets struct {
	depth  int
	arrays uint64 // a bit for each of the innermost levels, set if it is an array
	last   byte   // but for white space
}

// scan passes a line, and reports whether it ends inside a string, which no line of valid JSON does.
func (b *brackets) scan(line []byte) (inString bool) {
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c <= ' ':
			continue
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
			continue
		case inString:
		case c == '{':
			b.depth, b.arrays = b.depth+1, b.arrays<<1
		case c == '[':
			b.depth, b.arrays = b.depth+1, b.arrays<<1|1
		case c == '}' || c == ']':
			b.depth, b.arrays = b.depth-1, b.arrays>>1
		}
		b.last = line[i]
	}
	return inString
}

func (b *brackets) wantsValue() bool {
	return b.last == '[' || b.last == ':' || b.last == ',' && b.arrays&1 == 1
}
