package state

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/wire"
)

// File is a checkpoint file, which holds frames for a range of groups:
//
//	a section for each group | directory
//
// A section is nothing, or a sealed run of length-prefixed frames, oldest first.
// The directory is sealed too. It holds the file's name, then the length of each
// section in 8 little-endian bytes.
type File struct {
	Name string `json:"name"`
	Range
	Size int64 `json:"size"`
}

func (f File) directory(lengths []int) []byte {
	directory := []byte(f.Name)
	for _, n := range lengths {
		directory = binary.LittleEndian.AppendUint64(directory, uint64(n))
	}
	return storage.Seal(nil, directory)
}

// create writes the file from each group's frames, and sets its size.
func (f *File) create(ctx context.Context, store storage.Store, frames func(group int) ([][]byte, error)) error {
	err := store.Create(ctx, f.Name, func(file io.Writer) error {
		w := bufio.NewWriterSize(file, 64<<10)
		lengths := make([]int, f.To-f.From)
		var plain, section []byte
		for i := range lengths {
			group, err := frames(f.From + i)
			if err := errors.Join(err, ctx.Err()); err != nil {
				return err
			}
			plain = plain[:0]
			for _, frame := range group {
				if len(frame) > 0 {
					plain = wire.AppendBytes(plain, frame)
				}
			}
			if len(plain) > 0 {
				section = storage.Seal(section[:0], plain)
				lengths[i], _ = w.Write(section) // Flush reports a failure
				f.Size += int64(len(section))
			}
		}
		n, _ := w.Write(f.directory(lengths))
		f.Size += int64(n)
		return w.Flush()
	})
	if errors.Is(err, fs.ErrExist) {
		return nil // another attempt at the same task wrote the same bytes
	}
	return err
}

// openFile is a File being read.
type openFile struct {
	File
	path   string
	file   storage.File
	starts []int64 // of each section, and then of the directory
}

func (f File) open(ctx context.Context, store storage.Store) (*openFile, error) {
	o := &openFile{File: f, path: store.Path(f.Name), starts: []int64{0}}
	var err error
	if o.file, err = store.Open(ctx, f.Name); errors.Is(err, fs.ErrNotExist) {
		return nil, storage.Missing(store, f.Name)
	} else if err != nil {
		return nil, err
	}
	if err := o.readDirectory(); err != nil {
		return nil, errors.Join(err, o.file.Close())
	}
	return o, nil
}

func (o *openFile) readDirectory() error {
	start := o.Size - int64(len(o.directory(make([]int, o.To-o.From))))
	if o.file.Size() != o.Size || start < 0 {
		return &storage.DamagedError{Path: o.path, Err: fmt.Errorf("it has %d bytes and should have %d", o.file.Size(), o.Size)}
	}
	var buffer []byte
	directory, err := o.unseal(&buffer, start, o.Size)
	if err != nil {
		return err
	}
	for lengths, end := directory[len(o.Name):], int64(0); len(lengths) > 0; lengths = lengths[8:] {
		end += int64(min(binary.LittleEndian.Uint64(lengths), uint64(o.Size)))
		o.starts = append(o.starts, end)
	}
	if string(directory[:len(o.Name)]) != o.Name || o.starts[len(o.starts)-1] != start {
		return &storage.DamagedError{Path: o.path, Err: errors.New("it holds another file's contents")}
	}
	return nil
}

func (o *openFile) unseal(buffer *[]byte, start, end int64) ([]byte, error) {
	*buffer = append((*buffer)[:0], make([]byte, end-start)...)
	if _, err := io.ReadFull(io.NewSectionReader(o.file, start, end-start), *buffer); err != nil {
		return nil, fmt.Errorf("reading %s: %w", o.path, err)
	}
	return storage.Unseal(o.path, *buffer)
}

func (o *openFile) frames(group int, buffer *[]byte, f func([]byte) error) error {
	if group < o.From || group >= o.To || o.starts[group-o.From] == o.starts[group-o.From+1] {
		return nil
	}
	section, err := o.unseal(buffer, o.starts[group-o.From], o.starts[group-o.From+1])
	for len(section) > 0 && err == nil {
		var frame []byte
		if frame, section, err = wire.Bytes(section); err == nil {
			err = f(frame)
		}
		if err != nil {
			err = &storage.DamagedError{Path: o.path, Err: err}
		}
	}
	return err
}
