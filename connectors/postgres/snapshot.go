package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/streamd/streamd/internal/retry"
	"github.com/streamd/streamd/internal/storage"
)

const (
	mostCopiers = 8
	// A copier reads from leastPages to mostPages of a table in one statement.
	leastPages, mostPages = 64, 16384
)

// A pageRange is a range of heap pages. In a partitioned table, it covers those pages of every partition.
type pageRange struct {
	from, to int64 // to is 0 if the range has no end
}

// snapshotCopy copies some tables from an exported snapshot to the spool.
type snapshotCopy struct {
	exported string
	at       lsn
	mu       sync.Mutex // guards the feeds' manifests
}

// copySnapshot copies the rows of some tables to the spool, with one connection for each copier, and sets the feeds' positions.
func copySnapshot(ctx context.Context, exported string, at lsn, feeds []*feed, copiers int) error {
	copiers = min(max(copiers, 2), mostCopiers)
	c := &snapshotCopy{exported: exported, at: at}
	for _, f := range feeds {
		// Remove the files of failed attempts. The previous driver's files stay, since it may still log a plan that names them.
		ours := f.source.run.Epoch
		err := f.source.spool.remove(ctx, func(at lsn, epoch int64) bool { return at >= f.origin && (epoch == ours || epoch < ours-1) })
		if err == nil {
			err = c.copyTable(ctx, f, copiers)
		}
		if err != nil {
			return f.source.about(err)
		}
	}
	return nil
}

func (c *snapshotCopy) copyTable(ctx context.Context, f *feed, copiers int) error {
	ranges, err := rangesOf(ctx, f, copiers)
	if err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	for range min(copiers, len(ranges)) {
		group.Go(func() error {
			return f.source.once(groupCtx, func(s session) error { return c.copyRanges(s, f, ranges) })
		})
	}
	err = errors.Join(group.Wait(), f.source.pool.Close())
	if err != nil {
		return err
	}
	f.position.Snapshot = f.source.spool.newName(snapshotMark(c.at), f.source.run.Epoch)
	f.position.LSN, f.position.Unread, f.from = c.at, recordsIn(f.manifest), c.at
	return storage.PutJSON(ctx, f.source.spool.store, f.position.Snapshot, f.manifest)
}

// rangesOf divides a table into page ranges. The last range has no end, so the table may grow meanwhile.
func rangesOf(ctx context.Context, f *feed, copiers int) (chan pageRange, error) {
	var pages int64
	err := f.source.once(ctx, func(s session) error {
		rows, err := s.query("SELECT max(pg_relation_size(leaf)) / current_setting('block_size')::int FROM unnest($1::oid[]) AS leaf", f.table.leafOIDs())
		if err == nil {
			pages = number(rows[0][0])
		}
		return err
	})
	step := min(max(pages/int64(4*copiers), leastPages), mostPages)
	ranges := make(chan pageRange, pages/step+1)
	from := int64(0)
	for ; from+step < pages; from += step {
		ranges <- pageRange{from, from + step}
	}
	ranges <- pageRange{from, 0}
	close(ranges)
	return ranges, err
}

func (t followedTable) leafOIDs() string {
	oids := make([]string, len(t.leaves))
	for i, l := range t.leaves {
		oids[i] = l.oid
	}
	return "{" + strings.Join(oids, ",") + "}"
}

// begin imports the snapshot, and locks the table against rewrites. It fails if the table was rewritten since the snapshot was
// taken, because that moves the rows to other pages or hides them from the snapshot.
func (c *snapshotCopy) begin(s session, t followedTable) error {
	err := s.exec(fmt.Sprintf(`BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT '%s';
		SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL max_parallel_workers_per_gather = 0;
		SET LOCAL enable_seqscan = off; SET LOCAL jit = off; SELECT FROM %s LIMIT 0`, c.exported, t.name))
	if err != nil {
		return err
	}
	leaves, err := s.describeLeaves(t.oid)
	if err != nil {
		return err
	}
	same, err := s.isTrue(`$1::regclass = $2::oid AND cardinality($3::oid[]) = (
		SELECT count(*) FROM pg_class WHERE oid = ANY ($3::oid[]) AND relfilenode = pg_relation_filenode(oid))`, t.name, t.oid, t.leafOIDs())
	if err == nil && (!same || len(leaves) != len(t.leaves)) {
		return retry.Passing{Err: errors.New("it was rewritten or altered just as its snapshot was taken")}
	}
	return err
}

// copyRanges copies ranges over one connection until none is left.
func (c *snapshotCopy) copyRanges(s session, f *feed, ranges <-chan pageRange) error {
	err := c.begin(s, f.table)
	if err != nil {
		return err
	}
	var rows recordRun
	for r := range ranges {
		err := c.copyRange(s, f, r, &rows)
		if err != nil {
			return err
		}
	}
	err = c.store(s.ctx, f, &rows)
	if err != nil {
		return err
	}
	return s.exec("COMMIT")
}

func (c *snapshotCopy) copyRange(s session, f *feed, r pageRange, rows *recordRun) error {
	statement := fmt.Sprintf("%s WHERE ctid >= '(%d,0)'", selection(f.table.relation, f.table.read, f.table.fields), r.from)
	if r.to > 0 {
		statement += fmt.Sprintf(" AND ctid < '(%d,0)'", r.to)
	}
	result := s.ExecParams(s.ctx, statement, nil, nil, nil, nil)
	for result.NextRow() {
		rows.data, rows.records = append(rows.data, recordPut), rows.records+1
		for _, value := range result.Values() {
			rows.data = cell{text: value}.append(rows.data)
		}
		if len(rows.data) < blockBytes {
			continue
		}
		err := c.store(s.ctx, f, rows)
		if err != nil {
			return err // release closes the connection, which is still busy
		}
	}
	_, err := result.Close()
	return classify(err)
}

// store moves rows to a file. The order of a snapshot's files does not matter.
func (c *snapshotCopy) store(ctx context.Context, f *feed, rows *recordRun) error {
	if rows.records == 0 {
		return nil
	}
	p, err := f.storeBlock(ctx, encodeBlock(f.table.fields, rows.data), rows.records, snapshotMark(c.at))
	f.copied.Add(rows.records)
	rows.data, rows.records = rows.data[:0], 0
	c.mu.Lock()
	defer c.mu.Unlock()
	f.manifest = append(f.manifest, p)
	return err
}

func recordsIn(pieces []piece) (records int64) {
	for _, p := range pieces {
		records += p.Records
	}
	return records
}
