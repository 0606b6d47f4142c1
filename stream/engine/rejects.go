package engine

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"unsafe"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/stream/ledger"
)

// maxStreak is how many unusable records in a row mean that the schema or the
// query is wrong, and not the records.
const maxStreak = 1000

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
	feeds   func(*output) bool // whether the records are meant for an output
	carried int64              // the streak from earlier batches, until a good record ends it

	used    []bool
	pending ledger.RejectedFile
	size    int
	files   int
}

// A file is written once it has about rejectedFileBytes, of which each record's field names take rejectedOverhead.
const rejectedFileBytes, rejectedOverhead = 1 << 20, 64

func newRejects(b *Batch, t *rdd.Task, source string, reader, split int, feeds func(*output) bool) *rejects {
	return &rejects{
		batch: b, task: t, feeds: feeds, carried: b.plan.Streaks[source],
		prefix:  b.plan.RejectedName(t.Stage().N, reader, split),
		pending: ledger.RejectedFile{Batch: b.plan.Batch, Time: b.plan.Time, Source: source},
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
		r.Streak++
		if r.carried+r.Streak >= maxStreak && !r.batch.plan.KeepGoing {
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
	if r.Rejected == nil {
		r.Rejected, r.Example = map[record.Reason]int64{}, raw.Locate(x.Index)+": "+x.Err.Error()
	}
	r.Rejected[x.Reason]++
	if r.batch.plan.DropRejected && r.batch.rejectedFull() {
		return nil
	}
	kept := ledger.RejectedRecord{Position: raw.Locate(x.Index), Reason: x.Reason, Message: x.Err.Error(), Bytes: raw.Record(x.Index)}
	r.pending.Records = append(r.pending.Records, kept)
	r.size += rejectedOverhead + len(kept.Position) + len(kept.Message) + len(kept.Bytes)
	if r.size >= rejectedFileBytes {
		return r.flush()
	}
	return nil
}

func (b *Batch) rejectedFull() bool { return b.rejectedBytes.Load() >= b.plan.RejectedRoom }

var errRejectedFull = errors.New("the records that it rejects would take rejected/ past its limit; mend the columns or the query, " +
	"move earlier files away from that folder, raise --rejected-limit, or pass --drop-rejected to lose some")

func (r *rejects) flush() error {
	if len(r.pending.Records) == 0 {
		return nil
	}
	if !r.batch.plan.DropRejected && r.batch.rejectedFull() {
		return errRejectedFull
	}
	if r.pending.Outputs == nil {
		r.pending.Outputs = r.batch.outputsOf(r.task.Stage(), r.feeds)
	}
	// A sink may refuse other rows when a task runs again, so the name says which these are.
	var which uint64
	for _, kept := range r.pending.Records {
		which = xxh3.HashStringSeed(kept.Position, which)
	}
	name := fmt.Sprintf("%s-%04d-%08x", r.prefix, r.files, uint32(which))
	text, err := json.Marshal(r.pending)
	if err == nil {
		err = storage.Put(r.task.Context(), r.batch.store, name, text)
	}
	size := ledger.DiskBlock + int64(len(text))
	r.Stored += size
	if _, again := r.batch.rejectedFiles.LoadOrStore(name, true); !again {
		r.batch.rejectedBytes.Add(size)
	}
	r.pending.Records, r.size = r.pending.Records[:0], 0
	r.files++
	if errors.Is(err, fs.ErrExist) {
		return nil // from an earlier attempt at this task
	}
	return err
}

// outputsOf names the outputs that lack the records which a stage rejects: those computed from the stage.
// A program's own actions are not in the outputs' lineage, and are taken to serve all that the records are meant for.
func (b *Batch) outputsOf(stage scheduler.ID, meantFor func(*output) bool) []string {
	var meant, computed []string
	for i, o := range b.outputs {
		if !meantFor(o) {
			continue
		}
		meant = append(meant, o.name)
		if b.built.Load() && descends(b.writes[i].Node(), stage, map[*scheduler.Node]bool{}) {
			computed = append(computed, o.name)
		}
	}
	if computed == nil {
		computed = meant
	}
	slices.Sort(computed)
	return computed
}

// descends reports whether a node is computed from another of its batch, or is that one.
func descends(n *scheduler.Node, from scheduler.ID, seen map[*scheduler.Node]bool) bool {
	if seen[n] || n.ID.Scope != from.Scope {
		return false
	}
	seen[n] = true
	return n.ID == from || slices.ContainsFunc(n.Dependencies(), func(d scheduler.Dependency) bool { return descends(d.Parent, from, seen) })
}
