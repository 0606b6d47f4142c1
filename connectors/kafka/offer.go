package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/streamd/streamd/stream"
)

const (
	// leastSplit is the fewest records worth a task of their own. A cut also makes
	// two tasks fetch the record batch that it falls in.
	leastSplit = 16 << 10
	// triesPerOffer is enough to follow a leader that has moved.
	triesPerOffer = 3
)

// sighting is what was last seen of a partition.
type sighting struct {
	stable int64     // the records before this offset can be read
	open   bool      // more lie in or behind an open transaction
	down   time.Time // when its leader last failed to answer; zero if it did answer
}

func (s *source) Offer(ctx context.Context, want stream.Want) (stream.Offer, error) {
	if !want.Known || s.seen == nil {
		// A first or unlimited offer may be taken for all there is, so it waits for every leader.
		partial := s.seen != nil && want.Records > 0
		tries := 0
		err := s.client.persist(ctx, func() error {
			tries++
			return s.look(ctx, partial, partial && tries >= triesPerOffer)
		})
		if err != nil {
			return stream.Offer{}, about(s.config.Topic, err)
		}
	}

	var offer stream.Offer
	counts := make([]int64, len(s.seen))
	for p := range s.seen {
		offer.Partitions = append(offer.Partitions, stream.Partition{Name: partitionName(s.at.Topic, int32(p))})
		if !want.Hold[offer.Partitions[p].Name] {
			counts[p] = s.unread(int32(p))
		}
	}
	total := share(counts, want.Records)
	size := max(leastSplit, total/int64(max(1, want.Tasks)))
	for i, count := range counts {
		p, partition := int32(i), &offer.Partitions[i]
		partition.Backlog = count < s.unread(p)
		partition.Blocked = (s.seen[p].open || !s.seen[p].down.IsZero()) && !s.endsBy(p, max(s.seen[p].stable, s.at.Next[p]))
		pieces := max(min(count, 1), (count+size/2)/size)
		for piece := range pieces {
			from := s.at.Next[p]
			text, err := json.Marshal(span{s.at.Topic, s.at.ID, p, from + count*piece/pieces, from + count*(piece+1)/pieces})
			if err != nil {
				return stream.Offer{}, err
			}
			offer.Splits = append(offer.Splits, stream.Split{Partition: partition.Name, Range: text})
		}
	}
	return offer, nil
}

// share lowers the counts to about limit in all, evenly, passing on what the
// small ones leave over. It returns their total.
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

// endOf returns the offset at which reading stops, if one is known.
func (s *source) endOf(partition int32) (end int64, known bool) {
	end, known = s.at.Ends[partition]
	// A partition that is newer than a fixed end lies wholly beyond it.
	return end, known || s.at.End != "" && !s.end.isTime()
}

func (s *source) endsBy(partition int32, offset int64) bool {
	end, known := s.endOf(partition)
	return known && end <= offset
}

func (s *source) unread(partition int32) int64 {
	limit := s.seen[partition].stable
	if end, known := s.endOf(partition); known {
		limit = min(limit, end)
	}
	return max(0, limit-s.at.Next[partition])
}

// look finds out how far each partition can be read. With partial, it leaves
// alone a leader that failed a moment ago; with settle, it fails only if no leader answers.
func (s *source) look(ctx context.Context, partial, settle bool) error {
	t, err := s.client.topic(ctx, s.at.Topic)
	if err != nil {
		return err
	}
	if t.id.differs(s.at.ID) {
		if err := s.tolerate(errRecreated); err != nil {
			return err
		}
		s.at.restart(t.id)
		clear(s.seen)
	}
	seen := slices.Concat(s.seen, make([]sighting, max(0, len(t.leaders)-len(s.seen))))
	byLeader := map[int32][]int32{}
	for _, p := range t.partitions() {
		resting := partial && time.Since(seen[p].down) < longestPause
		if !resting && !s.endsBy(p, s.at.Next[p]) {
			byLeader[t.leaders[p]] = append(byLeader[t.leaders[p]], p)
		}
	}
	var failure error
	var failed []int32
	answered := false
	for _, partitions := range byLeader {
		err := s.probe(ctx, t, partitions, seen)
		if err != nil && !passing(err) {
			return err
		}
		if answered = answered || err == nil; err != nil {
			failure, failed = err, append(failed, partitions...)
		}
	}
	if failure != nil && (!settle || !answered || ctx.Err() != nil) {
		return failure
	}
	if slices.ContainsFunc(failed, func(p int32) bool { return seen[p].down.IsZero() }) {
		slog.Warn("reading on without some Kafka partitions until their leader is back", "topic", t.name, "partitions", failed, "cause", failure)
	}
	for _, p := range failed {
		seen[p].down = time.Now()
	}
	s.seen = seen
	return nil
}

// probe looks at partitions that have one leader, with a fetch that asks for
// next to nothing. In one round trip that gives both the stable offset and the high
// watermark, and checks that the topic is the same and still has the next offsets.
func (s *source) probe(ctx context.Context, t *topic, partitions []int32, seen []sighting) error {
	from := make([]cursor, len(partitions))
	for i, p := range partitions {
		from[i] = cursor{p, s.at.Next[p]}
	}
	answers, err := s.client.fetch(ctx, t, from, 1, 0, &s.scratch)
	if err != nil {
		return err
	}
	var grown []int32
	for i, answer := range answers {
		p := partitions[i]
		if err := brokerError(answer.ErrorCode); is(err, kafkago.OffsetOutOfRange) {
			nearest, err := s.outOfRange(ctx, t, p, s.at.Next[p])
			if err != nil {
				return err
			}
			s.at.Next[p] = nearest
			return errNoProgress
		} else if err != nil {
			return err
		}
		if _, known := s.endOf(p); !known && s.at.End != "" && answer.LastStableOffset > seen[p].stable {
			grown = append(grown, p)
		}
	}
	if len(grown) > 0 { // perhaps past the time that End names
		ends, err := s.client.offsetsAt(ctx, t, grown, s.end.millis)
		if err != nil {
			return err
		}
		maps.Copy(ends, s.at.Ends)
		s.at.Ends = ends
	}
	for i, answer := range answers {
		seen[partitions[i]] = sighting{stable: answer.LastStableOffset, open: answer.HighWatermark > answer.LastStableOffset}
	}
	return nil
}
