package state

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"math"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/wire"
)

// create writes the file and sets its sizes. The function fill writes a section for each group.
func (f *File) create(ctx context.Context, store storage.Store, fill func(*fileWriter) error) error {
	err := store.Create(ctx, f.Name, func(file io.Writer) error {
		w := &fileWriter{sectionWriter: sectionWriter{out: bufio.NewWriterSize(file, 128<<10)}, directory: wire.AppendBytes(nil, f.Name)}
		if err := fill(w); err != nil {
			return err
		}
		f.Directory = w.seal(w.directory)
		f.Size = w.size + f.Directory
		return w.out.Flush()
	})
	if errors.Is(err, fs.ErrExist) {
		return nil // another attempt at the same task wrote the same bytes
	}
	return err
}

type fileWriter struct {
	sectionWriter
	directory []byte
	size      int64 // the bytes of the sections that have been written
}

// endSection goes on to the next group.
func (w *fileWriter) endSection() error {
	err := w.finish()
	w.directory, w.size = w.appendTo(w.directory), w.size+w.blockBytes+w.indexBytes+w.filterBytes
	w.section, w.index, w.fingerprints, w.firstBucket = section{}, w.index[:0], w.fingerprints[:0], 0
	return err
}

// sectionWriter writes one section after another. Flushing out reports any failure to write.
type sectionWriter struct {
	section
	out *bufio.Writer

	frame        Writer
	lastBucket   int64 // of the last change
	lastRank     uint32
	firstBucket  int64 // of the last block in the index
	first        block // of the frame
	index        []byte
	fingerprints []uint64
	words        filter
	sealed       []byte
}

// A lookup reads one block, which favours small blocks. The index has an entry for each block, so a larger section gets larger blocks.
const leastBlock, largestBlock, blocksPerSection = 1 << 10, 4 << 10, 1 << 10

// wideGap is how far apart two buckets must be for a section to list them in separate spans. An operator
// keeps its kinds of entry, such as timers and values, at least that far apart.
const wideGap = 1 << 55

// add takes the changes in order.
func (w *sectionWriter) add(c *change) {
	rank := rankOf(c.hash)
	full := int64(len(w.frame.Frame())) >= min(max(w.blockBytes/blocksPerSection, leastBlock), largestBlock)
	if full && (c.Bucket != w.lastBucket || rank != w.lastRank) {
		w.endBlock()
	}
	if len(w.frame.Frame()) == 0 {
		w.first = block{bucket: c.Bucket, rank: rank}
	}
	if len(w.buckets) == 0 || uint64(c.Bucket-w.lastBucket) > wideGap {
		w.buckets = append(w.buckets, span{first: c.Bucket})
	}
	w.buckets[len(w.buckets)-1].last, w.lastBucket, w.lastRank = c.Bucket, c.Bucket, rank
	if c.deletes {
		w.frame.Delete(c.Bucket, c.Key)
	} else {
		w.frame.Put(c.Bucket, c.Key, c.Value)
	}
	w.fingerprints = append(w.fingerprints, fingerprint(c.Bucket, c.hash))
}

// addAll adds the changes that a merger yields. The oldest file of a snapshot needs no deletions, since it hides nothing.
func (w *sectionWriter) addAll(m *merger, deletions bool) error {
	for c := m.next(); c != nil; c = m.next() {
		if deletions || !c.deletes {
			w.add(c)
		}
	}
	return m.failure()
}

func (w *sectionWriter) endBlock() {
	frame := w.frame.Frame()
	w.sealed = binary.LittleEndian.AppendUint32(w.sealed[:0], crc32.Update(uint32(w.blockBytes), castagnoli, frame))
	_, _ = w.out.Write(w.sealed)
	_, _ = w.out.Write(frame)
	length := int64(crc32.Size + len(frame))
	w.index = binary.AppendVarint(binary.AppendUvarint(w.index, uint64(length)), w.first.bucket-w.firstBucket)
	w.index = binary.LittleEndian.AppendUint32(w.index, w.first.rank)
	w.blockBytes, w.firstBucket = w.blockBytes+length, w.first.bucket
	w.frame.Reset()
}

func (w *sectionWriter) finish() error {
	if len(w.fingerprints) == 0 {
		return nil
	}
	w.endBlock()
	if w.blockBytes > math.MaxUint32 {
		return errors.New("one of the 256 key groups has more than 4 GiB of state")
	}
	w.words = newFilter(w.words, w.fingerprints)
	w.indexBytes = w.seal(w.index)
	w.filterBytes = w.seal(w.words)
	return nil
}

// seal writes a payload with its checksum, and returns how many bytes that took.
func (w *sectionWriter) seal(payload []byte) int64 {
	w.sealed = storage.Seal(w.sealed[:0], payload)
	_, _ = w.out.Write(w.sealed)
	return int64(len(w.sealed))
}
