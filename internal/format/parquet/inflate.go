package parquet

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
)

// maxPageBytes bounds a page once it is decompressed. Writers aim at 1 MiB, or in DuckDB at 100 MB.
const maxPageBytes = 256 << 20

var errLargePage = fmt.Errorf("a page holds more than %d MiB; write the file with smaller pages or row groups", maxPageBytes>>20)

// bounded is a codec that stops at maxPageBytes, where parquet-go's would inflate a few kilobytes to gigabytes.
type bounded struct {
	compress.Codec
	decode func(dst, src []byte) ([]byte, error)
}

// Decode is given a dst of the size that the page's header claims, which may be false.
func (b bounded) Decode(dst, src []byte) ([]byte, error) {
	if len(src) == 0 { // the values of a version 2 page that has only nulls, which some writers do not compress
		return dst[:0], nil
	}
	return b.decode(dst, src)
}

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(maxPageBytes))
})

var boundedCodecs = parquet.FileCompressionCodecs(
	bounded{&parquet.Lz4Raw, parquet.Lz4Raw.Decode}, // which cannot inflate more than 255 times
	bounded{&parquet.Snappy, func(dst, src []byte) ([]byte, error) {
		if size, _ := snappy.DecodedLen(src); size > maxPageBytes {
			return nil, errLargePage
		}
		return parquet.Snappy.Decode(dst, src)
	}},
	bounded{&parquet.Zstd, func(dst, src []byte) ([]byte, error) {
		decoder, err := zstdDecoder()
		if err != nil {
			return nil, err
		}
		return decoder.DecodeAll(src, dst[:0])
	}},
	bounded{&parquet.Gzip, func(dst, src []byte) ([]byte, error) {
		r, err := gzip.NewReader(bytes.NewReader(src))
		if err != nil {
			return nil, err
		}
		return readPage(dst, r)
	}},
	bounded{&parquet.Brotli, func(dst, src []byte) ([]byte, error) { return readPage(dst, brotli.NewReader(bytes.NewReader(src))) }},
)

// readPage reads into dst, and fails if there is more than the page's header claimed. There is less in a
// version 2 page, whose size includes its levels.
func readPage(dst []byte, r io.Reader) ([]byte, error) {
	page := bytes.NewBuffer(dst[:0])
	onlyWrites := struct{ io.Writer }{page} // hides ReadFrom, which would grow the buffer past dst
	if _, err := io.Copy(onlyWrites, io.LimitReader(r, int64(len(dst))+1)); err != nil {
		return nil, fmt.Errorf("a page is damaged: %s", err.Error()) // not wrapped, or it would pass for the end of the column
	}
	if page.Len() > len(dst) {
		return nil, fmt.Errorf("a page is damaged: it holds more than the %d bytes that it claims", len(dst))
	}
	return page.Bytes(), nil
}
