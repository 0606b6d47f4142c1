package engine

import (
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// steer adjusts the watermarks in a rebuild. No watermark passes an exact goal, and each advances to its goal once all input is
// read.
func (pl *planner) steer(waits []Wait, offers map[string]connector.Offer) {
	ended := pl.hasReadAll(offers)
	capped := map[*operator]int64{}
	for i, g := range pl.goals {
		op, w := pl.operators[i], &waits[i].Watermark
		if op.Closed == nil {
			continue
		}
		g.Watermark = windows.Add(g.Watermark, op.Behind) // a goal is a mark, which has been held back already
		switch {
		case g.Exact && (ended || *w > g.Watermark):
			*w = g.Watermark
		case ended && pl.goalsFollowClock:
			*w = max(*w, g.Watermark)
		case ended:
			*w = max(*w, min(g.Watermark, pl.furthest(op)))
		}
		for _, earlier := range op.input.holders {
			if most, isCapped := capped[earlier]; isCapped && !g.Exact {
				*w = min(*w, windows.Add(most, -earlier.Lag))
				capped[op] = *w
			}
		}
		if g.Exact {
			capped[op] = g.Watermark
		}
	}
}

func (pl *planner) hasReadAll(offers map[string]connector.Offer) bool {
	ended := len(pl.backlog) == 0
	for _, offer := range offers {
		ended = ended && len(offer.Splits) == 0
	}
	return ended
}

// steerJoin brings a join's second watermark to its exact goal too, once all input is read. The two may be closer in the stored marks
// than the join now keeps them, as in format 1, where they are equal. The join would then give some unmatched rows a second time.
func (pl *planner) steerJoin(i int, mark *operators.Mark, offers map[string]connector.Offer) {
	if i < len(pl.goals) && pl.goals[i].Exact && pl.operators[i].Kind == operators.KindJoin && pl.hasReadAll(offers) {
		mark.Expired = max(mark.Expired, min(pl.goals[i].Expired, mark.Closed))
	}
}

// furthest returns the watermark that an operator has once all of its input is quiet.
func (pl *planner) furthest(op *operator) int64 {
	furthest := windows.Beginning
	for _, c := range op.input.eventClocks() {
		furthest = max(furthest, windows.Add(pl.progress.Clock(c.clock()).Greatest(), -c.delay()))
	}
	return furthest
}
