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
	fetchSlack      = 16 << 10  // a split may begin anywhere in a record batch, and this is Java's default size for one
	largeBatch      = 384 << 10 // from this size, receiving half a record batch in vain costs more than another request
	fetchWait       = 500 * time.Millisecond
	// keptBytes bounds the buffers of an idle reader, which a rare huge record batch would inflate.
	keptBytes = 16 << 20
)

// reader holds the buffers of one running Read.
type reader struct {
	buffer []byte
	walker walker
}

func (s *source) Read(ctx context.Context, split connector.Split, columns record.Schema, emit func(*record.Batch) error) error {
	sp, err := spanOf(split)
	if err != nil {
		return about(s.config.name(), err)
	}
	return s.readSpan(ctx, sp, page{}, columns, emit)
}

func (s *source) release(r *reader) {
	if cap(r.buffer)+cap(r.walker.inflated) <= keptBytes {
		s.readers.Put(r)
	}
}

// readSpan is Read. It starts with the given page, unless that is empty.
func (s *source) readSpan(ctx context.Context, sp span, first page, columns record.Schema, emit func(*record.Batch) error) error {
	if sp.Loss != "" {
		return about(sp.Topic, s.tolerate(sp.Loss))
	}
	r := s.readers.Get().(*reader)
	defer s.release(r)
	decode, release, err := s.runDecoder(ctx, sp, columns, &r.walker)
	if err != nil {
		return about(sp.Topic, err)
	}
	defer release()
	var emitErr error
	r.walker.start(sp.From, sp.To, func(values [][]byte) error {
		rows, err := decode(values)
		if err != nil {
			emitErr = about(sp.Topic, err)
			return emitErr
		}
		emitErr = emit(rows)
		return emitErr
	})
	err = s.read(ctx, r, sp, first)
	if emitErr != nil {
		return emitErr
	}
	return about(sp.Topic, err)
}

// runDecoder configures a walker for the columns, and returns the function that decodes each run of values into rows.
func (s *source) runDecoder(
	ctx context.Context, sp span, columns record.Schema, w *walker,
) (_ func(values [][]byte) (*record.Batch, error), release func(), err error) {
	prefix := s.config.MetadataPrefix
	values := prefix.valueColumns(columns)
	decode, release, err := s.decoders.get(ctx, sp.Topic, values, w)
	if err := cmp.Or(err, prefix.check(columns)); err != nil {
		return nil, nil, err
	}
	keyed := len(s.config.changes.Key) > 0
	tombstoneRows := !s.config.changes.Changes() && (prefix.has(columns, tombstonePart) || prefix.has(s.config.Columns, tombstonePart))
	assembled := len(values) < len(columns) || tombstoneRows
	w.skipTombstones, w.wrapped = !keyed && !tombstoneRows, keyed || assembled
	w.framed = s.config.Format.needsSchema()
	var whole *assembler
	if assembled {
		whole = newAssembler(ctx, s.decoders, sp, columns)
	}
	raw := record.Raw{Locate: func(i int) string { return address{sp.Topic, sp.Partition, w.offsets[i]}.String() }}
	return func(values [][]byte) (*record.Batch, error) {
		raw.Values, raw.Rejections = values, raw.Rejections[:0]
		rows, err := decode(&raw)
		if err == nil && whole != nil {
			return whole.assemble(w, rows)
		}
		return rows, err
	}, release, nil
}

// page is the outcome of one fetch of a split.
type page struct {
	fetched        // with only the whole record batches that begin within the split
	topic   *topic // nil if the page is empty
	next    int64  // the offset after its last whole record batch, or after a tolerated loss
	epoch   int32  // of the newest leader that wrote one of its record batches
	extent  extent
}

// replaces reports whether a later leader than the span's wrote part of the page. That can only happen after a truncation.
func (pg page) replaces(sp span) bool { return sp.Epoch != noEpoch && pg.epoch > sp.Epoch }

