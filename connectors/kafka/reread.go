package kafka

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/streamd/streamd/stream/connector"
)

// Reread implements connector.Rereader. A read finds by itself that the offsets of a position have been deleted. It
// cannot tell for a topic that was first followed after that position, or for records that compaction has removed.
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
	return nil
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
