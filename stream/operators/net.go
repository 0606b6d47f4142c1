package operators

import (
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/state"
)

// Net adds up the changes of one batch. It pairs a row that is retracted with a row that is added
// under the same key, which makes an update. It has no state.
type Net[In, Out any] struct {
	NewEncoder func() ChangeEncoder[In]
	// NewDecoder returns a decoder of updates. A row that is only added has a nil before, and one that
	// is only retracted a nil after. A change of several copies of a row comes several times.
	NewDecoder func() func(before, after [][]byte) (Out, error)
}

// A result's key is the old row. Its value is a weight of 0, then one of these bytes, and then the new row.
var onlyBefore, onlyAfter, beforeAndAfter = []byte{1}, []byte{2}, []byte{3}

// Batch returns the updates, in at most state.Groups partitions.
func (n *Net[In, Out]) Batch(input *rdd.RDD[In], partitions int) *rdd.RDD[Out] {
	shuffled := routeChanges(input, min(partitions, state.Groups), n.NewEncoder)
	return reduceOnce(shuffled, "net changes", func(_ Marks, results *collector) reducer {
		out := changeWriter{results: results}
		return &changeReducer{results: results, turn: func(_ *state.Group, _ []byte, changes []Member, _ *state.Writer) error {
			pairUp(Consolidate(changes), &out)
			return nil
		}}
	}, n.decoder)
}

func pairUp(changes []Member, out *changeWriter) {
	for removed, added := 0, 0; ; {
		for removed < len(changes) && changes[removed].Count >= 0 {
			removed++
		}
		for added < len(changes) && changes[added].Count <= 0 {
			added++
		}
		switch {
		case removed < len(changes) && added < len(changes):
			out.emit(changes[removed].Value, 0, beforeAndAfter, changes[added].Value)
			changes[removed].Count++
			changes[added].Count--
		case removed < len(changes):
			out.emit(changes[removed].Value, 0, onlyBefore)
			changes[removed].Count++
		case added < len(changes):
			out.emit(nil, 0, onlyAfter, changes[added].Value)
			changes[added].Count--
		default:
			return
		}
	}
}

func (n *Net[In, Out]) decoder() decoder[Out] {
	decode := n.NewDecoder()
	var run writtenChanges
	return func(results []state.Entry) (Out, error) {
		run.read(results)
		before, after := run.rows, run.more
		for i, more := range run.more {
			switch more[0] {
			case onlyBefore[0]:
				after[i] = nil
			case onlyAfter[0]:
				before[i], after[i] = nil, more[1:]
			default:
				after[i] = more[1:]
			}
		}
		return decode(before, after)
	}
}
