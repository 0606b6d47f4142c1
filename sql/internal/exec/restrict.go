package exec

import (
	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/optimize"
	"github.com/streamd/streamd/sql/internal/plan"
)

// A filter by join keys is worth its cost if it keeps at most this share of the rows. The
// first is for a bitmap of keys, and the second for a hash table.
const mostKeptByBits, mostKeptByTable = 0.7, 0.25

// Keys count as rare if the filtered side has at least this many rows for each key.
const rowsPerRareKey = 50

// maxListedKeys is the most keys that a source is given one by one. For more it gets the least and the greatest.
const maxListedKeys = 1000

// restrict leaves out of a plan the rows that no key of a collected side can match.
func (q *Query) restrict(n plan.Node, by *side, pairs []plan.KeyPair) plan.Node {
	for _, pair := range pairs {
		own, other := pair.Left, pair.Right
		if !expr.Within(own, by.Columns()) {
			own, other = other, own
		}
		column, domain := optimize.StoredAs(other), min(q.sizes.Domain(n, other), q.sizes.Domain(by.Node, own))
		if column == nil || column.T.Layout() != record.InInts && float64(by.held.Len) > max(mostKeptByTable*domain, maxListedKeys) {
			continue
		}
		values, failures := expr.NewEvaluator([]expr.Expr{own}, by.Columns(), q.env).Eval(by.held)
		if len(failures) > 0 { // the join reports them
			continue
		}
		set := keys.NewSet(values[0], pair.NullsMatch)
		count := float64(len(set.Rows()))
		// share overestimates when a small table is just a list of identifiers to look up, so few keys are always worth a filter.
		areFew := count <= maxListedKeys || set.IsCheap() && count*rowsPerRareKey <= q.sizes.Rows(n)
		if share := min(count/domain, 1); areFew || share <= mostKeptByTable || share <= mostKeptByBits && set.IsCheap() {
			n = q.restrictionTo(set, values[0], share).Apply(n, column)
		}
	}
	return n
}

// restrictionTo returns a filter that keeps the values in set, which was built from the vector of. share estimates how many of the rows it keeps.
func (q *Query) restrictionTo(set *keys.Set, of *record.Vector, share float64) optimize.Restriction {
	return optimize.Restriction{
		Test: func(c *expr.Column) expr.Expr {
			test := &expr.Call{Name: "is_join_key", Args: []expr.Expr{c}, T: expr.True.Type(), Traits: expr.Total | expr.SeesNulls}
			test.Kernel = func(f *expr.Frame) { set.Test(expr.State[keys.Cursor](f), f.Args[0], f.Ints()) }
			q.sizes.Learn(test, share)
			return test
		},
		Wanted: func(c *expr.Column, position int) record.Predicate {
			values := record.NewVector(c.T)
			values.AppendRows(of, set.Rows())
			wanted := among(values, position)
			if set.HasNull() {
				return record.Predicate{Op: record.Any, Parts: []record.Predicate{wanted, {Op: record.IsNull, Column: position}}}
			}
			return wanted
		},
	}
}

// among returns a predicate that is true wherever a column has one of some values.
func among(values *record.Vector, column int) record.Predicate {
	if values.Len() <= maxListedKeys {
		return record.Predicate{Op: record.In, Column: column, Values: values}
	}
	within := record.BoundsOf(values).Range
	compare := func(op record.Op, with int) record.Predicate {
		bound := record.NewVector(values.Type)
		bound.AppendRange(within, with, with+1)
		return record.Predicate{Op: op, Column: column, Values: bound}
	}
	return compare(record.GreaterOrEqual, 0).And(compare(record.LessOrEqual, 1))
}
