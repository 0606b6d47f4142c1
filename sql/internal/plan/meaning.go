package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/sql/internal/expr"
)

// Meanings says what each column holds, as an expression over the source tables' columns, such as "sum(orders.amount: INT)". Aliases
// and the order of columns do not affect a meaning. Nor do filters, except those that tell apart two joins to one lookup table by
// the same keys. Checkpoints identify state by meanings, so their spelling must not change.
type Meanings map[*expr.Column]string

// MeaningsOf returns the meanings of the columns of n.
func MeaningsOf(n Node) Meanings { return read(n).Meanings }

// OwnMeaningsOf is MeaningsOf, but ignores the earlier meanings that [Mend] has put back.
func OwnMeaningsOf(n Node) Meanings {
	return MeaningsOf(Rewrite(n, func(n Node) Node { return withFormer(n, Former{}) }))
}

// RowsOf returns a digest of the filters and limits in n. It tells apart two uses of one table that take different rows.
func RowsOf(n Node) string { return read(n).chosen() }

// PartsOf returns a digest of each branch of the unions in n, in order. It covers only the unions whose meanings
// refer to branches by position, so that an edit which swaps such branches is noticed.
func PartsOf(n Node) []string { return read(n).parts }

// read computes the meanings in n. If two lookups have the same tables and keys, it makes a second pass, which tells them apart by their filters.
func read(n Node) reading {
	r := reader{lookups: map[*Join]string{}, uses: map[string]int{}}
	first := r.read(n)
	for _, use := range r.lookups {
		r.uses[use]++
	}
	if len(r.uses) == len(r.lookups) {
		return first
	}
	return r.read(n)
}

// reader works out the meanings beneath one node.
type reader struct {
	lookups map[*Join]string // the tables and keys of each
	uses    map[string]int   // how many lookups have those tables and keys
}

// reading is the meanings of a node's columns. choices has the filters and limits that chose its rows, and parts is the result of [PartsOf].
type reading struct {
	Meanings
	choices []string
	parts   []string
}

// chosen returns a digest of the choices, or "" if there are none.
func (r reading) chosen() string {
	return when(r.choices != nil, fmt.Sprintf(" chosen by %08x", uint32(xxh3.HashString(strings.Join(slices.Sorted(slices.Values(r.choices)), "\n")))))
}

func (r reader) read(n Node) reading {
	var inputs []reading
	var choices, parts []string
	m := Meanings{}
	for _, input := range Inputs(n) {
		in := r.read(input)
		inputs, choices, parts = append(inputs, in), append(choices, in.choices...), append(parts, in.parts...)
		maps.Copy(m, in.Meanings)
	}
	switch n := n.(type) {
	case *Scan:
		for _, c := range n.Out {
			m[c] = fmt.Sprintf("%s: %s", strings.ToLower(n.Table.Name)+"."+n.Table.Columns.Key(c.Name), expr.FormatType(c.T))
		}
	case *Project:
		for i, c := range n.Out {
			m[c] = m.Of(n.Exprs[i])
		}
	case *Filter:
		choices = append(choices, m.OfEach(expr.Conjuncts(n.Condition))...)
	case *Sort, *Limit:
		choices = append(choices, describer{exact: m.column}.node(n))
	case *Union:
		parts = append(parts, m.union(n, inputs)...)
	case *Join:
		r.join(m, n, inputs)
		choices = append(choices, m.OfEach(JoinKeys(n).Rest)...)
	case *Aggregate:
		by := " by " + each(m.Sorted(n.Keys), m.column)
		for _, measure := range n.calls() {
			m[measure.Out] = brief(m.OfMeasure(measure) + by)
		}
	case *Over:
		d := describer{exact: m.column}
		over := " over " + each(m.Sorted(n.Partition), m.column) + " in order " + each(n.Order, d.order)
		for _, measure := range n.Measures {
			m[measure.Out] = brief(m.OfMeasure(measure) + d.frame(measure.Frame) + over)
		}
	case *Match:
		m.match(n)
	case *Generate:
		for _, c := range n.Made() {
			m[c] = fmt.Sprintf("part %d of %s", slices.Index(n.Entry, c), m[n.List])
		}
	}
	maps.Copy(m, formerOf(n).Meanings)
	for i, c := range n.Columns() {
		if m[c] == "" {
			m[c] = fmt.Sprintf("column %d of %016x: %s", i, xxh3.HashString(Fingerprint(n)), expr.FormatType(c.T)) + variables(Reads(n)...)
		}
	}
	return reading{m, choices, parts}
}

// join tells apart two uses of one stream by their sides, and of one lookup table by
// the keys that each is joined on and the rows that it takes.
func (r reader) join(m Meanings, n *Join, sides []reading) {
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
	for i, side := range Inputs(n) {
		if IsStream(side) {
			continue
		}
		r.lookups[n] = cmp.Or(r.lookups[n], each(TablesOf(side, false), strings.Clone)+where)
		if r.uses[r.lookups[n]] > 1 {
			where += reading{choices: slices.Concat(sides[i].choices, m.OfEach(JoinKeys(n).Rest))}.chosen()
		}
		for _, c := range side.Columns() {
			m[c] = brief(m[c] + where)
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

// union sets the meaning of each of a union's columns to the value that each branch gives it, or to that one value if
// all agree. A branch is labelled by its streams, and branches with the same streams by their positions. If a meaning
// depends on such a position, union returns a digest of each branch's filters.
func (m Meanings) union(n *Union, parts []reading) (order []string) {
	labels, seen := make([]string, len(parts)), map[string]int{}
	for i, part := range n.Parts {
		label := " in " + each(TablesOf(part, IsStream(part)), strings.Clone)
		seen[label]++
		labels[i] = label + when(seen[label] > 1, fmt.Sprint(" #", seen[label]))
	}
	positional := false
	for at, c := range n.Out {
		var values, labelled []string
		for i, part := range n.Parts {
			value := parts[i].Meanings[part.Columns()[at]]
			values, labelled = append(values, value), append(labelled, value+labels[i])
		}
		slices.Sort(labelled)
		if len(slices.Compact(values)) == 1 {
			labelled = values[:1]
		}
		m[c], positional = brief(strings.Join(labelled, " or ")), positional || len(labelled) > 1 && len(seen) < len(parts)
	}
	for i := 0; positional && i < len(parts); i++ {
		order = append(order, parts[i].chosen())
	}
	return order
}

// OfEach returns the meanings of expressions, sorted.
func (m Meanings) OfEach(exprs []expr.Expr) (all []string) {
	for _, e := range exprs {
		all = append(all, m.Of(e))
	}
	slices.Sort(all)
	return all
}

func (m Meanings) column(c *expr.Column) string { return m[c] }

// Of returns the meaning of an expression.
func (m Meanings) Of(e expr.Expr) string { return brief(expr.Format(e, m.column) + variables(e)) }

// OfMeasure returns the meaning of an aggregate.
func (m Meanings) OfMeasure(measure Measure) string {
	return brief(describer{exact: m.column}.measure(measure) + variables(measure.Call))
}

// variables returns a digest of the values that expressions take from variables, which may be secret. Its 32
// bits are enough to notice a change, and reveal only a value that can be guessed.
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

// brief replaces the end of a long meaning by a hash. Meanings contain other meanings, so their length could otherwise double at every step.
func brief(meaning string) string {
	const limit = 400
	if len(meaning) <= limit {
		return meaning
	}
	return fmt.Sprintf("%.100s...%016x", meaning, xxh3.HashString(meaning))
}
