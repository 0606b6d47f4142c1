package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/streamd/streamd/stream/connector"
)

// Source returns a source of topics' committed records. A wrong setting is
// reported by its Open.
func Source(config SourceConfig) connector.Source {
	s := &source{config: config, client: newClient(config.Brokers, config.Security), readers: sync.Pool{New: func() any { return new(reader) }}}
	s.decoders = newDecoders(&s.config)
	s.pattern, _ = regexp.Compile("^(?:" + config.Pattern + ")$")
	return s
}

type source struct {
	config  SourceConfig
	client  *client
	pattern *regexp.Regexp

	// Of the driver.
	topics    []*follower // in the order of their names
	end       parsedBound
	limits    map[string]progress // in a rebuild, by topic, where reading stops
	searched  time.Time           // when the brokers were last asked for topics that match the pattern
	compacted bool
	throttle  throttle
	reporter  *reporter

	// Of the tasks.
	decoders       *decoders
	readers        sync.Pool
	bytesPerOffset atomic.Int64 // in the last fetch, to size the first of the next split
}

// position is the stored form of a source's progress.
type position struct {
	Topics []progress `json:"topics"`
}

// span is the Range of a split: the offsets from From up to To.
type span struct {
	Topic     string  `json:"topic"`
	ID        topicID `json:"id"`
	Partition int32   `json:"partition"`
	From      int64   `json:"from"`
	To        int64   `json:"to"`
	Epoch     int32   `json:"epoch"` // the epoch of a leader that had all these offsets; noEpoch in format 1
	// Loss, in an empty span, says that the partition ended at To although more had been read. The log may grow again and hide that. So
	// the loss is stored with the plan, and every read of the span fails until a run tolerates it.
	Loss dataLoss `json:"loss,omitempty"`
}

func (sp span) end() cursor { return cursor{partition: sp.Partition, offset: sp.To, epoch: sp.Epoch} }

func spanOf(split connector.Split) (sp span, err error) {
	sp.Epoch = noEpoch
	if json.Unmarshal(split.Range, &sp) != nil || sp.Topic == "" || sp.Partition < 0 || sp.From < 0 || sp.To < sp.From {
		return sp, fmt.Errorf("the log's range for %s is not a range of Kafka offsets: %s", split.Partition, split.Range)
	}
	return sp, nil
}

func partitionName(topic string, partition int32) string {
	return fmt.Sprintf("%s[%d]", topic, partition)
}

// about names the topic in an error.
func about(topic string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("kafka topic %q: %w", topic, err)
}

// wants reports whether the settings name a topic.
func (s *source) wants(topic string) bool {
	if s.config.Pattern == "" {
		return slices.Contains(s.config.topics(), topic)
	}
	return s.pattern.MatchString(topic)
}

// follow returns a topic's follower, and creates it if need be.
func (s *source) follow(topic string) *follower {
	i, found := slices.BinarySearchFunc(s.topics, topic, func(f *follower, name string) int { return strings.Compare(f.at.Topic, name) })
	if !found {
		s.topics = slices.Insert(s.topics, i, &follower{source: s, at: progress{Topic: topic}, flights: map[int32]*flight{}})
	}
	return s.topics[i]
}

func (s *source) Open(ctx context.Context, stored json.RawMessage) error {
	if err := s.config.check(); err != nil {
		return about(s.config.name(), err)
	}
	s.abandonFlights()
	s.topics, s.compacted, s.throttle = nil, false, throttle{}
	s.end, _ = s.config.End.parse()
	start := s.config.Start
	if stored != nil {
		// A topic that the position lacks starts at its beginning. Any other start would move if this run crashed before its first checkpoint.
		start = Earliest
		if err := s.restore(stored); err != nil {
			return about(s.config.name(), err)
		}
	}
	names, err := s.topicsAtOpen(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		s.follow(name)
	}
	for _, f := range slices.Clone(s.topics) {
		err := s.client.open(ctx, f.at.Topic, false, func(ctx context.Context, _ *topic) error {
			return s.client.persist(ctx, func() error { return f.resolveBounds(ctx, start) })
		})
		if err := s.unlessGone(f, err); err != nil {
			return err
		}
	}
	if s.config.usesRegistry() {
		return about(s.config.name(), s.decoders.registry.ping(ctx))
	}
	return nil
}

