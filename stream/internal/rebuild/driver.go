package rebuild

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
)

// Driver leads a rebuild, or the correction of the sinks after a rewind, before a program runs.
type Driver struct {
	Engine Engine
	Text   string        // of the program that is to run
	Store  storage.Store // the checkpoint folder
	Now    func() time.Time
	Log    *slog.Logger
	// WaitFor is told what the driver waits for, in case that stalls.
	WaitFor func(what string)

	AcceptChanges bool // go on although some wrong rows may stay in the sinks
	ShareSink     bool // let a new output write to a sink that has another pipeline's rows
}

// Engine declares and runs programs for a [Driver].
type Engine interface {
	// Outline declares a program as it would go on from a checkpoint.
	Outline(text string, c *ledger.Checkpoint) (*Program, error)
	// OutlineAfresh is Outline for a program that recalls nothing of the earlier one, such as the columns that it inferred.
	OutlineAfresh(text string, c *ledger.Checkpoint) (*Program, error)
	// Claim fences off the pipeline's driver, and lets the earlier program finish the batches that it planned. The version is
	// that of the edited program.
	Claim(ctx context.Context, version string) (*ledger.Ledger, error)
	// Retrace runs a pass on input that the pipeline has read. It goes on from where the pass last stopped.
	Retrace(ctx context.Context, r Retrace) error
	// RecordHeld runs a pass from a checkpoint and the plans after it. The pass records the rows that
	// those plans write, and then the results that the state holds.
	RecordHeld(ctx context.Context, p Pass, l *ledger.Ledger, from ledger.History) error
}

// ErrStopped is what an [Engine] returns if it is told to stop.
var ErrStopped = errors.New("stopped")

func isInterrupted(ctx context.Context, err error) bool {
	return errors.Is(err, ErrStopped) || ctx.Err() != nil
}

// stored returns the outline of the program with a digest, which has run on the folder.
func (d *Driver) stored(ctx context.Context, digest string, c *ledger.Checkpoint) (*Program, error) {
	text, err := storage.Get(ctx, d.Store, ledger.ProgramName(digest))
	if err != nil {
		return nil, err
	}
	p, err := d.Engine.Outline(string(text), c)
	if err == nil {
		p.Close()
	}
	return p, err
}

// OfNextDriver describes an output as the next driver of a checkpoint's pipeline would, whose epoch is higher than any so far.
func OfNextDriver(out connector.Output, c *ledger.Checkpoint) connector.Output {
	out.Pipeline, out.Epoch = c.Pipeline, math.MaxInt64
	return out
}

// HoldsAfter reports whether a sink has rows that the pipeline wrote after a batch. Resume opens the sink, or checks that it could be opened.
func HoldsAfter(batch int64, resume func(connector.Resume) error) (bool, error) {
	err := resume(connector.Resume{Done: batch, Planned: batch, Share: true})
	if errors.Is(err, connector.ErrSinkAhead) {
		return true, nil
	}
	return false, err
}

// holdsAfter reports whether the output's sink has rows that the pipeline wrote after a batch, under the given output name. A
// sink that cannot be asked is assumed to have some.
func (o *Output) holdsAfter(ctx context.Context, c *ledger.Checkpoint, name string, batch int64) (bool, error) {
	if o.Sink.CheckResume == nil {
		return true, nil
	}
	out := OfNextDriver(o.Output, c)
	out.Name = name
	holds, err := HoldsAfter(batch, func(from connector.Resume) error { return o.Sink.CheckResume(ctx, out, from) })
	if err != nil {
		return false, fmt.Errorf("sink %s: %w", o.Name, err)
	}
	return holds, nil
}
