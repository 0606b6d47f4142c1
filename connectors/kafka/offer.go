package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streamd/streamd/stream/connector"
)

const (
	// leastSplit is the fewest records worth a task of their own. A cut also makes
	// two tasks fetch the record batch that it falls in.
	leastSplit = 16 << 10
	// triesPerOffer is enough to follow a leader that has moved.
	triesPerOffer = 3
	// searchEvery bounds how long a new topic that matches the pattern goes unnoticed.
	searchEvery = 2 * time.Second
	// topicsAtOnce is how many topics are polled concurrently, each over its own connections.
	topicsAtOnce = 8
)

func (s *source) Offer(ctx context.Context, want connector.Want) (offer connector.Offer, err error) {
	limit := want.Records
	if s.config.MaxRate > 0 && limit > 0 {
		limit, err = s.throttle.allow(ctx, s.config.MaxRate, limit)
		if err != nil {
			return offer, err
		}
	}
	if err := s.lookAtAll(ctx, want); err != nil {
		return offer, err
	}

	var counts []int64
	for _, f := range s.topics {
		for p := range int32(len(f.seen)) {
			name, count := partitionName(f.at.Topic, p), f.unread(p)
			if want.Hold[name] {
				count = 0
			}
			offer.Partitions, counts = append(offer.Partitions, connector.Partition{Name: name}), append(counts, count)
		}
	}
	total := share(counts, limit)
	s.throttle.spend(total, limit, s.config.MaxRate)
	size, i := max(leastSplit, total/int64(max(1, want.Tasks))), 0
	for _, f := range s.topics {
		for p := range int32(len(f.seen)) {
			partition, count, from := &offer.Partitions[i], counts[i], f.at.Next[p]
			partition.Lag = f.unread(p) - count
			partition.Backlog = partition.Lag > 0
			partition.Blocked = (f.seen[p].open || f.seen[p].loss != "" || !f.seen[p].down.IsZero()) && !f.endsBy(p, max(f.seen[p].stable, from))
			partition.Unreachable = partition.Blocked && !f.seen[p].down.IsZero()
			for _, sp := range f.cut(p, count, size) {
				text, err := json.Marshal(sp)
				if err != nil {
					return connector.Offer{}, err
				}
				offer.Splits = append(offer.Splits, connector.Split{Partition: partition.Name, Range: text, Records: sp.To - sp.From})
			}
			i++
		}
	}
	return offer, nil
}

// cut divides a partition's next count offsets into spans of about the given size.
func (f *follower) cut(partition int32, count, size int64) (spans []span) {
	from, seen := f.at.Next[partition], f.seen[partition]
	sp := span{Topic: f.at.Topic, ID: f.at.ID, Partition: partition, Epoch: seen.epoch}
	if seen.loss != "" {
		sp.From, sp.To, sp.Loss = seen.stable, seen.stable, seen.loss
		return []span{sp}
	}
	pieces := max(min(count, 1), (count+size/2)/size)
	for piece := range pieces {
		sp.From, sp.To = from+count*piece/pieces, from+count*(piece+1)/pieces
		spans = append(spans, sp)
	}
	return spans
}

func (s *source) lookAtAll(ctx context.Context, want connector.Want) error {
	if fixedEnd := s.config.End != "" && !s.end.isTime(); s.config.Pattern != "" && !want.Known && !fixedEnd && time.Since(s.searched) > searchEvery {
		if err := s.followNewTopics(ctx); err != nil {
			return err
		}
	}
	topics := slices.Clone(s.topics)
	errs := make([]error, len(topics))
	var looking errgroup.Group
	looking.SetLimit(topicsAtOnce)
	for i, f := range topics {
		if want.Known && f.seen != nil {
			continue
		}
		looking.Go(func() error {
			// The engine may treat a first or unlimited offer as all the input, so such an offer waits for every leader.
			partial, tries := f.seen != nil && want.Records > 0, 0
			errs[i] = s.client.persist(ctx, func() error {
				tries++
				return f.look(ctx, partial, partial && tries >= triesPerOffer)
			})
			return nil
		})
	}
	_ = looking.Wait() // the errors are in errs
	for i, f := range topics {
		if err := s.unlessGone(f, errs[i]); err != nil {
			return err
		}
	}
	return nil
}

func (s *source) followNewTopics(ctx context.Context) error {
	soon, cancel := context.WithTimeout(ctx, leaderPatience)
	defer cancel()
	names, err := s.search(soon)
	if passing(err) && len(s.topics) > 0 {
		s.searched = time.Now()
		return nil
	}
	if err != nil {
		err = s.client.persist(ctx, func() (err error) {
			names, err = s.search(ctx)
			return err
		})
	}
	for i := 0; i < len(names) && err == nil; i++ {
		if f := s.follow(names[i]); f.at.Next == nil {
			slog.Info("reading a new topic from its beginning", "topic", names[i])
			err = s.client.persist(ctx, func() error { return f.resolveBounds(ctx, Earliest) })
		}
	}
	return about(s.config.name(), err)
}

// share lowers the counts so that their total is about limit, and returns the total. Each count gets an equal share, and what a
// small count leaves unused goes to the larger ones. A limit of 0 means none.
func share(counts []int64, limit int64) (total int64) {
	order := make([]int, len(counts))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(counts[a], counts[b]) })
	for done, i := range order {
		if limit > 0 {
			counts[i] = min(counts[i], max(1, (limit-total)/int64(len(order)-done)))
		}
		total += counts[i]
	}
	return total
}
