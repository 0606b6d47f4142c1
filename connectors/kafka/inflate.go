package kafka

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/segmentio/kafka-go/compress"
)

// maxInflated bounds a record batch once decompressed.
const maxInflated = 128 << 20

var (
	errInflated = fmt.Errorf("it holds more than %d MiB", maxInflated>>20)
	zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(maxInflated))
	})
)

// inflate decompresses src, reusing the memory of dst. Snappy and zstd do not go through kafka-go, whose readers allocate whatever
// size the data claims.
func inflate(dst, src []byte, code uint16) ([]byte, error) {
	switch codec := compress.Compression(code); codec {
	case compress.Snappy:
		for size := max(cap(dst), 4*len(src), 4<<10); ; size = min(4*size, maxInflated) {
			if cap(dst) < size {
				dst = make([]byte, 0, size)
			}
			out, err := xerial.DecodeCapped(dst[:0], src)
			if !errors.Is(err, xerial.ErrDstTooSmall) {
				return out, err
			}
			if size >= maxInflated {
				return nil, errInflated
			}
		}
	case compress.Zstd:
		decoder, err := zstdDecoder()
		if err != nil {
			return nil, err
		}
		return decoder.DecodeAll(src, dst[:0])
	case compress.Lz4:
		return inflateLZ4(dst, src)
	case compress.Gzip:
		r := codec.Codec().NewReader(bytes.NewReader(src))
		defer r.Close()
		out := bytes.NewBuffer(dst[:0])
		if _, err := out.ReadFrom(io.LimitReader(r, maxInflated+1)); err != nil {
			return nil, err
		}
		if out.Len() > maxInflated {
			return nil, errInflated
		}
		return out.Bytes(), nil
	default:
		return nil, fmt.Errorf("codec %d is unknown", code)
	}
}
