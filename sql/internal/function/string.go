package function

import (
	"bytes"
	"math"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
)

func stringFunctions() []function {
	return []function{
		{"upper ucase", "STRING -> STRING", "In upper case", changeCase('a', cases.Upper)},
		{"lower lcase", "STRING -> STRING", "In lower case", changeCase('A', cases.Lower)},
		{"length char_length character_length len", "STRING -> INT", "The number of characters", measuring(utf8.RuneCount)},
		{"length octet_length char_length character_length len", "BINARY -> INT", "The number of bytes", measuring(func(b []byte) int { return len(b) })},
		{"octet_length", "number -> INT", "The same, of its text", as("length(string(a))")},
		{"bit_length", "any -> INT", "The number of bits", as("8 * octet_length(a)")},
		{"substring substr", "STRING, INT, [INT] -> STRING", "From a position (1 is the first, -1 the last), for a length; also `substring(s FROM 2 FOR 3)`", rows(inCharacters.substring).with(total)},
		{"substring substr", "BINARY, INT, [INT] -> BINARY", "The same, in bytes", rows(inBytes.substring).with(total)},
		{"left", "STRING, INT -> STRING", "The first so many characters", rows(left).with(total)},
		{"right", "STRING, INT -> STRING", "The last so many characters", rows(right).with(total)},
		{"overlay", "STRING, STRING, INT, [INT] -> STRING", "`overlay(s PLACING t FROM i [FOR n])`: `s` with `n` characters from position `i` replaced by `t`. By default `n` is the length of `t`", rows(inCharacters.overlay).with(total)},
		{"overlay", "BINARY, BINARY, INT, [INT] -> BINARY", "The same, in bytes", rows(inBytes.overlay).with(total)},
		{"concat ||", "[STRING...] -> STRING", "Joined; null if any is", rows(concat).with(total)},
		{"concat ||", "BINARY... -> BINARY", "Joined", rows(concat).with(total)},
		{"concat_ws", "STRING, [any...] -> STRING", "Strings and arrays joined by the first, leaving out nulls", rows(concatWS).after(bindConcatWS).with(total | seesNulls)},
		{"format_string printf", "STRING, [any...] -> STRING", "Written into a format of Java's, such as `%s has %,d (%.1f%%)`", bound(compiling(0, compileFormat, formatString)).with(seesNulls)},
		{"format_number", "number, INT -> STRING", "With commas, and so many places; halves go to the even digit", rows(formatToPlaces).with(total)},
		{"format_number", "number, STRING -> STRING", "In a pattern such as `#,##0.00`", bound(compiling(1, compileNumberLayout, formatNumber))},
		{"trim", "STRING, [STRING] -> STRING", "Without spaces at either end; `trim(BOTH 'xy' FROM s)` removes other characters", trimming(bytes.Trim)},
		{"ltrim", "STRING, [STRING] -> STRING", "As `trim`, at the start", trimming(bytes.TrimLeft)},
		{"rtrim", "STRING, [STRING] -> STRING", "As `trim`, at the end", trimming(bytes.TrimRight)},
		{"btrim", "STRING -> STRING", "As `trim`", trimming(bytes.Trim)},
		{"btrim", "STRING, STRING -> STRING", "The first without the second's characters at either end", swapped("trim")},
		{"lpad", "STRING, INT, [STRING] -> STRING", "Cut to a length, or filled at the start with spaces or a pad", inCharacters.padding(true)},
		{"lpad", "BINARY, INT, [BINARY] -> BINARY", "The same, in bytes, and with zeros", inBytes.padding(true)},
		{"rpad", "STRING, INT, [STRING] -> STRING", "Cut to a length, or filled at the end", inCharacters.padding(false)},
		{"rpad", "BINARY, INT, [BINARY] -> BINARY", "The same, in bytes, and with zeros", inBytes.padding(false)},
		{"repeat", "STRING, INT -> STRING", "So many times over", rows(repeat)},
		{"space", "INT -> STRING", "So many spaces", as("repeat(' ', a)")},
		{"replace", "STRING, STRING, [STRING] -> STRING", "With each occurrence of the second replaced by the third, or removed", rows(replace)},
		{"reverse", "STRING -> STRING", "Backwards", rows(reverse).with(total)},
		{"instr", "STRING, STRING -> INT", "Where the second first occurs, from 1, or 0; also `position(part IN s)`", rows(instr).with(total)},
		{"locate position", "STRING, STRING -> INT", "`locate(part, s)`: the same as `instr(s, part)`", swapped("instr")},
		{"locate position", "STRING, STRING, INT -> INT", "The same, from a position on", rows(locate).with(total | seesNulls)},
		{"find_in_set", "STRING, STRING -> INT", "Where the first is in a list with commas, from 1, or 0", rows(findInSet).with(total)},
		{"split_part", "STRING, STRING, INT -> STRING", "One part between separators (1 is the first, -1 the last), or ''", rows(splitPart)},
		{"substring_index", "STRING, STRING, INT -> STRING", "`substring_index(s, separator, n)`: the text before the nth separator. For a negative `n`, the text after the nth from the end", rows(substringIndex).with(total)},
		{"startswith", "STRING, STRING -> BOOLEAN", "Whether the first starts with the second", testingText(bytes.HasPrefix)},
		{"endswith", "STRING, STRING -> BOOLEAN", "Whether the first ends with the second", testingText(bytes.HasSuffix)},
		{"contains", "STRING, STRING -> BOOLEAN", "Whether the second occurs in the first", testingText(bytes.Contains)},
	}
}

