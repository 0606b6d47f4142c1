package staging

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"

	"golang.org/x/sync/errgroup"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/textfile"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Segment is a hidden file of rows, in a form that its sink chooses.
type Segment struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	Sum  uint32 `json:"sum"` // CRC-32C
}

const (
	segmentFolder = "segments"
	// A segment's name says which driver and batch made it, and so who may remove it.
	segmentName = "%d-%d-%s"
)

// NameOf returns where a segment is in the tree.
func (a Area) NameOf(s Segment) string { return a.name(segmentFolder, s.Name) }

// An Upload is a file that is being written. It turns Store.Create's callback into a Writer, by running Create in a goroutine that
// waits until End. So End must always be called.
type Upload struct {
	Segment
	file              io.Writer // nil once Create has returned
	returned, created chan error
	err               error // the first
}

// NewUpload starts a file in a store.
func NewUpload(ctx context.Context, store storage.Store, name string) *Upload {
	u, lent := &Upload{returned: make(chan error, 1), created: make(chan error, 1)}, make(chan io.Writer)
	go func() {
		u.created <- store.Create(ctx, name, func(file io.Writer) error {
			lent <- file
			return <-u.returned
		})
	}()
	select {
	case u.file = <-lent:
	case u.err = <-u.created:
	}
	return u
}

// NewSegment starts a segment for a batch of the driver with an epoch.
func (a Area) NewSegment(ctx context.Context, epoch, batch int64) *Upload {
	s := Segment{Name: fmt.Sprintf(segmentName, epoch, batch, rand.Text()[:13])}
	u := NewUpload(ctx, a, a.NameOf(s))
	u.Segment = s
	return u
}

func copyAll(w io.Writer, r io.Reader) error {
	buf := textfile.Buffers.Get().(*[textfile.BufferBytes]byte)
	defer textfile.Buffers.Put(buf)
	_, err := io.CopyBuffer(struct{ io.Writer }{w}, r, buf[:]) // the wrapper hides ReadFrom, which has a small buffer
	return err
}

func (u *Upload) Write(p []byte) (n int, err error) {
	if u.err != nil || u.file == nil {
		return 0, cmp.Or(u.err, fs.ErrClosed)
	}
	u.Size, u.Sum = u.Size+int64(len(p)), crc32.Update(u.Sum, castagnoli, p)
	n, u.err = u.file.Write(p)
	return n, u.err
}

// End makes the file durable or, after a failure, drops it.
func (u *Upload) End(failure error) error {
	if u.file != nil {
		u.returned <- cmp.Or(u.err, failure)
		u.file, u.err = nil, <-u.created
	}
	return cmp.Or(u.err, failure)
}

// ErrAborted is for [Upload.End], when an attempt is given up.
var ErrAborted = errors.New("the attempt to write has ended")

// Read copies a segment to w, without its first skip bytes, and verifies its size and checksum.
func (a Area) Read(ctx context.Context, s Segment, skip int, w io.Writer) error {
	f, err := a.Open(ctx, a.NameOf(s))
	if err != nil {
		return err
	}
	defer f.Close()
	sum := crc32.New(castagnoli)
	r := io.TeeReader(io.NewSectionReader(f, 0, f.Size()), sum)
	if _, err := io.Copy(io.Discard, io.LimitReader(r, int64(skip))); err != nil {
		return err
	}
	err = copyAll(w, r)
	if err == nil && (f.Size() != s.Size || sum.Sum32() != s.Sum) {
		return &storage.DamagedError{Path: a.Path(a.NameOf(s)), Err: errors.New("its checksum does not match")}
	}
	return err
}

// CheckSeen makes sure that the driver sees a file which a task says it has written.
func CheckSeen(ctx context.Context, tree storage.Tree, name string) error {
	if _, err := tree.Stat(ctx, name); err != nil {
		return fmt.Errorf("every worker must see the same folder: %w", err)
	}
	return nil
}

// Sweep removes the segments that were published or that lost attempts left. Call it only when nothing is pending. It keeps the
// segments of later batches than h's, and of later drivers.
func (a Area) Sweep(ctx context.Context, h Header) error {
	names, err := a.List(ctx, a.name(segmentFolder, ""))
	var removing errgroup.Group
	removing.SetLimit(8)
	for _, name := range names {
		var epoch, batch int64
		if _, unknown := fmt.Sscanf(name, segmentName, &epoch, &batch, new(string)); unknown == nil && epoch <= h.Epoch && batch <= h.Batch {
			removing.Go(func() error { return a.Remove(ctx, a.name(segmentFolder, name)) })
		}
	}
	return errors.Join(err, removing.Wait())
}
