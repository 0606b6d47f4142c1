package iceberg

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
)

// Source returns a source of a table's current snapshot. A stream goes on with the rows that later snapshots append.
func Source(c Config) connector.Source {
	catalog := c.catalog()
	return &source{config: c, catalog: catalog, recent: newRecentTable(catalog)}
}

const (
	partitionName = "table"
	// lookEvery is how often a stream that has caught up asks for new snapshots.
	lookEvery = 2 * time.Second
)

type source struct {
	config  Config
	catalog catalog
	recent  recentTable
	columns record.Schema // wanted refers to these columns by index
	wanted  record.Predicate

	// Only the driver uses these.
	at     position
	limit  *position // set in a rebuild
	table  *table
	looked time.Time
	pace   storage.Pace
	listed map[step][]share
}

// A step is one snapshot that a stream reads. The stream reads all of its first snapshot, and only the appended files of each later one.
type step struct {
	Snapshot int64 `json:"snapshot"` // 0 stands for a table that has none
	Whole    bool  `json:"whole,omitempty"`
}

// position is how many of a step's pieces have been read, and whether those are all.
type position struct {
	step
	Table    string `json:"table"` // its UUID
	First    int64  `json:"first"` // the snapshot with which the stream began
	Done     int    `json:"done"`
	Finished bool   `json:"finished,omitempty"`
}

// startAt returns the position of a stream that begins with all of a snapshot.
func startAt(table string, snapshot int64) position {
	return position{step: step{Snapshot: snapshot, Whole: true}, Table: table, First: snapshot, Finished: snapshot == 0}
}

// share is a piece with an estimate of its rows.
type share struct {
	piece
	rows int64
}

// span is the Range of a split.
type span struct {
	Schema int      `json:"schema"`
	Pieces []piece  `json:"pieces"`
	After  position `json:"after"`
}

// Properties implements connector.Source.
func (s *source) Properties() connector.SourceProperties {
	return connector.SourceProperties{Size: s.Size, Retrace: s.Retrace, Check: func(ctx context.Context) error {
		_, err := s.load(ctx)
		return err
	}}
}

func (s *source) load(ctx context.Context) (*table, error) {
	if err := s.config.check(); err != nil {
		return nil, err
	}
	t, err := s.catalog.load(ctx)
	return t, s.config.about(err)
}

// Size counts the rows that the current snapshot's manifests list.
func (s *source) Size(ctx context.Context) (size connector.Size, err error) {
	t, err := s.load(ctx)
	if err != nil {
		return size, err
	}
	manifests, err := t.manifestsOf(ctx, t.current)
	for _, m := range manifests {
		if m.ManifestContent() == iceberg.ManifestContentData {
			size.Records += float64(m.AddedRows() + m.ExistingRows())
		}
	}
	return size, err
}

// Skip leaves out the data files and the row groups whose bounds have no wanted row.
func (s *source) Skip(columns record.Schema, wanted record.Predicate) {
	s.columns, s.wanted = columns, wanted
}

func (s *source) mayWant(boundsOf func(record.Field) record.Bounds) bool {
	return s.wanted.MayHold(func(column int) record.Bounds { return boundsOf(s.columns[column]) })
}

// look loads the table for the driver, and caches it for the tasks in the driver's process.
func (s *source) look(ctx context.Context) error {
	t, err := s.load(ctx)
	if err != nil {
		return err
	}
	s.recent.set(t, int64(t.SchemaID))
	if s.limit != nil {
		t = t.asOf(s.limit.Snapshot)
	}
	s.table, s.looked = t, time.Now()
	return nil
}

func (s *source) Open(ctx context.Context, saved json.RawMessage) error {
	if err := s.look(ctx); err != nil {
		return err
	}
	s.at, s.listed = position{}, nil
	if saved != nil {
		return json.Unmarshal(saved, &s.at)
	}
	s.at = startAt(s.table.UUID, max(s.table.CurrentSnapshot, 0)) // some writers spell none as -1
	return nil
}

