// Package streamtest tests pipelines: batches in, rows out, on a manual clock. A [Topic] and a
// [Sink] in memory stand in for a broker, and a [Harness] runs the pipeline between them.
package streamtest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"sync"

	jsonformat "github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// Topic holds JSON records in partitions. It is safe for concurrent use.
type Topic struct {
	mu         sync.Mutex
	partitions [][][]byte
}

// NewTopic returns a topic with the given number of empty partitions.
func NewTopic(partitions int) *Topic { return &Topic{partitions: make([][][]byte, partitions)} }

// Append adds records to a partition.
func (t *Topic) Append(partition int, records ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range records {
		t.partitions[partition] = append(t.partitions[partition], []byte(r))
	}
}

func (t *Topic) contents() [][][]byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.partitions)
}

// Source returns a new reader of the topic.
func (t *Topic) Source() connector.Source { return &source{topic: t} }

type source struct {
	topic *Topic
	next  []int      // offset in each partition
	ends  []int      // where a rebuild stops
	seen  [][][]byte // the records as of the last offer that looked for new input
}

type span struct{ Partition, From, To int }

func (s *source) Open(_ context.Context, position json.RawMessage) error {
	s.next = make([]int, len(s.topic.contents()))
	if position == nil {
		return nil
	}
	return json.Unmarshal(position, &s.next)
}

func (s *source) Position() (json.RawMessage, error) { return json.Marshal(s.next) }

func (s *source) Offer(_ context.Context, want connector.Want) (offer connector.Offer, err error) {
	if !want.Known {
		s.seen = s.topic.contents()
	}
	for p, records := range s.seen {
		if s.ends != nil {
			records = records[:s.ends[p]]
		}
		name, to := strconv.Itoa(p), len(records)
		if want.Hold[name] {
			to = s.next[p]
		} else if want.Records > 0 {
			to = min(to, s.next[p]+max(1, int(want.Records)/len(s.seen)))
		}
		offer.Partitions = append(offer.Partitions, connector.Partition{Name: name, Backlog: to < len(records)})
		if to > s.next[p] {
			encoded, err := json.Marshal(span{p, s.next[p], to})
			if err != nil {
				return offer, err
			}
			offer.Splits = append(offer.Splits, connector.Split{Partition: name, Range: encoded, Records: int64(to - s.next[p])})
		}
	}
	return offer, nil
}

func (s *source) Advance(splits []connector.Split) error {
	for _, split := range splits {
		var r span
		if err := json.Unmarshal(split.Range, &r); err != nil {
			return err
		}
		s.next[r.Partition] = r.To
	}
	return nil
}

func (s *source) Read(_ context.Context, split connector.Split, columns record.Schema, emit func(*record.Batch) error) error {
	var r span
	err := json.Unmarshal(split.Range, &r)
	decoder, records := jsonformat.NewDecoder(columns), s.topic.contents()[r.Partition]
	for from := r.From; from < r.To && err == nil; from += record.BatchRows {
		err = emit(decoder.Decode(&record.Raw{
			Values: records[from:min(r.To, from+record.BatchRows)],
			Locate: func(i int) string { return fmt.Sprintf("[%d]@%d", r.Partition, from+i) },
		}))
	}
	return err
}

func (*source) Close() error { return nil }

// Properties implements connector.Source.
func (s *source) Properties() connector.SourceProperties {
	return connector.SourceProperties{Lag: s.Lag, Retrace: s.retrace, Retrier: s}
}

// Recall implements connector.Retrier.
func (*source) Recall(context.Context, []connector.Rejected, record.Schema) ([]error, error) {
	return nil, nil
}

// Decode implements connector.Retrier.
func (*source) Decode(_ context.Context, records []connector.Rejected, columns record.Schema, emit func(*record.Batch) error) error {
	decoder := jsonformat.NewDecoder(columns)
	for run := range slices.Chunk(records, record.BatchRows) {
		if err := emit(decoder.Decode(connector.RawOf(run))); err != nil {
			return err
		}
	}
	return nil
}

func (s *source) retrace(reached json.RawMessage) (json.RawMessage, error) {
	return nil, json.Unmarshal(reached, &s.ends)
}

// Lag returns how many records each partition has beyond the position.
func (s *source) Lag(context.Context) (map[string]int64, error) {
	lags := map[string]int64{}
	for p, records := range s.topic.contents() {
		lags[strconv.Itoa(p)] = int64(len(records) - s.next[p])
	}
	return lags, nil
}
