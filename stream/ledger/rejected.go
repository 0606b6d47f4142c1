package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
)

// RejectedFile is one file in rejected/. It has records that one task could not use.
type RejectedFile struct {
	Batch   int64            `json:"batch"`
	Time    int64            `json:"time"`
	Source  string           `json:"source"`
	Outputs []string         `json:"outputs,omitempty"` // that lack the records; format 1 did not name them
	Records []RejectedRecord `json:"records"`
	// BeforeRebuild says that a rebuild has since computed all state from the input, these records included.
	BeforeRebuild bool      `json:"before_rebuild,omitempty"`
	Rebuilds      []Rebuild `json:"rebuilds,omitempty"` // every rebuild since

	// The remaining fields are for a retry. Files of format 1, and files of operators' results, do not have them.
	Routes   []Route           `json:"routes,omitempty"`   // all the routes of the source
	Missed   []int             `json:"missed,omitempty"`   // the routes on which the records were rejected
	Split    int               `json:"split,omitempty"`    // the number of the records' split in the batch
	Contexts map[string][]byte `json:"contexts,omitempty"` // from record.Raw.Context, by digest
}

// RejectedRecord is one record in a RejectedFile.
type RejectedRecord struct {
	Position string        `json:"position"`
	Reason   record.Reason `json:"reason"`
	Message  string        `json:"message"`
	Bytes    []byte        `json:"bytes"`

	// ID tells apart the records of a batch, of which several may share a line. In a retry it is the record's KeptRecord.Key.
	ID     string `json:"id,omitempty"`
	Number int64  `json:"number,omitempty"` // its index in its split
	// Partial says that it became several rows, of which some may have been used.
	Partial  bool   `json:"partial,omitempty"`
	Context  string `json:"context,omitempty"`
	Original []byte `json:"original,omitempty"` // the raw bytes, if Bytes is a readable rendering of them
	Recalled []byte `json:"recalled,omitempty"` // in a retry's input, as in connector.Rejected
}

// DiskBlock is the disk space that even the smallest file takes.
const DiskBlock = 4 << 10

// Rejection is a row of streamd.rejected.
type Rejection struct {
	Batch    int64     `json:"batch"`
	Time     time.Time `json:"time"`
	Source   string    `json:"source"`
	Position string    `json:"position"`
	Reason   string    `json:"reason"`
	Message  string    `json:"message"`
	Record   string    `json:"record"`
	Bytes    []byte    `json:"bytes"`
	Outputs  []string  `json:"outputs"` // that lack the record
	// Done says that a retry has given the record to all the outputs that lacked it.
	Done      bool   `json:"done"`
	RetriedIn *int64 `json:"retried_in"` // the last batch that retried it
}

// RejectedParts groups the files of rejected records by batch.
func RejectedParts(ctx context.Context, store storage.Store) (parts [][]string, err error) {
	names, err := list(ctx, store, "rejected")
	for i, name := range names {
		if i == 0 || name[:12] != names[i-1][:12] {
			parts = append(parts, nil)
		}
		parts[len(parts)-1] = append(parts[len(parts)-1], "rejected/"+name)
	}
	return parts, err
}

// rejectedBatch returns the batch whose records a file in rejected/ holds.
func rejectedBatch(name string) int64 {
	batch, _ := leadingNumber(path.Base(name))
	return batch
}

// RejectedRows reads groups of files that RejectedParts has returned.
func RejectedRows(ctx context.Context, store storage.Store, parts [][]string, emit func([]Rejection) error) error {
	marks, err := openMarks(ctx, store)
	for i := 0; i < len(parts) && err == nil; i++ {
		err = rejectedRows(ctx, marks, parts[i], emit)
	}
	return err
}

