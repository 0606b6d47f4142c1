package exec

import (
	"errors"
	"fmt"
	"slices"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/aggregate"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/stream/operators"
)

// This file names the aggregate and the key in the failure of one group's measure, such as an overflow.

// measureError adds the aggregate and the group's key to an error. key is from keyText, or "" if there is none or it is not known.
func measureError(m plan.Measure, key string, err error) error {
	if key == "" {
		return fmt.Errorf("%s: %w", m.Out, err)
	}
	return fmt.Errorf("%s for the key %s: %w", m.Out, key, err)
}

// withStreamAdvice tells a pipeline's user to pass --rebuild after an overflow, since a total of a wider type would otherwise start empty.
func withStreamAdvice(err error) error {
	if !errors.Is(err, aggregate.ErrOverflow) {
		return err
	}
	return fmt.Errorf("%w, and pass --rebuild to compute the wider totals from the input", err)
}

// keyText spells one row of some key columns.
func keyText(columns []*expr.Column, values []*record.Vector, row int) string {
	if len(columns) == 0 {
		return ""
	}
	schema := expr.Schema(columns)
	key := record.NewBatch(schema)
	key.Len = 1
	for i, v := range key.Columns {
		v.AppendRows(values[i], []int32{int32(row)})
	}
	return fmt.Sprintf("%.200s", json.NewEncoder(schema).Append(nil, key, 0))
}

// encodedKeyText is keyText for an encoded key.
func encodedKeyText(columns []*expr.Column, encoded []byte) string {
	key := record.NewBatch(expr.Schema(columns))
	keys.DecodeRow(key.Columns, encoded)
	return keyText(columns, key.Columns, 0)
}

// failure is the error of one of the aggregator's measures.
func (a *aggregator) failure(measure int, key string, err error) error {
	err = measureError(a.Measures[measure], key, err)
	if a.streams {
		return withStreamAdvice(err)
	}
	return err
}

// inputFailure describes a measure's failure to add some rows. It names the key if the error says which slot failed.
func (a *aggregator) inputFailure(measure int, by []*record.Vector, slots []int32, err error) error {
	if failed, ok := errors.AsType[operators.SlotError](err); ok && slices.Contains(slots, failed.Slot) {
		return a.failure(measure, keyText(a.keyColumns, by, slices.Index(slots, failed.Slot)), err)
	}
	return a.failure(measure, "", err)
}

// Explain implements operators.Explainer.
func (a *aggregator) Explain(failed operators.Accumulator, key []byte, err error) error {
	measure := slices.Index(a.Accumulators(), failed)
	if measure < 0 {
		return err
	}
	return a.failure(measure, encodedKeyText(a.keyColumns, key), err)
}

// Explain implements operators.Explainer.
func (f *overFunctions) Explain(failed operators.Accumulator, key []byte, err error) error {
	for _, m := range slices.Concat(f.measures...) {
		if m.Accumulator == failed {
			return withStreamAdvice(measureError(m.measure, encodedKeyText(f.key, key), err))
		}
	}
	return err
}
