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
	"github.com/streamd/streamd/internal/radix"
)

// Output is what one task wrote: frames for each of some partitions, in memory while
// there is room and otherwise in a file. One goroutine adds to it and seals it, and
// then any may read. It is freed once it is unreachable, if not before.
type Output struct {
	partitions int
	frames     []frame // by partition, once sealed
	slabs      [][]byte
	shared     int // the index of the slab that small frames are added to, plus one; 0 if there is none
	checksum   uint64
	bytes      int64
	err        error
	*holdings

	scratch *memory.Scratch
	writer  *bufio.Writer
	written int64
}

// A frame says where one frame's bytes are: in a slab, or packed in the file. It has no pointer, since there may be millions of frames.
type frame struct {
	partition int32
	slab      int32 // or inFile
	at, size  int64
}

const inFile = -1

// Frames of up to mostShared bytes share slabs. Those grow with the output, up to mostSlab bytes.
const mostShared, mostSlab = 16 << 10, 256 << 10

// holdings is the memory and the file that an Output must give back.
type holdings struct {
	once     sync.Once
	pool     *memory.Pool
	reserved int64
	file     *os.File // closed when the Output is sealed, since a process may have more outputs than file descriptors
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
	size := 0
	for _, part := range parts {
		o.checksum, size = xxh3.HashSeed(part, o.checksum+uint64(partition)), size+len(part)
	}
	if o.reserveOrSpill(partition, size, parts) {
		slab, at := o.keep(parts, size)
		o.frames = append(o.frames, frame{int32(partition), slab, at, int64(size)})
	}
}

// Share is Add for a frame whose bytes never change. It keeps the caller's bytes and makes no copy. The frame is left out of the checksum.
func (o *Output) Share(partition int, data []byte) {
	if o.reserveOrSpill(partition, len(data), [][]byte{data}) {
		o.frames = append(o.frames, frame{int32(partition), int32(len(o.slabs)), 0, int64(len(data))})
		o.slabs = append(o.slabs, data)
	}
}

// reserveOrSpill reports whether a frame of so many bytes can stay in memory. If not, it adds the frame to the file.
func (o *Output) reserveOrSpill(partition, size int, parts [][]byte) bool {
	o.bytes += int64(size)
	if o.pool.Reserve(int64(size)) {
		o.reserved += int64(size)
		return true
	}
	at := o.written
	if o.err == nil {
		o.err = o.spill(parts)
	}
	o.frames = append(o.frames, frame{int32(partition), inFile, at, o.written - at})
	return false
}

// keep copies a frame of so many bytes into memory, and returns where.
func (o *Output) keep(parts [][]byte, size int) (slab int32, at int64) {
	if size > mostShared || o.bytes < mostSlab {
		o.slabs = append(o.slabs, bytes.Join(parts, nil))
		return int32(len(o.slabs) - 1), 0
	}
	if o.shared == 0 || len(o.slabs[o.shared-1])+size > cap(o.slabs[o.shared-1]) {
		o.slabs = append(o.slabs, make([]byte, 0, min(mostSlab, o.bytes/4)))
		o.shared = len(o.slabs)
	}
	data := &o.slabs[o.shared-1]
	at = int64(len(*data))
	for _, part := range parts {
		*data = append(*data, part...)
	}
	return int32(o.shared - 1), at
}

func (o *Output) spill(parts [][]byte) error {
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
	p.joined = p.joined[:0]
	for _, part := range parts {
		p.joined = append(p.joined, part...)
	}
	packed := p.pack(Block{p.joined})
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
	ranks := make([]radix.Rank, 2*len(o.frames))
	for i, f := range o.frames {
		ranks[i] = radix.Rank{Digit: uint64(f.partition), Row: i}
	}
	radix.Sort(ranks[:len(o.frames)], ranks[len(o.frames):])
	sorted := make([]frame, len(o.frames))
	for i := range sorted {
		sorted[i] = o.frames[ranks[i].Row]
	}
	o.frames = sorted
	return nil
}

// Checksum is the same for every run of a deterministic task.
func (o *Output) Checksum() uint64 { return o.checksum }

// Bytes returns the size of all frames, before compression.
func (o *Output) Bytes() int64 { return o.bytes }

func (o *Output) find(partition int) (first int, found bool) {
	return slices.BinarySearchFunc(o.frames, partition, func(f frame, p int) int { return int(f.partition) - p })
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
			if err == nil && f.packed {
				var block Block
				block, err = Unpack(f.data)
				if err == nil {
					f.data = block[0]
				}
			}
			if !yield(f.data, err) || err != nil {
				return
			}
		}
	}
}

// storedFrame is a frame as it is kept.
type storedFrame struct {
	data   []byte
	packed bool // it is from the disk, and valid only until the next
}

// stored gives a partition's frames.
func (o *Output) stored(partition int) iter.Seq2[storedFrame, error] {
	return func(yield func(storedFrame, error) bool) {
		defer runtime.KeepAlive(o)
		var file *os.File
		var packed []byte
		defer func() { _ = file.Close() }() // it was only read, if it was opened
		first, _ := o.find(partition)
		for _, f := range o.frames[first:] {
			if int(f.partition) != partition {
				return
			}
			if f.slab != inFile {
				if !yield(storedFrame{data: slices.Clip(o.slabs[f.slab][f.at : f.at+f.size])}, nil) {
					return
				}
				continue
			}
			var err error
			if file == nil {
				file, err = os.Open(o.file.Name())
			}
			if err == nil {
				packed = slices.Grow(packed[:0], int(f.size))[:f.size]
				_, err = file.ReadAt(packed, f.at)
			}
			if !yield(storedFrame{packed, true}, err) || err != nil {
				return
			}
		}
	}
}
