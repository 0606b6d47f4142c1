package files

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"sync"
	"time"

	"github.com/streamd/streamd/connectors/internal/staging"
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
	// Committed rows become visible once RollBytes of them are waiting, 128 MiB by default, or the oldest has waited RollAge, a minute
	// by default. Lower values make more files.
	RollBytes int64
	RollAge   time.Duration

	NoHeader    bool   // for CSV
	Compression string // for Parquet: "snappy" by default, "zstd", "gzip" or "none"

	confinement *storage.Confinement
}

// JSONSink returns a sink that writes one JSON object a line. Its files have names such as 20260131T235959.123Z-WRITER.jsonl, which sort in the order
// written. WRITER stands for one output of one pipeline. Until they are rolled, committed rows wait in the folder _streamd.
func JSONSink(c SinkConfig) connector.Sink { return newSink(jsonFiles, c) }

// CSVSink is like JSONSink, and writes *.csv.
func CSVSink(c SinkConfig) connector.Sink { return newSink(csvFiles, c) }

// ParquetSink is like JSONSink, and writes *.parquet.
func ParquetSink(c SinkConfig) connector.Sink { return newSink(parquetFiles, c) }

// TextSink is like JSONSink, and writes each row's one column as a line of *.txt.
func TextSink(c SinkConfig) connector.Sink { return newSink(textFiles, c) }

func newSink(k kind, c SinkConfig) *sink {
	c.RollBytes, c.RollAge = cmp.Or(c.RollBytes, 128<<20), cmp.Or(c.RollAge, time.Minute)
	return &sink{kind: k, config: c, driver: staging.Driver{Name: c.Path}, tree: sync.OnceValues(func() (storage.Tree, error) {
		if c.Store != nil {
			return c.Store, nil
		}
		return c.confinement.OpenTree(c.Path, c.S3)
	})}
}

type sink struct {
	kind   kind
	config SinkConfig
	tree   func() (storage.Tree, error)

	// Only the driver's steps use these.
	driver   staging.Driver
	area     staging.Area
	manifest manifest
}

func (s *sink) locate(out connector.Output) (staging.Area, layout, error) {
	tree, err := s.tree()
	l, wrong := s.config.layoutOf(s.kind, out.Schema)
	open := func(path string) (storage.Tree, error) { return s.config.confinement.OpenTree(path, s.config.S3) }
	return staging.Area{Tree: tree, OpenTree: open, Writer: staging.WriterOf(out), Place: "folder"}, l, cmp.Or(err, wrong)
}

// Properties implements connector.Sink. No segment is visible before the commit.
func (s *sink) Properties(record.Schema) connector.SinkProperties {
	return connector.SinkProperties{PublishesAtCommit: true, Check: s.Check, CheckResume: s.CheckResume, Poll: s.driver.Poll}
}

// Check finds out whether the folder can be reached. Only writing would show whether it can be written.
func (s *sink) Check(ctx context.Context, out connector.Output) error {
	area, _, err := s.locate(out)
	if err == nil {
		_, err = staging.Load[manifest](ctx, area)
	}
	return err
}

// CheckResume fails where Open would, and changes nothing.
func (s *sink) CheckResume(ctx context.Context, out connector.Output, from connector.Resume) error {
	area, _, err := s.locate(out)
	if err != nil {
		return err
	}
	return area.CheckResume(ctx, out, from)
}

func (s *sink) Open(ctx context.Context, out connector.Output, from connector.Resume) error {
	s.driver.Restart()
	return s.driver.Do(ctx, func() error {
		area, l, err := s.locate(out)
		if err != nil {
			return err
		}
		s.area = area
		s.manifest, err = staging.Claim[manifest](ctx, area, out, from)
		if err != nil {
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

func (s *sink) Commit(ctx context.Context, batch int64, receipts [][]byte) error {
	return s.driver.Do(ctx, func() error {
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
			if err := staging.CheckSeen(ctx, s.area, s.area.NameOf(written[0].Segment)); err != nil {
				return err
			}
			m.Pending = append(m.Pending, written...)
		}
		if len(m.Pending) == before {
			return nil
		}
		m.Batch = batch
		if len(m.Pending) >= staging.MaxPending || sizeOf(m.Pending) >= s.config.RollBytes {
			return s.roll(ctx)
		}
		s.driver.FlushAfter(ctx, s.config.RollAge, s.Flush)
		return s.area.Save(ctx, m)
	})
}

func (s *sink) Flush(ctx context.Context) error {
	return s.driver.Do(ctx, func() error { return s.area.Blame(ctx, s.manifest.Header, s.roll(ctx)) })
}

func (s *sink) Close() error { return s.driver.Close() }
