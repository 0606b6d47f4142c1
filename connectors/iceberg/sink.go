package iceberg

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/streamd/streamd/connectors/internal/deliver"
	"github.com/streamd/streamd/connectors/internal/option"
	"github.com/streamd/streamd/connectors/internal/staging"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// Sink returns a sink that appends to a table or, with a key, upserts. It creates the table if need be.
//
// One snapshot for each batch would be far too many. So a batch commits to the folder _streamd in the table's location, and a later
// snapshot publishes all the waiting batches. The table's properties record the last published batch. After a crash or an unknown
// outcome, they tell what is left to publish.
func Sink(c Config) connector.Sink {
	c.RollBytes, c.RollAge = cmp.Or(c.RollBytes, 128<<20), cmp.Or(c.RollAge, time.Minute)
	catalog := c.catalog()
	return &sink{config: c, catalog: catalog, recent: newRecentTable(catalog), driver: staging.Driver{Name: c.name()}}
}

const place deliver.Place = "table"

type sink struct {
	config  Config
	catalog catalog
	recent  recentTable
	upkeep  upkeepFailures

	// Only the driver's steps use these.
	driver   staging.Driver
	area     staging.Area
	manifest manifest
}

// manifest is what has been committed and not yet published.
type manifest struct {
	staging.Header
	Pending []pending `json:"pending"`
	// Columns and Key describe the pending rows, which may be from before an edit of the query.
	Columns record.Schema `json:"columns"`
	Key     []string      `json:"key"`
}

// pending is a segment or a data file. A task's receipt is a list of them.
type pending struct {
	Batch   int64            `json:"batch"`
	Segment *staging.Segment `json:"segment,omitempty"`
	File    *dataFile        `json:"file,omitempty"`
}

func (m *manifest) pendingBytes() (bytes int64) {
	for _, p := range m.Pending {
		if p.File != nil {
			bytes += p.File.Size
		} else {
			bytes += p.Segment.Size
		}
	}
	return bytes
}

// areaOf returns a writer's staging area, which is scoped by the table's UUID. A catalog that drops a table leaves the folder
// _streamd behind, and gives the next table of that name the same location.
func areaOf(t *table, writer string) staging.Area {
	return staging.Area{Tree: t.tree, OpenTree: t.openTree, Scope: t.UUID, Writer: writer, Place: place}
}

// Properties implements connector.Sink.
func (s *sink) Properties(columns record.Schema) connector.SinkProperties {
	key, _ := option.Columns("key", s.config.Key, columns) // Open reports a wrong name
	p := connector.SinkProperties{PublishesAtCommit: true, Check: s.Check, CheckResume: s.CheckResume, Poll: s.driver.Poll, Upkeep: s.upkeep.status}
	if len(s.config.Key) > 0 {
		p.Upserts, p.Key, p.Location = true, key, fmt.Sprint(s.config.Path, s.config.Catalog, s.config.Warehouse, " ", s.config.Table)
	}
	return p
}

// Check finds out whether the table can be reached, and whether it could hold the output.
func (s *sink) Check(ctx context.Context, out connector.Output) error {
	_, err := s.suitable(ctx, out)
	if errors.Is(err, errNoTable) {
		return nil
	}
	return s.config.about(err)
}

// suitable returns the table, if it can be made to hold an output.
func (s *sink) suitable(ctx context.Context, out connector.Output) (*table, error) {
	if err := s.config.check(); err != nil {
		return nil, err
	}
	schema, spec, err := s.config.newTable(out.Schema)
	if err != nil {
		return nil, err
	}
	t, err := s.catalog.load(ctx)
	if err != nil {
		return nil, err
	}
	wanted, has := describePartitioning(spec, schema), describePartitioning(t.spec, t.schema)
	switch {
	case t.Version != writtenVersion:
		return nil, errors.New("it is in format version 1; to write it, set its property 'format-version' to 2 with another engine")
	case s.config.PartitionBy != nil && !strings.EqualFold(wanted, has):
		return nil, option.Errorf("partition_by", "is '%s', but the table is partitioned by '%s'; leave the option out to follow the table", wanted, has)
	}
	_, wrongColumns := t.evolved(out.Schema)
	_, wrongPartitions := newPartitionFields(t, out.Schema)
	return t, cmp.Or(wrongColumns, wrongPartitions, checkWritable(t.spec, t.schema))
}

// CheckResume fails where Open would, and changes nothing.
func (s *sink) CheckResume(ctx context.Context, out connector.Output, from connector.Resume) error {
	t, err := s.catalog.load(ctx)
	if errors.Is(err, errNoTable) {
		return nil
	}
	if err == nil {
		err = cmp.Or(checkNotAhead(t, out, from), areaOf(t, staging.WriterOf(out)).CheckResume(ctx, out, from))
	}
	return s.config.about(err)
}

