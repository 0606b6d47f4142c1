package textfile

import (
	"bytes"
	"errors"
	"io"
	"sync"
)

// BufferBytes are read at a time, to stay in the second-level cache until they are decoded.
const BufferBytes = 256 << 10

// Buffers holds idle buffers.
var Buffers = sync.Pool{New: func() any { return new([BufferBytes]byte) }}

// MaxRecordBytes bounds what a Scanner holds. It equals the formats' limit, under which it is reported.
const MaxRecordBytes = 16 << 20

// ErrTooLarge is a record beyond MaxRecordBytes.
var ErrTooLarge = errors.New("a line is longer than 16 MiB")

// Frame returns the length of the first record in data, or 0 if it needs more to tell, and how many line
// breaks are inside it. With all, there is no more. A nil Frame makes each line a record.
type Frame func(data []byte, all bool) (size, breaks int)

// Scanner cuts text into records. Where it cuts depends on the text alone.
type Scanner struct {
	Unread []byte // in the buffer
	Offset int64  // of Unread, in the text
	Breaks int    // inside the last record

	r       io.Reader
	newline byte
	frame   Frame
	final   bool // a last record counts without its line end

	pooled *[BufferBytes]byte
	buf    []byte
	eof    bool
}

// Scan returns a scanner of a range of the file. With final, the last record counts without its line end.
func (f *File) Scan(frame Frame, from, to int64, final bool) *Scanner {
	pooled := Buffers.Get().(*[BufferBytes]byte)
	return &Scanner{
		r: f.Text(from, to), newline: f.Newline, frame: frame, final: final,
		pooled: pooled, buf: pooled[:], Offset: from,
	}
}

// Done reports whether all records have been passed.
func (s *Scanner) Done() bool { return s.eof && len(s.Unread) == 0 }

// Close gives back the buffer.
func (s *Scanner) Close() { Buffers.Put(s.pooled) }

// Next returns the next record with its line end, valid until Refill, or nothing
// if the buffer has no whole record left.
func (s *Scanner) Next() []byte {
	var n int
	if all := s.eof && s.final; s.frame != nil {
		n, s.Breaks = s.frame(s.Unread, all)
	} else if n = bytes.IndexByte(s.Unread, s.newline) + 1; n == 0 && all {
		n = len(s.Unread)
	}
	line := s.Unread[:n]
	s.Unread, s.Offset = s.Unread[n:], s.Offset+int64(n)
	return line
}

// Refill reads more text. It returns ErrTooLarge if the next record is, and then SkipLine must follow.
func (s *Scanner) Refill() error {
	if len(s.Unread) == len(s.buf) {
		if len(s.buf) > MaxRecordBytes {
			return ErrTooLarge
		}
		s.buf = make([]byte, min(4*len(s.buf), MaxRecordBytes+len("\r\n")))
	}
	kept := copy(s.buf, s.Unread)
	n, err := fill(s.r, s.buf[kept:])
	if s.Unread, s.eof = s.buf[:kept+n], errors.Is(err, io.EOF); s.eof {
		return nil
	}
	return err
}

// SkipLine passes a line of any length.
func (s *Scanner) SkipLine() error {
	for {
		if i := bytes.IndexByte(s.Unread, s.newline); i >= 0 {
			s.Unread, s.Offset = s.Unread[i+1:], s.Offset+int64(i+1)
			return nil
		}
		if s.Unread, s.Offset = nil, s.Offset+int64(len(s.Unread)); s.eof {
			return nil
		}
		if err := s.Refill(); err != nil {
			return err
		}
	}
}

// passTo passes whole records until it has reached target or none is left.
func (s *Scanner) passTo(target int64) (err error) {
	for err == nil && s.Offset < target {
		if len(s.Next()) > 0 {
			continue
		}
		if s.eof {
			break
		}
		if err = s.Refill(); errors.Is(err, ErrTooLarge) {
			err = s.SkipLine()
		}
	}
	return err
}
