package exec

import (
	"errors"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
)

// An operator over changes may fail to compute a result, as when a sum overflows. That row is then left out until it changes. The stateful operator
// cannot reject rows itself, so it adds a column of error messages to the batch, and the next operator rejects the rows that have one.

// failures collects the messages of one batch.
type failures struct {
	byRow map[int]string
	out   record.Batch
}

func (f *failures) add(row int, message string) {
	if f.byRow == nil {
		f.byRow = map[int]string{}
	}
	f.byRow[row] = message
}

// attach returns b with the messages that were added since the last call, if there are any.
func (f *failures) attach(b *record.Batch) *record.Batch {
	if len(f.byRow) == 0 {
		return b
	}
	messages := record.NewVector(record.Type{Kind: record.String})
	for row := range b.Len {
		messages.AppendBytes([]byte(f.byRow[row]))
	}
	clear(f.byRow)
	f.out = record.Batch{Len: b.Len, Columns: append(append(f.out.Columns[:0], b.Columns...), messages), Weights: b.Weights}
	return &f.out
}

// rejectingFailures rejects the rows of a stage that have an error message, and drops the column of messages.
func (d *declarer) rejectingFailures(s stage) stage {
	columns := s.Columns()
	s.declare = d.through(s, "Reject failures", func(_ expr.Env, next push) push {
		out := newPicker(columns, columns)
		var rows []int32
		return func(b *record.Batch) error {
			if len(b.Columns) == len(columns) {
				return next(b)
			}
			rows = rows[:0]
			for row := range b.Len {
				message := b.Columns[len(columns)].Bytes(row)
				if len(message) == 0 {
					rows = append(rows, int32(row))
				} else if err := b.Origin.RejectOrFail(row, record.Failed, errors.New(string(message))); err != nil {
					return err
				}
			}
			return next(out.pick(b, rows))
		}
	})
	return s
}
