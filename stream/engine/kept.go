package engine

import (
	"context"
	"errors"
	"io/fs"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
)

// keep emits the runs of records that are stored under a name. If none are stored, it first stores what read gives. So every
// attempt at a task sees the input of the first attempt that finished reading.
func keep(ctx context.Context, store storage.Store, name string, read func(each func([]byte) error) error, emit rdd.Emit[[]byte]) error {
	if err := storeOnce(ctx, store, name, read); err != nil {
		return err
	}
	return storage.GetFrames(ctx, store, name, emit.One)
}

// storeOnce writes an empty receipt file once the input is durable. Input that has a receipt but is missing was lost, and is
// not read again, since the source may no longer have it.
func storeOnce(ctx context.Context, store storage.Store, name string, read func(each func([]byte) error) error) error {
	receipt := name + "-stored"
	if stored, err := storage.Exists(ctx, store, receipt); stored || err != nil {
		return err
	}
	err := storage.PutFrames(ctx, store, name, read)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return storage.Ensure(ctx, store, receipt, nil)
}
