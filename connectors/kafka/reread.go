package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/streamd/streamd/stream/connector"
)

// Reread checks that a rewind can read its input again. A read finds by itself that the offsets of a position have been deleted. It
// cannot tell for a topic that was first followed after that position, or for records that compaction has removed,
// or for those that a truncation has replaced; the next look at the topic checks the last.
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

// lossSince says what cannot be read again of a topic that was once read so far, if anything.
func (s *source) lossSince(was progress) dataLoss {
	at := slices.IndexFunc(s.topics, func(f *follower) bool { return f.at.Topic == was.Topic })
	for p, next := range was.Next {
		if next == was.First[p] {
			continue
		} else if at < 0 {
			return "the topic was read before the rewind, and has been deleted"
		}
		switch f := s.topics[at]; {
		case f.at.ID.differs(was.ID):
			return errRecreated
		case f.at.First[p] > was.First[p]:
			return dataLoss(fmt.Sprintf("offsets %d to %d of partition %d were read before the rewind, and have been deleted", was.First[p], f.at.First[p]-1, p))
		case f.compacts && f.at.Next[p] < next:
			return "the topic is compacted, so it may have lost all but each key's last of the records that were read before the rewind"
		}
	}
	return ""
}
