package files

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record/json"
	"github.com/streamd/streamd/stream"
)

// SinkConfig says where to write. Only Path is required.
type SinkConfig struct {
	Path string // a folder, which is created if it is missing
	// Committed rows become visible once there are RollBytes of them, 128 MiB by
	// default, or the oldest has waited RollAge, a minute by default. Less of either
	// makes more files.
	RollBytes int64
	RollAge   time.Duration
}

// JSONSink returns a sink that writes one JSON object a line. Its folder holds
//
//	20260131T235959.123Z-WRITER.jsonl   visible output, which sorts in the order written
//	_streamd/WRITER/segments/…          what tasks wrote, until it is rolled
//	_streamd/WRITER/manifests/…         which segments are committed
//
// where WRITER stands for one output of one pipeline.
func JSONSink(c SinkConfig) stream.Sink {
	c.RollBytes, c.RollAge = cmp.Or(c.RollBytes, 128<<20), cmp.Or(c.RollAge, time.Minute)
	return &sink{config: c, newStore: func(folder string) storage.Store { return storage.Dir(folder) }}
}

const (
	hiddenFolder  = "_streamd"
	segmentFolder = "segments"
	// maxPending bounds the manifest, which is written whole for every batch.
	maxPending = 2048
)

type sink struct {
	config   SinkConfig
	newStore func(folder string) storage.Store

	mu       sync.Mutex // the timer rolls while the driver is idle
	writer   string
	store    storage.Store
	manifest manifest
	timer    *time.Timer
	err      error // once set, only a new Open can tell what is on disk
}

func writerOf(out stream.Output) string {
	return fmt.Sprintf("%s-%08x", out.Pipeline, crc32.Checksum([]byte(out.Name), castagnoli))
}

func (s *sink) folderOf(writer string) string {
	return filepath.Join(s.config.Path, hiddenFolder, writer)
}

func (s *sink) Begin(_ context.Context, out stream.Output, batch int64, _ int) (stream.Writer, error) {
	folder := filepath.Join(s.folderOf(writerOf(out)), segmentFolder)
	return &rowWriter{segment: newSegment(folder, out.Epoch, batch), encoder: json.NewEncoder(out.Schema)}, nil
}

// change runs one step of the driver's, unless an earlier one failed.
func (s *sink) change(step func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		if err := step(); err != nil {
			s.err = fmt.Errorf("%s: %w", s.config.Path, err)
		}
	}
	return s.err
}

func (s *sink) Open(ctx context.Context, out stream.Output, from stream.Resume) error {
	s.stop(nil)
	return s.change(func() error {
		s.writer = writerOf(out)
		s.store = s.newStore(s.folderOf(s.writer))
		if err := s.claim(ctx, out, from); err != nil {
			return err
		}
		if err := os.MkdirAll(s.store.Path(segmentFolder), 0o777); err != nil {
			return err
		}
		if err := errors.Join(storage.SyncFolder(s.store.Path("")), s.publish()); err != nil {
			return err
		}
		return s.roll(ctx)
	})
}

// claim writes a manifest under this driver's epoch, which fences off the one before.
func (s *sink) claim(ctx context.Context, out stream.Output, from stream.Resume) (err error) {
	for err = errFenced; errors.Is(err, errFenced); err = s.manifest.save(ctx, s.store) {
		if s.manifest, err = loadManifest(ctx, s.store); err != nil {
			return err
		}
		switch m := &s.manifest; {
		case m.Batch > from.Planned:
			return fmt.Errorf("it holds batch %d of this pipeline, but the checkpoint ends at batch %d; "+
				"restore the latest checkpoint, or write to another folder", m.Batch, from.Planned)
		case m.Epoch > out.Epoch:
			return fmt.Errorf("%w, or its checkpoint is an old copy; restore the latest checkpoint, or write to another folder", errFenced)
		case (m.number == 0 || from.Planned == 0) && !from.Share:
			if err := s.checkAlone(ctx, out.Pipeline); err != nil {
				return err
			}
		}
		s.manifest.Epoch = out.Epoch
	}
	return err
}

func (s *sink) checkAlone(ctx context.Context, pipeline string) error {
	writers, err := os.ReadDir(s.folderOf(""))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, w := range writers {
		other, _, _ := strings.Cut(w.Name(), "-")
		if other == pipeline || !w.IsDir() {
			continue
		}
		if m, err := loadManifest(ctx, s.newStore(s.folderOf(w.Name()))); err != nil {
			return err
		} else if m.Batch > 0 {
			return fmt.Errorf("it holds the output of another pipeline (%s), or of this one before it lost its checkpoint; "+
				"use that checkpoint, write to another folder, or add to this one with --share-sink", other)
		}
	}
	return err
}

func (s *sink) Commit(ctx context.Context, batch int64, receipts [][]byte) error {
	return s.change(func() error {
		m := &s.manifest
		if batch <= m.Batch { // a replay, whose segments are left for the sweep
			return nil
		}
		before := len(m.Pending)
		for _, receipt := range receipts {
			if len(receipt) == 0 {
				continue
			}
			var written segment
			if err := stdjson.Unmarshal(receipt, &written); err != nil {
				return err
			}
			if _, err := os.Stat(s.segmentPath(written.Name)); err != nil {
				return fmt.Errorf("every worker must see the same folder: %w", err)
			}
			m.Pending = append(m.Pending, written)
		}
		if len(m.Pending) == before {
			return nil
		}
		if m.Batch = batch; len(m.Pending) >= maxPending || sizeOf(m.Pending) >= s.config.RollBytes {
			return s.roll(ctx)
		}
		if s.timer == nil {
			s.timer = time.AfterFunc(s.config.RollAge, s.rollByAge)
		}
		return m.save(ctx, s.store)
	})
}

func (s *sink) rollByAge() {
	if err := s.Flush(context.Background()); err != nil && !errors.Is(err, fs.ErrClosed) {
		slog.Error("cannot publish committed rows; they are kept for the next start", "error", err)
	}
}

func (s *sink) Flush(ctx context.Context) error {
	return s.change(func() error { return s.roll(ctx) })
}

func (s *sink) Close() error {
	s.stop(fs.ErrClosed)
	return nil
}

func (s *sink) stop(why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = why
	s.stopTimer()
}

func (s *sink) stopTimer() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}
