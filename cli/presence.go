package cli

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream/ledger"
)

// Each driver holds a shared lock on its machine's file in the checkpoint's drivers/. So `retry` can tell whether the pipeline is stopped, and
// may run it without fencing off a driver. The locks are trusted only on one machine, and nothing else depends on them.

func presenceFile() string {
	host, _ := os.Hostname() // the machines that have no name share a file
	return ledger.Digest(host)
}

func presenceLock(store storage.Store) *flock.Flock {
	return flock.New(store.Path("drivers/"+presenceFile()), flock.SetFlag(os.O_RDWR))
}

// showPresence takes a driver's shared lock. While a retry is running the pipeline, it waits until that ends or stop is closed.
func showPresence(ctx context.Context, store storage.Store, stop <-chan struct{}, log *slog.Logger) (release func(), err error) {
	if storage.IsS3(store.Path("")) {
		return func() {}, nil
	}
	if err := storage.Ensure(ctx, store, "drivers/"+presenceFile(), nil); err != nil {
		return nil, err
	}
	lock := presenceLock(store)
	release = func() { _ = lock.Close() }
	for waited := false; ; waited = true {
		// If the file system has no locks, go on without one. A retry cannot lock it either, so it never takes the pipeline for stopped.
		if locked, err := lock.TryRLock(); locked || err != nil {
			return release, nil //nolint:nilerr // see above
		}
		if !waited {
			log.Info("waiting for a retry that is running the pipeline")
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-stop:
			return release, nil
		case <-ctx.Done():
			return release, nil
		}
	}
}

// excludeDrivers reports whether the pipeline is known to be stopped. If so, no driver starts on this machine until release is called.
func excludeDrivers(store storage.Store) (release func(), stopped bool) {
	if storage.IsS3(store.Path("")) {
		return func() {}, false
	}
	machines, err := store.List(context.Background(), "drivers")
	if err != nil || !slices.Equal(machines, []string{presenceFile()}) {
		return func() {}, false
	}
	lock := presenceLock(store)
	locked, _ := lock.TryLock()
	return func() { _ = lock.Close() }, locked
}
