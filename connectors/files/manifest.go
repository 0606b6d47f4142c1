package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"time"

	"github.com/streamd/streamd/connectors/internal/deliver"
	"github.com/streamd/streamd/internal/storage"
)

// manifest is all that a sink knows. Each change is a new write-once file with the
// next number, so of two drivers that would make the same change only one can.
type manifest struct {
	Epoch   int64     `json:"epoch"`
	Batch   int64     `json:"batch"`   // the last that had rows
	Pending []segment `json:"pending"` // committed, and not yet rolled
	Layout  layout    `json:"layout"`  // of the pending segments
	// Moves are the last roll's. Each is done once its segment is gone, so a file
	// that a reader has taken away is never published again.
	Moves []move    `json:"moves"`
	Stamp time.Time `json:"stamp"` // in the name of the last visible file

	number int64
}

// move publishes a segment.
type move struct {
	Segment segment `json:"segment"`
	Name    string  `json:"name"`
}

const (
	manifestFolder = "manifests"
	// This empty file follows the first manifest. It tells a writer that has lost its manifest from a new one.
	openedFile = "opened"
)

func (h hidden) manifestName(number int64) string {
	return h.name(manifestFolder, fmt.Sprintf("%020d", number))
}

// loadManifest returns the latest manifest, or an empty one.
func loadManifest(ctx context.Context, store hidden) (manifest, error) {
	for tried := int64(-1); ; {
		numbers, err := manifestNumbers(ctx, store)
		if err != nil || len(numbers) == 0 {
			return manifest{}, err
		}
		latest := numbers[len(numbers)-1]
		m, err := storage.GetJSON[manifest](ctx, store, store.manifestName(latest))
		if m.number = latest; !errors.Is(err, fs.ErrNotExist) || latest == tried {
			return m, err
		}
		tried = latest // a running driver has just replaced it
	}
}

func manifestNumbers(ctx context.Context, store hidden) (numbers []int64, err error) {
	names, err := store.List(ctx, store.name(manifestFolder, ""))
	for _, name := range names {
		if n, err := strconv.ParseInt(name, 10, 64); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}

// save makes m the successor of the manifest that it was copied from, and removes those before.
func (m *manifest) save(ctx context.Context, store hidden) error {
	m.number++
	if err := storage.PutJSON(ctx, store, store.manifestName(m.number), m); errors.Is(err, fs.ErrExist) {
		return deliver.ErrSuperseded
	} else if err != nil {
		return err
	}
	// The number may have been free only because a later driver had removed it.
	numbers, err := manifestNumbers(ctx, store)
	if err != nil {
		return err
	}
	if len(numbers) == 0 || numbers[len(numbers)-1] != m.number {
		return deliver.ErrSuperseded
	}
	for _, n := range numbers[:len(numbers)-1] {
		if err := store.Remove(ctx, store.manifestName(n)); err != nil {
			return err
		}
	}
	return nil
}
