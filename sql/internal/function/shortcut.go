package function

import (
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/streamd/streamd/internal/ascii"
)

// A shortcut matches a regular expression against ASCII text by plain backtracking, which is many times as fast as package regexp. An
// expression has a shortcut if it repeats only single characters, as most do that take URLs and log lines apart. The shortcut gives up
// on other text, or after too much work. Package regexp then takes over, which keeps the time linear.
type shortcut struct {
	start  *node
	first  byteSet // what a match may start with
	groups int     // with the whole match
}

type byteSet [256]bool

type node struct {
	kind        nodeKind
	next, other *node // other is the second choice of a fork
	set         *byteSet
	least, most int // of a run; most is negative if there is no limit
	lazy        bool
	bound       int            // which one a mark sets
	condition   syntax.EmptyOp // of an assertion
}

type nodeKind uint8

const (
	oneNode nodeKind = iota // a byte of the set
	runNode
	forkNode
	markNode
	assertionNode
	endNode
)

// mostNodes bounds the depth of a search's recursion.
const mostNodes = 500

// newShortcut returns nil if the expression has none.
func newShortcut(re *syntax.Regexp) *shortcut {
	c := &shortcutCompiler{}
	s := &shortcut{start: c.compile(re, &node{kind: endNode}), groups: re.MaxCap() + 1}
	if c.unsupported || c.nodes > mostNodes {
		return nil
	}
	s.addFirst(s.start, map[*node]bool{})
	return s
}

type shortcutCompiler struct {
	nodes       int
	unsupported bool
}

var assertions = map[syntax.Op]syntax.EmptyOp{
	syntax.OpBeginLine: syntax.EmptyBeginLine, syntax.OpEndLine: syntax.EmptyEndLine, syntax.OpBeginText: syntax.EmptyBeginText,
	syntax.OpEndText: syntax.EmptyEndText, syntax.OpWordBoundary: syntax.EmptyWordBoundary, syntax.OpNoWordBoundary: syntax.EmptyNoWordBoundary,
}

func (c *shortcutCompiler) add(n node) *node {
	c.nodes++
	return &n
}

// compile returns the node that matches re, and then goes on to next.
func (c *shortcutCompiler) compile(re *syntax.Regexp, next *node) *node {
	if set := setOf(re); set != nil {
		return c.add(node{kind: oneNode, set: set, next: next})
	}
	switch re.Op {
	case syntax.OpEmptyMatch:
	case syntax.OpLiteral:
		for _, r := range slices.Backward(re.Rune[:min(len(re.Rune), mostNodes+1)]) {
			next = c.compile(&syntax.Regexp{Op: re.Op, Flags: re.Flags, Rune: []rune{r}}, next)
		}
	case syntax.OpConcat:
		for _, part := range slices.Backward(re.Sub) {
			next = c.compile(part, next)
		}
	case syntax.OpAlternate:
		rest := c.compile(re.Sub[len(re.Sub)-1], next)
		for _, choice := range slices.Backward(re.Sub[:len(re.Sub)-1]) {
			rest = c.add(node{kind: forkNode, next: c.compile(choice, next), other: rest})
		}
		return rest
	case syntax.OpCapture:
		inside := c.compile(re.Sub[0], c.add(node{kind: markNode, bound: 2*re.Cap + 1, next: next}))
		return c.add(node{kind: markNode, bound: 2 * re.Cap, next: inside})
	case syntax.OpQuest:
		fork := node{kind: forkNode, next: c.compile(re.Sub[0], next), other: next}
		if re.Flags&syntax.NonGreedy != 0 {
			fork.next, fork.other = fork.other, fork.next
		}
		return c.add(fork)
	case syntax.OpStar, syntax.OpPlus, syntax.OpRepeat:
		return c.compileRun(re, next)
	default:
		c.unsupported = c.unsupported || assertions[re.Op] == 0
		return c.add(node{kind: assertionNode, condition: assertions[re.Op], next: next})
	}
	return next
}

func (c *shortcutCompiler) compileRun(re *syntax.Regexp, next *node) *node {
	run := node{kind: runNode, set: setOf(re.Sub[0]), least: re.Min, most: re.Max, lazy: re.Flags&syntax.NonGreedy != 0, next: next}
	switch re.Op {
	case syntax.OpStar:
		run.least, run.most = 0, -1
	case syntax.OpPlus:
		run.least, run.most = 1, -1
	}
	c.unsupported = c.unsupported || run.set == nil
	return c.add(run)
}

