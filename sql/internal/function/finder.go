package function

import (
	"bytes"
	"iter"
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// finder is a regular expression, with a literal text that every match has near its start, if there is one. It searches
// for that text first. Package regexp does so only for a literal at the very start of a pattern.
type finder struct {
	*regexp.Regexp
	shortcut *shortcut // which may be nil

	text  []byte
	reach int // the most bytes of a match before that text

	plain bool // the pattern is that text and nothing else
	// afterOne matches one character and then the pattern. It is nil if no match can be empty.
	afterOne *regexp.Regexp
}

func compileFinder(pattern string) (finder, error) {
	pattern, err := fromJava(pattern)
	if err != nil {
		return finder{}, err
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return finder{}, err
	}
	s := finder{Regexp: re}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return s, err
	}
	s.shortcut = newShortcut(parsed)
	parts := []*syntax.Regexp{parsed}
	if parsed.Op == syntax.OpConcat {
		parts = parsed.Sub
	}
	for _, part := range parts {
		if part.Op == syntax.OpLiteral && part.Flags&syntax.FoldCase == 0 {
			if text := []byte(string(part.Rune)); !bytes.ContainsRune(text, utf8.RuneError) { // which matches any bad byte too
				s.text, s.plain = text, len(parts) == 1
			}
			break
		}
		runes, bounded := longest(part)
		s.reach += runes * utf8.UTFMax
		if !bounded {
			break
		}
	}
	if mayBeEmpty(parsed) {
		s.afterOne, err = regexp.Compile(`\A(?s:.)(?:` + parsed.String() + `)`)
	}
	return s, err
}

func mayBeEmpty(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpLiteral, syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return false
	case syntax.OpAlternate:
		return slices.ContainsFunc(re.Sub, mayBeEmpty)
	case syntax.OpStar, syntax.OpQuest:
		return true
	}
	return re.Op == syntax.OpRepeat && re.Min == 0 || !slices.ContainsFunc(re.Sub, func(part *syntax.Regexp) bool { return !mayBeEmpty(part) })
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
		runes += n
		if !bounded {
			return 0, false
		}
	}
	return runes, true
}

// narrow returns a suffix of b that has the same matches, or false if b has none. It keeps one
// character more than a match can reach back to, so that ^ and \b see the same context.
func (s finder) narrow(b []byte) ([]byte, bool) {
	at := bytes.Index(b, s.text)
	return b[max(0, at-s.reach-utf8.UTFMax):], at >= 0
}

// groupRoom is enough for the bounds of the groups of most patterns.
type groupRoom [16]int

func (s finder) matches(b []byte) bool {
	b, may := s.narrow(b)
	if !may {
		return false
	}
	var room groupRoom
	quick := s.shortcut.search(b, room[:])
	return quick.find(0) || quick.gaveUp() && s.Match(b)
}

// first returns the bounds of the groups of the first match, perhaps in room, or nil.
func (s finder) first(b []byte, room *groupRoom) []int {
	quick := s.shortcut.search(b, room[:])
	switch {
	case quick.find(0):
		return quick.bounds
	case quick.gaveUp():
		return s.FindSubmatchIndex(b)
	}
	return nil
}

// all gives the bounds of the groups of each match. As in Java, and unlike in package regexp, an empty match may directly follow another.
func (s finder) all(b []byte) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		if !bytes.Contains(b, s.text) {
			return
		}
		quick, given := s.shortcut.search(b, nil), 0
		for from := 0; quick.find(from); given++ {
			from = max(quick.bounds[1], quick.bounds[0]+1)
			if !yield(quick.bounds) {
				return
			}
		}
		if !quick.gaveUp() {
			return
		}
		for match := range s.allSlowly(b) {
			given--
			if given < 0 && !yield(match) {
				return
			}
		}
	}
}

// allSlowly is all, without the shortcut.
func (s finder) allSlowly(b []byte) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		matches := s.FindAllSubmatchIndex(b, -1)
		for i, match := range matches {
			if !yield(match) {
				return
			}
			if s.afterOne == nil || match[0] == match[1] || i+1 < len(matches) && matches[i+1][0] == match[1] {
				continue
			}
			if empty := s.emptyAt(b, match[1]); empty != nil && !yield(empty) {
				return
			}
		}
	}
}

// emptyAt returns the empty match at a position where no longer match starts, or nil.
func (s finder) emptyAt(b []byte, at int) []int {
	_, size := utf8.DecodeLastRune(b[:at])
	match := s.afterOne.FindSubmatchIndex(b[at-size:])
	for i, bound := range match {
		if bound >= 0 {
			match[i] = at
		}
	}
	return match
}

// split gives the parts between matches: at most limit, if that is above zero. An empty pattern gives the characters.
func (s finder) split(b []byte, limit int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		done := 0
		cut := func(from, to int) bool {
			limit--
			part := b[done:from]
			done = to
			return yield(part)
		}
		if s.plain {
			for at := bytes.Index(b, s.text); at >= 0 && limit != 1; at = bytes.Index(b[done:], s.text) {
				if !cut(done+at, done+at+len(s.text)) {
					return
				}
			}
		} else {
			for match := range s.all(b) {
				if limit != 1 && match[1] > 0 && (match[0] < len(b) || s.String() != "") && !cut(match[0], match[1]) {
					return
				}
			}
		}
		yield(b[done:])
	}
}
