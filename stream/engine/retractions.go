package engine

import (
	"fmt"
	"slices"

	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
)

// Operators over changing rows must agree on which rows exist. This file refuses the edits that would break that.

// goesOn reports whether an operator keeps the state that a checkpoint has for it.
func (op *operator) goesOn(c *ledger.Checkpoint) bool {
	stored, ok := c.State[op.id]
	return ok && (op.Convert != nil || slices.Equal(stored.Layout, op.Layout))
}

// checkRetractions refuses the edits that --accept-changes cannot allow. A table that lost its rows would never retract them.
// If one operator started empty while an operator before or after it kept its rows, some retractions would match no row.
func (p *Pipeline) checkRetractions(c *ledger.Checkpoint) error {
	refuse := func(format string, args ...any) error {
		return fmt.Errorf("the pipeline no longer fits its checkpoint: %s, so the result would be wrong for good. Undo the change, or %s",
			fmt.Sprintf(format, args...), p.rebuildAdvice(c))
	}
	for _, op := range p.operators {
		if c.Batch == 0 || !op.Retracts {
			continue
		}
		stored, had := c.State[op.id]
		switch {
		case op.Kind != operators.KindTable || op.goesOn(c) || !op.missed(c).any:
		case had:
			return refuse("the table %q would lose its rows, since it %s", op.name, p.layoutChange(stored.Layout, op.Layout))
		case p.stored[op.replaces].Kind == operators.KindTable:
			return refuse("the table %q would lose its rows, since %s", op.name, p.difference(p.stored[op.replaces].Identity, op.identity))
		}
		for _, earlier := range op.input.operators {
			empty, kept := op, earlier
			if op.goesOn(c) {
				empty, kept = earlier, op
			}
			if earlier.Retracts && !empty.goesOn(c) && kept.goesOn(c) {
				return refuse("the state %q would start empty while %q keeps its changing rows", empty.name, kept.name)
			}
		}
	}
	return p.checkEditedResults(c)
}