func checkNotAhead(t *table, out connector.Output, from connector.Resume) error {
	if batch := t.publishedBatch(staging.WriterOf(out)); batch > from.Planned {
		return place.Ahead(batch, from.Planned)
	}
	return nil
}

func (s *sink) Open(ctx context.Context, out connector.Output, from connector.Resume) error {
	s.driver.Restart()
	return s.driver.Do(ctx, func() error {
		t, err := s.suitable(ctx, out)
		if errors.Is(err, errNoTable) {
			schema, spec, _ := s.config.newTable(out.Schema) // suitable has checked them
			err = s.catalog.create(ctx, schema, spec)
			if err == nil {
				t, err = s.suitable(ctx, out)
			}
		}
		if err == nil {
			err = checkNotAhead(t, out, from)
		}
		if err != nil {
			return err
		}
		s.area = areaOf(t, staging.WriterOf(out))
		s.manifest, err = staging.Claim[manifest](ctx, s.area, out, from)
		if err != nil {
			return err
		}
		m := &s.manifest
		s.recent.forget()
		if err := s.roll(ctx); err != nil {
			return err
		}
		m.Columns, m.Key, m.Batch = out.Schema, s.config.Key, max(m.Batch, t.publishedBatch(s.area.Writer))
		s.recent.forget()
		return s.fit(ctx, out.Schema)
	})
}

var errReplaced = errors.New("it has been dropped and created again while the pipeline was writing to it")

// current returns a recent version of the table, and switches the staging area to that version's S3 keys, since vended keys expire.
func (s *sink) current(ctx context.Context) (*table, error) {
	t, err := s.recent.get(ctx, s.manifest.Epoch)
	if err != nil {
		return nil, err
	} else if t.UUID != s.area.Scope {
		return nil, errReplaced
	}
	s.area = areaOf(t, s.area.Writer)
	return t, nil
}

func (s *sink) Commit(ctx context.Context, batch int64, receipts [][]byte) error {
	return s.driver.Do(ctx, func() error {
		m := &s.manifest
		before := len(m.Pending)
		for _, receipt := range receipts {
			if err := s.receive(ctx, batch, receipt); err != nil {
				return err
			}
		}
		if len(m.Pending) == before {
			return nil
		}
		m.Batch = batch
		if err := s.area.Save(ctx, m); err != nil {
			return err
		}
		if len(m.Pending) >= staging.MaxPending || m.pendingBytes() >= s.config.RollBytes {
			return s.roll(ctx)
		}
		s.driver.FlushAfter(ctx, s.config.RollAge, s.Flush)
		return nil
	})
}

// receive adds what a task wrote to the pending rows, unless the batch is a replay.
func (s *sink) receive(ctx context.Context, batch int64, receipt []byte) error {
	if len(receipt) == 0 {
		return nil
	}
	var written []pending
	if err := json.Unmarshal(receipt, &written); err != nil {
		return err
	}
	t, err := s.current(ctx)
	if err != nil {
		return err
	}
	if batch <= s.manifest.Batch {
		return removeFiles(ctx, t, written) // its segments are left for the sweep
	}
	s.manifest.Pending = append(s.manifest.Pending, written...)
	if written[0].File == nil {
		return staging.CheckSeen(ctx, s.area, s.area.NameOf(*written[0].Segment))
	}
	name, _ := t.nameOf(written[0].File.Location)
	return staging.CheckSeen(ctx, s.area, name)
}

func removeFiles(ctx context.Context, t *table, written []pending) (err error) {
	for _, p := range written {
		if p.File != nil && err == nil {
			err = t.remove(ctx, p.File.Location)
		}
	}
	return err
}

// roll publishes the pending rows, and then compacts the table and expires snapshots.
func (s *sink) roll(ctx context.Context) error {
	s.driver.StopTimer()
	m := &s.manifest
	if len(m.Pending) == 0 {
		return nil
	}
	_, err := s.current(ctx)
	if err == nil {
		err = s.publish(ctx)
	}
	if err != nil {
		return s.area.Blame(ctx, m.Header, err)
	}
	// A file is rewritten once the fraction mostDeleted of it is replaced, so compaction must keep up with that multiple of the new bytes.
	due := max(targetFileBytes, int64(float64(m.pendingBytes())/mostDeleted))
	m.Pending = nil
	if err := s.area.Save(ctx, m); err != nil {
		return err
	}
	s.maintain(ctx, due)
	return s.area.Sweep(ctx, m.Header)
}

func (s *sink) Flush(ctx context.Context) error {
	return s.driver.Do(ctx, func() error { return s.roll(ctx) })
}

func (s *sink) Close() error { return s.driver.Close() }
