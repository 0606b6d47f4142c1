package files

import (
	"crypto/rand"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/textfile"
	"github.com/streamd/streamd/record"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// segment is a hidden file of JSON lines. It is also a task's receipt.
type segment struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	Sum  uint32 `json:"sum"` // CRC-32C
}

// A segment's name says which driver and batch made it, and so who may remove it.
const segmentName = "%d-%d-%s"

// segmentWriter makes a segment, once there is something to put in it.
type segmentWriter struct {
	segment
	folder string
	file   *os.File
}

func newSegment(folder string, epoch, batch int64) *segmentWriter {
	return &segmentWriter{segment: segment{Name: fmt.Sprintf(segmentName, epoch, batch, rand.Text()[:13])}, folder: folder}
}

func (w *segmentWriter) Write(p []byte) (n int, err error) {
	if w.file == nil {
		if w.file, err = os.OpenFile(filepath.Join(w.folder, w.Name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
			return 0, err
		}
	}
	w.Size, w.Sum = w.Size+int64(len(p)), crc32.Update(w.Sum, castagnoli, p)
	return w.file.Write(p)
}

// finish makes the segment durable.
func (w *segmentWriter) finish() error {
	if err := errors.Join(w.file.Sync(), w.file.Close()); err != nil {
		return err
	}
	return storage.SyncFolder(w.folder)
}

// abort removes the segment. If it cannot, a later sweep does.
func (w *segmentWriter) abort() {
	if w.file != nil {
		_ = w.file.Close()
		_ = os.Remove(w.file.Name())
	}
}

// add copies in another segment of the same folder, and checks it.
func (w *segmentWriter) add(s segment) error {
	f, err := os.Open(filepath.Join(w.folder, s.Name))
	if err != nil {
		return err
	}
	defer f.Close()
	buf := textfile.Buffers.Get().(*[textfile.BufferBytes]byte)
	defer textfile.Buffers.Put(buf)
	sum := crc32.New(castagnoli)
	n, err := io.CopyBuffer(w, io.TeeReader(f, sum), buf[:])
	if err == nil && (n != s.Size || sum.Sum32() != s.Sum) {
		return &storage.DamagedError{Path: f.Name(), Err: errors.New("its checksum does not match")}
	}
	return err
}

// rowWriter is a task's attempt at one partition.
type rowWriter struct {
	segment *segmentWriter
	encoder record.Encoder
	pooled  *[textfile.BufferBytes]byte
	lines   []byte
}

func (w *rowWriter) Write(b *record.Batch) error {
	if w.pooled == nil && b.Len > 0 {
		w.pooled = textfile.Buffers.Get().(*[textfile.BufferBytes]byte)
		w.lines = w.pooled[:0]
	}
	for row := range b.Len {
		if w.lines = append(w.encoder.Append(w.lines, b, row), '\n'); len(w.lines) > textfile.BufferBytes*7/8 {
			if _, err := w.segment.Write(w.lines); err != nil {
				return err
			}
			w.lines = w.pooled[:0]
		}
	}
	return nil
}

func (w *rowWriter) Finish() ([]byte, error) {
	if w.pooled == nil {
		return nil, nil
	}
	defer textfile.Buffers.Put(w.pooled)
	if _, err := w.segment.Write(w.lines); err != nil {
		return nil, err
	}
	if err := w.segment.finish(); err != nil {
		return nil, err
	}
	finished := w.segment.segment
	w.segment.file = nil // no longer Abort's to remove
	return stdjson.Marshal(finished)
}

func (w *rowWriter) Abort() { w.segment.abort() }
