package iceberg

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/streamd/streamd/internal/retry"
	"github.com/streamd/streamd/record"
)

// transact loads the table, calls prepare, and commits the change that prepare returns, if any. After a conflict or an unknown
// outcome, it loads the table and calls prepare again. So prepare must tell from the table whether its work is already done.
func (s *sink) transact(ctx context.Context, prepare func(*table) (*change, *draft, error)) error {
	var doubtful []*draft
	server := &retry.Server{Name: s.config.name()}
	return server.Persist(ctx, func() error {
		t, err := s.catalog.load(ctx)
		if err != nil {
			return err
		}
		if t.UUID != s.area.Scope {
			return errReplaced
		}
		doubtful = slices.DeleteFunc(doubtful, func(d *draft) bool { return d.discardIfLost(ctx, t) })
		c, d, err := prepare(t)
		if err != nil && d != nil {
			_ = d.remove(ctx, d.written...) // at worst they stay as orphans
		}
		if c == nil || err != nil {
			return err
		}
		if d != nil {
			doubtful = append(doubtful, d)
		}
		return s.catalog.commit(ctx, t, *c)
	})
}

// discardIfLost removes a draft's files if another snapshot has taken its place. Until then, a request to commit it may still be on its way.
func (d *draft) discardIfLost(ctx context.Context, now *table) bool {
	history, parent := now.history(), int64(0)
	if d.current != nil {
		parent = d.current.ID
	}
	successor := find(history, func(s *snapshot) bool { return s.Parent == parent && s.Sequence > d.LastSequence })
	lost := successor != nil && now.snapshotWithID(d.id) == nil && (parent == 0 && successor.Sequence == 1 || now.snapshotWithID(parent) != nil)
	if lost {
		_ = d.remove(ctx, d.written...) // at worst they stay as orphans
	}
	return lost
}

// fit adds and widens the table's columns until they can hold the given columns.
func (s *sink) fit(ctx context.Context, columns record.Schema) error {
	return s.transact(ctx, func(t *table) (*change, *draft, error) {
		schema, err := t.evolved(columns)
		if schema == nil {
			return nil, nil, err
		}
		return &change{schema: schema}, nil, nil
	})
}

// These table properties record each writer's last published batch and its epoch. They change in the same commit as the snapshot,
// and outlive it. The snapshot's summary repeats them, only for people to read.
const batchProperty, epochProperty = "streamd.%s.batch", "streamd.%s.epoch"

// publishedBatch returns the last batch that a writer has published to the table.
func (t *table) publishedBatch(writer string) int64 {
	batch, _ := strconv.ParseInt(t.Properties[fmt.Sprintf(batchProperty, writer)], 10, 64)
	return batch
}

// publish adds one snapshot with the pending batches that the table lacks.
func (s *sink) publish(ctx context.Context) error {
	m, writer := &s.manifest, s.area.Writer
	if err := s.fit(ctx, m.Columns); err != nil {
		return err
	}
	return s.transact(ctx, func(t *table) (*change, *draft, error) {
		done := t.publishedBatch(writer)
		pending := slices.DeleteFunc(slices.Clone(m.Pending), func(p pending) bool { return p.Batch <= done })
		if len(pending) == 0 {
			return nil, nil, nil
		}
		d, err := newDraft(ctx, t, len(m.Key) > 0)
		if err == nil {
			err = s.apply(ctx, d, pending)
		}
		if err != nil {
			return nil, d, err
		}
		marker := map[string]string{
			fmt.Sprintf(batchProperty, writer): strconv.FormatInt(m.Batch, 10),
			fmt.Sprintf(epochProperty, writer): strconv.FormatInt(m.Epoch, 10),
		}
		snapshot, err := d.finish(ctx, marker)
		if err == nil {
			err = t.checkDataFilesExist(ctx, pending)
		}
		return &change{snapshot: snapshot, properties: marker}, d, err
	})
}

// checkDataFilesExist is the last step before a commit. Until then, the data files that tasks wrote look like orphans
// to other engines, and a snapshot that named a removed file would make the table unreadable.
func (t *table) checkDataFilesExist(ctx context.Context, waiting []pending) error {
	var checks errgroup.Group
	checks.SetLimit(8)
	for _, p := range waiting {
		if p.File == nil {
			continue
		}
		checks.Go(func() error {
			name, _ := t.nameOf(p.File.Location)
			_, err := t.tree.Stat(ctx, name)
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("%s has rows of batch %d that are in no snapshot yet, and it has been removed, perhaps as an orphan file; "+
					"restore it, or fill a new table with a new checkpoint", p.File.Location, p.Batch)
			}
			return err
		})
	}
	return checks.Wait()
}

func (s *sink) apply(ctx context.Context, d *draft, waiting []pending) error {
	m := &s.manifest
	l, err := newLayout(d.table, m.Columns)
	if err != nil {
		return err
	}
	segments := s.segmentsOf(ctx, waiting)
	if len(m.Key) > 0 {
		return d.upsert(ctx, l, m.Key, segments)
	}
	for _, p := range waiting {
		if p.File != nil {
			err = errors.Join(err, d.addData(p.File))
		}
	}
	return errors.Join(err, d.addRows(ctx, l, func(write func(*record.Batch) error) error {
		return concat(segments)(func(b *record.Batch, _ bool) error { return write(b) })
	}))
}

// segmentsOf returns a reader for each pending segment. The readers share a buffer, so only one may run at a time.
func (s *sink) segmentsOf(ctx context.Context, waiting []pending) (segments []edits) {
	var contents bytes.Buffer
	b := record.NewBatch(s.manifest.Columns)
	for _, p := range waiting {
		if p.Segment == nil {
			continue
		}
		segments = append(segments, func(f func(*record.Batch, bool) error) error {
			contents.Reset()
			contents.Grow(int(p.Segment.Size))
			if err := s.area.Read(ctx, *p.Segment, 0, &contents); err != nil {
				return err
			}
			return eachEdit(contents.Bytes(), b, f)
		})
	}
	return segments
}
