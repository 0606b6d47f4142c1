package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/streamd/streamd/stream/connector"
)

// Reread checks that a rewind or a rebuild can read its input again. An ordinary read notices by itself that the offsets after a
// position were deleted. It would miss three losses: a topic that was first followed after that position, records that compaction
// removed, and records that a truncation replaced. Reread checks the first two, and leaves the third to checkReread.
func (s *source) Reread(stored json.RawMessage, splits []connector.Split) error {
	var reached position
	err := json.Unmarshal(stored, &reached)
	past := &source{config: s.config, pattern: s.pattern}
	for _, at := range reached.Topics {
		past.follow(at.Topic).at = at
	}
	if err := errors.Join(err, past.Advance(splits)); err != nil {
		return err
	}
	for _, was := range past.topics {
		if loss := s.lossSince(was.at); loss != "" && s.wants(was.at.Topic) {
			if err := s.tolerate(loss); err != nil {
				return about(was.at.Topic, err)
			}
		}
	}
	for _, f := range s.topics {
		was := past.follow(f.at.Topic).at
		for p, next := range was.Next {
			if next > f.at.Next[p] && !was.ID.differs(f.at.ID) {
				f.reread = append(f.reread, was.cursor(p))
			}
		}
	}
	return nil
}

// Retrace limits the source to the offsets that the pipeline has read, as its stored position gives them. It returns the position at
// their start.
func (s *source) Retrace(stored json.RawMessage) (json.RawMessage, error) {
	var reached position
	if json.Unmarshal(stored, &reached) != nil || reached.Topics == nil {
		return nil, errOtherSource
	}
	start := position{Topics: []progress{}}
	s.limits = map[string]progress{}
	for _, at := range reached.Topics {
		first := map[int32]int64{}
		maps.Copy(first, at.First)
		s.limits[at.Topic], start.Topics = at, append(start.Topics, progress{Topic: at.Topic, ID: at.ID, Next: first, First: first})
	}
	return json.Marshal(start)
}

// checkRetained fails if offsets that a rebuild has yet to read have been deleted.
func (f *follower) checkRetained(ctx context.Context, t *topic) error {
	if f.limits == nil {
		return nil
	}
	starts, err := f.client.offsetsAt(ctx, t, t.partitions(), logStart)
	for _, p := range t.partitions() {
		if from := f.at.Next[p]; err == nil && from < starts[p] && !f.endsBy(p, from) {
			err = f.tolerate(deletedOffsets(p, from, starts[p]))
		}
	}
	return err
}

// checkReread fails if the log has been truncated within what was read before a rewind.
func (f *follower) checkReread(ctx context.Context, t *topic) error {
	ends, err := f.epochEnds(ctx, t, f.reread)
	for i := 0; i < len(f.reread) && err == nil; i++ {
		_, err = f.keptUpTo(f.reread[i], ends)
	}
	if err == nil {
		f.reread = nil
	}
	return err
}

// lossSince returns the records that cannot be read again of a topic that had been read up to was, or "" if there are none.
func (s *source) lossSince(was progress) dataLoss {
	at := slices.IndexFunc(s.topics, func(f *follower) bool { return f.at.Topic == was.Topic })
	for p, next := range was.Next {
		if next == was.First[p] {
			continue
		} else if at < 0 {
			return "the topic was read before the rewind or rebuild, and has been deleted"
		}
		switch f := s.topics[at]; {
		case f.at.ID.differs(was.ID):
			return errRecreated
		case f.at.First[p] > was.First[p]:
			return dataLoss(fmt.Sprintf("offsets %d to %d of partition %d were read before the rewind or rebuild, and have been deleted",
				was.First[p], f.at.First[p]-1, p))
		// A table that is rebuilt needs only each key's last record.
		case f.compacts && f.at.Next[p] < next && (s.limits == nil || !s.config.changes.Changes()):
			return "the topic is compacted, so it may have lost all but each key's last of the records that were read before the rewind or rebuild"
		}
	}
	return ""
}
