package kafka

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// This file decodes rejected records again. Only their values are kept, so keys, headers and timestamps are fetched if a column needs them.

// address is where a record is.
type address struct {
	topic     string
	partition int32
	offset    int64
}

func (a address) String() string {
	return fmt.Sprintf("%s@%d", partitionName(a.topic, a.partition), a.offset)
}

func addressOf(position string) (a address, ok bool) {
	topic, rest, _ := strings.Cut(position, "[")
	partition, offset, _ := strings.Cut(rest, "]@")
	number, err := strconv.ParseInt(partition, 10, 32)
	a.topic, a.partition = topic, int32(number)
	if err == nil {
		a.offset, err = strconv.ParseInt(offset, 10, 64)
	}
	return a, err == nil
}

var (
	errNoAddress = errors.New("they did not come from Kafka")
	errNotKept   = errors.New("the table needs their keys, headers or timestamps, and the brokers no longer have the records")
	errNotAtHand = errors.New("the table needs its key, headers or timestamp, which were not fetched for the last retry")
)

// needsWrap reports whether decoding a record needs its key, headers or timestamp, which are not stored with a rejected record.
func (s *source) needsWrap(r connector.Rejected, columns record.Schema) bool {
	inWrap := func(f record.Field) bool {
		p := s.config.MetadataPrefix.partOf(f)
		return p == keyPart || p == headersPart || p == timestampPart
	}
	// The stored bytes do not tell an empty value from a tombstone.
	return len(r.Bytes) == 0 || len(s.config.changes.Key) > 0 || slices.ContainsFunc(columns, inWrap)
}

// lacksWrap reports whether a record needs metadata that Recall did not fetch. That happens only if the program was edited between
// planning a retry and running it.
func (s *source) lacksWrap(r connector.Rejected, columns record.Schema) bool {
	return r.Recalled == nil && s.needsWrap(r, columns)
}

// nearby is how many offsets apart two records may be to be fetched together.
const nearby = 2000

// Recall implements connector.Retrier.
func (s *source) Recall(ctx context.Context, records []connector.Rejected, columns record.Schema) ([]error, error) {
	problems, wanted := make([]error, len(records)), map[address][]int{}
	var sorted []address
	for i, r := range records {
		if a, ok := addressOf(r.Position); !ok {
			problems[i] = errNoAddress
		} else if s.needsWrap(r, columns) {
			problems[i], wanted[a], sorted = errNotKept, append(wanted[a], i), append(sorted, a)
		}
	}
	slices.SortFunc(sorted, func(a, b address) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition), cmp.Compare(a.offset, b.offset))
	})
	found := func(a address, value []byte, w wrap) {
		for _, i := range wanted[a] {
			// Compare the values, since a recreated topic has other records at the same offsets. The stored value may be shorter, because
			// decoding removes a frame or a line end.
			if kept := records[i].Bytes; bytes.Contains(value, kept) && (len(kept) > 0 || len(bytes.TrimSpace(value)) == 0) {
				problems[i], records[i].Recalled = nil, append(binary.AppendVarint(nil, w.millis), w.rest...)
			}
		}
	}
	for len(sorted) > 0 {
		first, n := sorted[0], 1
		for n < len(sorted) && sorted[n].topic == first.topic && sorted[n].partition == first.partition && sorted[n].offset-sorted[n-1].offset <= nearby {
			n++
		}
		if err := s.refetch(ctx, first, sorted[n-1].offset+1, found); err != nil {
			return nil, about(first.topic, err)
		}
		sorted = sorted[n:]
	}
	return problems, nil
}

// refetch calls found for each record in the offsets [from, to) that the brokers still have.
func (s *source) refetch(ctx context.Context, from address, to int64, found func(address, []byte, wrap)) error {
	sp := span{Topic: from.topic, Partition: from.partition, Epoch: noEpoch}
	err := s.client.persist(ctx, func() error {
		t, err := s.client.describe(ctx, from.topic, false)
		if err != nil || int(from.partition) >= len(t.leaders) {
			return err
		}
		starts, err := s.client.offsetsAt(ctx, t, []int32{from.partition}, logStart)
		if err != nil {
			return err
		}
		ends, err := s.client.offsetsAt(ctx, t, []int32{from.partition}, logEnd)
		sp.From, sp.To = max(from.offset, starts[from.partition]), min(to, ends[from.partition])
		return err
	})
	if err == nil && sp.From < sp.To {
		r := &reader{walker: walker{wrapped: true, framed: s.config.Format.needsSchema()}}
		r.walker.start(sp.From, sp.To, func(values [][]byte) error {
			for i, value := range values {
				found(address{from.topic, from.partition, r.walker.offsets[i]}, value, r.walker.wraps[i])
			}
			return nil
		})
		err = s.read(ctx, r, sp, page{})
	}
	if _, lost := errors.AsType[dataLoss](err); lost || errors.Is(err, errMissingTopic) {
		return nil
	}
	return err
}

// Decode implements connector.Retrier.
func (s *source) Decode(ctx context.Context, records []connector.Rejected, columns record.Schema, emit func(*record.Batch) error) error {
	for len(records) > 0 {
		first, _ := addressOf(records[0].Position)
		if s.lacksWrap(records[0], columns) {
			rejected := record.NewBatch(columns)
			rejected.Begin(connector.RawOf(records[:1]))
			rejected.DropRow(0, errNotAtHand)
			if err := emit(rejected); err != nil {
				return err
			}
			records = records[1:]
			continue
		}
		n, inPartition := 1, partitionName(first.topic, first.partition)+"@"
		for n < len(records) && strings.HasPrefix(records[n].Position, inPartition) && !s.lacksWrap(records[n], columns) {
			n++
		}
		if err := s.decodeRejected(ctx, span{Topic: first.topic, Partition: first.partition}, records[:n], columns, emit); err != nil {
			return err
		}
		records = records[n:]
	}
	return nil
}

// decodeRejected decodes records of one partition. It loads them into a walker as if they had been fetched.
func (s *source) decodeRejected(ctx context.Context, sp span, records []connector.Rejected, columns record.Schema, emit func(*record.Batch) error) error {
	var w walker
	decode, release, err := s.runDecoder(ctx, sp, columns, &w)
	if err != nil {
		return about(sp.Topic, err)
	}
	defer release()
	for run := range slices.Chunk(records, record.BatchRows) {
		w.clearRun()
		for _, r := range run {
			a, _ := addressOf(r.Position)
			value, wrapped := r.Bytes, wrap{}
			if r.Recalled != nil {
				var at int
				wrapped.millis, at = varint(r.Recalled, 0)
				wrapped.rest = r.Recalled[min(at, len(r.Recalled)):]
			}
			if len(value) == 0 {
				value = wrapped.value()
			}
			w.values, w.offsets, w.wraps = append(w.values, value), append(w.offsets, a.offset), append(w.wraps, wrapped)
		}
		rows, err := decode(w.values)
		if err != nil {
			return about(sp.Topic, err)
		}
		if err := emit(rows); err != nil {
			return err
		}
	}
	return nil
}
