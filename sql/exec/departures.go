package exec

import (
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/expr"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/operators"
)

// departures returns a row for each key that has left an output's result, with nulls outside the key.
// It returns nil unless every batch has the whole result, for a sink with a key.
func departures(rows *flow, o Output) *flow {
	if o.Mode != operators.Complete || len(o.Key) == 0 {
		return nil
	}
	columns, key := expr.NewColumns(expr.Schema(o.Plan.Columns())), []*expr.Column(nil)
	op := &operators.Departures[*record.Batch]{}
	for _, at := range o.Key {
		key, op.Layout = append(key, columns[at]), append(op.Layout, columns[at].T.String())
	}
	op.NewEncoder = (&rowFormat{input: columns, keys: expr.Of(key)}).encoder
	op.NewDecoder = func() operators.Decoder[*record.Batch] {
		// Of the two sides, the first that has a column gives it.
		decoder := newRowDecoder(columns, key, columns)
		return func(keys [][]byte, _ []int64) (*record.Batch, error) {
			return decoder.decode(keys, make([][]byte, len(keys))), nil
		}
	}
	return engine.Stateful(rows, "the keys of "+o.Name, op, keysView(key, key))
}
