package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

const (
	fetchBytes      = 1 << 20
	firstFetchBytes = 64 << 10
	largeBatch      = 384 << 10 // half of one costs more to receive than a request does
	fetchWait       = 500 * time.Millisecond
	// keptBytes bounds the buffers of an idle reader, which a rare huge record batch would inflate.
	keptBytes = 16 << 20
)

// reader is the memory of one running Read.
type reader struct {
	buffer []byte
	walker walker
}

func (s *source) Read(ctx context.Context, split connector.Split, columns record.Schema, emit func(*record.Batch) error) error {
	sp, err := spanOf(split)
	if err != nil {
		return about(s.config.name(), err)
	}
	r := s.readers.Get().(*reader)
	defer func() {
		if cap(r.buffer)+cap(r.walker.inflated) <= keptBytes {
			s.readers.Put(r)
		}
	}()
	prefix := s.config.MetadataPrefix
	values := prefix.valueColumns(columns)
	decode, release, err := s.decoders.get(ctx, sp.Topic, values)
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
	topic  *topic
	next   int64 // the offset after its last whole record batch, or after a tolerated loss
	extent extent
	err    error
}

// read asks for each page before it walks the one before. The answer waits in the socket meanwhile.
func (s *source) read(ctx context.Context, r *reader, rest span) error {
	f := &fetcher{client: s.client}
	defer f.close()
	for pg := (page{}); rest.From < rest.To; {
		r.walker.detach()
		if pg = s.fetchPage(ctx, f, rest, pg.extent, &r.buffer); pg.err != nil {
			return pg.err
		}
		if r.walker.next, rest.From = rest.From, pg.next; rest.From < rest.To {
			_ = s.ask(ctx, f, pg.topic, rest, pg.extent) // after a failure, fetchPage asks again
		}
		err := r.walker.walk(pg.RecordBatches, pg.AbortedTransactions)
		if _, damaged := errors.AsType[damage](err); damaged {
			return fmt.Errorf("partition %d: %w", rest.Partition, err)
		} else if err != nil {
			return err
		}
	}
	return r.walker.flush()
}

func (s *source) ask(ctx context.Context, f *fetcher, t *topic, rest span, before extent) error {
	size := fetchSize(rest.To-rest.From, s.bytesPerOffset.Load(), before)
	return f.ask(ctx, t, []cursor{{rest.Partition, rest.From}}, size, fetchWait)
}

// fetchPage fetches from the start of rest, waiting until it gets further.
func (s *source) fetchPage(ctx context.Context, f *fetcher, rest span, before extent, buffer *[]byte) (pg page) {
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
		if pg.topic = t; !f.waiting() {
			if err := s.ask(ctx, f, t, rest, before); err != nil {
				return err
			}
		}
		answers, err := f.answers(buffer)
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
