package avro

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/streamd/streamd/record"
)

// Container is the header of an object container file, which is laid out like this:
//
//	"Obj" 1, metadata, marker
//	count of records, size, the compressed records, marker
//	count of records, size, the compressed records, marker
//
// The marker is 16 random bytes, so the start of a block can be found from anywhere in the file.
type Container struct {
	Schema, Codec string
	Size          int64 // the header's length in bytes
	RecordBytes   int64 // the average bytes of a record in the first block, or 0 if the file has no block

	marker [16]byte
}

// MaxBlockBytes bounds a block, compressed or not. Writers aim at 64 KiB.
const MaxBlockBytes = 256 << 20

const magic = "Obj\x01"

var (
	errNotContainer = errors.New("it is not an Avro container file, which starts with Obj and has its schema")
	// ErrLargeBlock says that a block is larger than MaxBlockBytes.
	ErrLargeBlock = fmt.Errorf("a block holds more than %d MiB; write the file with smaller blocks", MaxBlockBytes>>20)
)

// ReadContainer reads the header at the start of a file. If that is cut short, the error is io.ErrUnexpectedEOF.
func ReadContainer(file io.Reader) (*Container, error) {
	c, r := new(Container), bufio.NewReader(file)
	for size := r.Size(); size <= record.MaxRecordBytes; size *= 4 {
		r = bufio.NewReaderSize(r, size)
		start, err := r.Peek(size)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		switch {
		case !bytes.HasPrefix([]byte(magic), start[:min(len(start), len(magic))]):
			return nil, errNotContainer
		case c.parse(start):
			return c, c.check()
		case err != nil:
			return nil, fmt.Errorf("its header is damaged or cut short: %w", io.ErrUnexpectedEOF)
		}
	}
	return nil, errors.New("its header is damaged, or larger than 16 MiB")
}

// parse reads the header from the start of a file, and reports whether all of the header was there.
func (c *Container) parse(start []byte) bool {
	in := &input{data: start, items: int64(len(start))}
	in.take(int64(len(magic)))
	in.each(func(in *input) {
		switch key, value := in.take(in.long()), in.take(in.long()); string(key) {
		case "avro.schema":
			c.Schema = string(value)
		case "avro.codec":
			c.Codec = string(value)
		}
	})
	copy(c.marker[:], in.take(int64(len(c.marker))))
	if in.err != nil {
		return false
	}
	c.Size = int64(len(start) - len(in.data))
	if count, size := in.long(), in.long(); count > 0 && size > 0 {
		c.RecordBytes = max(1, size/count)
	}
	return true
}

func (c *Container) check() error {
	if c.Schema == "" {
		return errNotContainer
	}
	if codecs[c.Codec] == nil {
		return fmt.Errorf("its codec %.40q is not one of null, deflate, snappy, zstandard, bzip2 and xz", c.Codec)
	}
	return nil
}

// blockHead reads a block's count of records and their size, and returns the offset at which the records start. That
// offset is 0 if data is too short to tell, and negative if data is not the start of a block.
func blockHead(data []byte) (count, size int64, start int) {
	count, first := binary.Varint(data)
	if first <= 0 {
		return 0, 0, first
	}
	size, second := binary.Varint(data[first:])
	if second > 0 && (count < 0 || size < 0) {
		second = -1
	}
	if second <= 0 {
		return 0, 0, second
	}
	return count, size, first + second
}

// Next returns the length of the first block in data, or 0 if it needs more data to tell. The argument all says that data
// reaches the end of the file. The header, or a damaged block, is taken to end with the next marker.
func (c *Container) Next(data []byte, all bool) int {
	if _, size, start := blockHead(data); start > 0 && size <= MaxBlockBytes {
		end := start + int(size) + len(c.marker)
		if end > len(data) && !all {
			return 0
		}
		if end <= len(data) && bytes.HasSuffix(data[:end], c.marker[:]) {
			return end
		}
	}
	if size, found := c.Pass(data); found {
		return size
	}
	if all {
		return len(data)
	}
	return 0
}

// Pass returns the end of the first marker in data. If there is none, it returns how many bytes can be
// discarded without cutting into a marker.
func (c *Container) Pass(data []byte) (size int, found bool) {
	if i := bytes.Index(data, c.marker[:]); i >= 0 {
		return i + len(c.marker), true
	}
	return max(0, len(data)-len(c.marker)), false
}

// LastStart returns the last place in some bytes of the file where a block starts, or -1.
func (c *Container) LastStart(data []byte) int {
	if i := bytes.LastIndex(data, c.marker[:]); i >= 0 {
		return i + len(c.marker)
	}
	return -1
}

// LastByte returns the byte that every block ends with.
func (c *Container) LastByte() byte { return c.marker[len(c.marker)-1] }
