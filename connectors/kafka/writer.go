package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/streamd/streamd/internal/retry"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

var errEnded = errors.New("the attempt to write has ended")

// workspace holds the buffers of one running writer.
type workspace struct {
	encoder    *rowEncoder
	row        []byte
	partitions []int    // 0, 1, 2, …
	chunks     [2]chunk // one to fill, and one on its way
	request    []byte
}

var _ connector.Deleter = (*writer)(nil)

// writer fills one chunk while a goroutine sends the one before.
type writer struct {
	ctx    context.Context
	cancel context.CancelFunc
	sink   *sink
	ledger ledger
	batch  int64
	slot   int

	*workspace // nil until the first row, and after the end
	rules      rules
	filling    int   // the index of the chunk that is being filled
	dealt      int   // counts the rows without a key
	superseded *bool // whether another attempt has published the partition; nil until a row is refused
	sending    chan error
	err        error

	// These belong to the goroutine while one is sending.
	producer *producer
	began    time.Time // zero before the first chunk
}

func (s *sink) Begin(ctx context.Context, out connector.Output, batch int64, partition int) (connector.Writer, error) {
	ctx, cancel := context.WithCancel(ctx)
	return &writer{
		ctx: ctx, cancel: cancel, sink: s, ledger: ledger{s.client, &s.config, out},
		batch: batch, slot: partition, dealt: int(batch) + partition,
	}, nil
}

func (w *writer) Write(b *record.Batch) error { return w.eachRow(b, w.writeRow) }

// Delete writes a tombstone with the key of each row.
func (w *writer) Delete(b *record.Batch) error { return w.eachRow(b, w.deleteRow) }

// eachRow loads b into the encoder, and calls do with each row's index and the time in milliseconds.
func (w *writer) eachRow(b *record.Batch, do func(row int, now int64) error) error {
	if w.err != nil || b.Len == 0 {
		return w.err
	}
	var err error
	if w.workspace == nil {
		err = w.prepare()
	}
	if err == nil {
		w.encoder.load(b)
	}
	now := time.Now().UnixMilli()
	for row := 0; row < b.Len && err == nil; row++ {
		err = do(row, now)
	}
	w.err = w.explain(err)
	return w.err
}

func (w *writer) writeRow(row int, now int64) (err error) {
	var r recordShape
	w.row, err = w.encoder.encode(w.row, row, &r)
	if err == nil {
		err = w.rules.admit(&r, now)
	}
	if err != nil {
		return w.refuse(row, err)
	}
	return w.add(&r, now)
}

// refuse rejects a row, unless another attempt has published the partition. That attempt has already stored its own rejections, and
// may have written this row, for example if the row's timestamp has only now become too old.
func (w *writer) refuse(row int, why error) error {
	origin := w.encoder.rows.Origin
	if origin.Known() && w.superseded == nil {
		superseded, err := w.isSuperseded()
		if err != nil {
			return err
		}
		w.superseded = &superseded
	}
	if origin.Known() && *w.superseded {
		return nil
	}
	return origin.RejectOrFail(row, record.Refused, why)
}

// isSuperseded reports whether another attempt has published the partition. It opens no transaction, since an attempt whose rows are
// all refused leaves no marker.
func (w *writer) isSuperseded() (bool, error) {
	if err := w.await(); err != nil || !w.began.IsZero() {
		return w.producer == nil, err
	}
	if err := w.begin(nil); err != nil || w.producer == nil {
		return true, err
	}
	w.sink.keep(w.producer) // for the first chunk
	w.producer = nil
	return false, nil
}

func (w *writer) deleteRow(row int, now int64) (err error) {
	var r recordShape
	w.row, err = w.encoder.encodeTombstone(w.row, row, &r)
	if err != nil || w.rules.admit(&r, now) != nil { // a key that the topic refuses was never written, so it needs no tombstone
		return nil
	}
	return w.add(&r, now)
}

// add puts the record in w.row into the chunk that is being filled.
func (w *writer) add(r *recordShape, now int64) error {
	size := w.chunks[w.filling].size
	if size > 0 && size+r.size+recordOverhead > w.rules.chunkRoom() {
		err := w.sendInBackground()
		if err != nil {
			return err
		}
	}
	if r.millis < 0 {
		r.millis = now
	}
	var partition int
	switch {
	case r.keyed:
		partition = partitionOf(w.row[:r.key], w.partitions)
	case w.encoder.envelope || w.ledger.out.Deletes:
		// The changes of a row must stay in order, so those that have no key all go to the first partition.
	default:
		partition = w.dealt % len(w.partitions)
		w.dealt++
	}
	w.chunks[w.filling].add(partition, w.row, r)
	return nil
}

