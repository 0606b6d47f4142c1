package exec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/operators"
)

// mayLose reports whether a key that is in one batch's complete result may be missing from a later batch's.
func (s stage) mayLose(key []*expr.Column) bool {
	return slices.ContainsFunc(key, func(c *expr.Column) bool { return s.trends[c] != 0 }) || !keepsGroups(s.Node)
}

// keepsGroups reports whether n gives a row for every group that its aggregates have ever had.
func keepsGroups(n plan.Node) bool {
	switch n := n.(type) {
	case *plan.Aggregate:
		return n.Window == nil || n.Window.Call.Name != "session_window"
	case *plan.Project:
		return !slices.ContainsFunc(n.Exprs, expr.IsVolatile) && keepsGroups(n.Input)
	case *plan.Sort:
		return n.Top == plan.Unlimited && keepsGroups(n.Input)
	case *plan.Union:
		return !slices.ContainsFunc(n.Parts, func(part plan.Node) bool { return !keepsGroups(part) })
	}
	return false
}

// checkKeysStay cautions against an edit that computes the key of a complete result in another way, since the rows of
// the old keys would stay. deletes names the sinks that get deletes, which need no caution.
func checkKeysStay(p *engine.Pipeline, outputs []Output, deletes map[string]bool) {
	digests := map[string][]string{}
	for _, o := range outputs {
		if o.Mode == operators.Complete && len(o.Key) > 0 {
			meanings, key := plan.MeaningsOf(o.Plan), ""
			for _, column := range o.keyColumns() {
				key += meanings[column] + "\x00"
			}
			digests[o.Name] = append(digests[o.Name], digestOf(key))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(digests)) {
		before, _ := p.Recall("keys of " + name)
		isGone := func(digest string) bool { return !slices.Contains(digests[name], digest) }
		if !deletes[name] && slices.ContainsFunc(strings.Fields(before), isGone) {
			p.Caution(fmt.Sprintf("the key of the sink %q is computed in another way, and it keeps the rows of the old keys; "+
				"empty it, and the next batch fills it", name))
		}
		p.Remember("keys of "+name, strings.Join(digests[name], " "))
	}
}

// departures retracts a row for each key that has left a complete result, with nulls outside the key.
func departures(rows *flow, o Output) *flow {
	columns, key := expr.NewColumns(expr.Schema(o.Plan.Columns())), []*expr.Column(nil)
	op := &operators.Departures[*record.Batch]{}
	for _, at := range o.Key {
		key, op.Layout = append(key, columns[at]), append(op.Layout, expr.FormatType(columns[at].T))
	}
	op.NewEncoder = (&rowFormat{input: columns, keys: expr.Of(key)}).encoder
	op.NewDecoder = func() operators.Decoder[*record.Batch] {
		// The key's columns come from the stored key, and all other columns from a row of nulls.
		decoder := newRowDecoder(columns, key, columns)
		return func(keys [][]byte, _ []int64) (*record.Batch, error) {
			b := decoder.decode(keys, make([][]byte, len(keys)))
			b.Weights = slices.Repeat([]int64{-1}, b.Len)
			return b, nil
		}
	}
	return engine.Stateful(rows, engine.ByName(o.Name), op, keysView(key, key))
}
