package plan

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/sql/expr"
	"github.com/streamd/streamd/sql/keys"
)

// Meanings says what each column holds, in terms of the tables that it comes from.
// Aliases, filters and the order of columns make no difference to a meaning.
// Checkpoints name state by meanings, so their spelling must not change.
type Meanings map[*expr.Column]string

// MeaningsOf returns the meanings of the columns of n.
func MeaningsOf(n Node) Meanings {
	if u, ok := n.(*Union); ok {
		return unionMeanings(u)
	}
	m := Meanings{}
	for _, input := range Inputs(n) {
		maps.Copy(m, MeaningsOf(input))
	}
	switch n := n.(type) {
	case *Scan:
		for _, c := range n.Out {
			m[c] = fmt.Sprintf("%s: %s", strings.ToLower(n.Table.Name+"."+c.Name), c.T)
		}
	case *Project:
		for i, c := range n.Out {
			m[c] = m.Of(n.Exprs[i])
		}
	case *Join:
		m.join(n)
	case *Aggregate:
		by := " by " + each(m.Sorted(n.Keys), m.column)
		for _, measure := range n.calls() {
			m[measure.Out] = brief(m.OfMeasure(measure) + by)
		}
	case *Over:
		d := describer{m.column}
		over := " over " + each(m.Sorted(n.Partition), m.column) + " in order " + each(n.Order, d.order)
		for _, measure := range n.Measures {
			m[measure.Out] = brief(m.OfMeasure(measure) + d.frame(measure.Frame) + over)
		}
	case *Generate:
		for _, c := range n.Made() {
			m[c] = fmt.Sprintf("part %d of %s", slices.Index(n.Entry, c), m[n.List])
		}
	}
	for i, c := range n.Columns() {
		if m[c] == "" {
			m[c] = fmt.Sprintf("column %d of %016x: %s", i, xxh3.HashString(Fingerprint(n)), c.T) + variables(Reads(n)...)
		}
	}
	return m
}

// join tells apart two uses of one stream by their sides, and of one lookup table by
// the keys that each is joined on.
func (m Meanings) join(n *Join) {
	if IsStream(n.Left) && IsStream(n.Right) {
		if sharesTable(n.Left, n.Right) {
			for _, c := range n.Right.Columns() {
				m[c] = brief("the right side's " + m[c])
			}
		}
		return
	}
	var on []string
	for _, key := range JoinKeys(n).Pairs {
		sides := []string{m.Of(key.Left), m.Of(key.Right)}
		on = append(on, slices.Min(sides)+" = "+slices.Max(sides))
	}
	slices.Sort(on)
	where := " where " + strings.Join(on, " and ")
	for _, side := range Inputs(n) {
		if !IsStream(side) {
			for _, c := range side.Columns() {
				m[c] = brief(m[c] + where)
			}
		}
	}
	if n.Matched != nil {
		m[n.Matched] = brief("exists" + where)
	}
}

func sharesTable(a, b Node) bool {
	others := Scans(b)
	return slices.ContainsFunc(Scans(a), func(s *Scan) bool {
		return slices.ContainsFunc(others, func(other *Scan) bool { return other.Table == s.Table })
	})
}

func unionMeanings(n *Union) Meanings {
	choices := make([][]string, len(n.Out))
	for _, part := range n.Parts {
		m := MeaningsOf(part)
		for i, c := range part.Columns() {
			choices[i] = append(choices[i], m[c])
		}
	}
	m := Meanings{}
	for i, c := range n.Out {
		slices.Sort(choices[i])
		m[c] = brief(strings.Join(slices.Compact(choices[i]), " or "))
	}
	return m
}

func (m Meanings) column(c *expr.Column) string { return m[c] }

// Of returns the meaning of an expression.
func (m Meanings) Of(e expr.Expr) string { return brief(expr.Format(e, m.column) + variables(e)) }

// OfMeasure returns the meaning of an aggregate.
func (m Meanings) OfMeasure(measure Measure) string {
	return brief(describer{m.column}.measure(measure) + variables(measure.Call))
}

// variables stands for the values that expressions take from variables, which may be
// secret. Its 32 bits are enough to notice a change, and give away only a value that can be guessed.
func variables(exprs ...expr.Expr) string {
	var values []byte
	for _, e := range exprs {
		expr.Any(e, func(part expr.Expr) bool {
			if l, ok := part.(*expr.Literal); ok && l.Masked != "" {
				values = keys.Append(values, l.Value, 0)
			}
			return false
		})
	}
	digest := sha256.Sum256(values)
	return when(values != nil, fmt.Sprintf(" with values %x", digest[:4]))
}

// Sorted returns columns in the order of their meanings.
func (m Meanings) Sorted(columns []*expr.Column) []*expr.Column {
	return slices.SortedStableFunc(slices.Values(columns), func(a, b *expr.Column) int { return strings.Compare(m[a], m[b]) })
}

// brief keeps meanings that quote each other from doubling at every step.
func brief(meaning string) string {
	const limit = 400
	if len(meaning) <= limit {
		return meaning
	}
	return fmt.Sprintf("%.100s...%016x", meaning, xxh3.HashString(meaning))
}