// setOf returns the ASCII characters that an expression of one character matches, or nil for any other expression.
func setOf(re *syntax.Regexp) *byteSet {
	var has func(r rune) bool
	switch {
	case re.Op == syntax.OpAnyChar, re.Op == syntax.OpAnyCharNotNL:
		has = func(r rune) bool { return r != '\n' || re.Op == syntax.OpAnyChar }
	case re.Op == syntax.OpCharClass:
		has = func(r rune) bool {
			at, isBound := slices.BinarySearch(re.Rune, r) // among the first and last of each range
			return isBound || at%2 == 1
		}
	case re.Op == syntax.OpLiteral && len(re.Rune) == 1:
		has = func(r rune) bool {
			other := unicode.SimpleFold(r)
			return r == re.Rune[0] || re.Flags&syntax.FoldCase != 0 && (other == re.Rune[0] || unicode.SimpleFold(other) == re.Rune[0])
		}
	default:
		return nil
	}
	set := new(byteSet)
	for r := range rune(utf8.RuneSelf) {
		set[r] = has(r)
	}
	return set
}

// addFirst adds to s.first the bytes that a match can start with, given that it reaches n without having consumed any.
func (s *shortcut) addFirst(n *node, seen map[*node]bool) {
	if n == nil || seen[n] {
		return
	}
	seen[n] = true
	for b := range s.first {
		s.first[b] = s.first[b] || n.kind == endNode || n.set != nil && n.set[b]
	}
	if n.kind != oneNode && n.least == 0 {
		s.addFirst(n.next, seen)
		s.addFirst(n.other, seen)
	}
}

// A backtracker does the work of a shortcut on one text.
type backtracker struct {
	*shortcut
	text   []byte
	bounds []int // of the groups of the last match
	budget int   // negative once it has given up
}

// search returns a backtracker for a text. If s is nil or the text is not ASCII, the backtracker has
// already given up. It keeps the bounds in room, if that is large enough.
func (s *shortcut) search(text []byte, room []int) backtracker {
	if s == nil || !ascii.Valid(text) {
		return backtracker{budget: -1}
	}
	return backtracker{s, text, slices.Grow(room[:0], 2*s.groups)[:2*s.groups], 256 + 16*len(text)}
}

func (s *backtracker) gaveUp() bool { return s.budget < 0 }

// find reports whether there is a match from a position on. It is false too if the search gives up.
func (s *backtracker) find(from int) bool {
	for i := range s.bounds {
		s.bounds[i] = -1
	}
	for at := from; at <= len(s.text) && !s.gaveUp(); at++ {
		for at < len(s.text) && !s.first[s.text[at]] {
			at++
		}
		if s.matches(s.start, at) {
			s.bounds[0] = at
			return !s.gaveUp() // or a better match may have been missed
		}
		if s.start.condition == syntax.EmptyBeginText {
			break
		}
	}
	return false
}

// matches reports whether the text from a position on matches from a node on. If not, the bounds stay as they were.
func (s *backtracker) matches(n *node, at int) bool {
	for ; s.budget >= 0; n = n.next {
		s.budget--
		switch n.kind {
		case oneNode:
			if at == len(s.text) || !n.set[s.text[at]] {
				return false
			}
			at++
		case runNode:
			return s.matchesRun(n, at)
		case forkNode:
			return s.matches(n.next, at) || s.matches(n.other, at)
		case markNode:
			before := s.bounds[n.bound]
			s.bounds[n.bound] = at
			if s.matches(n.next, at) {
				return true
			}
			s.bounds[n.bound] = before
			return false
		case assertionNode:
			if syntax.EmptyOpContext(s.runeAt(at-1), s.runeAt(at))&n.condition == 0 {
				return false
			}
		case endNode:
			s.bounds[1] = at
			return true
		}
	}
	return false
}

func (s *backtracker) runeAt(at int) rune {
	if at < 0 || at == len(s.text) {
		return -1
	}
	return rune(s.text[at])
}

func (s *backtracker) matchesRun(n *node, at int) bool {
	rest, length := s.text[at:], 0
	if n.most >= 0 {
		rest = rest[:min(len(rest), n.most)]
	}
	for length < len(rest) && n.set[rest[length]] {
		length++
	}
	s.budget -= length / 4
	for i := 0; i <= length-n.least && !s.gaveUp(); i++ {
		taken := length - i
		if n.lazy {
			taken = n.least + i
		}
		if s.matches(n.next, at+taken) {
			return true
		}
	}
	return false
}
