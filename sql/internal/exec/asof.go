package exec

import (
	"bytes"
	"slices"
	"sort"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
)

// versions orders the rows of each key of a join's table, so that an as-of join finds its match by binary search.
type versions struct {
	// direction sorts each key's rows so that a left row's match is the last right row that does not sort after the left row's value.
	direction keys.Direction
	rows      []int32   // by key, and then with the best match last
	starts    []int32   // of each key's rows, and one more for the end
	sortKeys  wire.List // for each row of the table
}

// newVersions orders a table by one of its columns, for a join that looks back or forward.
func newVersions(t *joinTable, column int, forward bool) *versions {
	v := &versions{direction: keys.Direction{Descending: forward}, starts: []int32{0}}
	values := t.rows.Columns[column]
	for row := range len(t.next) {
		v.sortKeys.Data = v.direction.Append(v.sortKeys.Data, values, row)
		v.sortKeys.End()
	}
	for _, row := range t.first {
		start := len(v.rows)
		for ; row >= 0; row = t.next[row] {
			if !values.IsNull(int(row)) {
				v.rows = append(v.rows, row)
			}
		}
		slices.SortStableFunc(v.rows[start:], func(a, b int32) int { return bytes.Compare(v.sortKeys.At(int(a)), v.sortKeys.At(int(b))) })
		v.starts = append(v.starts, int32(len(v.rows)))
	}
	return v
}

// find looks up the left rows. On entry found has each row's key number, and on return the matching row of the table, or -1.
func (v *versions) find(found []int32, values *record.Vector, strict bool) {
	var sortKey []byte
	for row, id := range found {
		found[row] = -1
		if id < 0 || int(id)+1 >= len(v.starts) || values.IsNull(row) {
			continue
		}
		sortKey = v.direction.Append(sortKey[:0], values, row)
		candidates := v.rows[v.starts[id]:v.starts[id+1]]
		after := sort.Search(len(candidates), func(i int) bool {
			order := bytes.Compare(v.sortKeys.At(int(candidates[i])), sortKey)
			return order > 0 || order == 0 && strict
		})
		if after > 0 {
			found[row] = candidates[after-1]
		}
	}
}