func (w *writer) prepare() (err error) {
	w.rules, err = w.sink.topicRules(w.ctx)
	if err != nil {
		return err
	}
	w.workspace = w.sink.spaces.Get().(*workspace)
	w.partitions = w.partitions[:0]
	for p := range w.rules.partitions {
		w.partitions = append(w.partitions, p)
	}
	w.chunks[w.filling].reset(len(w.partitions))
	return (&retry.Server{Name: "the schema registry"}).Persist(w.ctx, func() error {
		e, err := w.sink.encoding(w.ctx, w.ledger.out)
		if err == nil && (w.encoder == nil || w.encoder.encoding != e) {
			w.encoder = newRowEncoder(e)
		}
		return err
	})
}

func (w *writer) sendInBackground() error {
	if err := w.await(); err != nil {
		return err
	}
	full, done := &w.chunks[w.filling], make(chan error, 1)
	go func() { done <- w.send(full) }()
	w.sending = done
	w.filling ^= 1
	w.chunks[w.filling].reset(len(w.partitions))
	return nil
}

func (w *writer) await() error {
	if w.sending == nil {
		return nil
	}
	defer func() { w.sending = nil }()
	return <-w.sending
}

// send writes a chunk in the transaction, or drops it if another attempt has published these rows.
func (w *writer) send(c *chunk) error {
	partitions := c.partitions()
	if w.began.IsZero() {
		if err := w.begin(partitions); err != nil {
			return err
		}
		w.began = time.Now()
	}
	if w.producer == nil {
		return nil
	}
	if err := w.producer.enlist(w.ctx, partitions); err != nil {
		return err
	}
	return w.producer.produce(w.ctx, c.seal(partitions, w.producer, codecs[w.sink.config.Compression]), &w.request)
}

// begin finds the producer, and leaves it nil if the partition is already published.
func (w *writer) begin(partitions []int32) (err error) {
	if p := w.sink.borrow(w.ledger.slotID(w.slot)); p != nil && p.driver == w.ledger.out.Epoch && p.published < w.batch {
		// If another process has used the slot since, this producer is fenced here, before it has sent anything.
		w.producer = p
		if err := p.enlist(w.ctx, partitions); !fenced(err) {
			return err
		}
	}
	w.producer, err = w.ledger.claim(w.ctx, w.slot, w.batch)
	return err
}

func (w *writer) Finish() ([]byte, error) {
	if w.err == nil {
		w.err = w.explain(w.finish())
	}
	err := w.err
	w.Abort()
	return nil, err
}

func (w *writer) finish() error {
	if err := w.await(); err != nil || w.workspace == nil {
		return err
	}
	if last := &w.chunks[w.filling]; last.size > 0 {
		if err := w.send(last); err != nil {
			return err
		}
	}
	p := w.producer
	if p == nil {
		return nil
	}
	notes := map[string]note{p.id: {number: w.batch}}
	if !p.signed {
		notes[w.ledger.ownerID()] = w.ledger.owner()
	}
	if err := p.commit(w.ctx, notes); err != nil {
		return err
	}
	w.producer, p.published, p.signed = nil, w.batch, true
	if !p.spent {
		w.sink.keep(p)
	}
	return nil
}

func (w *writer) Abort() {
	w.cancel()
	_ = w.await() // the attempt is over, whatever became of its last chunk
	if w.producer != nil {
		w.producer.abort(w.ctx)
	}
	if w.workspace != nil && cap(w.row) <= chunkBytes {
		w.sink.spaces.Put(w.workspace)
	}
	w.producer, w.workspace, w.err = nil, nil, errEnded
}

// explain adds the topic's name to an error, and marks a fenced or timed-out transaction as retryable.
func (w *writer) explain(err error) error {
	if !fenced(err) {
		return about(w.sink.config.Topic, err)
	}
	cause := "another attempt or driver took over"
	if timeout := w.sink.config.TransactionTimeout; !w.began.IsZero() && time.Since(w.began) > timeout {
		cause = fmt.Sprintf("it outlasted the option transaction_timeout (%v)", timeout)
	}
	return connector.Retry(about(w.sink.config.Topic, fmt.Errorf("the transaction of batch %d ended because %s: %w", w.batch, cause, err)))
}
