package rdd

import (
	"bytes"
	"iter"
	"math"
	"slices"
	"unsafe"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/shuffle"
)

// block is a cached partition: decoded rows, encoded frames, or frames on disk. It never changes.
type block[T any] struct {
	scheduler.Summary
	chunks   [][]T // one for each frame
	frames   [][]byte
	disk     *shuffle.Output
	reserved int64
}

func (b *block[T]) encoded(rows codec.Rows[T]) iter.Seq2[[]byte, error] {
	if b.disk != nil {
		return b.disk.Frames(0)
	}
	return func(yield func([]byte, error) bool) {
		for _, chunk := range b.chunks {
			if frame, _ := rows.Fill(make([]byte, 0, frameBytes+frameBytes/8), math.MaxInt, chunk); !yield(frame, nil) {
				return
			}
		}
		for _, frame := range b.frames {
			if !yield(frame, nil) {
				return
			}
		}
	}
}

// build makes a block of the frames that write gives: in memory if the level says so
// and all of it fits, and otherwise on the disk.
func (c *blocks[T]) build(write func(add func([]byte) error) error) (*block[T], error) {
	b, built := &block[T]{}, false
	if c.level&(InMemory|Encoded) == 0 {
		b.disk = c.toDisk(b)
	}
	defer func() {
		if !built {
			c.memory.Release(b.reserved)
		}
	}()
	var decoded []T
	err := write(func(frame []byte) (err error) {
		b.Checksum, b.Bytes = xxh3.HashSeed(frame, b.Checksum), b.Bytes+int64(len(frame))
		if b.disk != nil {
			b.disk.Add(0, frame)
			return nil
		}
		size := int64(len(frame))
		if c.level&Encoded != 0 {
			b.frames = append(b.frames, bytes.Clone(frame))
		} else {
			// Copying keeps the decoded rows together in memory, and keeps no larger buffer reachable.
			if c.rows.Borrows() {
				frame = bytes.Clone(frame)
			}
			decoded, err = c.rows.Read(decoded[:0], frame)
			if err != nil {
				return err
			}
			b.chunks, size = append(b.chunks, slices.Clone(decoded)), max(size, int64(weigh(c.rows, decoded)))
		}
		if c.memory.ReserveFor(&c.dataset, size) {
			b.reserved += size
			return nil
		}
		b.disk = c.toDisk(b)
		c.memory.Release(b.reserved)
		b.chunks, b.frames, b.reserved = nil, nil, 0
		return nil
	})
	if err == nil && b.disk != nil {
		err = b.disk.Seal()
	}
	built = err == nil
	return b, err
}

// toDisk returns an unsealed copy of a block that is in memory.
func (c *blocks[T]) toDisk(b *block[T]) *shuffle.Output {
	disk := shuffle.NewOutput(1, nil, &c.memory.Scratch)
	for frame := range b.encoded(c.rows) {
		disk.Add(0, frame)
	}
	return disk
}

// weigh estimates the memory that some rows take.
func weigh[T any](rows codec.Rows[T], chunk []T) int {
	bytes := len(chunk) * int(unsafe.Sizeof(chunk[0]))
	for i := 0; i < len(chunk) && !rows.Fixed(); i++ {
		bytes += rows.Weigh(&chunk[i])
	}
	return bytes
}
