package engine

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// This file puts descriptors into words for people. None of the words is stored.

// A property is one field of a descriptor. Its value is empty if the field is not set.
type property struct{ name, value string }

func propertiesOf(d ledger.Descriptor) []property {
	var sources, keys, times []string
	for _, in := range d.Inputs {
		sources = append(sources, strings.Join(in.Sources, ", "))
		if len(in.Keys) > 0 {
			keys = append(keys, strings.Join(in.Keys, ", "))
		}
		if in.EventTime != "" {
			times = append(times, in.EventTime)
		}
	}
	var nullKeys []string
	for _, at := range d.NullsMatch {
		nullKeys = append(nullKeys, fmt.Sprint("key ", at+1))
	}
	return []property{
		{"kind", string(d.Kind)},
		{"name", d.Name},
		{"source", strings.Join(sources, " and ")},
		{"key", strings.Join(keys, " and ")},
		{"matching of nulls", strings.Join(nullKeys, ", ")},
		{"event time", strings.Join(times, " and ")},
		{"time range", timeRange(d.Kind, d.Retention)},
		{"outer side", outerSide(d.Retention)},
		{"limit on matches", map[bool]string{true: "one"}[d.Retention.FirstOnly]},
		{"plan", d.Plan},
	}
}

func timeRange(kind operators.Kind, r operators.Retention) string {
	windowed := r.Windows != windows.Spec{}
	switch {
	case windowed && r.Expires:
		return r.Windows.String()
	case windowed:
		return r.Windows.String() + " that never close"
	case !r.Expires:
		return ""
	case kind != operators.KindDistinct:
		return fmt.Sprintf("within %v to %v", r.Lower, r.Upper)
	case r.Upper == 0:
		return "within the watermark"
	}
	return fmt.Sprint("within ", r.Upper)
}

func outerSide(r operators.Retention) string {
	switch {
	case r.OuterLeft && r.OuterRight:
		return "both"
	case r.OuterLeft:
		return "left"
	case r.OuterRight:
		return "right"
	}
	return ""
}

// definition says what a state is about, as in "kind aggregate; source clicks; key clicks.ad: STRING".
func definition(d ledger.Descriptor) string {
	var parts []string
	for _, p := range propertiesOf(d) {
		if p.value != "" {
			parts = append(parts, p.name+" "+p.value)
		}
	}
	return strings.Join(parts, "; ")
}

// difference says why an operator cannot go on from stored state.
func difference(stored, now ledger.Identity) string {
	switch {
	case stored.Kind == "": // of format 1, whose name says what it was
		return "the new one has " + definition(now.Descriptor)
	case stored.Kind != now.Kind:
		return fmt.Sprintf("its kind was %s and is now %s", stored.Kind, now.Kind)
	case fits(now, stored) && now.SharesOutput(stored):
		return "several operators with the same sources, keys and windows feed its sink, and nothing shows which was which; " +
			"name each with WITH or CREATE VIEW in an edit of its own to keep the state"
	case fits(now, stored):
		return "both its query and its sink are new; if it is the same one, rename the sink in an edit of its own to keep the state"
	case now.Equal(stored.Descriptor):
		return "the parts of a union beneath it are in another order"
	}
	var changes []string
	before := propertiesOf(stored.Descriptor)
	for i, p := range propertiesOf(now.Descriptor) {
		if p != before[i] {
			changes = append(changes, fmt.Sprintf("its %s was %s and is now %s", p.name, cmp.Or(before[i].value, "none"), cmp.Or(p.value, "none")))
		}
	}
	return cmp.Or(strings.Join(changes, ", and "), "its inputs differ")
}
