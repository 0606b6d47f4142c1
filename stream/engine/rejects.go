package engine

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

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
	Streak     int64  // how many records in a row were unusable at the end of the split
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
	// The next three fields are only for the records of a source, and not for the results of an operator.
	routes  func() []int          // the routes that the records are on
	retried []string              // in a retry, the key of each record
	earlier map[int64]ledger.Miss // the rejections that earlier attempts have stored, by record number

	onLine  map[uint64]int // how many records with each hash were kept at the last position
	line    string
	used    []uint8
	pending ledger.RejectedFile
	size    int
	files   int
}

// A file is written once it has about rejectedFileBytes. The JSON field names of each record count as rejectedOverhead.
const rejectedFileBytes, rejectedOverhead = 1 << 20, 128

func newRejects(b *Batch, t *rdd.Task, source string, reader, split int, feeds func(*output) bool) *rejects {
	return &rejects{
		batch: b, task: t, feeds: feeds, carried: b.plan.Streaks[source],
		prefix:  b.plan.RejectedName(t.Stage().N, reader, split),
		pending: ledger.RejectedFile{Batch: b.plan.Batch, Time: b.plan.Time, Source: source, Split: split},
	}
}

// watch prepares a run of records before the task sees them, so that their use is counted.
func (r *rejects) watch(raw *record.Raw) {
	r.used = append(r.used, make([]uint8, max(0, len(raw.Values)-len(r.used)))...)
	raw.Used, raw.Withheld = r.used[:len(raw.Values)], r.withheld(len(raw.Values))
}

