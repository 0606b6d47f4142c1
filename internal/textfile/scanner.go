package textfile

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"sync"
)

// BufferBytes are read at a time, to stay in the second-level cache until they are decoded.
const BufferBytes = 256 << 10

// Buffers holds idle buffers.
var Buffers = sync.Pool{New: func() any { return new([BufferBytes]byte) }}

// MaxRecordBytes bounds what a Scanner holds. It equals record.MaxRecordBytes, which is the limit that users are told of.
const MaxRecordBytes = 16 << 20

// ErrTooLarge is a record beyond MaxRecordBytes.
var ErrTooLarge = errors.New("a line is longer than 16 MiB")

// Framing says where a format's records end. The zero value makes each line a record. Do not share one among Scanners.
type Framing struct {
	// Next returns the length of the first record in data, or 0 if it needs more data to tell. It also returns
	// how many line ends are in the record. If all is set, no more data will come.
	Next func(data []byte, all bool) (size, lines int)
	// LastStart returns the last place in some text where a record surely starts, or -1. Without it,
	// a file is scanned from a known start.
	LastStart func(text []byte) int
	// Pass skips a record that is too large, and is given that record a part at a time. It returns how many bytes it has
	// skipped, and whether the record ends there. If Pass is nil, the record ends with its line.
	Pass func(data []byte) (size int, done bool)

	// These are for a format whose records are blocks of many rows.
	MaxBytes    int   // in place of MaxRecordBytes
	RecordBytes int64 // about how many bytes a row takes
}

// Scanner cuts text into records. Where it cuts depends on the text alone.
type Scanner struct {
	Unread []byte // in the buffer
	Offset int64  // of Unread, in the text
	Lines  int    // the line ends in the last record

	r       io.Reader
	newline byte
	framing Framing
	final   bool // a last record counts without its line end

	pooled *[BufferBytes]byte
	buf    []byte
	eof    bool
}

// Scan returns a scanner of a range of the file. With final, the last record counts without its line end.
func (f *File) Scan(framing Framing, from, to int64, final bool) *Scanner {
	pooled := Buffers.Get().(*[BufferBytes]byte)
	return &Scanner{
		r: f.Text(from, to), newline: f.Newline, framing: framing, final: final, Lines: 1,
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
	if all := s.eof && s.final; s.framing.Next != nil {
		n, s.Lines = s.framing.Next(s.Unread, all)
	} else if n = bytes.IndexByte(s.Unread, s.newline) + 1; n == 0 && all {
		n = len(s.Unread)
	}
	line := s.Unread[:n]
	s.Unread, s.Offset = s.Unread[n:], s.Offset+int64(n)
	return line
}

// Refill reads more text. If the next record is too large, it returns ErrTooLarge, and the caller must call Skip.
func (s *Scanner) Refill() error {
	if len(s.Unread) == len(s.buf) {
		most := cmp.Or(s.framing.MaxBytes, MaxRecordBytes)
		if len(s.buf) > most {
			return ErrTooLarge
		}
		s.buf = make([]byte, min(4*len(s.buf), most+len("\r\n")))
	}
	kept := copy(s.buf, s.Unread)
	n, err := fill(s.r, s.buf[kept:])
	s.Unread, s.eof = s.buf[:kept+n], errors.Is(err, io.EOF)
	if s.eof {
		return nil
	}
	return err
}

// Skip passes a record of any length, and returns how many line ends are in it.
func (s *Scanner) Skip() (lines int64, err error) {
	pass := s.framing.Pass
	if pass == nil {
		pass = s.passLine
	}
	for ; err == nil; err = s.Refill() {
		size, done := pass(s.Unread)
		if !done && s.eof {
			size, done = len(s.Unread), true
		}
		lines += int64(bytes.Count(s.Unread[:size], []byte{s.newline}))
		s.Unread, s.Offset = s.Unread[size:], s.Offset+int64(size)
		if done {
			break
		}
	}
	return lines, err
}

func (s *Scanner) passLine(data []byte) (size int, done bool) {
	if i := bytes.IndexByte(data, s.newline); i >= 0 {
		return i + 1, true
	}
	return len(data), false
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
		err = s.Refill()
		if errors.Is(err, ErrTooLarge) {
			_, err = s.Skip()
		}
	}
	return err
}
