package engine

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/stream/internal/rebuild"
	"github.com/streamd/streamd/stream/ledger"
)

// Caution adds a risk of the edit that only the program's declaration can detect. The user must accept it.
func (p *Pipeline) Caution(text string) { p.cautions = append(p.cautions, text) }

// Warn adds a remark on the program, which check prints and each run logs as it starts.
func (p *Pipeline) Warn(text string) { p.warnings.Add(false, "%s", text) }

// compare lists the effects of running the pipeline on a checkpoint.
func (p *Pipeline) compare(c *ledger.Checkpoint) (all ledger.Effects) {
	all = p.refills(c)
	if c.Batch == 0 {
		return all
	}
	// If one source goes and another comes, it has probably been renamed.
	gone, added := sets.Without(c.Sources, p.sourceNames()), sets.Without(p.sourceNames(), c.Sources)
	for ; len(gone) > 0 && len(added) > 0; gone, added = gone[1:], added[1:] {
		all.Add(true, "the source %q has become %q, which has a position of its own", gone[0], added[0])
	}
	for _, name := range gone {
		all.Add(false, "the source %q is gone, and keeps its position", name)
	}
	for _, name := range added {
		all.Add(false, "the source %q is new, and has a position of its own", name)
	}
	all.AddAbandoned(p.abandonedSubscriptions(c))
	all = append(all, rebuild.RewindEffects(p.outline, c)...)

	if p.functionsChanged(c) {
		all.Add(true, "%s", p.changedFunctionsRisk())
	}

	dropped := p.goneStates(c)
	for _, op := range p.operators {
		stored, ok := c.State[op.id]
		gone, added := sets.Without(stored.Layout, op.Layout), sets.Without(op.Layout, stored.Layout)
		lookAlike := lostLookAlike(stored.Layout, op.Layout)
		switch {
		case !ok && op.MirrorsSink:
			sink := p.places()[op.id].Sinks[0]
			if _, stays := c.Sinks[sink]; stays && c.Build != p.program.version {
				all.Add(true, "the sink %q keeps the rows that were written before and are not in the complete result; "+
					"empty it, and the next batch fills it", sink)
			}
		case op.replaces != "":
			successor := strconv.Quote(op.name)
			if op.name == c.ShortName(op.replaces) {
				successor = "a new state"
			}
			why := p.difference(p.stored[op.replaces].Identity, op.identity)
			all.Add(true, "the state %q has become %s, which starts empty: %s", c.ShortName(op.replaces), successor, why)
			dropped = sets.Without(dropped, []string{op.replaces})
		case !ok:
			all = append(all, p.addition(op, c))
		case slices.Equal(stored.Layout, op.Layout):
			all.Add(false, "the state %q is kept", op.name)
		case op.Convert == nil:
			all.Add(true, "the state %q %s, so it starts empty", op.name, p.layoutChange(stored.Layout, op.Layout))
		case lookAlike != "":
			all.Add(true, "the state %q had several of %s, and those that stay take the values of the first ones", op.name, p.shorten(lookAlike))
		case len(added) > 0:
			all.Add(true, "the state %q has no history for %s, which starts empty; %s", op.name, p.listed(added), p.rest(stored.Layout, gone))
		default:
			all.Add(false, "the state %q is kept; %s", op.name, p.rest(stored.Layout, gone))
		}
	}
	for _, id := range dropped {
		text := fmt.Sprintf("the state %q is no longer used, and is dropped for good", c.ShortName(id))
		if stored := c.Operators[id]; stored.GivenName() == "" && stored.Kind != "" {
			text += " (" + definition(p.shortened(stored.Descriptor)) + ")"
		}
		all.Add(true, "%s", text)
	}
	risks := p.rearranged(c)
	if c.Build != p.program.version { // a pass of a rebuild recalls another program's notes, and has not been edited
		risks = append(risks, p.cautions...)
	}
	for _, risk := range risks {
		all.Add(true, "%s", risk)
	}
	return all
}

// uses reports whether the pipeline has the operator with this id.
func (p *Pipeline) uses(id string) bool {
	return slices.ContainsFunc(p.operators, func(op *operator) bool { return op.id == id })
}

// queryStates returns the ids of the states in a checkpoint, sorted by name. It leaves out the states that only hold a sink's
// keys.
func queryStates(c *ledger.Checkpoint) []string {
	ids := slices.SortedFunc(maps.Keys(c.State), func(a, b string) int { return strings.Compare(c.ShortName(a), c.ShortName(b)) })
	return slices.DeleteFunc(ids, func(id string) bool { return c.Places[id].MirrorsSink })
}

// goneStates returns the ids of the stored states that the pipeline no longer uses.
func (p *Pipeline) goneStates(c *ledger.Checkpoint) []string {
	return slices.DeleteFunc(queryStates(c), p.uses)
}

