package engine

import (
	"context"
	"errors"
	"io/fs"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
)

// keep gives the runs that are stored under a name, storing first what read gives if there
// are none. So every attempt sees what the first to finish did.
func keep(ctx context.Context, store storage.Store, name string, read func(each func([]byte) error) error, emit rdd.Emit[[]byte]) error {
	if err := storeOnce(ctx, store, name, read); err != nil {
		return err
	}
	return storage.GetFrames(ctx, store, name, emit.One)
}

// storeOnce leaves a second, empty file once the first is durable. That tells input which
// was lost, and which the source may not give again, from input that was never stored.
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
