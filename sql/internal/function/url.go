package function

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/streamd/streamd/sql/internal/expr"
)

// This file does not use net/url, which escapes other characters than Java does, and normalises the parts of a URL.

func urlEncode(dst, s []byte) ([]byte, error) {
	const digits = "0123456789ABCDEF"
	for _, c := range s {
		switch {
		case digitValue(c) < 36 || strings.IndexByte(".-*_", c) >= 0:
			dst = append(dst, c)
		case c == ' ':
			dst = append(dst, '+')
		default:
			dst = append(dst, '%', digits[c>>4], digits[c&15])
		}
	}
	return dst, nil
}

var errBadEscape = errors.New("a % must be followed by two hexadecimal digits")

func startsWithEscape(s []byte) bool {
	return len(s) >= 3 && s[0] == '%' && digitValue(s[1]) < 16 && digitValue(s[2]) < 16
}

func urlDecode(dst, s []byte) ([]byte, error) {
	start := len(dst)
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case startsWithEscape(s[i:]):
			dst, _ = hex.AppendDecode(dst, s[i+1:i+3])
			i += 2
		case c == '%':
			return nil, errBadEscape
		case c == '+':
			dst = append(dst, ' ')
		default:
			dst = append(dst, c)
		}
	}
	return mendUTF8(dst[:start], dst[start:])
}

// urlParts are nil where a URL has none.
type urlParts struct{ protocol, authority, file, path, query, ref []byte }

// cutAt returns what is before the first separator, and what is after it or else nil.
func cutAt(s []byte, separator byte) (before, after []byte) {
	before, after, _ = bytes.Cut(s, []byte{separator})
	return before, after
}

func splitURL(s []byte) (u urlParts, err error) {
	for i, c := range s {
		if c <= ' ' || c == 0x7f || strings.IndexByte("\"<>\\^`{|}", c) >= 0 || c == '%' && !startsWithEscape(s[i:]) {
			return u, fmt.Errorf("a URL cannot have this %q; try_parse_url gives null instead", c)
		}
	}
	s, u.ref = cutAt(s[:len(s):len(s)], '#')
	if at := bytes.IndexAny(s, ":/?"); at >= 0 && s[at] == ':' {
		u.protocol, s = s[:at], s[at+1:]
		if at == 0 || len(s) == 0 || digitValue(u.protocol[0])-10 >= 26 || bytes.ContainsAny(u.protocol, "_~!$&'()*,;=@%[]") {
			return u, errNoURL
		}
		if s[0] != '/' { // as in mailto:a@b
			return u, nil
		}
	}
	if rest, ok := bytes.CutPrefix(s, []byte("//")); ok {
		end := bytes.IndexAny(rest, "/?")
		if end < 0 {
			end = len(rest)
		}
		s = rest[end:]
		if end > 0 {
			u.authority = rest[:end]
		} else if len(s) == 0 && u.ref == nil {
			return u, errNoURL
		}
	}
	u.file = s
	u.path, u.query = cutAt(s, '?')
	if bytes.ContainsAny(u.path, "[]") || bytes.IndexByte(u.ref, '#') >= 0 {
		return u, errNoURL
	}
	return u, nil
}

var errNoURL = errors.New("the text is not a URL; try_parse_url gives null instead")

// server returns nil for both unless the authority is [user@]host[:port], with a valid name or address for the host.
func (u urlParts) server() (user, host []byte) {
	user, host = cutAt(u.authority, '@')
	if host == nil {
		user, host = nil, user
	}
	if at := bytes.LastIndexByte(host, ':'); at >= 0 && len(bytes.Trim(host[at+1:], "0123456789")) == 0 {
		host = host[:at]
	}
	if len(host) > 2 && host[0] == '[' && host[len(host)-1] == ']' {
		return user, host
	}
	for label := range bytes.SplitSeq(bytes.TrimSuffix(host, []byte(".")), []byte(".")) {
		foreign := bytes.ContainsFunc(label, func(r rune) bool { return r > 'z' || digitValue(byte(r)) == 36 && r != '-' })
		if foreign || len(label) == 0 || label[0] == '-' || label[len(label)-1] == '-' {
			return nil, nil
		}
	}
	// Only an address can end in a label that starts with a digit.
	if dot := bytes.LastIndexByte(host, '.'); dot >= 0 && dot+1 < len(host) && digitValue(host[dot+1]) < 10 {
		if _, err := netip.ParseAddr(string(host)); err != nil {
			return nil, nil
		}
	}
	return user, host
}

func (u urlParts) parameter(name []byte) []byte {
	for pair := range bytes.SplitSeq(u.query, []byte("&")) {
		if key, value := cutAt(pair, '='); value != nil && bytes.Equal(key, name) {
			return value
		}
	}
	return nil
}

func parseURL(f *expr.Frame, row int) error {
	s, name := f.Args[0].Bytes(row), f.Args[1].Bytes(row)
	if len(f.Args) > 2 && string(name) != "QUERY" {
		return putNull(f)
	}
	if s == nil {
		s = []byte{}
	}
	u, err := splitURL(s)
	if err != nil {
		return err
	}
	var part []byte
	switch string(name) {
	case "PROTOCOL":
		part = u.protocol
	case "AUTHORITY":
		part = u.authority
	case "USERINFO":
		part, _ = u.server()
	case "HOST":
		_, part = u.server()
	case "FILE":
		part = u.file
	case "PATH":
		part = u.path
	case "REF":
		part = u.ref
	case "QUERY":
		part = u.query
		if len(f.Args) > 2 {
			part = u.parameter(f.Args[2].Bytes(row))
		}
	}
	if part == nil {
		return putNull(f)
	}
	return putBytes(f, part)
}
