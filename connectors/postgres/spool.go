package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/internal/retry"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream/connector"
)

// spool is one table's files in the checkpoint folder:
//
//	spool/TABLE-LSN-EPOCH-N   a block, or the manifest of a snapshot
//	spool/SLOT-EPOCH-N        a quietNote
//
// The LSN is that of the snapshot, or of the last commit in the block. So a file can be deleted once the table's position has passed
// its LSN, whether the file was read or its driver died before offering it.
type spool struct {
	store  storage.Store
	prefix string
}

// blockBytes is the size, before compression, at which records go to a file.
const blockBytes = 4 << 20

// inlineBytes is the largest compressed block that goes into the split itself, and not into a file. That saves a small batch a second write.
const inlineBytes = 16 << 10

// fileCount makes the names of one epoch's files unique.
var fileCount atomic.Int64

func newSpool(store storage.Store, table string) spool {
	return spool{store, fmt.Sprintf("%016x-", xxh3.HashString(table))}
}

func (s spool) newName(at lsn, epoch int64) string {
	return fmt.Sprintf("%s/%s%016x-%d-%d", connector.SpoolFolder, s.prefix, uint64(at), epoch, fileCount.Add(1))
}

// remove deletes each of the table's files for which picked returns true.
func (s spool) remove(ctx context.Context, picked func(at lsn, epoch int64) bool) error {
	names, err := s.store.List(ctx, connector.SpoolFolder)
	for i := 0; i < len(names) && err == nil; i++ {
		var at lsn
		var epoch int64
		_, foreign := fmt.Sscanf(names[i], s.prefix+"%x-%d", (*uint64)(&at), &epoch)
		if foreign == nil && picked(at, epoch) {
			err = s.store.Remove(ctx, path.Join(connector.SpoolFolder, names[i]))
		}
	}
	return err
}

// snapshotMark returns the LSN for the names of a snapshot's files. It is lower than the LSN of any commit after the snapshot.
func snapshotMark(at lsn) lsn { return at - 1 }

// clean deletes the files that a position has passed.
func (s spool) clean(ctx context.Context, p position) error {
	passed := p.LSN
	if p.Unread > 0 {
		passed = snapshotMark(p.LSN)
	}
	return s.remove(ctx, func(at lsn, _ int64) bool { return at < passed })
}

// A quietNote records that the tables have no unread changes up to some LSN, so that the slot can advance without a batch. The note
// is durable before the server is told.
type quietNote struct {
	// Until is how far the slot may move.
	Until lsn `json:"until"`
	// Since has an LSN for each table, by the name of the table's snapshot. The table has no changes between that LSN and Until.
	Since map[string]lsn `json:"since"`
}

// quietNotes reads and writes the notes of one slot.
type quietNotes struct {
	store storage.Store
	slot  string
	epoch int64
	names []string // the notes that are known to exist
}

// read returns the notes. There are several only after a crash, or beside a driver that is being replaced.
func (q *quietNotes) read(ctx context.Context) (notes []quietNote, err error) {
	names, err := q.store.List(ctx, connector.SpoolFolder)
	if err != nil {
		return nil, err
	}
	q.names = nil
	for _, name := range names {
		if !strings.HasPrefix(name, q.slot+"-") {
			continue
		}
		name = path.Join(connector.SpoolFolder, name)
		note, err := storage.GetJSON[quietNote](ctx, q.store, name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, retry.Passing{Err: err} // a newer one has replaced it
		} else if err != nil {
			return nil, err
		}
		notes, q.names = append(notes, note), append(q.names, name)
	}
	return notes, nil
}

// write stores a note in place of the earlier ones.
func (q *quietNotes) write(ctx context.Context, note quietNote) error {
	name := fmt.Sprintf("%s/%s-%012d-%012d", connector.SpoolFolder, q.slot, q.epoch, fileCount.Add(1))
	err := storage.PutJSON(ctx, q.store, name, note)
	for _, earlier := range q.names {
		if err == nil && earlier < name {
			err = q.store.Remove(ctx, earlier)
		}
	}
	q.names = []string{name}
	return err
}

// resumeAt returns the LSN before which a table has no unread changes.
func resumeAt(p position, notes []quietNote) lsn {
	at := p.LSN
	for _, note := range notes {
		since, covered := note.Since[p.Snapshot]
		if covered && since <= p.LSN {
			at = max(at, note.Until)
		}
	}
	return at
}
