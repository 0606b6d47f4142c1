package function

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/streamd/streamd/sql/internal/expr"
)

func encodingFunctions() []function {
	return []function{
		{"hex", "BIGINT -> STRING", "In base 16", rows(hexOfInt).with(total)},
		{"hex", "BINARY -> STRING", "Two hexadecimal digits for each byte", rows(hexOfBytes).with(total)},
		{"hex", "STRING -> STRING", "The same, of its UTF-8", rows(hexOfBytes).with(total)},
		{"unhex", "STRING -> BINARY", "The bytes that hexadecimal digits stand for, or null", converting(appendFromHex).with(expr.Lenient)},
		{"base64", "BINARY -> STRING", "In Base64, with a line break after every 76 characters", converting(toBase64).with(total)},
		{"unbase64", "STRING -> BINARY", "From Base64, passing over other characters", converting(fromBase64)},
		{"encode", "STRING, STRING -> BINARY", "In a character set: US-ASCII, ISO-8859-1, UTF-8, UTF-16, UTF-16BE, UTF-16LE or UTF-32", bound(compiling(1, charsetOf, encode))},
		{"decode", "BINARY, STRING -> STRING", "From a character set", bound(compiling(1, charsetOf, decode))},
		{"is_valid_utf8", "STRING -> BOOLEAN", "Whether its bytes are UTF-8", measuring(func(s []byte) int { return int(bit(utf8.Valid(s))) })},
		{"validate_utf8", "STRING -> STRING", "The same text, or an error if it is not UTF-8", converting(validUTF8)},
		{"try_validate_utf8", "STRING -> STRING", "The same text, or null", converting(validUTF8).with(expr.Lenient)},
		{"make_valid_utf8", "STRING -> STRING", "With U+FFFD for what is not UTF-8", converting(mendUTF8).with(total)},
		{"url_encode", "STRING -> STRING", "Escaped as in a form: a space is `+`", converting(urlEncode).with(total)},
		{"url_decode", "STRING -> STRING", "The reverse", converting(urlDecode)},
		{"try_url_decode", "STRING -> STRING", "As `url_decode`, but null where that fails", converting(urlDecode).with(expr.Lenient)},
		{"parse_url", "STRING, STRING, [STRING] -> STRING", "A URL's PROTOCOL, AUTHORITY, USERINFO, HOST, FILE, PATH, QUERY or REF, or one parameter of its QUERY; null if it has none", rows(parseURL)},
		{"try_parse_url", "STRING, STRING, [STRING] -> STRING", "As `parse_url`, but null for what is no URL", rows(parseURL).with(expr.Lenient)},
		{"aes_encrypt", "BINARY, BINARY, [STRING], [STRING], [BINARY], [BINARY] -> BINARY", "Encrypted with a key of 16, 24 or 32 bytes. Then come the mode (GCM, the default, CBC or ECB), the padding, the initialisation vector, and GCM's associated data", rows(aesEncrypt).with(expr.Volatile | expr.Random)},
		{"aes_decrypt", "BINARY, BINARY, [STRING], [STRING], [BINARY] -> BINARY", "The reverse, given the key, the mode, the padding and the associated data", rows(aesDecrypt)},
		{"try_aes_decrypt", "BINARY, BINARY, [STRING], [STRING], [BINARY] -> BINARY", "As `aes_decrypt`, but null where that fails", rows(aesDecrypt).with(expr.Lenient)},
	}
}

// converting makes a function of one text from one that appends its result.
func converting(convert func(dst, s []byte) ([]byte, error)) impl {
	return rows(func(f *expr.Frame, row int) error {
		data, err := convert(f.Out.Data, f.Args[0].Bytes(row))
		if err != nil {
			return err
		}
		return putData(f, data)
	})
}

func hexOfBytes(f *expr.Frame, row int) error {
	s := f.Args[0].Bytes(row)
	if err := f.Room(row, hex.EncodedLen(len(s))); err != nil {
		return err
	}
	return putUpper(f, hex.AppendEncode(f.Out.Data, s))
}

func hexOfInt(f *expr.Frame, row int) error {
	return putUpper(f, strconv.AppendUint(f.Out.Data, uint64(f.Args[0].Ints[row]), 16))
}

func toBase64(dst, s []byte) ([]byte, error) {
	const bytesInLine = 57
	for ; len(s) > bytesInLine; s = s[bytesInLine:] {
		dst = append(base64.StdEncoding.AppendEncode(dst, s[:bytesInLine]), "\r\n"...)
	}
	return base64.StdEncoding.AppendEncode(dst, s), nil
}

func fromBase64(dst, s []byte) ([]byte, error) {
	if data, err := base64.StdEncoding.AppendDecode(dst, s); err == nil {
		return data, nil
	}
	s = slices.DeleteFunc(slices.Clone(s), func(c byte) bool { return digitValue(c) == 36 && c != '+' && c != '/' && c != '=' })
	data, err := appendFromBase64(dst, s)
	if err != nil {
		return nil, errors.New("the text is not Base64")
	}
	return data, nil
}

// A charset with a nil Encoding is UTF-8, or a subset of it.
type charset struct {
	name string
	encoding.Encoding
}

var charsets = []charset{
	{"US-ASCII", nil}, {"UTF-8", nil}, {"ISO-8859-1", charmap.ISO8859_1},
	{"UTF-16", unicode.UTF16(unicode.BigEndian, unicode.UseBOM)},
	{"UTF-16BE", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
	{"UTF-16LE", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
	{"UTF-32", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
}

func charsetOf(name string) (charset, error) {
	var names []string
	for _, c := range charsets {
		names = append(names, c.name)
		if strings.EqualFold(name, c.name) {
			return c, nil
		}
	}
	return charset{}, fmt.Errorf("the character set %q is not one of %s", name, strings.Join(names, ", "))
}

func (c charset) put(f *expr.Frame, s []byte, valid bool) error {
	if !valid || c.name == "US-ASCII" && utf8.RuneCount(s) != len(s) {
		return fmt.Errorf("the text has a character that is not valid in %s", c.name)
	}
	return putBytes(f, s)
}

func encode(c charset, f *expr.Frame, row int) error {
	s := f.Args[0].Bytes(row)
	if c.Encoding == nil || len(s) == 0 {
		return c.put(f, s, true)
	}
	s, err := c.NewEncoder().Bytes(s)
	return c.put(f, s, err == nil)
}

func decode(c charset, f *expr.Frame, row int) error {
	s := f.Args[0].Bytes(row)
	if c.Encoding == nil {
		return c.put(f, s, utf8.Valid(s))
	}
	decoded, err := c.NewDecoder().Bytes(s)
	// A decoder gives U+FFFD for what is not valid, so the input must have spelt that itself.
	spelt := bytes.Count(s, []byte{0xff, 0xfd}) + bytes.Count(s, []byte{0xfd, 0xff})
	return c.put(f, decoded, err == nil && bytes.Count(decoded, []byte("\ufffd")) <= spelt)
}

var errNotUTF8 = errors.New("the text is not UTF-8")

func validUTF8(dst, s []byte) ([]byte, error) {
	if !utf8.Valid(s) {
		return nil, errNotUTF8
	}
	return append(dst, s...), nil
}

func mendUTF8(dst, s []byte) (_ []byte, err error) {
	if !utf8.Valid(s) {
		s, err = unicode.UTF8.NewDecoder().Bytes(s)
	}
	return append(dst, s...), err
}
