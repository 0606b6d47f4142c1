package format1

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
)

// Format 1 stored no descriptors. An operator's id was an English phrase, and SQL kept what breaks ties in the
// checkpoint's memos. This file alone knows those phrases. They are stored data, and must never be reworded.
// A state that is migrated keeps its phrase as its id, so the log and earlier checkpoints need no rewriting.

// Operators returns what a checkpoint of format 1 would have recorded about its operators. A phrase
// cannot be parsed, so a state gets a descriptor only if it has the phrase of one of the declared operators.
func Operators(c *ledger.Checkpoint, declared []ledger.Identity) map[string]ledger.Operator {
	found := map[string]ledger.Identity{}
	for _, identity := range declared {
		d := identity.Descriptor
		subject, kind, existed := phrase(d)
		if !existed {
			continue
		}
		if d.Inputs == nil {
			found[subject+kind] = ledger.Identity{Descriptor: d}
		}
		for memo, name := range c.Memos {
			output, ours := strings.CutPrefix(memo, "name of "+subject+kind+" for ")
			if !ours {
				continue
			}
			id := name + kind
			stored := found[id]
			stored.Descriptor, stored.Query = d, c.Memos["query of "+id]
			stored.UnionParts = strings.Split(c.Memos["parts of "+id], ",")
			// Aggregates that fed one sink were told apart as "VIEW in SINK".
			view, sink, qualified := strings.Cut(output, " in ")
			if _, isSink := c.Sinks[output]; qualified && !isSink && !slices.Contains(identity.Outputs, output) {
				stored.View, output = view, sink
			}
			stored.Outputs = append(stored.Outputs, output)
			stored.Filters = "unknown"
			found[id] = stored
		}
	}
	all := map[string]ledger.Operator{}
	for id := range c.State {
		all[id] = ledger.Operator{ShortName: id, Identity: found[id]}
	}
	return all
}

// Marked returns the id that format 1 gave an operator, if the checkpoint still has marks under that id. Otherwise it returns
// "".
func Marked(c *ledger.Checkpoint, d ledger.Descriptor) string {
	subject, kind, existed := phrase(d)
	if _, marked := c.Marks[subject+kind]; !existed || !marked {
		return ""
	}
	return subject + kind
}

// phrase returns the two halves of an operator's id, and whether format 1 had such operators.
func phrase(d ledger.Descriptor) (subject, kind string, existed bool) {
	r := d.Retention
	switch d.Kind {
	case operators.KindProcess:
	case operators.KindAggregate:
		kind = windowsOf(r)
	case operators.KindDistinct:
		kind = " once"
		if r.Upper > 0 {
			kind += fmt.Sprint(" within ", r.Upper)
		} else if r.Expires {
			kind += " within the watermark"
		}
	case operators.KindJoin:
		kind = " for ever"
		if r.Expires {
			kind = fmt.Sprintf(" within %v to %v", r.Lower, r.Upper)
		}
		if r.OuterLeft {
			kind += ", keeping left rows"
		}
		if r.OuterRight {
			kind += ", keeping right rows"
		}
	default:
		return "", "", false
	}
	return subjectOf(d), kind, d.Plan == ""
}

func windowsOf(r operators.Retention) (text string) {
	w := r.Windows
	switch w.Type {
	case "":
		return ""
	case "tumbling":
		text = fmt.Sprint(" in windows of ", w.Size)
	case "sliding":
		text = fmt.Sprintf(" in windows of %v sliding by %v", w.Size, w.Slide)
	case "days":
		text = " in days of " + w.Zone
	case "sessions":
		text = fmt.Sprint(" in sessions with a gap of ", w.Size)
	}
	if w.Offset != 0 {
		text += fmt.Sprint(" offset by ", w.Offset)
	}
	if !r.Expires {
		text += " that never close"
	}
	return text
}

func subjectOf(d ledger.Descriptor) string {
	if d.Inputs == nil {
		return d.Name
	}
	left := d.Inputs[0]
	subject, beforeKeys, keys, time := strings.Join(left.Sources, " and "), " by ", slices.Clone(left.Keys), left.EventTime
	if len(d.Inputs) == 2 {
		right := d.Inputs[1]
		subject, beforeKeys, time = subject+" joined to "+strings.Join(right.Sources, " and "), " on ", time+" and "+right.EventTime
		for i := range min(len(keys), len(right.Keys)) {
			equals := " = "
			if slices.Contains(d.NullsMatch, i) {
				equals = " <=> "
			}
			keys[i] += equals + right.Keys[i]
		}
	}
	if len(keys) > 0 {
		subject += beforeKeys + strings.Join(keys, ", ")
	}
	if left.EventTime != "" {
		subject += " at " + time
	}
	return subject
}
