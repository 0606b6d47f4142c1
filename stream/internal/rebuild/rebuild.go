package rebuild

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream/internal/correction"
	"github.com/streamd/streamd/stream/ledger"
)

// A rebuild works in rounds, in its own part of the checkpoint folder, so that a driver can keep running the earlier program.
// Each round surveys where the pipeline stands. It then runs the edited program up to there, and also any earlier programs
// whose rows must be taken back. Once a round is short, the rebuild claims the folder and makes a last round.

// shortRound is how quick a round must be for the next round to be the last. The pipeline writes nothing during the last round.
const shortRound = 10 * time.Second

// Prepare returns once a rebuild has nearly caught up, and leaves the pipeline alone. Rebuild goes on from there.
func (d *Driver) Prepare(ctx context.Context) error {
	_, err := d.catchUp(ctx)
	return err
}

// Rebuild computes the program's state from the input that the pipeline has read, and swaps it in.
// It does not do so twice for one version of the program.
func (d *Driver) Rebuild(ctx context.Context) error {
	s, err := d.catchUp(ctx)
	if err != nil || s == nil {
		return err
	}
	l, err := d.Engine.Claim(ctx, s.program.Version)
	if err != nil {
		return err
	}
	s, err = d.acceptedSurvey(ctx)
	if err != nil || s == nil {
		return err
	}
	err = s.checkUnfinished(ctx)
	if err == nil {
		err = s.round(ctx)
	}
	if err == nil {
		err = s.takeOver(ctx, l)
	}
	return l.Cause(ctx, err)
}

// Review is what a rebuild would do.
type Review struct {
	Plan    string // as the program explains itself
	Batch   int64  // the last batch whose input is read again
	Effects ledger.Effects
	Refusal error // why it would not start without AcceptChanges
}

// Review says what a rebuild would do. It changes nothing, so the pipeline may be running. It returns nil if there is nothing
// to rebuild.
func (d *Driver) Review(ctx context.Context) (*Review, error) {
	s, err := d.survey(ctx)
	if err != nil || s == nil {
		return nil, err
	}
	var effects ledger.Effects
	effects.Add(false, "the state is computed from the input of batches 1 to %d", s.planned)
	return &Review{s.program.Plan, s.planned, append(effects, s.effects...), s.refusal()}, nil
}

// catchUp makes rounds until one is short. It returns the last survey, which is nil if there is nothing to rebuild.
func (d *Driver) catchUp(ctx context.Context) (*survey, error) {
	for {
		began := d.Now()
		s, err := d.acceptedSurvey(ctx)
		if err != nil || s == nil {
			return nil, err
		}
		if err := s.round(ctx); err != nil {
			return nil, unchanged(err)
		}
		if d.Now().Sub(began) < shortRound {
			return s, nil
		}
	}
}

func unchanged(failure error) error {
	return fmt.Errorf("cannot rebuild, and the pipeline is as it was: %w", failure)
}

func (d *Driver) acceptedSurvey(ctx context.Context) (*survey, error) {
	s, err := d.survey(ctx)
	if err == nil && s != nil && !d.AcceptChanges {
		err = s.refusal()
	}
	return s, err
}

// round brings each program that has to run to where the pipeline stood at the survey.
func (s *survey) round(ctx context.Context) error {
	if err := s.part.RemoveRivals(ctx); err != nil {
		return err
	}
	if err := s.Engine.Retrace(ctx, s.edited); err != nil {
		return err
	}
	for _, earlier := range s.earlier {
		err := s.Engine.Retrace(ctx, earlier)
		switch {
		case err == nil:
		case isInterrupted(ctx, err):
			return err
		case !s.AcceptChanges:
			return fmt.Errorf("%s cannot run on the input, to find the rows that it wrote: %w; "+
				"with --accept-changes, some of them may stay in the sinks",
				s.Store.Path(ledger.ProgramName(ledger.Digest(earlier.Text))), err)
		default:
			s.Log.Warn("some rows of an earlier program may stay in the sinks", "because", err)
		}
	}
	return nil
}

// takeOver gives the pipeline the state that the last round has computed.
func (s *survey) takeOver(ctx context.Context, l *ledger.Ledger) error {
	part := s.edited.Folder(s.Store)
	rebuilt, err := ledger.ReadHistory(ctx, part)
	if err != nil {
		return err
	}
	c := withState(s.checkpoint, rebuilt.Checkpoint, part)
	c.Settled, err = ledger.Programs(ctx, s.Store)
	if err != nil {
		return err
	}
	c.FormerSinks = sets.Without(s.checkpoint.SinksSoFar(), slices.Collect(maps.Keys(c.Sinks)))
	c.Appending, c.Rebuilt = s.program.Appending(), s.program.Version
	if err := storage.Ensure(ctx, s.Store, ledger.ProgramName(c.Program), []byte(s.Text)); err != nil {
		return err
	}

	swap := swap{program: s.program, held: s.held, replaced: ledger.History{Checkpoint: s.checkpoint}}
	for _, earlier := range s.earlier {
		swap.earlier = append(swap.earlier, earlier.Pass)
	}
	c.Handover = &ledger.Handover{Corrections: map[string]ledger.Correction{}, Silent: s.silent, Part: part.Prefix}
	for _, o := range s.program.Outputs {
		if !s.holding[o.Name] {
			delete(c.Outputs, o.Name)
		}
		if slices.Contains(s.silent, o.Name) {
			continue
		}
		fresh, err := correction.Recorded(ctx, part, o.Name, rebuilt.Checkpoint.Outputs[o.Name])
		if err != nil {
			return err
		}
		c.Handover.Corrections[o.Name] = ledger.Correction{Digest: o.digest(), Fresh: fresh, Exact: s.exact[o.Name]}
	}
	if err := s.swapIn(ctx, l, c, swap); err != nil {
		return err
	}

	totals := rebuilt.Checkpoint.Totals
	s.Log.Info("the state is rebuilt", "after_batch", c.Batch, "read", totals.Read, "rejected", ledger.CountRejected(totals.Rejected))
	for _, e := range s.effects {
		s.Log.Info(e.Text)
	}
	return nil
}

// withState returns a checkpoint that continues c with the state of a rebuild, which ran in a part and read the same input. The
// pipeline keeps its identity, its batch numbers and its sources' positions.
//
// A source with a subscription has read a new snapshot instead, and continues from that snapshot. One batch number is then
// skipped, because the driver that was just fenced off may still log a plan under that number, with changes that do not follow
// the snapshot.
func withState(c, rebuilt *ledger.Checkpoint, part ledger.Part) *ledger.Checkpoint {
	next := *rebuilt
	next.Pipeline, next.Batch, next.Recent, next.Totals, next.Tables = c.Pipeline, c.Batch, c.Recent, c.Totals, c.Tables
	next.Outputs, next.Lent = maps.Clone(c.Outputs), nil
	next.RejectedBytes += c.RejectedBytes
	for source, position := range c.Positions {
		if rebuilt.Subscriptions[source] == "" {
			next.Positions[source] = position
		}
	}
	if len(rebuilt.Subscriptions) > 0 {
		next.Batch++
	}
	for _, s := range next.State {
		for _, layer := range s.Layers {
			for i := range layer {
				layer[i].Name, layer[i].WrittenAs = part.Name(layer[i].Name), layer[i].Name
			}
		}
	}
	return &next
}

// batchBeforeRebuild returns the batch to rewind to, to undo the rebuild whose handover c has.
func batchBeforeRebuild(c *ledger.Checkpoint) int64 {
	if len(c.Subscriptions) > 0 { // see withState
		return c.Batch - 1
	}
	return c.Batch
}
