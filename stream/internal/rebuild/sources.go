package rebuild

import (
	"context"
	"fmt"
	"slices"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
)

// checkRetraceable fails if a program cannot be run on the input before a checkpoint.
func (p *Program) checkRetraceable(c *ledger.Checkpoint) error {
	for _, op := range p.Operators {
		if op.ByClock {
			return fmt.Errorf("the state %q goes by the time at which each record was read, which is not kept", op.Name)
		}
	}
	for _, source := range p.Sources {
		if c.Positions[source.Name] != nil && source.Properties().Retrace == nil && !source.subscribes() {
			return fmt.Errorf("the source %q cannot give its input again", source.Name)
		}
	}
	return nil
}

// checkUnsubscribed fails for an earlier program that has a subscriber. On a new snapshot, it would not give the rows that it wrote.
func (p *Program) checkUnsubscribed() error {
	if at := slices.IndexFunc(p.Sources, Source.subscribes); at >= 0 {
		return fmt.Errorf("the source %q cannot give its earlier changes again", p.Sources[at].Name)
	}
	return nil
}

// trySources checks that the past input still exists, as far as each source can tell without reading it.
func (s *survey) trySources(ctx context.Context) error {
	rebuilt, err := ledger.ReadHistory(ctx, s.edited.Folder(s.Store))
	if err != nil {
		return err
	}
	if rebuilt.Checkpoint == nil {
		rebuilt.Checkpoint = ledger.NewCheckpoint()
	}
	if err := s.program.OpenSources(ctx, rebuilt.Checkpoint, s.checkpoint.Positions); err != nil {
		return err
	}
	for _, source := range s.program.Sources {
		switch check := source.Properties().Check; {
		case !source.subscribes():
			_, err = source.Offer(ctx, connector.Want{Records: 1, Tasks: 1, Known: true})
		case check != nil: // an offer would take the snapshot
			err = check(ctx)
		}
		if err != nil {
			return fmt.Errorf("source %s: %w", source.Name, err)
		}
	}
	s.reviewSources()
	s.reviewSubscribers()
	return nil
}

// feedsHeldRows reports whether a source leads to a sink that may have rows of this pipeline.
func (s *survey) feedsHeldRows(source Source) bool {
	return slices.ContainsFunc(source.Outputs, func(output string) bool { return s.holding[output] })
}

// reviewSources lists the effects of the sources that the edit adds. If one source comes and another goes, it has probably been
// renamed.
func (s *survey) reviewSources() {
	gone := s.checkpoint.Sources
	for _, source := range s.program.Sources {
		gone = sets.Without(gone, []string{source.Name})
	}
	for _, source := range s.program.Sources {
		switch {
		case s.checkpoint.Positions[source.Name] != nil || source.subscribes():
		case len(gone) > 0 && s.feedsHeldRows(source):
			s.effects.Add(true, "the source %q has become %q, which is read from its own start to its present end, and all of that counts as the past; "+
				"if it is the same input, give it its old name again", gone[0], source.Name)
		default:
			s.effects.Add(false, "the source %q is new, and all that it has now counts as the past", source.Name)
		}
	}
}

// reviewSubscribers lists the effects on subscribers. A subscriber cannot give its input again, so a rebuild reads a new
// snapshot of it, and the pipeline continues from there (see connector.Rebuild). The sources must be open.
func (s *survey) reviewSubscribers() {
	known := s.checkpoint.SubscriptionNames()
	abandoned := known
	for _, source := range s.program.Sources {
		if !source.subscribes() {
			continue
		}
		subscription := source.Properties().Subscriber.Subscription()
		abandoned = sets.Without(abandoned, []string{subscription})
		if !slices.Contains(known, subscription) {
			s.effects.Add(s.feedsHeldRows(source), "the pipeline does not follow the database of the source %q yet, so the rebuild "+
				"takes that for empty, and the results lack its rows until the pipeline has read them", source.Name)
			continue
		}
		s.effects.Add(false, "the source %q is read from a new snapshot", source.Name)
		if source.VersionReader != "" && s.checkpoint.Positions[source.Name] != nil {
			s.effects.Add(true, "the state %q needs the earlier versions of the rows of %q, and gets only the present ones", source.VersionReader, source.Name)
		}
	}
	s.effects.AddAbandoned(abandoned)
}
