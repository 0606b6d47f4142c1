package files

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/streamd/streamd/record"
)

// bufferBytes are read at a time, to stay in the second-level cache until they are decoded.
const bufferBytes = 256 << 10

var buffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

// scanner cuts text into records. Where it cuts depends on the text alone.
type scanner struct {
	r       io.Reader
	newline byte
	frame   frameFunc
	final   bool // a last record counts without its line end

	pooled *[bufferBytes]byte
	buf    []byte
	unread []byte // in buf
	offset int64  // of unread, in the text
	eof    bool
}

func newScanner(f *file, format format, from, to int64, final bool) *scanner {
	pooled := buffers.Get().(*[bufferBytes]byte)
	return &scanner{
		r: f.text(from, to), newline: f.newline, frame: format.frame(f.newline), final: final,
		pooled: pooled, buf: pooled[:], offset: from,
	}
}

func (s *scanner) close() { buffers.Put(s.pooled) }

// next returns the next record with its line end, valid until refill, or nothing
// if the buffer has no whole record left.
func (s *scanner) next() []byte {
	var n int
	if all := s.eof && s.final; s.frame != nil {
		n = s.frame(s.unread, all)
	} else if n = bytes.IndexByte(s.unread, s.newline) + 1; n == 0 && all {
		n = len(s.unread)
	}
	line := s.unread[:n]
	s.unread, s.offset = s.unread[n:], s.offset+int64(n)
	return line
}

// refill reads more text. It returns record.ErrTooLarge if the next record is, and then skipLine must follow.
func (s *scanner) refill() error {
	if len(s.unread) == len(s.buf) {
		if len(s.buf) > record.MaxRecordBytes {
			return record.ErrTooLarge
		}
		s.buf = make([]byte, min(4*len(s.buf), record.MaxRecordBytes+len("\r\n")))
	}
	kept := copy(s.buf, s.unread)
	n, err := fill(s.r, s.buf[kept:])
	if s.unread, s.eof = s.buf[:kept+n], errors.Is(err, io.EOF); s.eof {
		return nil
	}
	return err
}

// skipLine passes a line of any length.
func (s *scanner) skipLine() error {
	for {
		if i := bytes.IndexByte(s.unread, s.newline); i >= 0 {
			s.unread, s.offset = s.unread[i+1:], s.offset+int64(i+1)
			return nil
		}
		if s.unread, s.offset = nil, s.offset+int64(len(s.unread)); s.eof {
			return nil
		}
		if err := s.refill(); err != nil {
			return err
		}
	}
}

// passTo passes whole records until it has reached target or none is left.
func (s *scanner) passTo(target int64) (err error) {
	for err == nil && s.offset < target {
		if len(s.next()) > 0 {
			continue
		}
		if s.eof {
			break
		}
		if err = s.refill(); errors.Is(err, record.ErrTooLarge) {
			err = s.skipLine()
		}
	}
	return err
}