func (p *Pipeline) places() map[string]ledger.Place {
	places := map[string]ledger.Place{}
	for _, op := range p.operators {
		place := ledger.Place{Sides: op.Sides, Timed: op.Closed != nil, MirrorsSink: op.MirrorsSink}
		for _, other := range p.operators {
			if slices.Contains(op.input.operators, other) {
				place.After = append(place.After, other.id)
			}
		}
		for _, o := range p.sinks() {
			if slices.Contains(o.operators, op) {
				place.Sinks = append(place.Sinks, o.name)
			}
		}
		places[op.id] = place
	}
	return places
}

// rearranged lists how an existing sink would get wrong rows, or lack some, because operators before it have been reordered,
// added or removed.
func (p *Pipeline) rearranged(c *ledger.Checkpoint) (risks []string) {
	now, sinks := p.places(), p.sinkSources()
	stays := func(names []string) string {
		for _, name := range names {
			_, was := c.Sinks[name]
			if _, is := sinks[name]; was && is {
				return name
			}
		}
		return ""
	}
	gone := p.goneStates(c)
	replaced := slices.ContainsFunc(p.operators, func(op *operator) bool {
		_, known := c.State[op.id]
		return !known && !op.MirrorsSink
	})
	for _, id := range gone {
		if sink := stays(c.Places[id].Sinks); sink != "" && c.Mark(id).Withheld && !replaced {
			risks = append(risks, fmt.Sprintf("the sink %q never gets what the state %q still holds for it", sink, c.ShortName(id)))
		}
	}
	for _, op := range p.operators {
		_, known := c.State[op.id]
		if sink := stays(now[op.id].Sinks); !known && sink != "" && op.Withholds && len(gone) == 0 {
			risks = append(risks, fmt.Sprintf("the first rows that the sink %q gets from the state %q lack the input that was read before", sink, op.name))
		}
		if op.Withholds && c.Places[op.id].Timed && !now[op.id].Timed {
			risks = append(risks, fmt.Sprintf("the state %q no longer has event times, so its timers never fire", op.name))
		}
		if left, right := op.Sides[0], op.Sides[1]; left != right && c.Places[op.id].Sides == [2]string{right, left} {
			risks = append(risks, fmt.Sprintf("the inputs of the state %q have changed sides, so the rows that it holds are paired with their own", op.name))
		}
		for _, earlier := range now[op.id].After {
			if slices.Contains(c.Places[earlier].After, op.id) {
				risks = append(risks, fmt.Sprintf("the states %q and %q have changed places, so a row that one holds may pass the other twice, or not at all",
					op.name, c.ShortName(earlier)))
			}
		}
	}
	return risks
}

// lostLookAlike returns a part that a layout has fewer times than before but at least once, or "". The layouts do not show
// which of the equal parts was removed.
func lostLookAlike(before, now []string) string {
	lost := map[string]int{}
	for _, part := range before {
		lost[part]++
	}
	for _, part := range now {
		lost[part]--
	}
	for _, part := range now {
		if lost[part] > 0 {
			return part
		}
	}
	return ""
}

func (p *Pipeline) rest(layout, gone []string) string {
	if len(gone) == 0 {
		return "it keeps " + p.listed(layout)
	}
	return fmt.Sprintf("it drops %s and keeps %s", p.listed(gone), p.listed(sets.Without(layout, gone)))
}

func listed(items []string) string {
	if len(items) == 0 {
		return "nothing"
	}
	return strings.Join(items, ", ")
}

// rebuildAdvice ends the refusal of an edit.
func (p *Pipeline) rebuildAdvice(c *ledger.Checkpoint) string {
	if steps := rebuild.StepsAfterRewind(c, p.program.text); steps != "" {
		return "rebuild once the pipeline has caught up after its rewind: " + steps
	}
	advice := "pass --rebuild to compute the state from the input again, and correct the sinks"
	// Only reading a table shows whether it has changed, and a check must work without its sources.
	rerunsLookup := func(o *output) bool {
		return (o.properties.Upserts || o.meaning.Envelope) && !o.canRefill() && len(p.lookupsOf(o)) > 0
	}
	if slices.ContainsFunc(p.sinks(), rerunsLookup) {
		advice += " (with --accept-changes too if a lookup table may have changed, which check --rebuild tells you)"
	}
	return advice
}

func (p *Pipeline) refusalOf(effects ledger.Effects, c *ledger.Checkpoint) error {
	if risks := effects.Risks(); risks != "" {
		return fmt.Errorf("the pipeline no longer fits its checkpoint: %s. Undo the change; or %s; or pass --accept-changes to go on like that",
			risks, p.rebuildAdvice(c))
	}
	return nil
}
