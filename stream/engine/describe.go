package engine

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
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
func (p *Pipeline) difference(stored, now ledger.Identity) string {
	switch {
	case stored.Kind == "": // state of format 1 has no descriptor, but its name describes it
		return "the new one has " + definition(p.shortened(now.Descriptor))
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
	before, after := propertiesOf(stored.Descriptor), propertiesOf(now.Descriptor)
	shortBefore, shortAfter := propertiesOf(p.shortened(stored.Descriptor)), propertiesOf(p.shortened(now.Descriptor))
	for i, is := range shortAfter {
		switch was := shortBefore[i]; {
		case before[i] == after[i]:
		case is.name == "plan": // its values are digests
			changes = append(changes, "a filter, an expression or a join in the query that feeds it has changed")
		case withoutTypes(before[i].value) == withoutTypes(after[i].value): // only the types show the change
			changes = append(changes, fmt.Sprintf("its %s was %s and is now %s", is.name, before[i].value, after[i].value))
		case was == is:
			changes = append(changes, fmt.Sprintf("its %s %s is computed in another way", is.name, is.value))
		default:
			changes = append(changes, fmt.Sprintf("its %s was %s and is now %s", is.name, cmp.Or(was.value, "none"), cmp.Or(is.value, "none")))
		}
	}
	return cmp.Or(strings.Join(changes, ", and "), "its inputs differ")
}

// NameExpressions lets messages about edits use the program's own names. nameOf takes an expression as a descriptor
// or a layout spells it, and returns "" if the program does not have that expression.
func (p *Pipeline) NameExpressions(nameOf func(expression string) string) { p.nameOf = nameOf }

// longestExpression is the most characters of one expression that a message shows.
const longestExpression = 60

// typeNote matches a string constant, or else the type that a stored expression has after each column and constant, as in
// "a.v: INT + 1::INT". Of a nested type it matches the start, up to the "<".
var typeNote = regexp.MustCompile(`'(?:[^'\\]|\\.)*'|(?:::|: )(?:INTERVAL [A-Z]+ TO [A-Z]+|[A-Z_]+(?:\(\d+,\d+\)|<)?)`)

// withoutTypes removes the types from a stored expression.
func withoutTypes(expression string) string {
	var plain strings.Builder
	depth, end := 0, 0 // depth counts the nested types that are open
	keep := func(text string) {
		for _, r := range text {
			switch {
			case depth == 0:
				plain.WriteRune(r)
			case r == '<':
				depth++
			case r == '>':
				depth--
			}
		}
	}
	for _, at := range typeNote.FindAllStringIndex(expression, -1) {
		keep(expression[end:at[0]])
		end = at[1]
		if match := expression[at[0]:end]; match[0] == '\'' {
			keep(match)
		} else if strings.HasSuffix(match, "<") {
			depth++
		}
	}
	keep(expression[end:])
	return plain.String()
}

// shorten replaces a stored expression by the program's name for it, or else removes its types. Of a long text it keeps the two
// ends.
func (p *Pipeline) shorten(expression string) string {
	if p.nameOf != nil && expression != "" {
		expression = cmp.Or(p.nameOf(expression), withoutTypes(expression))
	}
	text := []rune(expression)
	if len(text) <= longestExpression {
		return expression
	}
	return string(text[:longestExpression/2]) + "..." + string(text[len(text)-longestExpression/2:])
}

// layoutChange says how a layout has changed. It shows the types if nothing else differs.
func (p *Pipeline) layoutChange(before, now []string) string {
	was, is := listed(before), listed(now)
	if withoutTypes(was) != withoutTypes(is) {
		was, is = p.listed(before), p.listed(now)
	}
	return fmt.Sprintf("held %s and now needs %s", was, is)
}

func (p *Pipeline) shortenEach(expressions []string) (short []string) {
	for _, e := range expressions {
		short = append(short, p.shorten(e))
	}
	return short
}

// listed lists the parts of a layout for a message.
func (p *Pipeline) listed(layout []string) string { return listed(p.shortenEach(layout)) }

// shortened returns a copy of a descriptor that is fit only for a message.
func (p *Pipeline) shortened(d ledger.Descriptor) ledger.Descriptor {
	d.Inputs = slices.Clone(d.Inputs)
	for i, in := range d.Inputs {
		d.Inputs[i].Keys, d.Inputs[i].EventTime = p.shortenEach(in.Keys), p.shorten(in.EventTime)
	}
	return d
}
