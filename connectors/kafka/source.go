package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"

	recordjson "github.com/streamd/streamd/record/json"
	"github.com/streamd/streamd/stream"
)

// Source returns a source of a topic's committed records. A wrong setting is
// reported by its Open.
func Source(config SourceConfig) stream.Source {
	return &source{
		config:   config,
		client:   newClient(config.Brokers, config.Security),
		decoders: &recordjson.Decoders{Table: config.Topic, Notation: config.Notation},
		readers:  sync.Pool{New: func() any { return newReader() }},
	}
}

type source struct {
	config SourceConfig
	client *client

	// Of the driver.
	at      progress
	end     place
	seen    []sighting // by partition; nil before the first offer
	scratch []byte

	// Of the tasks.
	decoders       *recordjson.Decoders
	readers        sync.Pool
	bytesPerOffset atomic.Int64 // in the last fetch, to size the first of the next split
}

// position is the stored form of a source's progress.
type position struct {
	Topics []progress `json:"topics"`
}

// progress is how far one topic has been read.
type progress struct {
	Topic string          `json:"topic"`
	ID    topicID         `json:"id"`
	Next  map[int32]int64 `json:"next"` // a partition added since is absent, and so starts at 0
	// Ends holds the offsets that End has been found to mean.
	End  Bound           `json:"end,omitempty"`
	Ends map[int32]int64 `json:"ends,omitempty"`
}

// span is the Range of a split: the offsets from From up to To.
type span struct {
	Topic     string  `json:"topic"`
	ID        topicID `json:"id"`
	Partition int32   `json:"partition"`
	From      int64   `json:"from"`
	To        int64   `json:"to"`
}

func spanOf(split stream.Split) (sp span, err error) {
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

func (s *source) Open(ctx context.Context, stored json.RawMessage) error {
	return about(s.config.Topic, s.open(ctx, stored))
}

func (s *source) open(ctx context.Context, stored json.RawMessage) error {
	if err := s.config.check(); err != nil {
		return err
	}
	s.at, s.seen = progress{}, nil
	s.end, _ = s.config.End.parse()
	if stored != nil {
		var p position
		if json.Unmarshal(stored, &p) != nil || len(p.Topics) != 1 || p.Topics[0].Next == nil {
			return errors.New("the checkpoint holds the position of another kind of source; use a new checkpoint")
		}
		if s.at = p.Topics[0]; s.at.Topic != s.config.Topic {
			return fmt.Errorf("the checkpoint has been reading topic %q; name that topic again, or use a new checkpoint", s.at.Topic)
		}
	}
	return s.client.open(ctx, s.config.Topic, false, func(ctx context.Context, _ *topic) error {
		return s.client.persist(ctx, func() error { return s.settle(ctx) })
	})
}

// settle turns Start and End into offsets, unless an earlier run has.
func (s *source) settle(ctx context.Context) error {
	t, err := s.client.topic(ctx, s.config.Topic)
	if err != nil {
		return err
	}
	if t.id.differs(s.at.ID) && !s.config.ContinueOnDataLoss {
		return errRecreated
	}
	latest, err := s.client.offsetsAt(ctx, t, t.partitions(), logEnd)
	if err != nil {
		return err
	}
	if s.at.Next == nil {
		start, _ := s.config.Start.parse()
		next, err := s.client.resolve(ctx, t, "start", start)
		if err != nil {
			return err
		}
		maps.Copy(latest, next) // a partition with no record as late as Start starts at its end
		s.at = progress{Topic: t.name, ID: t.id, Next: latest}
	}
	if s.at.End != s.config.End {
		var ends map[int32]int64
		if s.config.End != "" {
			if ends, err = s.client.resolve(ctx, t, "end", s.end); err != nil {
				return err
			}
		}
		s.at.End, s.at.Ends = s.config.End, ends
	}
	return nil
}

func (s *source) Position() (json.RawMessage, error) {
	return json.Marshal(position{Topics: []progress{s.at}})
}

func (s *source) Advance(splits []stream.Split) error {
	for _, split := range splits {
		sp, err := spanOf(split)
		if err != nil {
			return about(s.config.Topic, err)
		}
		if sp.ID.differs(s.at.ID) {
			s.at.restart(sp.ID)
		}
		s.at.Next[sp.Partition] = sp.To
	}
	return nil
}

// restart moves to the beginning of a recreated topic.
func (p *progress) restart(id topicID) {
	p.ID, p.Next, p.Ends = id, map[int32]int64{}, nil
}

func (s *source) Close() error {
	s.client.disconnect()
	return nil
}

// dataLoss says which records are gone.
type dataLoss string

const errRecreated dataLoss = "the topic was deleted and created again (or these are other brokers), so the old one's unread records are lost"

func (d dataLoss) Error() string {
	return string(d) + "; to go on with the records that remain, set the option on_data_loss 'continue' " +
		"(ContinueOnDataLoss in Go) for one run, or use a new checkpoint"
}

// tolerate returns a loss as an error, unless the user has chosen to go on.
func (s *source) tolerate(loss dataLoss) error {
	if !s.config.ContinueOnDataLoss {
		return loss
	}
	slog.Warn("going on after data loss", "topic", s.config.Topic, "loss", string(loss))
	return nil
}

// outOfRange finds why a partition has no such offset and, if the loss is
// tolerated, returns the nearest one that it has.
func (s *source) outOfRange(ctx context.Context, t *topic, partition int32, offset int64) (int64, error) {
	starts, err := s.client.offsetsAt(ctx, t, []int32{partition}, logStart)
	if err != nil {
		return 0, err
	}
	if start := starts[partition]; offset < start {
		return start, s.tolerate(dataLoss(fmt.Sprintf(
			"offsets %d to %d of partition %d are needed but were deleted, by retention or by hand", offset, start-1, partition)))
	}
	ends, err := s.client.offsetsAt(ctx, t, []int32{partition}, logEnd)
	if err != nil {
		return 0, err
	}
	if end := ends[partition]; offset > end {
		return end, s.tolerate(dataLoss(fmt.Sprintf(
			"partition %d ends at offset %d, so offsets %d to %d were cut off or never written", partition, end, end, offset-1)))
	}
	return 0, errNoProgress
}