// read walks a span page by page. It requests each page before it walks the previous one, so the response is already waiting in the socket.
func (s *source) read(ctx context.Context, r *reader, rest span, first page) (err error) {
	f := &fetcher{client: s.client}
	defer f.close()
	for pg, inHand := first, first.topic != nil; rest.From < rest.To; inHand = false {
		if !inHand {
			r.walker.detach()
			pg, err = s.fetchPage(ctx, f, rest, pg.extent, &r.buffer)
		}
		if err != nil {
			return err
		}
		r.walker.next, rest.From = rest.From, pg.next
		if rest.From < rest.To {
			_ = s.ask(ctx, f, pg.topic, rest, pg.extent) // after a failure, fetchPage asks again
		}
		err = r.walker.walk(pg.RecordBatches, pg.AbortedTransactions)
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
	return f.ask(ctx, t, []pageRequest{{rest.Partition, rest.From, size}}, fetchWait)
}

// fetchPage fetches a page from the start of rest, and retries until the page makes progress.
func (s *source) fetchPage(ctx context.Context, f *fetcher, rest span, before extent, buffer *[]byte) (pg page, err error) {
	err = s.client.persist(ctx, func() error {
		t, err := s.client.topic(ctx, rest.Topic)
		if err == nil && !t.serves(rest) { // the cached metadata may be older than the span
			t, err = s.client.describe(ctx, rest.Topic, false)
		}
		if err != nil {
			return err
		}
		if t.id.differs(rest.ID) {
			pg = page{next: rest.To}
			return s.tolerate(errRecreated)
		}
		err = s.checkEpoch(t, rest.end())
		if err == nil && !f.waiting() {
			err = s.ask(ctx, f, t, rest, before)
		}
		if err != nil {
			return err
		}
		answers, err := f.answers(buffer)
		if err == nil {
			pg, err = s.checkedPage(ctx, t, rest, answers[0])
		}
		return err
	})
	return pg, err
}

// pageOf returns what an answer holds of a span.
func (s *source) pageOf(t *topic, sp span, answer fetched) (page, error) {
	err := fetchError(answer, sp.From)
	if err != nil {
		return page{}, err
	}
	whole, err := measure(answer.RecordBatches)
	if err != nil {
		return page{}, fmt.Errorf("partition %d: %w", sp.Partition, err)
	}
	if whole.bytes > 0 {
		s.bytesPerOffset.Store(int64(whole.bytes)/max(1, whole.next-whole.first) + 1)
	}
	pg := page{fetched: answer, topic: t, next: whole.next, extent: whole}
	pg.RecordBatches, pg.epoch = batchesBefore(answer.RecordBatches, sp.To)
	return pg, nil
}

// checkedPage is pageOf, with an error for records of the span that are lost. If the loss is tolerated,
// the page goes past them.
func (s *source) checkedPage(ctx context.Context, t *topic, rest span, answer fetched) (page, error) {
	pg, err := s.pageOf(t, rest, answer)
	switch {
	case is(err, kafkago.OffsetOutOfRange):
		nearest, err := s.outOfRange(ctx, t, rest.Partition, rest.From)
		if nearest < rest.From {
			nearest = rest.To
		}
		return page{topic: t, next: nearest}, err
	case err != nil:
		return pg, err
	case pg.next <= rest.From && answer.HighWatermark >= rest.To:
		return pg, errNoProgress
	case pg.next <= rest.From: // the leader is new and catching up, or has lost the end of the span
		_, err = s.outOfRange(ctx, t, rest.Partition, rest.To)
		return page{topic: t, next: rest.To}, err
	case pg.replaces(rest):
		return s.cutAtTruncation(ctx, pg, rest)
	}
	return pg, nil
}

// cutAtTruncation makes a page the span's last, with only the records from before the log was truncated.
func (s *source) cutAtTruncation(ctx context.Context, pg page, rest span) (page, error) {
	ends, err := s.epochEnds(ctx, pg.topic, []cursor{rest.end()})
	if err != nil {
		return pg, err
	}
	kept, err := s.keptUpTo(rest.end(), ends)
	if kept < rest.To {
		pg.RecordBatches, _ = batchesBefore(pg.RecordBatches, kept)
		pg.next = rest.To
	}
	return pg, err
}

// fetchSize returns how many bytes to ask for. A broker cuts its answer at that
// size even within a record batch, and what is cut, or lies past the split, is wasted.
func fetchSize(offsets, bytesPerOffset int64, before extent) int {
	if bytesPerOffset == 0 {
		return firstFetchBytes
	}
	if before.following > 0 && max(before.largest, before.following) >= largeBatch {
		return min(before.following, keptBytes) + headerBytes // the extra header gives the size of the batch after that
	}
	limit := fetchBytes
	if before.largest > 0 {
		limit = max(1, limit/before.largest)*before.largest + headerBytes
	}
	needed := min(offsets, fetchBytes) * bytesPerOffset
	return int(min(int64(limit), needed+needed/8+fetchSlack))
}
