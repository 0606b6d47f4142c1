package function

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/streamd/streamd/sql/internal/expr"
)

type matcher = func([]byte) bool

func matches(match matcher, f *expr.Frame, i int) error {
	return putInt(f, bit(match(f.Args[0].Bytes(i))))
}

// totalIfConstant marks a call that can fail only on a bad pattern, which would have failed by now.
func totalIfConstant(c *expr.Call) {
	if _, err := constant(c, 1); err == nil {
		c.Traits |= expr.Total
	}
}

func like(anyCase bool) impl {
	return bound(func(c *expr.Call) error {
		escape := '\\'
		if len(c.Args) > 2 {
			l, err := constant(c, 2)
			if err != nil || utf8.RuneCount(l.Value.Bytes(0)) != 1 {
				return errors.New("ESCAPE takes one character")
			}
			escape, _ = utf8.DecodeRune(l.Value.Bytes(0))
		}
		totalIfConstant(c)
		return compiling(1, func(pattern string) (matcher, error) { return compileLike(pattern, escape, anyCase) }, matches)(c)
	})
}

func compileLike(pattern string, escape rune, anyCase bool) (matcher, error) {
	if !anyCase && !strings.ContainsAny(pattern, "_"+string(escape)) {
		return inOrder(bytes.Split([]byte(pattern), []byte("%"))), nil
	}
	var translated strings.Builder
	if anyCase {
		translated.WriteString("(?i)")
	}
	translated.WriteString("(?s)^")
	escaped, misplaced := false, false
	for _, r := range pattern {
		switch {
		case escaped:
			misplaced, escaped = misplaced || r != '%' && r != '_' && r != escape, false
			translated.WriteString(regexp.QuoteMeta(string(r)))
		case r == escape:
			escaped = true
		case r == '%':
			translated.WriteString(".*")
		case r == '_':
			translated.WriteString(".")
		default:
			translated.WriteString(regexp.QuoteMeta(string(r)))
		}
	}
	if escaped || misplaced {
		return nil, fmt.Errorf("in the pattern %q, %c may come only before %%, _ or itself", pattern, escape)
	}
	return compileMatcher(translated.String() + "$")
}

// inOrder matches text that starts with the first part, ends with the last, and has the rest between.
func inOrder(parts [][]byte) matcher {
	last := len(parts) - 1
	if last == 0 {
		return func(s []byte) bool { return bytes.Equal(s, parts[0]) }
	}
	return func(s []byte) bool {
		s, ok := bytes.CutPrefix(s, parts[0])
		for i := 1; ok && i < last; i++ {
			_, s, ok = bytes.Cut(s, parts[i])
		}
		return ok && bytes.HasSuffix(s, parts[last])
	}
}

func compileMatcher(pattern string) (matcher, error) {
	s, err := compileFinder(pattern)
	return s.matches, err
}

func bindRlike(c *expr.Call) error {
	totalIfConstant(c)
	return compiling(1, compileMatcher, matches)(c)
}

func checkGroup(re *regexp.Regexp, group int64) error {
	if group < 0 || group > int64(re.NumSubexp()) {
		return fmt.Errorf("the pattern has no group %d", group)
	}
	return nil
}

func appendGroup(dst, s []byte, match []int, group int64) []byte {
	if match == nil || match[2*group] < 0 {
		return dst
	}
	return append(dst, s[match[2*group]:match[2*group+1]]...)
}

func regexpExtract(re finder, f *expr.Frame, i int) error {
	s, may := re.narrow(f.Args[0].Bytes(i))
	if !may {
		return putData(f, f.Out.Data)
	}
	match, group := re.FindSubmatchIndex(s), f.Args[2].Ints[i]
	if err := checkGroup(re.Regexp, group); err != nil && match != nil {
		return err
	}
	return putData(f, appendGroup(f.Out.Data, s, match, group))
}

// regexpReplace reads the replacement as Java does: $1 is a group, and \ escapes.
func regexpReplace(re *regexp.Regexp, f *expr.Frame, i int) error {
	s, data, done := f.Args[0].Bytes(i), f.Out.Data, 0
	for _, match := range re.FindAllSubmatchIndex(s, -1) {
		data, done = append(data, s[done:match[0]]...), match[1]
		for with := f.Args[2].Bytes(i); len(with) > 0 && len(data) <= expr.MaxColumnBytes; with = with[1:] {
			switch {
			case with[0] == '\\' && len(with) > 1:
				with = with[1:]
				data = append(data, with[0])
			case with[0] == '$' && len(with) > 1 && with[1]-'0' <= 9:
				group := int64(with[1] - '0')
				for with = with[1:]; len(with) > 1 && with[1]-'0' <= 9 && checkGroup(re, group*10+int64(with[1]-'0')) == nil; with = with[1:] {
					group = group*10 + int64(with[1]-'0')
				}
				if err := checkGroup(re, group); err != nil {
					return err
				}
				data = appendGroup(data, s, match, group)
			default:
				data = append(data, with[0])
			}
		}
	}
	return putData(f, append(data, s[done:]...))
}

func split(re *regexp.Regexp, f *expr.Frame, i int) error {
	s, limit, parts := f.Args[0].Bytes(i), int(intArg(f, 2, i, -1)), f.Out.Children[0]
	if limit <= 0 {
		limit = len(s) + 1
	}
	if plain, complete := re.LiteralPrefix(); complete && re.String() == regexp.QuoteMeta(plain) && plain != "" {
		for separator := []byte(plain); limit > 1 && bytes.Contains(s, separator); limit-- {
			var part []byte
			part, s, _ = bytes.Cut(s, separator)
			parts.AppendBytes(part)
		}
		parts.AppendBytes(s)
	} else if len(s) == 0 {
		parts.AppendBytes(nil)
	} else {
		for _, part := range re.Split(string(s), limit) {
			parts.AppendBytes([]byte(part))
		}
	}
	f.Out.EndList()
	return nil
}
