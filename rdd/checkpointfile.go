package rdd

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/golang/snappy"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/scheduler"
)

// checkpoint names an RDD's files. Each is a partition, as
//
//	length | sealed( snappy( frame ) ) | … | 0
//
// where each length is a varint.
type checkpoint struct {
	Location, Name string
	Partitions     int
}

func (in checkpoint) file(partition int) string { return fmt.Sprintf("%s-%d", in.Name, partition) }

// verify checks that the driver sees what the workers wrote.
func (in checkpoint) verify(ctx context.Context) error {
	store, err := storage.Open(in.Location)
	if err != nil {
		return err
	}
	names, err := store.List(ctx, "")
	for p := 0; p < in.Partitions && err == nil; p++ {
		if _, found := slices.BinarySearch(names, in.file(p)); !found {
			return fmt.Errorf("%s must be on a file system that all workers share", in.Location)
		}
	}
	return err
}

func (c *cache[T]) startSaving() { c.saving = true }

func (c *cache[T]) endSaving(in *checkpoint) {
	if c.saving = false; in != nil {
		c.rdd.Truncate(restorer(*in, c.rows))
	}
}

// Save implements scheduler.Cache.
func (c *cache[T]) Save(t *Task, target []byte) error {
	b := c.slots[t.Partition()].block.Load()
	if b == nil {
		t.Miss(c.part(t.Partition()))
		return scheduler.Stale(scheduler.ErrNotHeld)
	}
	in, err := codec.Must[checkpoint]().Decode(target)
	if err != nil {
		return err
	}
	store, err := storage.Open(in.Location)
	if err != nil {
		return err
	}
	return store.Create(t.Context(), in.file(t.Partition()), func(w io.Writer) error {
		err := each(c.framesOf(t, t.Partition(), b), func(frame []byte) error {
			if err := t.Context().Err(); err != nil {
				return err
			}
			_, err := w.Write(wire.AppendBytes(nil, storage.Seal(nil, snappy.Encode(nil, frame))))
			return err
		})
		if err == nil {
			_, err = w.Write([]byte{0})
		}
		return err
	})
}

func restorer[T any](in checkpoint, rows codec.Rows[T]) Compute[T] {
	return func(t *Task, p int, emit Emit[T]) error {
		store, err := storage.Open(in.Location)
		if err != nil {
			return err
		}
		f, err := store.Open(t.Context(), in.file(p))
		if err != nil {
			return err
		}
		defer f.Close()
		r, decode := bufio.NewReaderSize(io.NewSectionReader(f, 0, f.Size()), 1<<20), decoder(t, rows, emit)
		for {
			frame, err := readFrame(r, store.Path(in.file(p)), f.Size())
			if err != nil || frame == nil {
				return err
			}
			if err := decode(frame); err != nil {
				return err
			}
		}
	}
}

// readFrame returns nil at the end.
func readFrame(r *bufio.Reader, path string, limit int64) ([]byte, error) {
	size, err := binary.ReadUvarint(r)
	if err == nil && size == 0 {
		return nil, nil
	}
	sealed := make([]byte, min(size, uint64(limit)))
	if err == nil {
		_, err = io.ReadFull(r, sealed)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the checkpoint %s: %w", path, err)
	}
	compressed, err := storage.Unseal(path, sealed)
	if err != nil {
		return nil, err
	}
	return wire.Inflate(compressed)
}
