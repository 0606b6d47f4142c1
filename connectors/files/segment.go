package files

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/textfile"
	"github.com/streamd/streamd/internal/wire"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// segment is a hidden file of rows. A task's receipt is a list of them.
//
// It is either ready to be a visible file of one folder, or mixed: the runs of any
// number of folders, each as its folder and its bytes, both behind a uvarint length.
// So a task that has a few rows for each of many folders makes only one file durable.
type segment struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	Sum    uint32 `json:"sum"` // CRC-32C
	Folder string `json:"folder,omitempty"`
	Mixed  bool   `json:"mixed,omitempty"`
}

// A segment's name says which driver and batch made it, and so who may remove it.
const segmentName = "%d-%d-%s"

// hidden is where one output keeps its segments and manifests.
type hidden struct {
	storage.Tree
	writer string
}

func (h hidden) name(folder, name string) string {
	return path.Join(hiddenFolder, h.writer, folder, name)
}

// segmentWriter feeds a Create that runs beside it.
type segmentWriter struct {
	segment
	pipe    *io.PipeWriter
	created chan error
}

func (h hidden) newSegment(ctx context.Context, epoch, batch int64) *segmentWriter {
	r, pipe := io.Pipe()
	w := &segmentWriter{segment{Name: fmt.Sprintf(segmentName, epoch, batch, rand.Text()[:13])}, pipe, make(chan error, 1)}
	name := h.name(segmentFolder, w.Name)
	go func() {
		err := h.Create(ctx, name, func(file io.Writer) error { return copyAll(file, r) })
		r.CloseWithError(err)
		w.created <- err
		close(w.created)
	}()
	return w
}

func copyAll(w io.Writer, r io.Reader) error {
	buf := textfile.Buffers.Get().(*[textfile.BufferBytes]byte)
	defer textfile.Buffers.Put(buf)
	_, err := io.CopyBuffer(struct{ io.Writer }{w}, r, buf[:]) // the wrapper hides ReadFrom, which has a small buffer
	return err
}

func (w *segmentWriter) Write(p []byte) (int, error) {
	w.Size, w.Sum = w.Size+int64(len(p)), crc32.Update(w.Sum, castagnoli, p)
	return w.pipe.Write(p)
}

// end makes the segment durable or, after a failure, drops it.
func (w *segmentWriter) end(failure error) error {
	w.pipe.CloseWithError(failure)
	return cmp.Or(<-w.created, failure)
}

func (w *segmentWriter) writeRun(folder string, run []byte) error {
	head := wire.AppendBytes(nil, folder)
	_, err := w.Write(binary.AppendUvarint(head, uint64(len(run))))
	if err == nil {
		_, err = w.Write(run)
	}
	return err
}

// nextRun splits the first run off a mixed segment whose checksum has been found right.
func nextRun(data []byte) (folder string, run, rest []byte) {
	name, data, _ := wire.Bytes(data)
	run, rest, _ = wire.Bytes(data)
	return string(name), run, rest
}

// read copies a segment to w, but for its first bytes, and checks it.
func (h hidden) read(ctx context.Context, s segment, skip int, w io.Writer) error {
	name := h.name(segmentFolder, s.Name)
	f, err := h.Open(ctx, name)
	if err != nil {
		return err
	}
	defer f.Close()
	sum := crc32.New(castagnoli)
	r := io.TeeReader(io.NewSectionReader(f, 0, f.Size()), sum)
	if _, err := io.Copy(io.Discard, io.LimitReader(r, int64(skip))); err != nil {
		return err
	}
	if err = copyAll(w, r); err == nil && (f.Size() != s.Size || sum.Sum32() != s.Sum) {
		return &storage.DamagedError{Path: h.Path(name), Err: errors.New("its checksum does not match")}
	}
	return err
}
