package engine

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
)

// subscribers gives the sources whose servers keep input for the pipeline.
func (p *Pipeline) subscribers() iter.Seq2[*namedSource, connector.Subscriber] {
	return func(yield func(*namedSource, connector.Subscriber) bool) {
		for _, s := range p.sources {
			subscriber := s.Properties().Subscriber
			if subscriber != nil && !yield(s, subscriber) {
				return
			}
		}
	}
}

func (p *Pipeline) prepareSubscribers() {
	for s, subscriber := range p.subscribers() {
		subscriber.Prepare(p.options.Checkpoint, s.columns)
	}
}

// joinSubscribers tells the subscribers about this run. It must be called before the driver opens its sources.
func (p *Pipeline) joinSubscribers(pipeline string, epoch int64) {
	run := connector.Run{Pipeline: pipeline, Epoch: epoch, Bounded: p.options.Until != Stopped, Shared: map[string]any{}}
	run.MustKeep = func(ctx context.Context) (bool, error) {
		// The hold is checked before the epoch, since a rebuild fences off the driver before it ends its hold.
		held, err := ledger.IsHeld(ctx, p.options.Checkpoint, p.options.Now())
		if err != nil || held {
			return true, err
		}
		return storage.Exists(ctx, p.options.Checkpoint, ledger.EpochName(epoch+1))
	}
	if part, rebuilds := p.options.Checkpoint.(ledger.Part); rebuilds {
		run.Rebuild = rebuildPart{part, p.options.Now}
	} else {
		run.DryRun = p.options.Redirect != nil
	}
	for _, subscriber := range p.subscribers() {
		subscriber.Join(run)
	}
}

// subscriptions returns the value of Checkpoint.Subscriptions.
func (p *Pipeline) subscriptions() map[string]string {
	all := map[string]string{}
	for s, subscriber := range p.subscribers() {
		all[s.name] = subscriber.Subscription()
	}
	return all
}

// cleanSpool lets the subscribers remove the input that a checkpoint covers. The caller must have checked the epoch, since a
// later driver may have started from an earlier checkpoint.
func (p *Pipeline) cleanSpool(ctx context.Context, c *ledger.Checkpoint) error {
	for s, subscriber := range p.subscribers() {
		err := subscriber.Checkpointed(ctx, c.Positions[s.name])
		if err != nil {
			return fmt.Errorf("source %s: %w", s.name, err)
		}
	}
	return nil
}

// abandonedSubscriptions returns the checkpoint's subscriptions that no source of the pipeline uses any more.
func (p *Pipeline) abandonedSubscriptions(c *ledger.Checkpoint) []string {
	abandoned := c.SubscriptionNames()
	for s := range p.subscribers() {
		abandoned = sets.Without(abandoned, []string{c.Subscriptions[s.name]})
	}
	return abandoned
}

// Unsubscribe drops the subscriptions, such as replication slots, of a pipeline that is not running. It returns those that were
// dropped, and its error names those that remain.
func Unsubscribe(ctx context.Context, program Program, o Options) (dropped []string, err error) {
	options, err := o.withDefaults()
	if err != nil {
		return nil, err
	}
	h, err := ledger.ReadHistory(ctx, options.Checkpoint)
	if err != nil || h.Checkpoint == nil || len(h.Checkpoint.Subscriptions) == 0 {
		return nil, err
	}
	c := h.Checkpoint
	var p *Pipeline
	if program.Text == "" {
		p, _, err = declareStored(ctx, program, options)
	} else {
		p, err = declare(rdd.Local(), program, program.Text, options)
	}
	if err == nil {
		defer p.close()
		dropped, err = p.unsubscribe(ctx, c)
	}
	for _, subscription := range sets.Without(c.SubscriptionNames(), dropped) {
		err = errors.Join(err, fmt.Errorf("its server still keeps %s", subscription))
	}
	return dropped, err
}

func (p *Pipeline) unsubscribe(ctx context.Context, c *ledger.Checkpoint) (dropped []string, err error) {
	var tried []string
	for s, subscriber := range p.subscribers() {
		subscription := c.Subscriptions[s.name]
		if subscription == "" || slices.Contains(tried, subscription) {
			continue
		}
		tried = append(tried, subscription)
		failure := subscriber.Unsubscribe(ctx, c.Positions[s.name])
		if failure == nil {
			dropped = append(dropped, subscription)
		}
		err = errors.Join(err, failure)
	}
	return dropped, err
}

// rebuildPart implements connector.Rebuild for a pass that runs in a part.
type rebuildPart struct {
	part ledger.Part
	now  func() time.Time
}

func (r rebuildPart) Pipeline(ctx context.Context) (identity string, subscriptions []string, err error) {
	h, err := ledger.ReadHistory(ctx, r.part.Whole)
	if err != nil {
		return "", nil, err
	} else if h.Checkpoint == nil {
		return "", nil, storage.Missing(r.part.Whole, "checkpoints/*")
	}
	return h.Checkpoint.Pipeline, h.Checkpoint.SubscriptionNames(), nil
}

func (r rebuildPart) Hold(ctx context.Context) error {
	return r.part.Hold(ctx, r.now().Add(connector.HoldTime))
}

func (s *namedSource) subscribes() bool { return s.Properties().Subscriber != nil }
