package rdd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"unsafe"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/textfile"
)

// TextFile has the lines of a file, a folder or a glob, local or at s3://…, in about the given number of
// partitions. The driver lists the files at once. A gzip file is not split.
func TextFile(ctx context.Context, c *Context, location string, partitions int) (*RDD[string], error) {
	splits, err := Outside(c, func() ([]textfile.Split, error) {
		if partitions < 0 {
			return nil, fmt.Errorf("%s cannot be read in %d partitions", location, partitions)
		}
		absolute, err := absolute(location)
		if err != nil {
			return nil, err
		}
		splits, err := textfile.Splits(ctx, absolute, cmp.Or(partitions, c.partitions))
		if err == nil && len(splits) > 0 {
			err = checkComplete(ctx, splits[0].Location)
		}
		return splits, err
	})
	if err != nil {
		return nil, err
	}
	return New(c, "textFile", len(splits), func(t *Task, p int, emit Emit[string]) error {
		out := &chunker[string]{t: t, emit: emit}
		var text []byte // lines share their memory, which is never used again
		return out.finish(splits[p].Lines(t.Context(), func(line []byte) error {
			if cap(text) < len(line) {
				text = make([]byte, 0, max(len(line), frameBytes))
			}
			text = append(text, line...)
			out.add(unsafe.String(unsafe.SliceData(text), len(text)))
			text = text[len(text):]
			return out.err
		}))
	}), nil
}

// absolute makes a location mean the same to workers in other folders.
func absolute(location string) (string, error) {
	if strings.Contains(location, "://") {
		return location, nil
	}
	return filepath.Abs(location)
}

// Files that mark a saved folder.
const incompleteMark, successMark = "_INCOMPLETE", "_SUCCESS"

func checkComplete(ctx context.Context, folder string) error {
	store, err := storage.Open(folder)
	if err != nil {
		return err
	}
	mark, err := store.Open(ctx, incompleteMark)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	_ = mark.Close() // nothing was read
	return fmt.Errorf("%s is still being saved, or saving it failed", folder)
}