// changeCase maps a column of ASCII in one pass, and leaves other text, where ß becomes SS, to a Caser.
func changeCase(first byte, newCaser func(language.Tag, ...cases.Option) cases.Caser) impl {
	var changed [256]byte
	for c := range changed {
		changed[c] = byte(c)
		if byte(c)-first < 26 {
			changed[c] ^= 'a' - 'A'
		}
	}
	appendChanged := func(dst, s []byte) (_ []byte, ascii bool) {
		dst = append(dst, s...)
		tail, all := dst[len(dst)-len(s):], byte(0)
		for i, c := range tail {
			tail[i], all = changed[c], all|c
		}
		return dst, all < utf8.RuneSelf
	}
	rowByRow := eachRow(func(f *expr.Frame, i int) error {
		s := f.Args[0].Bytes(i)
		if data, ascii := appendChanged(f.Out.Data, s); ascii {
			return putData(f, data)
		} else if f.State == nil {
			f.State = newCaser(language.Und)
		}
		return putBytes(f, f.State.(cases.Caser).Bytes(s))
	})
	return columns(func(f *expr.Frame) {
		in := f.Args[0]
		if data, ascii := appendChanged(f.Out.Data, in.Data[:in.Offsets[f.N]]); ascii {
			f.Out.Data, f.Out.Offsets = data, append(f.Out.Offsets, in.Offsets[1:f.N+1]...)
		} else {
			rowByRow(f)
		}
	}).with(expr.Total)
}

func measuring(measure func([]byte) int) impl {
	return rows(func(f *expr.Frame, i int) error { return putInt(f, int64(measure(f.Args[0].Bytes(i)))) }).with(expr.Total)
}

func testingText(test func(s, part []byte) bool) impl {
	return rows(func(f *expr.Frame, i int) error {
		return putInt(f, bit(test(f.Args[0].Bytes(i), f.Args[1].Bytes(i))))
	}).with(expr.Total)
}

// prefix returns the first n characters of s.
func prefix(s []byte, n int64) []byte {
	end := 0
	for ; n > 0 && end < len(s); n-- {
		_, size := utf8.DecodeRune(s[end:])
		end += size
	}
	return s[:end]
}

func trimSpaces(s []byte) []byte { return bytes.Trim(s, " ") }

// A textUnit is what positions and lengths count.
type textUnit bool

const inCharacters, inBytes textUnit = false, true

func (u textUnit) count(s []byte) int64 {
	if u == inBytes {
		return int64(len(s))
	}
	return int64(utf8.RuneCount(s))
}

func (u textUnit) prefix(s []byte, n int64) []byte {
	if u == inBytes {
		return s[:min(max(n, 0), int64(len(s)))]
	}
	return prefix(s, n)
}

