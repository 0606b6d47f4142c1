package storage

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/minio/minio-go/v7"
)

// These bound the bytes that one request reads. A request that continues where the last one ended reads twice as many.
const (
	leastWindow = 128 << 10
	mostWindow  = 16 << 20
)

// object is an open file in a bucket. Every read is of the version that was opened.
type object struct {
	ctx    context.Context
	bucket bucket
	name   string
	etag   string
	size   int64
	head   []byte // its first bytes, which came with the answer to Open

	mu     sync.Mutex
	window []byte
	at     int64 // the offset of window in the file
}

func (b bucket) Open(ctx context.Context, name string) (File, error) {
	o := &object{ctx: ctx, bucket: b, name: name}
	o.head = make([]byte, leastWindow)
	return o, o.fetch(0, &o.head)
}

// fetch fills buf from an offset, or cuts it at the end of the file.
func (o *object) fetch(offset int64, buf *[]byte) error {
	var options minio.GetObjectOptions
	if err := options.SetRange(offset, offset+int64(len(*buf))-1); err != nil {
		return err
	}
	if o.etag != "" {
		options.Set("If-Match", `"`+o.etag+`"`)
	}
	return o.bucket.do(o.ctx, "read", o.name, int64(len(*buf)), func(ctx context.Context, s3 *minio.Core) error {
		body, info, header, err := s3.GetObject(ctx, o.bucket.name, o.bucket.key(o.name), options)
		switch status := minio.ToErrorResponse(err).StatusCode; {
		case status == http.StatusRequestedRangeNotSatisfiable && offset == 0:
			*buf = nil
			return nil
		case status == http.StatusPreconditionFailed:
			return errors.New("it was replaced while it was read")
		case err != nil:
			return err
		}
		defer body.Close()
		if offset > 0 && !strings.HasPrefix(header.Get("Content-Range"), fmt.Sprintf("bytes %d-", offset)) {
			return errors.New("the server, or a proxy before it, ignores the Range header")
		}
		if offset == 0 {
			o.etag, o.size = info.ETag, info.Size
			if _, total, partial := strings.Cut(header.Get("Content-Range"), "/"); partial {
				o.size, err = strconv.ParseInt(total, 10, 64)
				if err != nil {
					return err
				}
			}
			*buf = (*buf)[:min(int64(len(*buf)), o.size)]
		}
		if _, err := io.ReadFull(body, *buf); err != nil {
			return fmt.Errorf("%w: %s", errCutOff, err.Error()) // not wrapped, or it would pass for the end of the file
		}
		return nil
	})
}

func (o *object) ReadAt(p []byte, offset int64) (n int, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for n < len(p) && err == nil {
		switch at, end := offset+int64(n), o.at+int64(len(o.window)); {
		case at >= o.size:
			return n, io.EOF
		case at < int64(len(o.head)):
			n += copy(p[n:], o.head[at:])
		case o.at <= at && at < end:
			n += copy(p[n:], o.window[at-o.at:])
		default:
			size := max(leastWindow, len(p)-n)
			if at == end {
				size = max(size, 2*len(o.window))
			}
			size = int(min(int64(size), mostWindow, o.size-at))
			o.at, o.window = at, slices.Grow(o.window[:0], size)[:size]
			err = o.fetch(at, &o.window)
			if err != nil {
				o.window = nil
			}
		}
	}
	return n, err
}

func (o *object) Size() int64  { return o.size }
func (o *object) Close() error { return nil }

// spool buffers the body of a PUT, because its size and checksum must be sent first. A large body goes to a temporary file.
type spool struct {
	memory []byte
	file   *os.File
	size   int64
	sum    hash.Hash
}

func newSpool() *spool { return &spool{sum: md5.New()} }

func (s *spool) Write(p []byte) (n int, err error) {
	const mostInMemory, mostInPut = 8 << 20, 5 << 30
	s.size += int64(len(p))
	if s.size > mostInPut {
		return 0, errors.New("a file on S3 may have at most 5 GiB; use more partitions")
	}
	s.sum.Write(p)
	if s.size <= mostInMemory {
		s.memory = append(s.memory, p...)
		return len(p), nil
	}
	if s.file == nil {
		s.file, err = os.CreateTemp("", "streamd-upload-")
		if err != nil {
			return 0, err
		}
		_ = os.Remove(s.file.Name()) // so that a crash leaves nothing, where the system allows
		if _, err := s.file.Write(s.memory); err != nil {
			return 0, err
		}
		s.memory = nil
	}
	return s.file.Write(p)
}

func (s *spool) reader() io.Reader {
	if s.file == nil {
		return bytes.NewReader(s.memory)
	}
	return io.NewSectionReader(s.file, 0, s.size)
}

func (s *spool) checksum() string { return base64.StdEncoding.EncodeToString(s.sum.Sum(nil)) }

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}
