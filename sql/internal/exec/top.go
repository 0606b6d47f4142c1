package exec

import (
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/state"
)

// maxLeaders is the most sort keys that one task of partialTopN remembers.
const maxLeaders = 1 << 16

// partialTopN drops each row whose partition has already had n.Top better rows, so that fewer rows are
// shuffled and sorted. Once it remembers maxLeaders keys, it passes every row on.
func partialTopN(n *plan.Over) operator {
	columns := n.Input.Columns()
	order := newOrdering(n.Order, columns)
	return func(env expr.Env, next push) push {
		k, out := newKeyer(expr.Of(n.Partition), columns, env), newPicker(columns, columns)
		var (
			index   state.Index
			leaders [][]string // for each partition, its best keys in order
			held    int
			key     []byte
			rows    []int32
		)
		return func(b *record.Batch) error {
			if held > maxLeaders {
				return next(b)
			}
			_, partitions, _ := k.keys(b) // columns cannot fail
			rows = rows[:0]
			for row := range b.Len {
				partition := partitions.Bytes(row)
				id, added := index.Intern(shuffle.Hash(partition), partition)
				if added {
					leaders = append(leaders, nil)
				}
				key = order.appendKey(key[:0], b, row)
				best := leaders[id]
				if len(best) < n.Top {
					held++
				} else if best = best[:n.Top-1]; string(key) > leaders[id][n.Top-1] {
					continue
				}
				leader := string(key)
				at, _ := slices.BinarySearch(best, leader)
				leaders[id], rows = slices.Insert(best, at, leader), append(rows, int32(row))
			}
			return next(out.pick(b, rows))
		}
	}
}