// toTheEnd is a length that no text has.
const toTheEnd = math.MaxInt64 / 2

func (u textUnit) part(s []byte, start, length int64) []byte {
	if start < 0 {
		start += u.count(s)
	} else if start > 0 {
		start--
	}
	return u.prefix(s[len(u.prefix(s, start)):], length+min(start, 0))
}

func (u textUnit) substring(f *expr.Frame, i int) error {
	return putBytes(f, u.part(f.Args[0].Bytes(i), f.Args[1].Ints[i], intArg(f, 2, i, toTheEnd)))
}

func (u textUnit) overlay(f *expr.Frame, i int) error {
	s, with, at, length := f.Args[0].Bytes(i), f.Args[1].Bytes(i), f.Args[2].Ints[i], intArg(f, 3, i, -1)
	if length < 0 {
		length = u.count(with)
	}
	return putData(f, append(append(append(f.Out.Data, u.prefix(s, at-1)...), with...), u.part(s, at+length, toTheEnd)...))
}

func left(f *expr.Frame, i int) error {
	return putBytes(f, prefix(f.Args[0].Bytes(i), f.Args[1].Ints[i]))
}

func right(f *expr.Frame, i int) error {
	s := f.Args[0].Bytes(i)
	return putBytes(f, s[len(prefix(s, int64(utf8.RuneCount(s))-f.Args[1].Ints[i])):])
}

func concat(f *expr.Frame, i int) error {
	data := f.Out.Data
	for _, v := range f.Args {
		data = append(data, v.Bytes(i)...)
	}
	return putData(f, data)
}

func bindConcatWS(c *expr.Call) (err error) {
	for i, arg := range c.Args {
		to := text
		if arg.Type().Kind == record.Array {
			to = record.ArrayOf(text)
		}
		c.Args[i], err = Coerce(arg, to)
		if err != nil {
			return err
		}
	}
	return nil
}

func concatWS(f *expr.Frame, row int) error {
	if f.Args[0].IsNull(row) {
		return putNull(f)
	}
	data, separator := f.Out.Data, []byte(nil)
	for _, v := range f.Args[1:] {
		from, to := row, row+1
		if v.Layout == record.InLists && !v.IsNull(row) {
			from, to = v.Span(row)
			v = v.Children[0]
		}
		for i := from; i < to; i++ {
			if !v.IsNull(i) {
				data, separator = append(append(data, separator...), v.Bytes(i)...), f.Args[0].Bytes(row)
			}
			if err := roomFor(f, row, data); err != nil {
				return err
			}
		}
	}
	return putData(f, data)
}

// trimming makes trim, ltrim and rtrim. With two arguments, the characters come first, as in trim('x' FROM s).
func trimming(trim func([]byte, string) []byte) impl {
	return rows(func(f *expr.Frame, i int) error {
		if len(f.Args) == 1 {
			return putBytes(f, trim(f.Args[0].Bytes(i), " "))
		}
		return putBytes(f, trim(f.Args[1].Bytes(i), string(f.Args[0].Bytes(i))))
	}).with(expr.Total)
}

func appendRepeated(dst, s []byte, times int) []byte {
	start, end := len(dst), len(dst)+len(s)*times
	if end > start {
		dst = append(slices.Grow(dst, end-start), s...)
	}
	for len(dst) < end {
		dst = append(dst, dst[start:min(len(dst), start+end-len(dst))]...)
	}
	return dst
}

func (u textUnit) padding(before bool) impl {
	filler := []byte(" ")
	if u == inBytes {
		filler = []byte{0}
	}
	return rows(func(f *expr.Frame, i int) error {
		s, length, pad := f.Args[0].Bytes(i), f.Args[1].Ints[i], filler
		if len(f.Args) > 2 {
			pad = f.Args[2].Bytes(i)
		}
		missing, each := length-u.count(s), u.count(pad)
		if missing <= 0 || each == 0 {
			return putBytes(f, u.prefix(s, length))
		}
		if err := f.Room(i, len(s)+int(missing/each)*len(pad)); err != nil {
			return err
		}
		data := f.Out.Data
		if !before {
			data, s = append(data, s...), nil
		}
		data = append(appendRepeated(data, pad, int(missing/each)), u.prefix(pad, missing%each)...)
		return putData(f, append(data, s...))
	})
}

