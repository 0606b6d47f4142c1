package function

import (
	"bytes"
	"regexp"
	"regexp/syntax"
	"unicode/utf8"
)

// finder is a regular expression that knows some text which every match has near its start.
// Package regexp skips ahead only to text that is at the very start.
type finder struct {
	*regexp.Regexp
	text  []byte
	reach int // the most bytes of a match before that text
}

func compileFinder(pattern string) (finder, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return finder{}, err
	}
	s := finder{Regexp: re}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	for i := 0; err == nil && parsed.Op == syntax.OpConcat && i < len(parsed.Sub); i++ {
		part := parsed.Sub[i]
		if part.Op == syntax.OpLiteral && part.Flags&syntax.FoldCase == 0 {
			if text := []byte(string(part.Rune)); !bytes.ContainsRune(text, utf8.RuneError) { // which matches any bad byte too
				s.text = text
			}
			break
		}
		runes, bounded := longest(part)
		if s.reach += runes * utf8.UTFMax; !bounded {
			break
		}
	}
	return s, err
}

// longest returns the most characters that an expression matches.
func longest(re *syntax.Regexp) (runes int, bounded bool) {
	switch re.Op {
	case syntax.OpStar, syntax.OpPlus, syntax.OpRepeat:
		return 0, false
	case syntax.OpLiteral:
		return len(re.Rune), true
	case syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return 1, true
	}
	for _, part := range re.Sub {
		n, bounded := longest(part)
		if runes += n; !bounded {
			return 0, false
		}
	}
	return runes, true
}

// narrow returns an end of b that has the same matches, or false if there are none. It keeps a
// character more than a match can reach back to, so ^ and \b see what they would have seen.
func (s finder) narrow(b []byte) ([]byte, bool) {
	at := bytes.Index(b, s.text)
	return b[max(0, at-s.reach-utf8.UTFMax):], at >= 0
}

func (s finder) matches(b []byte) bool {
	b, may := s.narrow(b)
	return may && s.Match(b)
}
