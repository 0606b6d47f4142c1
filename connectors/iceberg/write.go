package iceberg

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/streamd/streamd/connectors/internal/staging"
	"github.com/streamd/streamd/internal/memory"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// A segment is a series of encoded batches. Each follows a byte that says whether its rows were written or deleted.
const (
	writtenRows = iota
	deletedRows
)

// segmentBytes is the size at which a segment ends. If an appending task has more rows than that, it writes data files itself, which
// saves the driver that work.
const segmentBytes = 8 << 20

// A sink with a key always writes segments. It uploads uploadBytes at a time, while they are still in the processor's cache.
const uploadBytes = 256 << 10

// writer is a task's attempt at one partition.
type writer struct {
	ctx    context.Context
	layout *layout
	area   staging.Area
	out    connector.Output
	batch  int64
	keyed  bool

	segment  []byte          // the encoded batches that have not been uploaded yet
	upload   *staging.Upload // of the segment, once it has begun
	files    *fanout         // once it writes data files
	finished []pending
}

func (s *sink) Begin(ctx context.Context, out connector.Output, batch int64, _ int) (connector.Writer, error) {
	t, err := s.recent.get(ctx, out.Epoch)
	if err != nil {
		return nil, s.config.about(err)
	}
	l, err := newLayout(t, out.Schema)
	if err != nil {
		return nil, s.config.about(err)
	}
	w := &writer{ctx: ctx, layout: l, area: areaOf(t, staging.WriterOf(out)), out: out, batch: batch, keyed: len(s.config.Key) > 0}
	if w.keyed {
		return deleter{w}, nil
	}
	return w, nil
}

func (w *writer) Write(b *record.Batch) error {
	b, err := w.layout.admit(b)
	switch {
	case err != nil:
		return err
	case w.files != nil:
		return w.files.write(b)
	}
	return w.add(writtenRows, b)
}

// deleter is the writer of a sink that has a key.
type deleter struct{ *writer }

// Delete implements connector.Deleter.
func (w deleter) Delete(b *record.Batch) error { return w.add(deletedRows, b) }

func (w *writer) add(what byte, b *record.Batch) (err error) {
	if b.Len == 0 {
		return nil
	}
	if len(w.segment) > 2*uploadBytes && cap(w.segment) < segmentBytes { // grow it once, since append would copy it a dozen more times
		w.segment = append(slices.Grow(*segmentBuffers.Get(), segmentBytes+uploadBytes), w.segment...)
	}
	w.segment = record.AppendBatch(append(w.segment, what), b)
	if w.keyed && len(w.segment) >= uploadBytes {
		if err := w.send(); err != nil || w.upload.Size < segmentBytes {
			return err
		}
		return w.endSegment()
	}
	if len(w.segment) < segmentBytes {
		return nil
	}
	w.files, err = newFanout(w.ctx, w.layout)
	if err != nil {
		return err
	}
	defer w.releaseSegment()
	return eachEdit(w.segment, record.NewBatch(w.out.Schema), func(b *record.Batch, _ bool) error { return w.files.write(b) })
}

// segmentBuffers keeps the memory of whole segments for later tasks, since the kernel takes longer to provide it than a task does to fill it.
var segmentBuffers memory.Recycler[[]byte]

func (w *writer) releaseSegment() {
	if segmentBytes <= cap(w.segment) && cap(w.segment) <= 2*segmentBytes {
		segmentBuffers.Put(new(w.segment[:0]))
	}
	w.segment = nil
}

// eachEdit decodes each batch of a segment into b.
func eachEdit(segment []byte, b *record.Batch, f func(b *record.Batch, deleted bool) error) (err error) {
	for len(segment) > 0 && err == nil {
		deleted := segment[0] == deletedRows
		segment, err = record.DecodeBatch(b, segment[1:])
		if err == nil {
			err = f(b, deleted)
		}
	}
	return err
}

// send gives the batches so far to the upload.
func (w *writer) send() error {
	if w.upload == nil {
		w.upload = w.area.NewSegment(w.ctx, w.out.Epoch, w.batch)
	}
	_, err := w.upload.Write(w.segment)
	w.segment = w.segment[:0]
	return err
}

func (w *writer) endSegment() error {
	if len(w.segment) == 0 && w.upload == nil {
		return nil
	}
	err := w.send()
	upload := w.upload
	w.finished, w.upload = append(w.finished, pending{Batch: w.batch, Segment: &upload.Segment}), nil
	return upload.End(err)
}

func (w *writer) Finish() ([]byte, error) {
	err := w.endSegment()
	w.releaseSegment()
	if w.files != nil {
		files, failure := w.files.close()
		for _, f := range files {
			w.finished = append(w.finished, pending{Batch: w.batch, File: f})
		}
		err = cmp.Or(err, failure)
	}
	if err != nil || w.finished == nil {
		return nil, err
	}
	return json.Marshal(w.finished)
}

// Abort leaves the segments that were finished to a later sweep.
func (w *writer) Abort() {
	if w.upload != nil {
		_ = w.upload.End(staging.ErrAborted) // End only returns that same error
	}
	if w.files != nil {
		w.files.abort()
	}
}
