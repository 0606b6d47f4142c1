package state

import "math"

// A span is the buckets from first to last, both included.
type span struct{ first, last int64 }

var everyBucket = span{math.MinInt64, Forever}

func (s span) has(bucket int64) bool { return s.first <= bucket && bucket <= s.last }

// spans are in order and do not overlap. They are never changed in place.
type spans []span

func (all spans) has(bucket int64) bool {
	for _, s := range all {
		if s.has(bucket) {
			return true
		}
	}
	return false
}

// with returns the buckets that are in all, or in any of the others.
func (all spans) with(others ...span) spans {
	for _, added := range others {
		var before, after spans
		for _, s := range all {
			switch {
			case s.last < added.first:
				before = append(before, s)
			case s.first > added.last:
				after = append(after, s)
			default:
				added = span{min(s.first, added.first), max(s.last, added.last)}
			}
		}
		all = append(append(before, added), after...)
	}
	return all
}

// within returns the buckets of all that are in bounds and not in holes.
func (all spans) within(bounds span, holes spans) (left spans) {
	for _, s := range all {
		s = span{max(s.first, bounds.first), min(s.last, bounds.last)}
		covered := s.first > s.last
		for i := 0; i < len(holes) && !covered; i++ {
			hole := holes[i]
			if hole.last < s.first || hole.first > s.last {
				continue
			}
			if hole.first > s.first {
				left = append(left, span{s.first, hole.first - 1})
			}
			covered, s.first = hole.last >= s.last, hole.last+1
		}
		if !covered {
			left = append(left, s)
		}
	}
	return left
}
