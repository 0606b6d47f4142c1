package analyze

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// With grouping sets, each row is repeated for each set, with null in the keys that the set lacks. A label
// of the set is one more key, so one ordinary aggregate computes them all.

// A groupingCall is grouping or grouping_id, whose value has a bit for each key that the row's set lacks.
type groupingCall struct {
	syntax.Pos
	out  *expr.Column
	keys []expr.Expr // nil for all of them
}

func isGroupingCall(c *syntax.Call) bool { return c.Name == "grouping" || c.Name == "grouping_id" }

func (b *block) groupingCall(c *syntax.Call) expr.Expr {
	if !b.aggregates || c.Name == "grouping" && len(c.Args) != 1 || c.Over != nil {
		syntax.Failf(c.Pos, "grouping takes one key of GROUP BY, and grouping_id any number of them; both go where an aggregate may")
	}
	call := groupingCall{Pos: c.Pos, keys: b.args(c)}
	call.out = &expr.Column{Name: b.title(&expr.Call{Name: c.Name, Args: call.keys}), T: record.Type{Kind: record.BigInt}}
	b.groupingCalls = append(b.groupingCalls, call)
	if c.Name == "grouping" {
		bit := castTo(c.Pos, call.out, record.Type{Kind: record.TinyInt})
		b.titles[bit] = call.out.Name
		return bit
	}
	return call.out
}

// groupingID looks up grouping__id, which is another way to write grouping_id().
func (b *block) groupingID(n *syntax.Name) (expr.Expr, int) {
	if !strings.EqualFold(n.Parts[0], "grouping__id") {
		return nil, 0
	}
	return b.groupingCall(&syntax.Call{Pos: n.Pos, Name: "grouping_id"}), 1
}

// setsOf is the grouping sets of one block.
type setsOf struct {
	keys   []expr.Expr // each once
	has    [][]bool    // by set, then by key
	number *expr.Column
}

func newSets(groupBy []expr.Expr, sets [][]int) *setsOf {
	s := &setsOf{number: &expr.Column{Name: "grouping set", T: record.Type{Kind: record.Int}}}
	for _, key := range groupBy {
		if s.find(key) < 0 {
			s.keys = append(s.keys, key)
		}
	}
	for _, set := range sets {
		has := make([]bool, len(s.keys))
		for _, at := range set {
			has[s.find(groupBy[at])] = true
		}
		s.has = append(s.has, has)
	}
	return s
}

func (s *setsOf) find(key expr.Expr) int {
	return slices.IndexFunc(s.keys, func(other expr.Expr) bool { return expr.Equal(key, other) })
}

// choose returns an expression that is with in the grouping sets that have the key, and without in the other sets.
func (s *setsOf) choose(key, with, without expr.Expr) expr.Expr {
	in := []expr.Expr{s.number, expr.Int(record.Int, -1)} // -1 keeps the list from being empty if no set has the key
	for i, has := range s.has {
		if has[s.find(key)] {
			in = append(in, expr.Int(record.Int, int64(i)))
		}
	}
	return function.Must("if", function.Must("in", in...), with, without)
}

// maxIDKeys is how many bits a grouping_id has.
const maxIDKeys = 63

// id is the value of grouping_id.
func (s *setsOf) id(keys []expr.Expr) expr.Expr {
	none := expr.Int(record.BigInt, 0)
	bits := expr.Expr(none)
	for i, key := range keys {
		bits = function.Must("|", bits, s.choose(key, none, expr.Int(record.BigInt, 1<<(len(keys)-1-i))))
	}
	return bits
}

// label returns a value that differs for each grouping set. It is the grouping_id unless a
// set is written twice, so that a sink's key can use grouping_id().
func (s *setsOf) label() expr.Expr {
	seen := map[string]bool{}
	for _, has := range s.has {
		seen[fmt.Sprint(has)] = true
	}
	if len(seen) < len(s.has) || len(s.keys) > maxIDKeys {
		return s.number
	}
	return s.id(s.keys)
}

// inSets repeats the block's rows for each grouping set. It replaces the grouping's columns with those
// that are null outside their sets, and adds the value of each groupingCall and the set's label.
func (b *block) inSets(g *grouping, s *setsOf) {
	if w := b.timeWindow; w != nil {
		syntax.Failf(b.used[w.Out], "a window of time cannot be grouped by together with grouping sets; compute it in a subquery")
	}
	var numbers, values []expr.Expr
	for i := range s.has {
		numbers = append(numbers, expr.Int(record.Int, int64(i)))
	}
	list := b.columns(function.Must("array", numbers...))[0]
	for i, key := range g.keys {
		values = append(values, s.choose(key, g.columns[i], expr.Null(key.Type())))
	}
	for _, call := range b.groupingCalls {
		keys := call.keys
		if keys == nil {
			keys = s.keys
		}
		if len(keys) > maxIDKeys {
			syntax.Failf(call.Pos, "grouping_id takes at most %d keys", maxIDKeys)
		}
		if at := slices.IndexFunc(keys, func(key expr.Expr) bool { return s.find(key) < 0 }); at >= 0 {
			syntax.Failf(call.Pos, "%s is not a key of GROUP BY", b.title(keys[at]))
		}
		g.keys, values = append(g.keys, call.out), append(values, s.id(keys))
	}
	g.keys = append(g.keys, s.number)
	b.node, g.columns = plan.Extend(&plan.Generate{Input: b.node, List: list, Entry: []*expr.Column{s.number}}, append(values, s.label())...)
	if label := g.columns[len(g.columns)-1]; label != s.number {
		label.Name = "grouping_id()"
	}
}
