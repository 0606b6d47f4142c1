package stream

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"unsafe"

	"github.com/dustin/go-humanize"
	"github.com/zeebo/xxh3"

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
	Read, Used int64
	Stored     int64 // bytes
	Rejected   map[record.Reason]int64
	Streak     int64  // how many of the last were unusable
	Example    string // the position of one rejected record, and what was wrong
}

// rejects stores the records that one task rejects from one split.
type rejects struct {
	tally
	batch   *Batch
	task    *rdd.Task
	prefix  string
	carried int64 // the streak from earlier batches, until a good record ends it

	used    []bool
	pending rejectedFile
	size    int
	files   int
}

const (
	rejectedFileBytes = 4 << 20
	diskBlock         = 4 << 10 // that even the smallest file takes
)

func newRejects(b *Batch, t *rdd.Task, source string, reader, split int) *rejects {
	return &rejects{
		batch: b, task: t, carried: b.plan.Streaks[source],
		prefix:  fmt.Sprintf("rejected/%012d-%s-%d-%d-%06d", b.plan.Batch, b.plan.Program, t.Stage().N, reader, split),
		pending: rejectedFile{Batch: b.plan.Batch, Time: b.plan.Time, Source: source},
	}
}

// watch takes a run of records before the task sees them.
func (r *rejects) watch(raw *record.Raw) {
	r.used = append(r.used, make([]bool, max(0, len(raw.Values)-len(r.used)))...)
	raw.Used = r.used[:len(raw.Values)]
}

// collect takes a run of records once the whole task has seen them.
func (r *rejects) collect(raw *record.Raw) error {
	// A record that became several rows may have been rejected for each.
	slices.SortStableFunc(raw.Rejections, func(a, b record.Rejection) int { return cmp.Compare(a.Index, b.Index) })
	for i := 0; i < len(raw.Rejections) && raw.Used != nil; i++ {
		raw.Used[raw.Rejections[i].Index] = false
	}
	// Counted as bytes, since a branch for each record would often be mispredicted.
	r.Used += int64(bytes.Count(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(raw.Used))), len(raw.Used)), []byte{1}))
	clear(raw.Used)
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
	r.Read += int64(len(raw.Values))
	raw.Rejections, raw.Used = raw.Rejections[:0], nil
	return nil
}

func streakError(source, example string) error {
	return fmt.Errorf("none of the last %d records of %s could be used, so its columns or the query are probably wrong (%s); "+
		"mend them, or pass --keep-going to reject such records and go on", maxStreak, source, example)
}

func (r *rejects) keep(raw *record.Raw, x record.Rejection) error {
	kept := rejectedRecord{raw.Locate(x.Index), x.Reason, x.Err.Error(), raw.Record(x.Index)}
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
	// A sink may refuse other rows when a task runs again, so the name says which these are.
	var which uint64
	for _, kept := range r.pending.Records {
		which = xxh3.HashStringSeed(kept.Position, which)
	}
	text, err := json.Marshal(r.pending)
	if err == nil {
		err = storage.Put(r.task.Context(), r.batch.store, fmt.Sprintf("%s-%04d-%08x", r.prefix, r.files, uint32(which)), text)
	}
	r.Stored += diskBlock + int64(len(text))
	r.pending.Records, r.size = r.pending.Records[:0], 0
	r.files++
	if errors.Is(err, fs.ErrExist) {
		return nil // from an earlier attempt at this task
	}
	return err
}

// forgetRejected removes what was rejected of a batch that another program is to run from its start.
func (l *loop) forgetRejected(ctx context.Context, batch int64) error {
	names, err := list(ctx, l.store, "rejected")
	if err == nil {
		err = l.checkEpoch(ctx)
	}
	for _, name := range names {
		if of, _ := leadingNumber(name); of == batch && err == nil {
			err = l.store.Remove(ctx, "rejected/"+name)
		}
	}
	if err != nil {
		return err
	}
	return l.store.Sync(ctx, "rejected")
}

// boundRejected measures rejected/ once the running estimate says that it may be full.
func (l *loop) boundRejected(ctx context.Context) error {
	limit := l.options.RejectedBytes
	if l.progress.RejectedBytes < limit {
		return nil
	}
	names, err := list(ctx, l.store, "rejected")
	if err == nil {
		err = l.checkEpoch(ctx)
	}
	if l.options.DropRejected {
		limit -= limit / 4
	}
	var size, kept int64
	for i := len(names) - 1; i >= 0 && err == nil; i-- {
		var f storage.File
		if f, err = l.store.Open(ctx, "rejected/"+names[i]); err != nil {
			break
		}
		if size, err = size+max(diskBlock, f.Size()), f.Close(); size < limit {
			kept = size
		} else if l.options.DropRejected {
			err = l.store.Remove(ctx, "rejected/"+names[i])
		} else {
			return fmt.Errorf("the rejected records in %s have reached their limit of %s; look at them and move those files away, "+
				"raise --rejected-limit, or pass --drop-rejected to lose the oldest", l.store.Path("rejected"), humanize.IBytes(uint64(limit)))
		}
	}
	if err == nil {
		l.progress.RejectedBytes = kept
	}
	return err
}
