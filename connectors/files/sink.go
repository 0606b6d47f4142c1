package files

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streamd/streamd/connectors/internal/deliver"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// SinkConfig says where to write. Only Path is required.
type SinkConfig struct {
	Path string   // a folder, which is created if it is missing
	S3   S3Config // for a Path that starts with s3://
	// Store, if set, stands in for the folder, as a simulated disk does. It must be this pipeline's alone.
	Store storage.Tree
	// PartitionBy names the columns whose values name folders, as in day=2026-01-31/, and are left out of the files.
	PartitionBy []string
	// Committed rows become visible once there are RollBytes of them, 128 MiB by
	// default, or the oldest has waited RollAge, a minute by default. Less of either
	// makes more files.
	RollBytes int64
	RollAge   time.Duration

	NoHeader    bool   // for CSV
	Compression string // for Parquet: "snappy" by default, "zstd", "gzip" or "none"

	confinement *storage.Confinement
}

// JSONSink returns a sink that writes one JSON object a line. Its folder holds
//
//	20260131T235959.123Z-WRITER.jsonl   visible output, which sorts in the order written
//	_streamd/WRITER/segments/…          what tasks wrote, until it is rolled
//	_streamd/WRITER/manifests/…         which segments are committed
//
// where WRITER stands for one output of one pipeline.
func JSONSink(c SinkConfig) connector.Sink { return newSink(jsonFiles, c) }

// CSVSink is like JSONSink, and writes *.csv.
func CSVSink(c SinkConfig) connector.Sink { return newSink(csvFiles, c) }

// ParquetSink is like JSONSink, and writes *.parquet.
func ParquetSink(c SinkConfig) connector.Sink { return newSink(parquetFiles, c) }

// TextSink is like JSONSink, and writes each row's one column as a line of *.txt.
func TextSink(c SinkConfig) connector.Sink { return newSink(textFiles, c) }

func newSink(k kind, c SinkConfig) *sink {
	c.RollBytes, c.RollAge = cmp.Or(c.RollBytes, 128<<20), cmp.Or(c.RollAge, time.Minute)
	return &sink{kind: k, config: c, tree: sync.OnceValues(func() (storage.Tree, error) {
		if c.Store != nil {
			return c.Store, nil
		}
		return c.confinement.OpenTree(c.Path, c.S3)
	})}
}

const (
	place deliver.Place = "folder"

	hiddenFolder  = "_streamd"
	segmentFolder = "segments"
	// maxPending bounds the manifest, which is written whole for every batch.
	maxPending = 2048
)

type sink struct {
	kind   kind
	config SinkConfig
	tree   func() (storage.Tree, error)

	cancelRoll atomic.Pointer[context.CancelFunc] // of the timer's roll, which may hold mu while it waits for S3

	mu       sync.Mutex // the timer rolls while the driver is idle
	hidden   hidden
	manifest manifest
	timer    *time.Timer
	err      error // once set, only a new Open can tell what is on disk
}

func (s *sink) locate(out connector.Output) (hidden, layout, error) {
	tree, err := s.tree()
	l, wrong := s.config.layoutOf(s.kind, out.Schema)
	return hidden{tree, fmt.Sprintf("%s-%08x", out.Pipeline, crc32.Checksum([]byte(out.Name), castagnoli))}, l, cmp.Or(err, wrong)
}

// Properties implements connector.Sink. No segment is visible before the commit.
func (s *sink) Properties(record.Schema) connector.SinkProperties {
	return connector.SinkProperties{PublishesAtCommit: true, Check: s.Check, CheckResume: s.CheckResume, Poll: s.Poll}
}

// Check finds out whether the folder can be reached. Only writing would show whether it can be written.
func (s *sink) Check(ctx context.Context, out connector.Output) error {
	h, _, err := s.locate(out)
	if err == nil {
		_, err = loadManifest(ctx, h)
	}
	return err
}

// change runs one step of the driver's, unless an earlier one failed. It waits for the timer's roll only until ctx ends.
func (s *sink) change(ctx context.Context, step func() error) error {
	defer context.AfterFunc(ctx, s.interruptRoll)()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		if err := step(); err != nil {
			s.err = fmt.Errorf("%s: %w", s.config.Path, err)
		}
	}
	return s.err
}

func (s *sink) Open(ctx context.Context, out connector.Output, from connector.Resume) error {
	s.stop(nil)
	return s.change(ctx, func() error {
		h, l, err := s.locate(out)
		if err != nil {
			return err
		}
		s.hidden = h
		if err := storage.Check(ctx, h.Tree); err != nil {
			return err
		}
		if err := s.claim(ctx, out, from); err != nil {
			return err
		}
		if err := s.verify(ctx); err != nil {
			return err
		}
		if err := s.publish(ctx); err != nil {
			return err
		}
		err = s.roll(ctx)
		s.manifest.Layout = l
		return err
	})
}