var errOtherSource = errors.New("the checkpoint holds the position of another kind of source; use a new checkpoint")

func (s *source) restore(stored json.RawMessage) error {
	var p position
	if json.Unmarshal(stored, &p) != nil || p.Topics == nil || slices.ContainsFunc(p.Topics, func(t progress) bool { return t.Next == nil }) {
		return errOtherSource
	}
	for _, at := range p.Topics {
		if s.wants(at.Topic) {
			s.follow(at.Topic).at = at
		} else {
			slog.Warn("a topic is no longer named, so its position is dropped", "topic", at.Topic)
		}
	}
	if len(s.topics) == 0 && len(p.Topics) > 0 {
		return fmt.Errorf("the checkpoint has been reading topic %q; name that topic again, or use a new checkpoint", p.Topics[0].Topic)
	}
	return nil
}

// topicsAtOpen returns the topics that the settings name now.
func (s *source) topicsAtOpen(ctx context.Context) (names []string, err error) {
	if s.config.Pattern == "" {
		return s.config.topics(), nil
	}
	err = s.client.contact(ctx, func(ctx context.Context) (err error) {
		names, err = s.search(ctx)
		return err
	})
	if err == nil && len(names) == 0 {
		slog.Warn("no topic that this user may see matches the pattern yet", "pattern", s.config.Pattern)
	}
	return names, about(s.config.name(), err)
}

// search returns the topics that match the pattern, except Kafka's internal topics.
func (s *source) search(ctx context.Context) (names []string, err error) {
	resp, err := call[*kmsg.MetadataResponse](ctx, s.client, anyBroker, &kmsg.MetadataRequest{Version: 12})
	if err != nil {
		return nil, err
	}
	for _, t := range resp.Topics {
		if t.Topic != nil && !t.IsInternal && s.wants(*t.Topic) {
			names = append(names, *t.Topic)
		}
	}
	s.searched = time.Now()
	return names, nil
}

// unlessGone adds the topic's name to an error. If a topic that matched the pattern has been deleted, that is a loss, since it may
// have had unread records. If the loss is tolerated, unlessGone drops the topic and returns nil.
func (s *source) unlessGone(f *follower, err error) error {
	if s.config.Pattern != "" && errors.Is(err, errMissingTopic) {
		err = s.tolerate("the topic was deleted, and any unread records with it")
		if err == nil {
			s.topics = slices.DeleteFunc(s.topics, func(other *follower) bool { return other == f })
		}
	}
	return about(f.at.Topic, err)
}

// Properties implements connector.Source.
func (s *source) Properties() connector.SourceProperties {
	return connector.SourceProperties{
		Compacted: s.compacted, Check: s.Check, Committed: s.Committed, Lag: s.Lag,
		Reread: s.Reread, Retrace: s.Retrace, Retrier: s,
	}
}

func (s *source) Position() (json.RawMessage, error) {
	p := position{Topics: []progress{}}
	for _, f := range s.topics {
		if f.at.Next != nil {
			p.Topics = append(p.Topics, f.at)
		}
	}
	return json.Marshal(p)
}

func (s *source) Advance(splits []connector.Split) error {
	for _, split := range splits {
		sp, err := spanOf(split)
		if err != nil {
			return about(s.config.name(), err)
		}
		if !s.wants(sp.Topic) {
			continue
		}
		at := &s.follow(sp.Topic).at
		if at.Next == nil || sp.ID.differs(at.ID) {
			at.restart(sp.ID)
		}
		if _, begun := at.Next[sp.Partition]; !begun && at.First != nil {
			at.First[sp.Partition] = sp.From
		}
		at.moveTo(sp.end())
	}
	return nil
}

func (s *source) abandonFlights() {
	for _, f := range s.topics {
		f.abandonFlights()
	}
}

func (s *source) Close() error {
	if s.reporter != nil {
		s.reporter.close()
		s.reporter = nil
	}
	s.abandonFlights()
	s.client.disconnect()
	return nil
}
