package postgres

import (
	"encoding/json"

	"github.com/jackc/pglogrepl"

	"github.com/streamd/streamd/stream/connector"
)

// lsn is a position in the WAL. A transaction is before an lsn if its commit record starts before it.
type lsn = pglogrepl.LSN

// The types in this file are stored as JSON, in checkpoints and in the log.

// position is how far a table has been read.
type position struct {
	Slot string `json:"slot"`
	// Snapshot names the manifest of the table's last snapshot. It is empty until that is first offered.
	Snapshot string `json:"snapshot,omitempty"`
	// Unread is how many rows at the end of the snapshot have not been read yet.
	Unread int64 `json:"unread,omitempty"`
	// LSN is the point of the snapshot, and later the end of the last batch that changed the table.
	LSN   lsn        `json:"lsn,omitempty"`
	Shape tableShape `json:"shape,omitzero"`
}

// tableShape is what must stay true of a table for its changes to apply to its snapshot.
type tableShape struct {
	Database string `json:"database"` // as in server.id
	OID      string `json:"oid"`
	// Published is the result of membership. It changes if the table leaves its publication, even if it joins again.
	Published  string         `json:"published"`
	Key        []string       `json:"key,omitempty"`
	Columns    []columnShape  `json:"columns"` // those that are read
	Partitions []string       `json:"partitions,omitempty"`
	Catalog    catalogVersion `json:"catalog"`
}

type columnShape struct {
	Field  string `json:"field"`   // as it is declared
	ReadAs string `json:"read_as"` // the declared type
	Number string `json:"number"`  // attnum, which differs for a column that was dropped and added again
	Type   string `json:"type"`
}

// A piece is a block of records, either in a file of the spool or inline.
type piece struct {
	File    string `json:"file,omitempty"`
	Block   []byte `json:"block,omitempty"`
	Records int64  `json:"records"`
}

// splitRange is some of the records of a piece.
type splitRange struct {
	piece
	From int64 `json:"from,omitempty"`
	To   int64 `json:"to"`
	// Run and Before give a rejected record its position. Run names the snapshot or the batch of changes, and Before counts the run's
	// records that come before this piece.
	Run    string `json:"run"`
	Before int64  `json:"before,omitempty"`
	// After is set in the last split that a table has in a batch.
	After *position `json:"after,omitempty"`
}

// Every split of a file reads the whole file, so a file is cut no finer than this.
const leastSplitRecords = 8192

// cutRanges divides the records [from, to) of some pieces into ranges, enough for the given number of tasks.
func cutRanges(run string, pieces []piece, from, to int64, tasks int) (ranges []splitRange) {
	most := max(leastSplitRecords, (to-from)/int64(max(tasks, 1))+1)
	var before int64
	for _, p := range pieces {
		for first, end := max(from-before, 0), min(to-before, p.Records); first < end; {
			last := end
			if p.File != "" {
				last = min(end, first+most)
			}
			ranges, first = append(ranges, splitRange{piece: p, From: first, To: last, Run: run, Before: before}), last
		}
		before += p.Records
	}
	return ranges
}

// splitsOf returns the splits of some ranges, of which the last carries the position after them. With no ranges, it returns one empty split.
func splitsOf(ranges []splitRange, after position) ([]connector.Split, error) {
	if len(ranges) == 0 {
		ranges = []splitRange{{}}
	}
	ranges[len(ranges)-1].After = &after
	splits := make([]connector.Split, len(ranges))
	for i, r := range ranges {
		encoded, err := json.Marshal(r)
		if err != nil {
			return nil, err
		}
		splits[i] = connector.Split{Partition: after.Slot, Range: encoded, Records: max(1, r.To-r.From)}
	}
	return splits, nil
}
