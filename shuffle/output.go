package shuffle

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"os"
	"runtime"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/internal/memory"
)

// Output is what one task wrote: frames for each of some partitions, in memory while
// there is room and otherwise in a file. One goroutine adds to it and seals it, and
// then any may read. It is freed once it is unreachable, if not before.
type Output struct {
	partitions int
	frames     []frame // by partition, once sealed
	checksum   uint64
	bytes      int64
	err        error
	*holdings

	scratch *memory.Scratch
	writer  *bufio.Writer
	written int64
}

type frame struct {
	partition int
	data      []byte
	at, size  int64 // in the file, packed, if size is not 0
}

// holdings is what must be given back.
type holdings struct {
	once     sync.Once
	pool     *memory.Pool
	reserved int64
	file     *os.File // closed once sealed, as there may be more outputs than descriptors
}

// NewOutput returns an empty output that takes memory from pool. With none, every
// frame goes to the disk.
func NewOutput(partitions int, pool *memory.Pool, scratch *memory.Scratch) *Output {
	o := &Output{partitions: partitions, scratch: scratch, holdings: &holdings{pool: cmp.Or(pool, &memory.Pool{})}}
	runtime.AddCleanup(o, (*holdings).Free, o.holdings)
	return o
}

// Free gives back the memory and the file.
func (h *holdings) Free() {
	h.once.Do(func() {
		h.pool.Release(h.reserved)
		if h.file != nil {
			_, _ = h.file.Close(), os.Remove(h.file.Name()) // at worst it goes with its folder
		}
	})
}

// Partitions returns how many there are.
func (o *Output) Partitions() int { return o.partitions }

// Add appends a frame to a partition's block: a copy of the parts, end to end. Seal reports a failure.
func (o *Output) Add(partition int, parts ...[]byte) {
	data := bytes.Join(parts, nil)
	f, size := frame{partition: partition}, int64(len(data))
	o.checksum, o.bytes = xxh3.HashSeed(data, o.checksum+uint64(partition)), o.bytes+size
	if o.pool.Reserve(size) {
		f.data, o.reserved = data, o.reserved+size
	} else if o.err == nil {
		f.at = o.written
		o.err = o.spill(data)
		f.size = o.written - f.at
	}
	o.frames = append(o.frames, f)
}

func (o *Output) spill(data []byte) error {
	if o.file == nil {
		folder, err := o.scratch.Folder()
		if err == nil {
			o.file, err = os.CreateTemp(folder, "")
		}
		if err != nil {
			return err
		}
		o.writer = bufio.NewWriterSize(o.file, 16<<10)
	}
	p := packers.Get().(*packer)
	defer packers.Put(p)
	packed := p.pack(Block{data})
	o.written += int64(len(packed))
	_, err := o.writer.Write(packed)
	return err
}

// Seal ends the writing.
func (o *Output) Seal() error {
	if o.writer != nil {
		o.err, o.writer = cmp.Or(o.err, errors.Join(o.writer.Flush(), o.file.Close())), nil
	}
	if o.err != nil {
		return fmt.Errorf("spilling to disk: %w", o.err)
	}
	slices.SortStableFunc(o.frames, func(a, b frame) int { return a.partition - b.partition })
	return nil
}

// Checksum is the same for every run of a deterministic task.
func (o *Output) Checksum() uint64 { return o.checksum }

// Bytes returns the size of all frames, before compression.
func (o *Output) Bytes() int64 { return o.bytes }

func (o *Output) find(partition int) (first int, found bool) {
	return slices.BinarySearchFunc(o.frames, partition, func(f frame, p int) int { return f.partition - p })
}

// Has reports whether a partition has any frames.
func (o *Output) Has(partition int) bool {
	_, found := o.find(partition)
	return found
}

// Frames gives a partition's frames in the order they were added. They never change.
func (o *Output) Frames(partition int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for f, err := range o.stored(partition) {
			if err == nil && f.size > 0 {
				var block Block
				if block, err = Unpack(f.data); err == nil {
					f.data = block[0]
				}
			}
			if !yield(f.data, err) || err != nil {
				return
			}
		}
	}
}

// stored gives a partition's frames, with the packed data of those on the disk, which
// is valid until the next.
func (o *Output) stored(partition int) iter.Seq2[frame, error] {
	return func(yield func(frame, error) bool) {
		defer runtime.KeepAlive(o)
		var file *os.File
		var packed []byte
		defer func() { _ = file.Close() }() // it was only read, if it was opened
		first, _ := o.find(partition)
		for _, f := range o.frames[first:] {
			if f.partition != partition {
				return
			}
			var err error
			if f.size > 0 && file == nil {
				file, err = os.Open(o.file.Name())
			}
			if f.size > 0 && err == nil {
				packed = slices.Grow(packed[:0], int(f.size))[:f.size]
				_, err = file.ReadAt(packed, f.at)
				f.data = packed
			}
			if !yield(f, err) || err != nil {
				return
			}
		}
	}
}
