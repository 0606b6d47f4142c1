package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/storage"
)

func (s *sink) segmentPath(name string) string { return s.store.Path(path.Join(segmentFolder, name)) }

func sizeOf(segments []segment) (size int64) {
	for _, s := range segments {
		size += s.Size
	}
	return size
}

// roll makes the pending segments visible: it joins them, logs where they go, and moves them there.
func (s *sink) roll(ctx context.Context) error {
	s.stopTimer()
	m := &s.manifest
	if len(m.Pending) == 0 {
		return s.sweep(ctx)
	}
	// A segment that makes a fair file by itself is not worth copying.
	large := func(seg segment) bool { return seg.Size >= s.config.RollBytes/16 }
	for m.Moves = nil; len(m.Pending) > 0; {
		n := slices.IndexFunc(m.Pending, large)
		if n < 0 {
			n = len(m.Pending)
		}
		n = max(n, 1)
		joined, err := s.join(m.Pending[:n])
		if err != nil {
			return err
		}
		m.Stamp = time.UnixMilli(max(time.Now().UnixMilli(), m.Stamp.UnixMilli()+1)).UTC()
		m.Moves = append(m.Moves, move{joined, m.Stamp.Format("20060102T150405.000Z") + "-" + s.writer + ".jsonl"})
		m.Pending = m.Pending[n:]
	}
	if err := m.save(ctx, s.store); err != nil {
		return err
	}
	if err := s.publish(); err != nil {
		return err
	}
	return s.sweep(ctx)
}

// join returns the name of one segment that holds the given ones.
func (s *sink) join(segments []segment) (string, error) {
	if only := segments[0]; len(segments) == 1 {
		info, err := os.Stat(s.segmentPath(only.Name))
		if err == nil && info.Size() != only.Size {
			err = &storage.DamagedError{Path: s.segmentPath(only.Name), Err: errors.New("its size has changed")}
		}
		return only.Name, err
	}
	w := newSegment(s.store.Path(segmentFolder), s.manifest.Epoch, s.manifest.Batch)
	for _, seg := range segments {
		if err := w.add(seg); err != nil {
			w.abort()
			return "", err
		}
	}
	return w.Name, w.finish()
}

// publish makes those of the manifest's moves that are not yet made.
func (s *sink) publish() error {
	for _, m := range s.manifest.Moves {
		if err := os.Rename(s.segmentPath(m.Segment), filepath.Join(s.config.Path, m.Name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return errors.Join(storage.SyncFolder(s.config.Path), storage.SyncFolder(s.store.Path(segmentFolder)))
}

// sweep removes what is left when nothing is pending: segments that were joined, and
// those of lost attempts. It spares the batch being written, and a later driver's.
func (s *sink) sweep(ctx context.Context) error {
	names, err := s.store.List(ctx, segmentFolder)
	for _, name := range names {
		var epoch, batch int64
		if _, unknown := fmt.Sscanf(name, segmentName, &epoch, &batch, new(string)); unknown == nil && epoch <= s.manifest.Epoch && batch <= s.manifest.Batch {
			err = errors.Join(err, s.store.Remove(ctx, path.Join(segmentFolder, name)))
		}
	}
	return err
}