func (s *source) Position() (json.RawMessage, error) { return json.Marshal(s.at) }

func (s *source) Advance(splits []connector.Split) error {
	if len(splits) == 0 {
		return nil
	}
	var last span
	err := json.Unmarshal(splits[len(splits)-1].Range, &last)
	s.at = last.After
	return err
}

func (s *source) Close() error { return nil }

func (s *source) Offer(ctx context.Context, want connector.Want) (offer connector.Offer, err error) {
	if s.at.Finished && !want.Known && time.Since(s.looked) > lookEvery && (want.Records == 0 || s.pace.Due(s.config.Path)) {
		if err := s.look(ctx); err != nil {
			return offer, err
		}
	}
	at, rest, err := s.unread(ctx)
	if err != nil {
		return offer, s.config.about(err)
	}
	left := len(rest)
	if s.limit != nil && s.limit.step == at.step {
		rest = rest[:min(left, s.limit.Done-at.Done)]
	}
	room := cmp.Or(want.Records, math.MaxInt64)
	if want.Hold[partitionName] {
		room = 0
	}
	offered := 0
	for ; offered < len(rest) && room > 0; offered++ {
		room -= max(rest[offered].rows, 1)
	}
	p := connector.Partition{Name: partitionName, Unordered: true, Lag: rowsIn(rest[offered:])}
	p.Backlog = offered < len(rest) || offered > 0 && at.Snapshot != s.table.CurrentSnapshot
	offer.Partitions = []connector.Partition{p}
	if len(rest) == 0 && at != s.at {
		// The snapshots since the position add no rows. An empty split still moves the position past them, or they could expire while the
		// position needs them.
		passed, err := json.Marshal(span{Schema: s.table.SchemaID, After: at})
		offer.Splits = []connector.Split{{Partition: partitionName, Range: passed}}
		return offer, err
	}
	if len(rest) > 0 {
		s.pace.Reset()
	}
	offer.Splits, err = s.splits(at, rest[:offered], offered == left, want.Tasks)
	return offer, err
}

func rowsIn(shares []share) (rows int64) {
	for _, s := range shares {
		rows += s.rows
	}
	return rows
}

// unread returns the first step from the position on that has unread pieces, and those pieces.
func (s *source) unread(ctx context.Context) (at position, rest []share, err error) {
	if s.at.Table != s.table.UUID {
		return at, nil, errors.New("it has been dropped and created again since it was read; start with a new checkpoint")
	}
	if ended, err := s.atLimit(); ended || err != nil {
		return s.at, nil, err
	}
	listed := map[step][]share{}
	defer func() { s.listed = listed }()
	for at = s.at; ; at.Finished = true {
		if at.Finished {
			next, err := s.table.after(at.Snapshot)
			if next == nil {
				return at, nil, err
			}
			at = position{step: step{Snapshot: next.ID}, Table: at.Table, First: at.First}
		}
		shares, known := s.listed[at.step]
		if !known {
			shares, err = s.list(ctx, at.step)
			if err != nil {
				return at, nil, err
			}
		}
		listed[at.step] = shares
		if at.Done < len(shares) {
			return at, shares[at.Done:], nil
		}
	}
}

const wayOut = "start with a new checkpoint to read the table as it is now"

// after returns the snapshot that follows one, or nil if that is the current one.
func (t *table) after(id int64) (*snapshot, error) {
	if t.current == nil || t.current.ID == id {
		return nil, nil
	}
	next := find(t.history(), func(s *snapshot) bool { return s.Parent == id && (id != 0 || s.Sequence <= 1) })
	if next == nil {
		return nil, fmt.Errorf("the snapshots after %d, where the stream stands, have expired or been rolled back; %s", id, wayOut)
	}
	return next, nil
}

