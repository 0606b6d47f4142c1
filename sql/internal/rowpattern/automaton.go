// Package rowpattern finds the matches of MATCH_RECOGNIZE in the rows of one partition.
//
// A pattern becomes an [Automaton], with a position for each variable that is written in it. A [Matcher] sees each row
// once, and follows all partial matches side by side, in the order in which SQL prefers them. It keeps no rows: a partial
// match has only its position, and a summary of the values that conditions and measures take from its rows.
//
// Checkpoints hold positions and summaries, so the numbering of positions and the encoding of summaries must not change.
package rowpattern

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/sql/syntax"
)

// The limits of a pattern.
const (
	MaxVariables = 64
	MaxPositions = 1000 // once its quantifiers are written out, so that A{3} is A A A
)

// Automaton is a compiled pattern. Its variables are numbered in the order in which the pattern first names them.
type Automaton struct {
	Variables []string

	pattern   syntax.Pattern
	first     []int32 // the positions that may take a match's first row, the preferred one first
	positions []position
}

// A position takes one row, as its variable.
type position struct {
	variable int
	next     []int32 // the positions that may take the next row, the preferred one first
	final    bool    // a match may end here, if it cannot go on by any of next
}

// exit stands in a list of positions for leaving the pattern, or the part of it that is being compiled.
const exit = -1

// A fragment is a compiled part of a pattern. If the part can match zero rows, first contains exit.
type fragment struct {
	first []int32
	last  []int32 // the positions whose next has exit
}

func nothing() fragment { return fragment{first: []int32{exit}} }

// Compile fails with [syntax.Failf] if the pattern is too large, or can match no rows.
func Compile(pattern syntax.Pattern) *Automaton {
	a := &Automaton{pattern: pattern}
	whole := a.compile(pattern)
	if slices.Contains(whole.first, exit) {
		syntax.Failf(pattern.Position(), "this pattern can match no rows at all; make one of its parts required, as with + in place of *")
	}
	a.first = whole.first
	for _, at := range whole.last {
		p := &a.positions[at]
		p.next, p.final = p.next[:slices.Index(p.next, exit)], true // a match that ends here is preferred to the rest
	}
	return a
}

// Variable returns the number of a variable, or -1.
func (a *Automaton) Variable(name string) int {
	return slices.IndexFunc(a.Variables, func(known string) bool { return strings.EqualFold(known, name) })
}

func (a *Automaton) compile(pattern syntax.Pattern) (f fragment) {
	switch p := pattern.(type) {
	case *syntax.Variable:
		f = a.position(p)
	case *syntax.Sequence:
		f = nothing()
		for _, part := range p.Parts {
			f = a.sequence(f, a.compile(part))
		}
	case *syntax.Choice:
		for _, part := range p.Parts {
			choice := a.compile(part)
			f = fragment{merged(f.first, choice.first), append(f.last, choice.last...)}
		}
	case *syntax.Repeat:
		f = nothing()
		for range p.Least {
			f = a.sequence(f, a.compile(p.Of))
		}
		f = a.sequence(f, a.optionalRepeats(p))
	}
	return f
}

func (a *Automaton) position(v *syntax.Variable) fragment {
	if a.Variable(v.Name) < 0 {
		a.Variables = append(a.Variables, v.Name)
	}
	switch {
	case len(a.Variables) > MaxVariables:
		syntax.Failf(v.Pos, "a pattern has a limit of %d variables", MaxVariables)
	case len(a.positions) == MaxPositions:
		syntax.Failf(v.Pos, "with its quantifiers written out, the pattern is longer than the limit of %d variables; "+
			"use + or *, and a condition such as count(%s.*) <= 5000", MaxPositions, v.Name)
	}
	at := int32(len(a.positions))
	a.positions = append(a.positions, position{variable: a.Variable(v.Name), next: []int32{exit}})
	return fragment{first: []int32{at}, last: []int32{at}}
}

func (a *Automaton) sequence(left, right fragment) fragment {
	return fragment{spliced(left.first, right.first), a.continueWith(left, right)}
}

// continueWith makes right follow each row that can end left. It returns the positions that can end the two.
func (a *Automaton) continueWith(left, right fragment) (last []int32) {
	for _, at := range left.last {
		a.positions[at].next = spliced(a.positions[at].next, right.first)
	}
	if slices.Contains(right.first, exit) {
		return slices.Concat(left.last, right.last)
	}
	return right.last
}

// optionalRepeats compiles the repeats beyond a quantifier's minimum. As in Perl, a repeat that matches no rows ends the loop.
func (a *Automaton) optionalRepeats(r *syntax.Repeat) fragment {
	optional := func(body fragment) []int32 {
		if r.Reluctant {
			return merged([]int32{exit}, body.first)
		}
		return merged(body.first, []int32{exit})
	}
	if r.Most == syntax.Unbounded {
		body := a.compile(r.Of)
		loop := fragment{first: optional(body)}
		loop.last = a.continueWith(body, loop)
		return loop
	}
	rest := nothing()
	for range r.Most - r.Least {
		body := a.compile(r.Of)
		rest = fragment{optional(body), a.continueWith(body, rest)}
	}
	return rest
}