// claim writes a manifest under this driver's epoch, which fences off the one before.
func (s *sink) claim(ctx context.Context, out connector.Output, from connector.Resume) error {
	opened, err := storage.Exists(ctx, s.hidden, s.hidden.name("", openedFile))
	if err != nil {
		return err
	}
	for err = deliver.ErrSuperseded; errors.Is(err, deliver.ErrSuperseded); err = s.manifest.save(ctx, s.hidden) {
		if s.manifest, err = loadManifest(ctx, s.hidden); err != nil {
			return err
		}
		if s.manifest.number == 0 && opened {
			return &storage.DamagedError{Path: s.hidden.Path(s.hidden.name(manifestFolder, "")), Err: errors.New("its manifest is missing")}
		}
		if err := s.agrees(ctx, s.hidden, &s.manifest, out, from); err != nil {
			return err
		}
		s.manifest.Epoch = out.Epoch
	}
	if err != nil || opened {
		return err
	}
	return storage.Ensure(ctx, s.hidden, s.hidden.name("", openedFile), nil)
}

// CheckResume fails where Open would, and changes nothing.
func (s *sink) CheckResume(ctx context.Context, out connector.Output, from connector.Resume) error {
	h, _, err := s.locate(out)
	if err != nil {
		return err
	}
	m, err := loadManifest(ctx, h)
	if err != nil {
		return err
	}
	return s.agrees(ctx, h, &m, out, from)
}

// agrees returns an error if a driver with this log may not write the folder.
func (s *sink) agrees(ctx context.Context, h hidden, m *manifest, out connector.Output, from connector.Resume) error {
	switch {
	case m.Batch > from.Planned:
		return place.Ahead(m.Batch, from.Planned)
	case m.Epoch > out.Epoch:
		return place.Superseded()
	case (m.number == 0 || from.Planned == 0) && !from.Share:
		return s.checkAlone(ctx, h, out.Pipeline)
	}
	return nil
}

func (s *sink) checkAlone(ctx context.Context, h hidden, pipeline string) error {
	tree, err := s.config.confinement.OpenTree(h.Path(hiddenFolder), s.config.S3)
	if err != nil {
		return err
	}
	manifests, err := tree.Walk(ctx, func(name string) bool { return !strings.HasPrefix(name, pipeline) && path.Base(name) != segmentFolder })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range manifests {
		writer, _, inFolder := strings.Cut(e.Name, "/")
		if !inFolder {
			continue
		}
		if m, err := loadManifest(ctx, hidden{h.Tree, writer}); err != nil {
			return err
		} else if other, _, _ := strings.Cut(writer, "-"); m.Batch > 0 {
			return place.Taken(other)
		}
	}
	return err
}

func (s *sink) Commit(ctx context.Context, batch int64, receipts [][]byte) error {
	return s.change(ctx, func() error {
		m := &s.manifest
		if batch <= m.Batch { // a replay, whose segments are left for the sweep
			return nil
		}
		before := len(m.Pending)
		for _, receipt := range receipts {
			if len(receipt) == 0 {
				continue
			}
			var written []segment
			if err := stdjson.Unmarshal(receipt, &written); err != nil {
				return err
			}
			if _, err := s.hidden.Stat(ctx, s.hidden.name(segmentFolder, written[0].Name)); err != nil {
				return fmt.Errorf("every worker must see the same folder: %w", err)
			}
			m.Pending = append(m.Pending, written...)
		}
		if len(m.Pending) == before {
			return nil
		}
		if m.Batch = batch; len(m.Pending) >= maxPending || sizeOf(m.Pending) >= s.config.RollBytes {
			return s.roll(ctx)
		}
		if s.timer == nil {
			s.timer = time.AfterFunc(s.config.RollAge, func() { s.rollByAge(ctx) })
		}
		return m.save(ctx, s.hidden)
	})
}

// rollByAge outlives the commit that set the timer. It keeps that context's values, and ends when the sink is stopped.
func (s *sink) rollByAge(ofCommit context.Context) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ofCommit))
	defer cancel()
	s.cancelRoll.Store(&cancel)
	_ = s.Flush(ctx) // the driver's next call returns its error
}

func (s *sink) interruptRoll() {
	if cancel := s.cancelRoll.Load(); cancel != nil {
		(*cancel)()
	}
}

// Poll reports what became of the timer's roll.
func (s *sink) Poll(ctx context.Context) error {
	return s.change(ctx, func() error { return nil })
}

func (s *sink) Flush(ctx context.Context) error {
	return s.change(ctx, func() error {
		err := s.roll(ctx)
		if err != nil { // as it does once a later driver has published the same segments
			if latest, _ := loadManifest(ctx, s.hidden); latest.Epoch > s.manifest.Epoch {
				return deliver.ErrSuperseded
			}
		}
		return err
	})
}

func (s *sink) Close() error {
	s.stop(fs.ErrClosed)
	return nil
}

func (s *sink) stop(why error) {
	s.interruptRoll()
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
