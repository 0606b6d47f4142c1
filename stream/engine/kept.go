package engine

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
)

// keep gives the runs that are stored under a name, storing first what read gives if there
// are none. So every attempt sees what the first to finish did. Each run is sealed, behind
// its length in 4 bytes, and a length of 0 ends the file.
func keep(ctx context.Context, store storage.Store, name string, read func(each func([]byte) error) error, emit rdd.Emit[[]byte]) error {
	if err := storeOnce(ctx, store, name, read); err != nil {
		return err
	}
	file, err := store.Open(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return storage.Missing(store, name)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	for r := bufio.NewReader(io.NewSectionReader(file, 0, file.Size())); ; {
		var size uint32
		if err = binary.Read(r, binary.LittleEndian, &size); err == nil && size == 0 {
			if _, err = r.ReadByte(); errors.Is(err, io.EOF) {
				return nil
			}
			err = cmp.Or(err, errors.New("it goes on after its end"))
		}
		sealed := make([]byte, min(int64(size), file.Size()))
		if err == nil {
			_, err = io.ReadFull(r, sealed)
		}
		if err != nil {
			return &storage.DamagedError{Path: store.Path(name), Err: err}
		}
		run, err := storage.Unseal(store.Path(name), sealed)
		if err == nil {
			err = emit.One(run)
		}
		if err != nil {
			return err
		}
	}
}

// storeOnce leaves a second, empty file once the first is durable. That tells input which
// was lost, and which the source may not give again, from input that was never stored.
func storeOnce(ctx context.Context, store storage.Store, name string, read func(each func([]byte) error) error) error {
	receipt := name + "-stored"
	if stored, err := storage.Exists(ctx, store, receipt); stored || err != nil {
		return err
	}
	err := store.Create(ctx, name, func(w io.Writer) error {
		write := func(sealed []byte) error {
			_, err := w.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(sealed))), sealed...))
			return err
		}
		if err := read(func(run []byte) error { return write(storage.Seal(nil, run)) }); err != nil {
			return err
		}
		return write(nil)
	})
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return storage.Ensure(ctx, store, receipt, nil)
}
