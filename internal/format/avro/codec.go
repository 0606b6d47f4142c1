package avro

import (
	"bytes"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
)

// inflater decompresses blocks. The bytes that it returns are valid until its next call.
type inflater struct {
	data  []byte
	flate io.Reader
	xz    *xz.Reader
}

var codecs = map[string]func(*inflater, []byte) ([]byte, error){
	"": (*inflater).null, "null": (*inflater).null, "deflate": (*inflater).deflate, "snappy": (*inflater).snappy,
	"zstandard": (*inflater).zstandard, "bzip2": (*inflater).bzip2, "xz": (*inflater).lzma,
}

func (*inflater) null(block []byte) ([]byte, error) { return block, nil }

func (f *inflater) deflate(block []byte) ([]byte, error) {
	if f.flate == nil {
		f.flate = flate.NewReader(nil)
	}
	return f.readAll(f.flate, f.flate.(flate.Resetter).Reset(bytes.NewReader(block), nil))
}

func (f *inflater) bzip2(block []byte) ([]byte, error) {
	return f.readAll(bzip2.NewReader(bytes.NewReader(block)), nil)
}

func (f *inflater) lzma(block []byte) ([]byte, error) {
	if f.xz == nil {
		f.xz, _ = xz.NewReader(nil, 0) // which reads nothing, and so cannot fail
	}
	return f.readAll(f.xz, f.xz.Reset(bytes.NewReader(block)))
}

func (f *inflater) readAll(r io.Reader, err error) ([]byte, error) {
	data := bytes.NewBuffer(f.data[:0])
	if err == nil {
		_, err = data.ReadFrom(io.LimitReader(r, MaxBlockBytes+1))
	}
	f.data = data.Bytes()
	if len(f.data) > MaxBlockBytes {
		return nil, ErrLargeBlock
	}
	return f.data, err
}

var errChecksum = errors.New("its checksum is wrong")

func (f *inflater) snappy(block []byte) (_ []byte, err error) {
	end := len(block) - crc32.Size
	if end < 0 {
		return nil, errChecksum
	}
	if size, _ := snappy.DecodedLen(block); size > MaxBlockBytes {
		return nil, ErrLargeBlock
	}
	f.data, err = snappy.Decode(f.data[:cap(f.data)], block[:end])
	if err == nil && crc32.ChecksumIEEE(f.data) != binary.BigEndian.Uint32(block[end:]) {
		err = errChecksum
	}
	return f.data, err
}

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(MaxBlockBytes))
})

func (f *inflater) zstandard(block []byte) ([]byte, error) {
	decoder, err := zstdDecoder()
	if err == nil {
		f.data, err = decoder.DecodeAll(block, f.data[:0])
	}
	return f.data, err
}
