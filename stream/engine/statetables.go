package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/internal/format1"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// operatorRow is a row of streamd.operators.
type operatorRow struct {
	Table      string     `json:"state"`
	Name       string     `json:"name"`
	Holds      []string   `json:"holds"`
	Batch      int64      `json:"batch"`
	Watermark  *time.Time `json:"watermark"`
	Definition string     `json:"definition"`
}

func stateTableName(c *ledger.Checkpoint, id string) string {
	return fmt.Sprint("streamd.state_", 1+slices.Index(queryStates(c), id))
}

func operatorParts(ctx context.Context, store storage.Store) (rows []operatorRow, err error) {
	h, err := ledger.ReadHistory(ctx, store)
	if c := h.Checkpoint; c != nil {
		for _, id := range queryStates(c) {
			row := operatorRow{
				Table: stateTableName(c, id), Name: c.ShortName(id), Holds: c.State[id].Layout,
				Batch: c.Batch, Definition: definition(c.Operators[id].Descriptor),
			}
			if closed := c.Marks[id].Closed; closed != windows.Beginning && closed != windows.End {
				row.Watermark = new(time.UnixMicro(closed))
			}
			rows = append(rows, row)
		}
	}
	return rows, err
}

func operatorRows(_ context.Context, _ storage.Store, row operatorRow, emit func([]operatorRow) error) error {
	return emit([]operatorRow{row})
}

// statePart is some of an operator's state, as of one checkpoint.
type statePart struct {
	state.Snapshot
	state.Range
	Mark operators.Mark
}

// StateTables returns a table for the state of each operator. A query sees the checkpoint that is the latest when it starts.
// Only the program can decode its state, so the program is declared from its stored text.
func StateTables(ctx context.Context, program Program, o Options) (tables []OwnTable, err error) {
	options, err := o.withDefaults()
	if err != nil {
		return nil, err
	}
	p, c, err := declareStored(ctx, program, options)
	if err != nil {
		return nil, err
	}
	for _, op := range p.operators {
		if slices.Contains(queryStates(c), op.id) {
			source := storedTable[statePart]{options.Checkpoint, op.view.Columns, op.parts, op.reader(options.Checkpoint)}
			tables = append(tables, OwnTable{stateTableName(c, op.id), op.view.Columns, source})
		}
	}
	return tables, nil
}

func (op *operator) parts(ctx context.Context, store storage.Store) (parts []statePart, err error) {
	const count = 8
	h, err := ledger.ReadHistory(ctx, store)
	if err != nil || h.Checkpoint == nil {
		return nil, err
	}
	stored, ok := h.Checkpoint.State[op.id]
	if !ok || !slices.Equal(stored.Layout, op.Layout) {
		return nil, fmt.Errorf("the state %q was stored by another version of the program", op.name)
	}
	for i := range count {
		parts = append(parts, statePart{stored.Snapshot, state.RangeOf(i, count), h.Checkpoint.Mark(op.id)})
	}
	return parts, nil
}

func (op *operator) reader(store storage.Store) func(context.Context, statePart, rdd.Emit[*record.Batch]) error {
	return func(ctx context.Context, part statePart, emit rdd.Emit[*record.Batch]) error {
		return format1.Readable(part.Snapshot).Scan(ctx, store, part.Range, func(g *state.Group) error { return op.view.Read(g, part.Mark, emit) })
	}
}