// spliced puts some positions in place of a list's exit, if it has one.
func spliced(list, with []int32) []int32 {
	at := slices.Index(list, exit)
	if at < 0 {
		return list
	}
	return merged(list[:at], with, list[at+1:])
}

// merged joins lists of positions, and keeps each at its most preferred place.
func merged(lists ...[]int32) (all []int32) {
	var seen [MaxPositions + 1]bool
	for _, list := range lists {
		for _, at := range list {
			if !seen[at-exit] {
				all, seen[at-exit] = append(all, at), true
			}
		}
	}
	return all
}

// Earliest returns how many rows of a match come before the first that a variable can take.
func (a *Automaton) Earliest(variable int) int {
	var seen []int32
	for rows, reached := 0, a.first; len(reached) > 0; rows++ {
		known := len(seen)
		for _, at := range reached {
			if a.positions[at].variable == variable {
				return rows
			}
		}
		for _, at := range reached {
			seen = merged(seen, a.positions[at].next)
		}
		reached = seen[known:]
	}
	return MaxPositions // it takes none, since a shorter match is always preferred
}

// AlwaysStartsWith reports whether a variable takes the first row of every match.
func (a *Automaton) AlwaysStartsWith(variable int) bool {
	return !slices.ContainsFunc(a.first, func(at int32) bool { return a.positions[at].variable != variable })
}

// DecidesAtOnce reports whether every match is certain as soon as its last row has come: no preferred
// partial match can then go on. Exclusive says that no row can meet the conditions of two variables.
func (a *Automaton) DecidesAtOnce(exclusive func(v, w int) bool) bool {
	var ending, continuing Set
	for _, p := range a.positions {
		if p.final {
			ending |= Only(p.variable)
		}
		if len(p.next) > 0 {
			continuing |= Only(p.variable)
		}
	}
	overlap := false
	for v := range a.Variables {
		for w := range a.Variables {
			overlap = overlap || ending.Has(v) && continuing.Has(w) && !exclusive(v, w)
		}
	}
	return !overlap || fixedLength(a.pattern) > 0
}

// fixedLength returns how many rows every match of a pattern has, or 0 if they differ.
func fixedLength(pattern syntax.Pattern) (rows int) {
	switch p := pattern.(type) {
	case *syntax.Variable:
		rows = 1
	case *syntax.Sequence:
		for _, part := range p.Parts {
			length := fixedLength(part)
			if length == 0 {
				return 0
			}
			rows += length
		}
	case *syntax.Choice:
		rows = fixedLength(p.Parts[0])
		if slices.ContainsFunc(p.Parts[1:], func(part syntax.Pattern) bool { return fixedLength(part) != rows }) {
			return 0
		}
	case *syntax.Repeat:
		if p.Least == p.Most {
			rows = p.Least * fixedLength(p.Of)
		}
	}
	return rows
}

// Format spells the pattern, with a name for each variable. Checkpoints hold a digest of it.
func (a *Automaton) Format(name func(variable int) string) string {
	var spell func(syntax.Pattern) string
	group := func(parts []syntax.Pattern, between string) string {
		texts := make([]string, len(parts))
		for i, part := range parts {
			texts[i] = spell(part)
		}
		return "(" + strings.Join(texts, between) + ")"
	}
	spell = func(pattern syntax.Pattern) string {
		switch p := pattern.(type) {
		case *syntax.Sequence:
			return group(p.Parts, " ")
		case *syntax.Choice:
			return group(p.Parts, " | ")
		case *syntax.Repeat:
			if _, nested := p.Of.(*syntax.Repeat); nested {
				return "(" + spell(p.Of) + ")" + quantifier(p)
			}
			return spell(p.Of) + quantifier(p)
		}
		return name(a.Variable(pattern.(*syntax.Variable).Name))
	}
	return spell(a.pattern)
}

func quantifier(r *syntax.Repeat) string {
	if r.Least == r.Most {
		return fmt.Sprintf("{%d}", r.Least)
	}
	text := fmt.Sprintf("{%d,%d}", r.Least, r.Most)
	if r.Most == syntax.Unbounded {
		text = fmt.Sprintf("{%d,}", r.Least)
	}
	if r.Reluctant {
		text += "?"
	}
	return text
}

// Set is some of a pattern's variables.
type Set uint64

// All has every variable.
const All = ^Set(0)

// Only returns the set of one variable.
func Only(variable int) Set { return 1 << variable }

// Has reports whether a variable is in the set.
func (s Set) Has(variable int) bool { return s>>(variable&63)&1 != 0 }