// rejectedRows reads some files of one batch. Each query that rejected a record has stored it, so the
// copies become one row that names all their outputs.
func rejectedRows(ctx context.Context, marks *markReader, names []string, emit func([]Rejection) error) error {
	if err := marks.seek(ctx, rejectedBatch(names[0])); err != nil {
		return err
	}
	type identity struct {
		source, position, id string
		reason               record.Reason
	}
	identify := func(file *RejectedFile, r RejectedRecord) (id identity, last *Mark) {
		if len(marks.loaded) > 0 {
			last = marks.last(r.key(file.Batch, file.Source), file.Rebuilds)
		}
		if last != nil {
			r.Reason = "" // once a record has been retried, its copies are one row whatever their reasons
		}
		return identity{file.Source, r.Position, r.ID, r.Reason}, last
	}
	outputs, identified := map[identity][]string{}, positionsWithIDs{}
	err := eachRejectedFile(ctx, marks.store, names, func(file RejectedFile) error {
		for _, r := range file.Records {
			id, _ := identify(&file, r)
			identified.note(file.Source, r)
			if earlier, seen := outputs[id]; seen {
				outputs[id] = sets.Union(earlier, file.Outputs)
			} else {
				outputs[id] = file.Outputs
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return eachRejectedFile(ctx, marks.store, names, func(file RejectedFile) error {
		var rows []Rejection
		for _, r := range file.Records {
			id, last := identify(&file, r)
			if lacking, first := outputs[id]; first && !identified.replaces(file.Source, r) {
				delete(outputs, id)
				rows = append(rows, Rejection{
					Batch: file.Batch, Time: time.UnixMicro(file.Time), Source: file.Source, Position: r.Position, Reason: string(r.Reason),
					Message: r.Message, Record: strings.ToValidUTF8(string(r.Bytes), "\uFFFD"), Bytes: r.Bytes, Outputs: lacking,
				}.after(last))
			}
		}
		return emit(rows)
	})
}

// positionsWithIDs has the source and position of each record of a batch that has an ID. If the release of format 1 left the
// batch unfinished, the same records are also stored without IDs, and those copies are left out.
type positionsWithIDs map[[2]string]bool

func (p positionsWithIDs) note(source string, r RejectedRecord) {
	if r.ID != "" {
		p[[2]string{source, r.Position}] = true
	}
}

func (p positionsWithIDs) replaces(source string, r RejectedRecord) bool {
	return r.ID == "" && p[[2]string{source, r.Position}]
}

// after returns the row as a retry has left it. The mark may be nil.
func (r Rejection) after(mark *Mark) Rejection {
	if mark == nil {
		return r
	}
	r.Done, r.RetriedIn, r.Outputs = len(mark.Misses) == 0, &mark.Batch, []string{}
	for _, m := range slices.Backward(mark.Misses) {
		r.Reason, r.Message, r.Outputs = string(m.Reason), m.Message, sets.Union(r.Outputs, m.Outputs)
	}
	return r
}

func eachRejectedFile(ctx context.Context, store storage.Store, names []string, use func(RejectedFile) error) error {
	for _, name := range names {
		if isRejectedAgain(name) {
			continue
		}
		file, err := storage.GetJSON[RejectedFile](ctx, store, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue // the driver has just dropped it
		}
		if err == nil {
			err = use(file)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ForgetRejected removes the rejected records and the retry marks of the batches in the range [from, to), whose input will run
// again.
func (l *Ledger) ForgetRejected(ctx context.Context, from, to int64) error {
	between := func(name string) bool { return from <= rejectedBatch(name) && rejectedBatch(name) < to }
	if err := l.removeAll(ctx, "rejected", between); err != nil {
		return err
	}
	return l.removeAll(ctx, "retried", between)
}

// removeAll durably removes some files of a folder.
func (l *Ledger) removeAll(ctx context.Context, folder string, unwanted func(name string) bool) error {
	names, err := list(ctx, l.Store, folder)
	if err == nil {
		err = l.CheckEpoch(ctx)
	}
	for _, name := range names {
		if err == nil && unwanted(name) {
			err = l.Store.Remove(ctx, folder+"/"+name)
		}
	}
	if err != nil {
		return err
	}
	return l.Store.Sync(ctx, folder)
}

// BoundRejected returns the size in bytes of the rejected records of the batches up to done. At the limit it fails, or with
// drop it removes the oldest records.
func (l *Ledger) BoundRejected(ctx context.Context, done, limit int64, drop bool) (kept int64, err error) {
	names, err := list(ctx, l.Store, "rejected")
	names = slices.DeleteFunc(names, func(name string) bool { return rejectedBatch(name) > done })
	if err == nil {
		err = l.CheckEpoch(ctx)
	}
	if drop {
		limit -= limit / 4
	}
	var size int64
	oldest := done + 1 // the oldest batch whose records are kept
	for i := len(names) - 1; i >= 0 && err == nil; i-- {
		var f storage.File
		f, err = l.Store.Open(ctx, "rejected/"+names[i])
		if err != nil {
			break
		}
		size, err = size+max(DiskBlock, f.Size()), f.Close()
		switch {
		case size < limit:
			kept, oldest = size, rejectedBatch(names[i])
		case drop:
			err = l.Store.Remove(ctx, "rejected/"+names[i])
		default:
			return 0, fmt.Errorf("the rejected records in %s have reached their limit of %s; look at them and move those files away, "+
				"raise --rejected-limit, or pass --drop-rejected to lose the oldest", l.Store.Path("rejected"), humanize.IBytes(uint64(limit)))
		}
	}
	if err == nil && size > kept {
		err = l.forgetMarks(ctx, oldest)
	}
	return kept, err
}
