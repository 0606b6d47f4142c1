package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/streamd/streamd/stream/internal/format1"
	"github.com/streamd/streamd/stream/ledger"
)

// matchRules pair an operator with a stored state that has an equal descriptor, starting with the most certain rule. A rule
// pairs the two only if it matches neither of them with anything else, so an operator never gets a state just because that is
// left over.
var matchRules = []func(now, stored ledger.Identity) bool{
	ledger.Identity.Same,
	func(now, stored ledger.Identity) bool { return sameName(now, stored) && now.SharesOutput(stored) },
	// The operator's view was renamed, perhaps to the former name of another view.
	func(now, stored ledger.Identity) bool { return now.Query == stored.Query && now.SharesOutput(stored) },
	sameName,
	func(now, stored ledger.Identity) bool { return now.View == stored.View && now.SharesOutput(stored) },
	ledger.Identity.SharesOutput,
	func(now, stored ledger.Identity) bool { return now.Query == stored.Query },
}

func sameName(now, stored ledger.Identity) bool {
	return now.GivenName() != "" && now.GivenName() == stored.GivenName()
}

// replaceRules guess which dropped state a new operator replaces. The guess decides only the operator's name and the wording of
// the refusal.
var replaceRules = []func(now, stored ledger.Identity) bool{
	func(now, stored ledger.Identity) bool { return sameName(now, stored) && now.Kind == stored.Kind },
	func(now, stored ledger.Identity) bool { return now.Equal(stored.Descriptor) },
	func(now, stored ledger.Identity) bool { return now.SharesOutput(stored) && now.Kind == stored.Kind },
	ledger.Identity.SharesOutput,
	func(_, _ ledger.Identity) bool { return true },
}

// fits reports whether an operator could go on from stored state.
func fits(now, stored ledger.Identity) bool {
	return now.Equal(stored.Descriptor) && !reordered(stored.UnionParts, now.UnionParts)
}

func reordered(before, now []string) bool {
	return !slices.Equal(before, now) && slices.Equal(slices.Sorted(slices.Values(before)), slices.Sorted(slices.Values(now)))
}

// identify pairs the operators with their stored state, and refuses the edits that --accept-changes cannot allow.
func (p *Pipeline) identify(c *ledger.Checkpoint) error {
	if err := p.pair(c); err != nil {
		return err
	}
	return p.checkRetractions(c)
}

// pair gives each operator an id and a short name, and outlines the pipeline. An operator that has state in the checkpoint gets
// the id of that state.
func (p *Pipeline) pair(c *ledger.Checkpoint) error {
	p.stored = c.Operators
	if p.stored == nil {
		var declared []ledger.Identity
		for _, op := range p.operators {
			declared = append(declared, op.identity)
		}
		p.stored = format1.Operators(c, declared)
	}
	for _, stored := range p.stored {
		if stored.Version > ledger.DescriptorVersion {
			return fmt.Errorf("the state %q was stored by a later release of streamd; run that release", stored.ShortName)
		}
	}
	p.matchStates()
	for _, op := range p.operators {
		if op.id == "" {
			op.id = p.newID(op, c)
		}
	}
	p.findReplaced(c)
	p.nameOperators()
	p.outline = p.newOutline(c)
	return nil
}

func (p *Pipeline) matchStates() {
	for _, rule := range matchRules {
		candidates, claims := map[*operator][]string{}, map[string]int{}
		for _, op := range p.operators {
			for id, stored := range p.stored {
				if fits(op.identity, stored.Identity) && rule(op.identity, stored.Identity) {
					candidates[op] = append(candidates[op], id)
					claims[id]++
				}
			}
		}
		for op, ids := range candidates {
			if op.id == "" && len(ids) == 1 && claims[ids[0]] == 1 && !p.uses(ids[0]) {
				op.id = ids[0]
			}
		}
	}
}

// newID derives an id from the descriptor, so that an operator which was removed and is added again finds its marks, and writes
// no window a second time.
func (p *Pipeline) newID(op *operator, c *ledger.Checkpoint) string {
	id := cmp.Or(format1.Marked(c, op.identity.Descriptor), op.identity.Digest())
	for {
		_, stored := c.State[id]
		if !stored && !p.uses(id) {
			return id
		}
		id = ledger.Digest(id + strings.Join(op.identity.Outputs, " "))
	}
}

func (p *Pipeline) findReplaced(c *ledger.Checkpoint) {
	gone := p.goneStates(c)
	for _, rule := range replaceRules {
		for _, op := range p.operators {
			_, stored := c.State[op.id]
			at := slices.IndexFunc(gone, func(id string) bool { return rule(op.identity, p.stored[id].Identity) })
			if !stored && !op.MirrorsSink && op.replaces == "" && at >= 0 {
				op.replaces = gone[at]
				gone = slices.Delete(gone, at, at+1)
			}
		}
	}
}

// nameOperators gives each operator the name that the user chose, if that name is unique. The other operators are numbered, as
// in aggregate_1 or orders_join_1, and keep their numbers through edits.
func (p *Pipeline) nameOperators() {
	given, taken := map[string]int{}, map[string]bool{}
	for _, op := range p.operators {
		given[op.identity.GivenName()]++
	}
	for _, op := range p.operators {
		name := op.identity.GivenName()
		if name != "" && given[name] == 1 && !op.MirrorsSink {
			op.name, taken[name] = name, true
		}
	}
	prefix := func(op *operator) string {
		return strings.TrimPrefix(fmt.Sprintf("%s_%s_", op.identity.GivenName(), op.Kind), "_")
	}
	for _, op := range p.operators {
		before := p.stored[cmp.Or(op.replaces, op.id)].ShortName
		if op.name == "" && strings.HasPrefix(before, prefix(op)) && !taken[before] {
			op.name, taken[before] = before, true
		}
	}
	for stored := range maps.Values(p.stored) {
		taken[stored.ShortName] = true // a refusal may name it
	}
	for _, op := range p.operators {
		for n := 1; op.name == ""; n++ {
			name := fmt.Sprint(prefix(op), n)
			if !taken[name] {
				op.name, taken[name] = name, true
			}
		}
	}
}

// records returns what a checkpoint keeps about each operator, by id.
func (p *Pipeline) records() map[string]ledger.Operator {
	records := map[string]ledger.Operator{}
	for _, op := range p.operators {
		records[op.id] = ledger.Operator{ShortName: op.name, Identity: op.identity}
	}
	return records
}

// label is the id and the short name of an operator, which the driver tells the workers.
type label struct{ ID, Name string }

func (p *Pipeline) labels() (labels []label) {
	for _, op := range p.operators {
		labels = append(labels, label{op.id, op.name})
	}
	return labels
}

// takeLabels gives a worker's operators the ids and names that the driver chose. Running tasks read them, so they are set only
// once.
func (p *Pipeline) takeLabels(labels []label) {
	for i, l := range labels {
		if i < len(p.operators) && p.operators[i].id == "" {
			p.operators[i].id, p.operators[i].name = l.ID, l.Name
		}
	}
}