// collect counts a run of records and stores its rejections, once the whole task has seen the run.
func (r *rejects) collect(raw *record.Raw) error {
	// A record that became several rows may have been rejected for each.
	slices.SortStableFunc(raw.Rejections, func(a, b record.Rejection) int { return cmp.Compare(a.Index, b.Index) })
	for _, x := range raw.Rejections {
		// A late or refused row was counted as used before it was rejected, so that count is undone.
		if raw.Used != nil && (x.Reason == record.Late || x.Reason == record.Refused) && raw.Used[x.Index]%record.ManyRows > 0 {
			raw.Used[x.Index]--
		}
	}
	var context string // the digest of the run's context, once that is stored
	next := 0          // the first record that the streak has not seen
	for _, x := range slices.CompactFunc(raw.Rejections, func(a, b record.Rejection) bool { return a.Index == b.Index }) {
		if err := r.keep(raw, x, &context); err != nil {
			return err
		}
		if raw.Used != nil {
			raw.Used[x.Index] = 0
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
	// Counted as bytes, since a branch for each record would often be mispredicted.
	r.Used += int64(len(raw.Used) - bytes.Count(raw.Used, []byte{0}))
	clear(raw.Used)
	r.Read += int64(len(raw.Values))
	raw.Rejections, raw.Used, raw.Withheld = raw.Rejections[:0], nil, nil
	return nil
}

func streakError(source, example string) error {
	return fmt.Errorf("none of the last %d records of %s could be used, so its columns or the query are probably wrong (%s); "+
		"fix them, or pass --keep-going to reject such records and go on", maxStreak, source, example)
}

func (r *rejects) keep(raw *record.Raw, x record.Rejection, context *string) error {
	if r.Rejected == nil {
		r.Rejected, r.Example = map[record.Reason]int64{}, raw.Locate(x.Index)+": "+x.Err.Error()
	}
	r.Rejected[x.Reason]++
	if r.retried != nil && r.batch.published || r.batch.plan.DropRejected && r.isFull() {
		return nil
	}
	kept := ledger.RejectedRecord{Position: raw.Locate(x.Index), Reason: x.Reason, Message: x.Err.Error()}
	if r.retried == nil {
		kept.Bytes = raw.Record(x.Index)
	}
	if r.routes != nil {
		r.trace(&kept, raw, x.Index, context)
	}
	r.pending.Records = append(r.pending.Records, kept)
	r.size += rejectedOverhead + len(kept.Position) + len(kept.Message) + len(kept.Bytes) + len(kept.Original)
	if r.size >= rejectedFileBytes {
		*context = ""
		return r.flush()
	}
	return nil
}

// trace adds what a retry needs to a source's record, which is number i of its run.
func (r *rejects) trace(kept *ledger.RejectedRecord, raw *record.Raw, i int, context *string) {
	table := r.batch.routes[r.pending.Source]
	if r.pending.Routes == nil {
		r.pending.Routes, r.pending.Missed = table.stored, r.routes()
	}
	// A malformed or future record is rejected by the reader, before the stream forks, so no branch has used it.
	forks := len(r.pending.Missed) > 1 || table.routes[r.pending.Missed[0]].forked
	kept.Partial = raw.Used[i] > 0 || forks && kept.Reason != record.Malformed && kept.Reason != record.Future
	kept.Number = r.Read + int64(i)
	if r.retried != nil {
		kept.ID = r.retried[kept.Number]
		return
	}
	if kept.Position != r.line || r.onLine == nil {
		r.line, r.onLine = kept.Position, map[uint64]int{}
	}
	hash := xxh3.Hash(raw.Values[i])
	r.onLine[hash]++
	kept.ID = ledger.Digest(fmt.Sprint(r.pending.Split, kept.Position, hash, r.onLine[hash]))
	if raw.Spell != nil && !bytes.Equal(raw.Values[i], kept.Bytes) {
		kept.Original = bytes.Clone(raw.Values[i])
	}
	if raw.Context != nil && *context == "" {
		*context = r.addContext(raw.Context())
	}
	kept.Context = *context
}

// addContext stores a context in the pending file, and returns its digest.
func (r *rejects) addContext(context []byte) string {
	if r.pending.Contexts == nil {
		r.pending.Contexts = map[string][]byte{}
	}
	digest := ledger.Digest(string(context))
	if _, stored := r.pending.Contexts[digest]; !stored {
		r.pending.Contexts[digest], r.size = context, r.size+len(context)
	}
	return digest
}

// isFull reports whether the batch has used up its room in rejected/. A retry is never full, since a record that it rejected
// again and then dropped would count as done.
func (r *rejects) isFull() bool {
	return r.retried == nil && r.batch.rejectedBytes.Load() >= r.batch.plan.RejectedRoom
}

var errRejectedFull = errors.New("the records that it rejects would take rejected/ past its limit; fix the columns or the query, " +
	"move earlier files away from that folder, raise --rejected-limit, or pass --drop-rejected to lose some")

func (r *rejects) flush() error {
	if len(r.pending.Records) == 0 {
		return nil
	}
	if !r.batch.plan.DropRejected && r.isFull() {
		return errRejectedFull
	}
	if r.pending.Outputs == nil {
		r.pending.Outputs = r.batch.outputsOf(r.task.Stage(), r.feeds)
	}
	// A sink may refuse different rows when a task runs again, so the file's name includes a hash of the records' positions.
	var which uint64
	for _, kept := range r.pending.Records {
		which = xxh3.HashStringSeed(kept.Position, which)
	}
	name := fmt.Sprintf("%s-%04d-%08x", r.prefix, r.files, uint32(which))
	text, err := json.Marshal(r.pending)
	if err == nil {
		err = storage.Put(r.task.Context(), r.batch.store, name, text)
	}
	if r.retried == nil {
		size := ledger.DiskBlock + int64(len(text))
		r.Stored += size
		if _, again := r.batch.rejectedFiles.LoadOrStore(name, true); !again {
			r.batch.rejectedBytes.Add(size)
		}
	}
	r.pending.Records, r.pending.Contexts, r.size = r.pending.Records[:0], nil, 0
	r.files++
	if errors.Is(err, fs.ErrExist) {
		return nil // from an earlier attempt at this task
	}
	return err
}

// outputsOf names the outputs that lack the records which a stage rejects, which are the outputs computed from that stage. A
// stage of a program's own action is in no output's lineage, so all the outputs that the records are meant for count.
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

// descends reports whether n is the node from, or is computed from that node within the same batch.
func descends(n *scheduler.Node, from scheduler.ID, seen map[*scheduler.Node]bool) bool {
	if seen[n] || n.ID.Scope != from.Scope {
		return false
	}
	seen[n] = true
	return n.ID == from || slices.ContainsFunc(n.Dependencies(), func(d scheduler.Dependency) bool { return descends(d.Parent, from, seen) })
}