func repeat(f *expr.Frame, i int) error {
	s, times := f.Args[0].Bytes(i), int(max(f.Args[1].Ints[i], 0))
	if err := f.Room(i, len(s)*times); err != nil {
		return err
	}
	return putData(f, appendRepeated(f.Out.Data, s, times))
}

func replace(f *expr.Frame, i int) error {
	s, old, with, data := f.Args[0].Bytes(i), f.Args[1].Bytes(i), textArg(f, 2, i, ""), f.Out.Data
	if len(old) > 0 && len(s)*len(with) > expr.MaxGrowth {
		if err := f.Room(i, len(s)+bytes.Count(s, old)*(len(with)-len(old))); err != nil {
			return err
		}
	}
	for at := bytes.Index(s, old); at >= 0 && len(old) > 0; at = bytes.Index(s, old) {
		data, s = append(append(data, s[:at]...), with...), s[at+len(old):]
	}
	return putData(f, append(data, s...))
}

// locate gives 0 for a null position, as Spark does.
func locate(f *expr.Frame, i int) error {
	part, s, start := f.Args[0].Bytes(i), f.Args[1].Bytes(i), f.Args[2].Ints[i]
	switch {
	case f.Args[2].IsNull(i):
		return putInt(f, 0)
	case f.Args[0].IsNull(i) || f.Args[1].IsNull(i):
		return putNull(f)
	case start < 1 || len(part) == 0:
		return putInt(f, bit(start >= 1))
	}
	before, _, found := bytes.Cut(s[len(prefix(s, start-1)):], part)
	return putInt(f, bit(found)*(start+int64(utf8.RuneCount(before))))
}

func findInSet(f *expr.Frame, i int) error {
	var place int64
	for item := range bytes.SplitSeq(f.Args[1].Bytes(i), []byte(",")) {
		place++
		if bytes.Equal(item, f.Args[0].Bytes(i)) {
			return putInt(f, place)
		}
	}
	return putInt(f, 0)
}

// substringIndex counts separators that overlap, as Spark does.
func substringIndex(f *expr.Frame, i int) error {
	s, separator, n := f.Args[0].Bytes(i), f.Args[1].Bytes(i), f.Args[2].Ints[i]
	switch {
	case n == 0 || len(separator) == 0:
		return putBytes(f, nil)
	case n > 0:
		at := -1
		for ; n > 0; n-- {
			next := bytes.Index(s[at+1:], separator)
			if next < 0 {
				return putBytes(f, s)
			}
			at += 1 + next
		}
		return putBytes(f, s[:at])
	}
	end := len(s) + 1
	for ; n < 0; n++ {
		at := bytes.LastIndex(s[:end-1], separator)
		if at < 0 {
			return putBytes(f, s)
		}
		end = at + len(separator)
	}
	return putBytes(f, s[end:])
}

func instr(f *expr.Frame, i int) error {
	before, _, found := bytes.Cut(f.Args[0].Bytes(i), f.Args[1].Bytes(i))
	return putInt(f, bit(found)*int64(utf8.RuneCount(before)+1))
}

func reverse(f *expr.Frame, i int) error {
	data := f.Out.Data
	for s := f.Args[0].Bytes(i); len(s) > 0; {
		_, size := utf8.DecodeLastRune(s)
		data, s = append(data, s[len(s)-size:]...), s[:len(s)-size]
	}
	return putData(f, data)
}

func splitPart(f *expr.Frame, i int) error {
	s, separator, n := f.Args[0].Bytes(i), f.Args[1].Bytes(i), f.Args[2].Ints[i]
	if n == 0 {
		return errIndexZero
	}
	if n < 0 {
		n += 2 + int64(bytes.Count(s, separator)*min(1, len(separator)))
	}
	if len(separator) > 0 {
		for ; n > 1 && s != nil; n-- {
			_, s, _ = bytes.Cut(s, separator)
		}
		s, _, _ = bytes.Cut(s, separator)
	}
	if n != 1 {
		s = nil
	}
	return putBytes(f, s)
}