// list returns the pieces of a step, always in the same order.
func (s *source) list(ctx context.Context, of step) (shares []share, err error) {
	t := s.table
	snapshot := t.snapshotWithID(of.Snapshot)
	if snapshot == nil {
		return nil, fmt.Errorf("snapshot %d, which the stream has yet to read, has expired; %s", of.Snapshot, wayOut)
	}
	operation := snapshot.operation()
	if !of.Whole && operation == "replace" { // it has the same rows in other files
		return nil, nil
	} else if !of.Whole && operation != "append" {
		return nil, fmt.Errorf("snapshot %d changed or deleted rows, and a stream follows only appends; "+
			"read the table without STREAM, or %s", of.Snapshot, wayOut)
	}
	manifests, err := t.manifestsOf(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	manifests = slices.DeleteFunc(manifests, func(m iceberg.ManifestFile) bool { return !of.Whole && m.SnapshotID() != of.Snapshot })
	entries, err := t.liveEntries(ctx, manifests)
	slices.SortFunc(entries, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.sequence, b.sequence), strings.Compare(a.FilePath(), b.FilePath()))
	})
	for _, e := range entries {
		isNew := e.listed.Status() == iceberg.EntryStatusADDED && e.listed.SnapshotID() == of.Snapshot
		if e.isData() && (of.Whole || isNew) && (s.wanted.IsTrue() || s.mayWant(e.bounds(t.schema))) {
			shares = append(shares, e.byRowGroup()...)
		}
	}
	return shares, err
}

func (e *entry) byRowGroup() (shares []share) {
	starts := slices.Sorted(slices.Values(e.SplitOffsets()))
	p, rows := e.whole(), e.Count()/int64(max(len(starts), 1))
	for _, start := range starts[min(1, len(starts)):] {
		first := p
		first.To, p.From = start, start
		shares = append(shares, share{first, rows})
	}
	return append(shares, share{p, rows})
}

// splits divides the next pieces of a step into about one split for each task. areLast says that they are the step's last pieces.
func (s *source) splits(at position, shares []share, areLast bool, tasks int) (splits []connector.Split, err error) {
	const leastRows, mostRows = 16 << 10, 4 << 20
	target := min(max(rowsIn(shares)/int64(max(tasks, 1))+1, leastRows), mostRows)
	for len(shares) > 0 {
		split, r := connector.Split{Partition: partitionName}, span{Schema: s.table.SchemaID}
		for ; len(shares) > 0 && split.Records < target; shares = shares[1:] {
			if last := len(r.Pieces) - 1; last >= 0 && r.Pieces[last].File == shares[0].File && r.Pieces[last].To == shares[0].From {
				r.Pieces[last].To = shares[0].To
			} else {
				r.Pieces = append(r.Pieces, shares[0].piece)
			}
			split.Records, at.Done = split.Records+shares[0].rows, at.Done+1
		}
		at.Finished = areLast && len(shares) == 0
		r.After = at
		split.Range, err = json.Marshal(r)
		if err != nil {
			return nil, err
		}
		splits = append(splits, split)
	}
	return splits, nil
}

func (s *source) Read(ctx context.Context, split connector.Split, columns record.Schema, emit func(*record.Batch) error) error {
	var r span
	if err := json.Unmarshal(split.Range, &r); err != nil {
		return err
	}
	t, err := s.recent.get(ctx, int64(r.Schema))
	if err != nil {
		return s.config.about(err)
	}
	schema := cmp.Or(t.schemaWithID(r.Schema), t.schema)
	has := readableColumns(schema)
	for _, c := range columns {
		if has.Index(c.Name) < 0 {
			return s.config.about(fmt.Errorf("it has no column %q%s", c.Name, suggest.Hint(c.Name, has.Names())))
		}
	}
	scanner := newScanner(t, schema, s.mayWant)
	for _, p := range r.Pieces {
		if err := scanner.read(ctx, p, columns, func(b *record.Batch, _ int64) error { return emit(b) }); err != nil {
			return err
		}
	}
	return nil
}
