package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/windows"
)

// missedInput describes the input that was read before an edit added an operator.
type missedInput struct {
	any bool
	// known says that all of the missed input has event times before whole.
	known bool
	whole int64
}

func (op *operator) missed(c *ledger.Checkpoint) missedInput {
	m := missedInput{known: true, whole: windows.Beginning}
	for _, r := range op.input.clocks {
		if _, read := c.Positions[r.source.name]; !read || c.Batch == 0 {
			continue
		}
		greatest := windows.Beginning
		if r.eventTime != nil && !r.byClock {
			greatest = c.Clocks[r.clock()].Greatest()
		}
		m.any, m.known, m.whole = true, m.known && greatest != windows.Beginning, max(m.whole, greatest+1)
	}
	return m
}

// skipsUntil returns the event time before which a new operator writes no windows, since they would be partial. An operator
// that replaces another for the same sink skips nothing, since the user has accepted that edit.
func (p *Pipeline) skipsUntil(op *operator, c *ledger.Checkpoint) (whole int64, skips bool) {
	sinks := p.places()[op.id].Sinks
	for _, id := range p.goneStates(c) {
		if sets.Overlap(c.Places[id].Sinks, sinks) {
			return 0, false
		}
	}
	m := op.missed(c)
	return m.whole, op.SkipsPartial && m.any && m.known
}

// addition returns the effect of adding an operator that has no stored state.
func (p *Pipeline) addition(op *operator, c *ledger.Checkpoint) ledger.Effect {
	isNew := func(op *operator) bool {
		_, stored := c.State[op.id]
		return !stored
	}
	text := fmt.Sprintf("the state %q is new, and starts empty", op.name)
	if id := p.lookAlikeOf(op); id != "" {
		text += fmt.Sprintf(", though its sink has had rows from the state %q, which has the same sources, keys and windows", c.ShortName(id))
		return ledger.Effect{Text: text, Risky: true}
	}
	whole, skips := p.skipsUntil(op, c)
	if skips {
		text += fmt.Sprintf("; it leaves out the windows that start before %s, since some of their input was read already", windows.Text(whole))
	}
	dependsOnHistory := op.Withholds || op.SkipsPartial || op.Retracts
	if dependsOnHistory && op.missed(c).any && (!skips || slices.ContainsFunc(op.input.operators, isNew)) {
		return ledger.Effect{Text: text + ", so its first rows may be wrong for lack of the input that was read before", Risky: true}
	}
	return ledger.Effect{Text: text}
}

// lookAlikeOf returns the id of a stored state that has a new operator's descriptor and fed one of its outputs, or "".
// The two may have been one state before the edit.
func (p *Pipeline) lookAlikeOf(op *operator) string {
	for _, id := range slices.Sorted(maps.Keys(p.stored)) {
		if op.identity.Equal(p.stored[id].Descriptor) && op.identity.SharesOutput(p.stored[id].Identity) {
			return id
		}
	}
	return ""
}

// forgetStaleClocks removes a source's stored event times if the pipeline still reads the source but no longer by that event
// time. If a later edit brought the event time back, the old values would be taken for the latest.
func (r *recovery) forgetStaleClocks() {
	maps.DeleteFunc(r.progress.Clocks, func(name string, _ windows.Clock) bool {
		followed := slices.ContainsFunc(r.graph.readers, func(in *reader) bool { return in.eventTime != nil && in.clock() == name })
		return !followed && slices.ContainsFunc(r.sources.all, func(s *namedSource) bool { return strings.HasPrefix(name, s.name+" by ") })
	})
}
