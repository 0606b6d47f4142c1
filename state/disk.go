package state

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/streamd/streamd/internal/memory"
)

// disk holds the tables that do not fit in memory. It is scratch space: recovery
// starts from the checkpoint, so nothing here is logged or needs to last.
//
// A key is the table's number, then the entry's key. A value is the entry's rank in
// the order in which keys came, then its value. Both numbers take 8 bytes.
type disk struct {
	db     *pebble.DB
	folder string
	tables atomic.Uint64
}

func openDisk(budget *memory.Budget) (*disk, error) {
	folder, err := budget.Folder()
	if err == nil {
		folder, err = os.MkdirTemp(folder, "state-")
	}
	if err != nil {
		return nil, err
	}
	options := &pebble.Options{
		DisableWAL: true, Logger: quiet{pebble.DefaultLogger}, FormatMajorVersion: pebble.FormatNewest,
		CacheSize: budget.Limit() / 16, MemTableSize: uint64(min(max(budget.Limit()/48, 1<<20), 64<<20)),
		L0CompactionThreshold: 8, L0StopWritesThreshold: 64, LBaseMaxBytes: 1 << 30, // filters make many files cheap to search
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	options.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	db, err := pebble.Open(folder, options)
	if err != nil {
		return nil, fmt.Errorf("moving state to disk: %w", err)
	}
	return &disk{db: db, folder: folder}, nil
}

type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any) {}

func (d *disk) close() error { return errors.Join(d.db.Close(), os.RemoveAll(d.folder)) }
