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

// totalIfConstant marks a call as unable to fail if its pattern is a constant. Only a bad
// pattern can fail, and a constant one has already been compiled.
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
