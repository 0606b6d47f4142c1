package stream

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
)

// maxStreak is how many unusable records in a row mean that the schema or the
// query is wrong, and not the records.
const maxStreak = 1000

// rejectedFile is one file in rejected/: some of what one task could not use.
type rejectedFile struct {
	Batch   int64            `json:"batch"`
	Time    int64            `json:"time"`
	Source  string           `json:"source"`
	Records []rejectedRecord `json:"records"`
}

type rejectedRecord struct {
	Position string        `json:"position"`
	Reason   record.Reason `json:"reason"`
	Message  string        `json:"message"`
	Bytes    []byte        `json:"bytes"`
}

// tally counts the records of a split.
type tally struct {
	Read     int64
	Rejected map[record.Reason]int64
	Streak   int64  // how many of the last were unusable
	Example  string // the position of one rejected record, and what was wrong
}

// rejects stores the records that one task rejects from one split.
type rejects struct {
	tally
	batch   *Batch
	task    *rdd.Task
	prefix  string
	carried int64 // the streak from earlier batches, until a good record ends it

	pending rejectedFile
	size    int
	files   int
}

const rejectedFileBytes = 4 << 20

func newRejects(b *Batch, t *rdd.Task, source string, reader, split int) *rejects {
	return &rejects{
		batch: b, task: t, carried: b.plan.Streaks[source],
		prefix:  fmt.Sprintf("rejected/%012d-%s-%d-%d-%06d", b.plan.Batch, b.plan.Program, t.Stage().N, reader, split),
		pending: rejectedFile{Batch: b.plan.Batch, Time: b.plan.Time, Source: source},
	}
}

// collect takes a run of records once the whole task has seen them.
func (r *rejects) collect(raw *record.Raw) error {
	r.Read += int64(len(raw.Values))
	// A record that became several rows may have been rejected for each.
	slices.SortStableFunc(raw.Rejections, func(a, b record.Rejection) int { return cmp.Compare(a.Index, b.Index) })
	next := 0 // the first record that the streak has not seen
	for _, x := range slices.CompactFunc(raw.Rejections, func(a, b record.Rejection) bool { return a.Index == b.Index }) {
		if err := r.keep(raw, x); err != nil {
			return err
		}
		if x.Reason == record.Late || x.Reason == record.Future {
			continue
		}
		if x.Index > next {
			r.Streak, r.carried = 0, 0
		}
		next = x.Index + 1
		if r.Streak++; r.carried+r.Streak >= maxStreak && !r.batch.plan.KeepGoing {
			return streakError(r.pending.Source, fmt.Sprintf("%s: %v", raw.Locate(x.Index), x.Err))
		}
	}
	if next < len(raw.Values) {
		r.Streak, r.carried = 0, 0
	}
	raw.Rejections = raw.Rejections[:0]
	return nil
}

func streakError(source, example string) error {
	return fmt.Errorf("none of the last %d records of %s could be used, so its columns or the query are probably wrong (%s); "+
		"mend them, or pass --keep-going to reject such records and go on", maxStreak, source, example)
}

func (r *rejects) keep(raw *record.Raw, x record.Rejection) error {
	kept := rejectedRecord{raw.Locate(x.Index), x.Reason, x.Err.Error(), bytes.Clone(raw.Values[x.Index])}
	if r.Rejected == nil {
		r.Rejected, r.Example = map[record.Reason]int64{}, kept.Position+": "+kept.Message
	}
	r.Rejected[x.Reason]++
	r.pending.Records = append(r.pending.Records, kept)
	if r.size += len(kept.Position) + len(kept.Message) + len(kept.Bytes); r.size >= rejectedFileBytes {
		return r.flush()
	}
	return nil
}

func (r *rejects) flush() error {
	if len(r.pending.Records) == 0 {
		return nil
	}
	err := storage.PutJSON(r.task.Context(), r.batch.store, fmt.Sprintf("%s-%04d", r.prefix, r.files), r.pending)
	r.pending.Records, r.size = r.pending.Records[:0], 0
	r.files++
	if errors.Is(err, fs.ErrExist) {
		return nil // from an earlier attempt at this task
	}
	return err
}
