package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream"
)

const (
	fetchBytes      = 1 << 20 // a task holds two fetches: one to decode, and one on its way
	firstFetchBytes = 64 << 10
	largeBatch      = 384 << 10 // half of one costs more to receive than a request does
	fetchWait       = 500 * time.Millisecond
	// keptBytes bounds the buffers of an idle reader, which a rare huge record batch would inflate.
	keptBytes = 16 << 20
)

// reader is the memory of one running Read.
type reader struct {
	buffers [2][]byte
	walker  walker
}

func (s *source) Read(ctx context.Context, split stream.Split, columns record.Schema, emit func(*record.Batch) error) error {
	sp, err := spanOf(split)
	if err != nil {
		return about(s.config.name(), err)
	}
	r := s.readers.Get().(*reader)
	defer func() {
		if cap(r.buffers[0])+cap(r.buffers[1])+cap(r.walker.inflated) <= keptBytes {
			s.readers.Put(r)
		}
	}()
	prefix := s.config.MetadataPrefix
	values := prefix.valueColumns(columns)
	decode, release, err := s.decoders.get(ctx, values)
	if err := cmp.Or(err, prefix.check(columns)); err != nil {
		return about(sp.Topic, err)
	}
	defer release()
	r.walker.skipTombstones = !prefix.has(columns, tombstonePart) && !prefix.has(s.config.Columns, tombstonePart)
	r.walker.wrapped = len(values) < len(columns) || !r.walker.skipTombstones
	var whole *assembler
	if r.walker.wrapped {
		whole = newAssembler(&s.config, sp, columns)
	}

	var emitErr error
	raw := record.Raw{Locate: func(i int) string {
		return fmt.Sprintf("%s@%d", partitionName(sp.Topic, sp.Partition), r.walker.offsets[i])
	}}
	r.walker.start(sp.From, sp.To, func(values [][]byte) error {
		raw.Values, raw.Rejections = values, raw.Rejections[:0]
		rows, err := decode(&raw)
		if err != nil {
			emitErr = about(sp.Topic, err)
			return emitErr
		}
		if whole != nil {
			rows = whole.assemble(&r.walker, rows)
		}
		emitErr = emit(rows)
		return emitErr
	})
	if err = s.read(ctx, r, sp); emitErr != nil {
		return emitErr
	}
	return about(sp.Topic, err)
}

// page is the outcome of one fetch of a split.
type page struct {
	fetched
	next   int64 // the offset after its last whole record batch, or after a tolerated loss
	extent extent
	err    error
}

// read walks each page while the next is fetched.
func (s *source) read(ctx context.Context, r *reader, rest span) error {
	if rest.From == rest.To {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	coming := make(chan page, 1)
	current := s.fetchPage(ctx, rest, extent{}, &r.buffers[0])
	for turn := 1; current.err == nil; turn ^= 1 {
		r.walker.next, rest.From = rest.From, current.next
		last := rest.From >= rest.To
		if !last {
			go func() { coming <- s.fetchPage(ctx, rest, current.extent, &r.buffers[turn]) }()
		}
		err := r.walker.walk(current.RecordBatches, current.AbortedTransactions)
		if _, damaged := errors.AsType[damage](err); damaged {
			err = fmt.Errorf("partition %d: %w", rest.Partition, err)
		}
		switch {
		case last && err == nil:
			return r.walker.flush()
		case last:
			return err
		case err != nil:
			cancel()
			<-coming
			return err
		}
		r.walker.detach()
		current = <-coming
	}
	return current.err
}

// fetchPage fetches from the start of rest, waiting until it gets further.
func (s *source) fetchPage(ctx context.Context, rest span, before extent, buffer *[]byte) (pg page) {
	size := fetchSize(rest.To-rest.From, s.bytesPerOffset.Load(), before)
	pg.err = s.client.persist(ctx, func() error {
		t, err := s.client.topic(ctx, rest.Topic)
		if err == nil && t.id.differs(rest.ID) { // either may be the newer
			t, err = s.client.describe(ctx, rest.Topic, false)
		}
		if err != nil {
			return err
		}
		if t.id.differs(rest.ID) {
			pg.next = rest.To
			return s.tolerate(errRecreated)
		}
		answers, err := s.client.fetch(ctx, t, []cursor{{rest.Partition, rest.From}}, size, fetchWait, buffer)
		if err != nil {
			return err
		}
		answer := answers[0]
		if err := brokerError(answer.ErrorCode); err != nil && !is(err, kafkago.OffsetOutOfRange) {
			return err
		} else if err != nil {
			if pg.next, err = s.outOfRange(ctx, t, rest.Partition, rest.From); pg.next < rest.From {
				pg.next = rest.To
			}
			return err
		}

		whole, err := measure(answer.RecordBatches)
		if err != nil {
			return fmt.Errorf("partition %d: %w", rest.Partition, err)
		}
		if whole.next <= rest.From {
			if answer.HighWatermark >= rest.To {
				return errNoProgress
			}
			// The leader is new and catching up, or has lost the end of the split.
			if _, err := s.outOfRange(ctx, t, rest.Partition, rest.To); err != nil {
				return err
			}
			pg.next = rest.To
			return nil
		}
		s.bytesPerOffset.Store(int64(whole.bytes)/max(1, whole.next-whole.first) + 1)
		pg.fetched, pg.next, pg.extent = answer, whole.next, whole
		return nil
	})
	return pg
}

// fetchSize returns how many bytes to ask for. A broker cuts its answer at that
// size even within a record batch, and what is cut, or lies past the split, is wasted.
func fetchSize(offsets, bytesPerOffset int64, before extent) int {
	if bytesPerOffset == 0 {
		return firstFetchBytes
	}
	if before.following > 0 && max(before.largest, before.following) >= largeBatch {
		return min(before.following, keptBytes) + headerBytes // which tells the size of the next
	}
	limit := fetchBytes
	if before.largest > 0 {
		limit = max(1, limit/before.largest)*before.largest + headerBytes
	}
	needed := min(offsets, fetchBytes) * bytesPerOffset
	return int(min(int64(limit), needed+needed/8+16<<10))
}
