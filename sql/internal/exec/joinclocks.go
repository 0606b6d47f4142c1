package exec

import (
	"maps"
	"time"
)

// joinedSide is what a join does to the times of one of its sides.
type joinedSide struct {
	own, other clock         // the two times that the condition bounds
	lead       time.Duration // how much earlier than the other time its own may be
	closed     bool          // the pairs of one closed window all come in one batch
}

// clocksAfter adds to into the clocks of a side that are still valid after the join.
//
// The join's watermark, which later operators get too, is that of the side which is less far behind. Beyond that, a row is
// output when it arrives, or when its last possible match does.
func (s joinedSide) clocksAfter(before, into clocks) clocks {
	common := min(s.own.behind, s.other.behind)
	behind := max(s.own.behind, s.other.behind+s.lead) - common
	// The clocks of one event time keep their distances, such as that from a window's start to its end, since a later operator
	// may hold rows back by any of them.
	least := s.own.behind
	for _, c := range before {
		if c.of == s.own.of {
			least = min(least, c.behind)
		}
	}
	rebased := clocks{}
	for column, c := range before {
		lead, bounded := c.leads[s.own.of]
		switch {
		case c.of == s.own.of:
			c.behind, lead = behind+c.behind-least, 0
		case bounded: // a row whose bounded time is null is output as it arrives
			c.behind, c.closed, c.indirect = max(0, c.behind-common, behind+lead), false, true
		default:
			continue
		}
		if s.own.isPlain() && s.other.isPlain() {
			c.leads = maps.Collect(maps.All(c.leads))
			c.leads[s.other.of] = lead + s.lead
		}
		if c.of == s.own.of {
			rebased[column] = c
		} else {
			into[column] = c
		}
	}
	return rebased.heldBy(s.own, s.closed, into)
}
