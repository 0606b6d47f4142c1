package function

import (
	"bytes"
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
)

// changeCase maps a column of ASCII in one pass, and leaves other text, where ß becomes SS, to a Caser.
func changeCase(first byte, newCaser func(language.Tag, ...cases.Option) cases.Caser) impl {
	var changed [256]byte
	for c := range changed {
		if changed[c] = byte(c); byte(c)-first < 26 {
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

func substring(f *expr.Frame, i int) error {
	s, start := f.Args[0].Bytes(i), f.Args[1].Ints[i]
	if start < 0 {
		start += int64(utf8.RuneCount(s))
	} else if start > 0 {
		start--
	}
	length := intArg(f, 2, i, math.MaxInt64/2) + min(start, 0)
	return putBytes(f, prefix(s[len(prefix(s, start)):], length))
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
		if c.Args[i], err = Coerce(arg, to); err != nil {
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
		}
	}
	return putData(f, data)
}

// trimming takes the characters first, as the form with FROM does.
func trimming(trim func([]byte, string) []byte) impl {
	return rows(func(f *expr.Frame, i int) error {
		if len(f.Args) == 1 {
			return putBytes(f, trim(f.Args[0].Bytes(i), " "))
		}
		return putBytes(f, trim(f.Args[1].Bytes(i), string(f.Args[0].Bytes(i))))
	}).with(expr.Total)
}

// maxMadeLength bounds the text that a function makes from a count.
const maxMadeLength = 1 << 20

var errMadeTooLong = fmt.Errorf("the result would be longer than the limit of %d characters", maxMadeLength)

func padding(before bool) impl {
	return rows(func(f *expr.Frame, i int) error {
		length, pad := f.Args[1].Ints[i], []byte(" ")
		if length > maxMadeLength {
			return errMadeTooLong
		}
		if len(f.Args) > 2 {
			pad = f.Args[2].Bytes(i)
		}
		s, data := prefix(f.Args[0].Bytes(i), length), f.Out.Data
		if !before {
			data, s = append(data, s...), nil
		}
		for missing := length - int64(utf8.RuneCount(f.Args[0].Bytes(i))); missing > 0 && len(pad) > 0; missing -= int64(utf8.RuneCount(pad)) {
			data = append(data, prefix(pad, missing)...)
		}
		return putData(f, append(data, s...))
	})
}

func repeat(f *expr.Frame, i int) error {
	s, times := f.Args[0].Bytes(i), max(f.Args[1].Ints[i], 0)
	if int64(utf8.RuneCount(s))*times > maxMadeLength {
		return errMadeTooLong
	}
	return putBytes(f, bytes.Repeat(s, int(times)))
}

func replace(f *expr.Frame, i int) error {
	s, old, data := f.Args[0].Bytes(i), f.Args[1].Bytes(i), f.Out.Data
	for at := bytes.Index(s, old); at >= 0 && len(old) > 0; at = bytes.Index(s, old) {
		if data, s = append(data, s[:at]...), s[at+len(old):]; len(f.Args) > 2 {
			data = append(data, f.Args[2].Bytes(i)...)
		}
		if len(data) > expr.MaxColumnBytes {
			break
		}
	}
	return putData(f, append(data, s...))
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

var errIndexZero = errors.New("positions count from 1, or back from -1, so there is no 0")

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

// position turns a place counted from 1, or back from -1, into an index.
func position(n int64, length int) (int, error) {
	switch {
	case n == 0:
		return 0, errIndexZero
	case n > int64(length) || n < -int64(length):
		return 0, outOfBounds{n, length}
	case n < 0:
		return length + int(n), nil
	}
	return int(n - 1), nil
}

type outOfBounds struct {
	index  int64
	length int
}

func (e outOfBounds) Error() string {
	return fmt.Sprintf("there is no element %d in an array of %d; try_element_at gives null instead", e.index, e.length)
}

func md5Hex(f *expr.Frame, i int) error {
	sum := md5.Sum(f.Args[0].Bytes(i))
	return putData(f, hex.AppendEncode(f.Out.Data, sum[:]))
}

func sha2Hex(f *expr.Frame, i int) error {
	switch s := f.Args[0].Bytes(i); f.Args[1].Ints[i] {
	case 224:
		sum := sha256.Sum224(s)
		return putData(f, hex.AppendEncode(f.Out.Data, sum[:]))
	case 0, 256:
		sum := sha256.Sum256(s)
		return putData(f, hex.AppendEncode(f.Out.Data, sum[:]))
	case 384:
		sum := sha512.Sum384(s)
		return putData(f, hex.AppendEncode(f.Out.Data, sum[:]))
	case 512:
		sum := sha512.Sum512(s)
		return putData(f, hex.AppendEncode(f.Out.Data, sum[:]))
	}
	return putNull(f)
}
