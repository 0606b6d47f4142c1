package exec

import (
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/operators"
)

// distinct gives the first row of each key. It follows the watermark, and so rejects
// late rows, only if that lets it forget keys or a later operator needs it to.
func (d *declarer) distinct(n *plan.Distinct, in stage, want demand) stage {
	if in.changes {
		return d.changingDistinct(n, in, want)
	}
	meanings := plan.MeaningsOf(n.Input)
	sorted, columns := meanings.Sorted(n.Keys), n.Columns()
	op, format := newDeduplication(n, sorted)
	op.Layout = meanings.OfEach(format.keys)
	s, input, time := stage{held: true}, inputOf(n, op.Layout...), n.Time
	if time == nil {
		time = in.clocks.soonest(sorted)
	}
	op.Expires = time != nil
	if op.Expires {
		input.EventTime = meanings[time]
	} else if want.timed {
		time = in.clocks.soonest(meanings.Sorted(columns))
	}
	var by clock
	op.Timed = time != nil
	if op.Timed {
		by, format.time = in.eventTime(n.Pos, time, "WITHIN needs"), instant(time)
		s.clocks = in.clocks.heldBy(by, true, clocks{})
	}
	if in.held && len(columns) > len(n.Keys) { // which row comes first then matters, and the order of arrival is lost
		if !op.Timed {
			format.time = in.clocks.firstKnown(meanings.Sorted(columns))
		}
		op.ByTime = format.time != nil
	}
	s.declare = stateful(d, keyed{n.Pos, n, want.final(false), n.View, describe(input)}, in.flow, op, by.behind, keysView(n.Keys, sorted))
	return s
}

// newDeduplication returns the keyed operator for n. The caller sets its event time.
func newDeduplication(n *plan.Distinct, keys []*expr.Column) (*operators.Deduplication[*record.Batch], *rowFormat) {
	columns := n.Columns()
	format := &rowFormat{input: n.Input.Columns(), keys: expr.Of(keys), values: columns}
	return &operators.Deduplication[*record.Batch]{
		Within: n.Within, NewEncoder: format.encoder,
		NewDecoder: func() operators.Decoder[*record.Batch] {
			decoder := newRowDecoder(columns, columns)
			return func(rows [][]byte, _ []int64) (*record.Batch, error) { return decoder.decode(rows), nil }
		},
	}, format
}

// distinctWithin is DISTINCT ON with WITHIN in a batch query.
func distinctWithin(n *plan.Distinct, in *Rows, partitions int) *Rows {
	op, format := newDeduplication(n, n.Keys)
	op.Timed, op.Expires, format.time = true, true, n.Time
	return op.Batch(in, partitions)
}

// keysView shows the keys that have been seen.
func keysView(keys, encoded []*expr.Column) engine.View {
	return engine.View{Columns: uniquely(expr.Schema(keys)), Read: func(stored *state.Group, _ operators.Mark, emit rdd.Emit[*record.Batch]) error {
		decoder, next := newRowDecoder(keys, encoded), pushTo(emit)
		var rows [][]byte
		for key := range operators.Keys(stored) {
			rows = append(rows, key)
			if len(rows) == record.BatchRows {
				if err := next(decoder.decode(rows)); err != nil {
					return err
				}
				rows = rows[:0]
			}
		}
		return next(decoder.decode(rows))
	}}
}
