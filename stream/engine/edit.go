package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/streamd/streamd/stream/ledger"
)

// Effect is what starting a program would do to one thing in its checkpoint.
type Effect struct {
	Text string
	// Risky effects lose state, or give results that lack history. They need
	// Options.AcceptChanges.
	Risky bool
}

type effects []Effect

// compare says what the pipeline does to a checkpoint. Adding or removing a source or an
// operator is safe; both at once is likelier to be a change to one.
func (p *Pipeline) compare(c *ledger.Checkpoint, version string) (all effects) {
	if c.Batch == 0 {
		return nil
	}
	add := func(risky bool, format string, args ...any) {
		all = append(all, Effect{fmt.Sprintf(format, args...), risky})
	}
	membership := func(what string, before, after []string, removal, addition string) {
		gone, added := without(before, after), without(after, before)
		for ; len(gone) > 0 && len(added) > 0; gone, added = gone[1:], added[1:] {
			add(true, "the %s %q has become %q, which %s", what, gone[0], added[0], addition)
		}
		for _, name := range gone {
			add(false, "the %s %q is gone, and %s", what, name, removal)
		}
		for _, name := range added {
			add(false, "the %s %q is new, and %s", what, name, addition)
		}
	}
	membership("source", c.Sources, p.sourceNames(), "keeps its position", "has a position of its own")

	if c.Rewound != nil {
		add(false, "the input since batch %d is read again, after a rewind", c.Rewound.To)
	}
	// Without notes, a sink is right only if the same keys are written again.
	if r := c.Rewound; r != nil && r.Unnoted != "" && (r.Unnoted != version || len(p.lookups) > 0) {
		for _, o := range p.undoers() {
			add(true, "the sink %q can take rows back only as far as an edit, and none came after batch %d; it keeps those whose keys are not "+
				"written again, now that the program or a lookup table may differ, so remove them or rewind to the batch of an edit", o.name, r.To)
		}
	}

	var ids []string
	for _, op := range p.operators {
		stored, ok := c.State[op.id]
		gone, added := without(stored.Layout, op.Layout), without(op.Layout, stored.Layout)
		switch ids = append(ids, op.id); {
		case !ok:
		case slices.Equal(stored.Layout, op.Layout):
			add(false, "the state %q is kept", op.id)
		case op.Convert == nil:
			add(true, "the state %q held %s and now needs %s, so it starts empty", op.id, listed(stored.Layout), listed(op.Layout))
		case len(added) > 0:
			add(true, "the state %q has no history for %s, which starts empty; %s", op.id, listed(added), rest(stored.Layout, gone))
		default:
			add(false, "the state %q is kept; %s", op.id, rest(stored.Layout, gone))
		}
	}
	membership("state", slices.Sorted(maps.Keys(c.State)), ids, "is dropped", "starts empty")
	return all
}

func rest(layout, gone []string) string {
	if len(gone) == 0 {
		return "it keeps " + listed(layout)
	}
	return fmt.Sprintf("it drops %s and keeps %s", listed(gone), listed(without(layout, gone)))
}

func listed(items []string) string {
	if len(items) == 0 {
		return "nothing"
	}
	return strings.Join(items, ", ")
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(some, s) })
}

func (all effects) refusal() error {
	var risks []string
	for _, e := range all {
		if e.Risky {
			risks = append(risks, e.Text)
		}
	}
	if risks == nil {
		return nil
	}
	return fmt.Errorf("the pipeline no longer fits its checkpoint: %s. Undo the edit, or pass --accept-changes to go on like that", strings.Join(risks, "; "))
}
