package ledger

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/storage"
)

// A retry is a batch whose input is rejected records. It does not change the files in rejected/. Once the sinks have the batch,
// and before the next batch is logged, one file in retried/ says which outputs still lack each record. A rewind that abandons
// the batch removes that file.
//
// These types are stored as JSON, so their tags are part of the format.

// Retry is set in the plan of a batch that retries rejected records.
type Retry struct {
	Input   string   `json:"input"`   // the name of its RetryInput
	Sources []string `json:"sources"` // that the records are from
	// Rebuild is set if a rebuild came between the planning of the batch and its run.
	Rebuild *Rebuild `json:"-"`
}

// RetryInput is a file in retries/. It is kept for as long as the plan.
type RetryInput struct {
	Request RetryRequest `json:"request"`
	Drained bool         `json:"drained,omitempty"` // the pipeline has been drained
	*RecordSet
}

// StoreRetry stores the input of a plan that is yet to be logged.
func (l *Ledger) StoreRetry(ctx context.Context, p *Plan, in RetryInput) error {
	p.Retry = &Retry{Input: fmt.Sprintf("retries/%012d-%d-%s", p.Batch, l.Epoch, Digest(in.Request.ID))}
	for _, k := range in.Records {
		if !slices.Contains(p.Retry.Sources, k.Source) {
			p.Retry.Sources = append(p.Retry.Sources, k.Source)
		}
	}
	return storage.PutJSON(ctx, l.Store, p.Retry.Input, in)
}

// Read returns the batch's input.
func (r *Retry) Read(ctx context.Context, store storage.Store) (RetryInput, error) {
	in, err := storage.GetJSON[RetryInput](ctx, store, r.Input)
	if err == nil && (in.RecordSet == nil || len(in.Records) == 0) {
		err = &storage.DamagedError{Path: store.Path(r.Input), Err: errMisfit}
	}
	if err != nil || r.Rebuild == nil {
		return in, err
	}
	for i, k := range in.Records {
		in.Records[i].Misses = r.Rebuild.Leaves(k.Misses)
	}
	return in, nil
}

// Mark is the outcome of a retry for one record.
type Mark struct {
	// Misses replaces all the record's earlier misses. If it is empty, the record is done.
	Misses []Miss `json:"misses,omitempty"`
	// Again says that the retry rejected the record again. The first of Misses has the reason.
	Again bool `json:"again,omitempty"`
	// Refusal says why it was not sent to some of the outputs that lack it.
	Refusal string `json:"refusal,omitempty"`

	Batch   int64  `json:"-"`
	Request string `json:"-"`
}

// Marks is a file in retried/.
type Marks struct {
	Batch   int64              `json:"batch"`
	Request string             `json:"request"`
	Routes  map[string][]Route `json:"routes"`
	Records map[string]Mark    `json:"records"` // by KeptRecord.Key
}

// marksName includes the first and the last batch that the records come from, so that a reader can skip the files that it does
// not need.
func marksName(batch int64, in RetryInput) string {
	return fmt.Sprintf("retried/%012d-%012d-%012d", batch, in.Records[0].Batch, in.Records[len(in.Records)-1].Batch)
}

// coveredBy returns the batches whose records a file in retried/ is about.
func coveredBy(name string) (first, last int64, isMarks bool) {
	var batch int64
	_, err := fmt.Sscanf(name, "%d-%d-%d", &batch, &first, &last)
	return first, last, err == nil
}

func doubtName(batch int64) string { return fmt.Sprintf("%012d-doubtful", batch) }

// DoubtRejected notes that a batch's rejected records, if it has any, were stored by a program that did not finish the batch.
func (l *Ledger) DoubtRejected(ctx context.Context, batch int64) error {
	names, err := rejectedIn(ctx, l.Store, batch)
	if err != nil || len(names) == 0 {
		return err
	}
	return storage.Ensure(ctx, l.Store, "retried/"+doubtName(batch), nil)
}

func rejectedIn(ctx context.Context, store storage.Store, batch int64) ([]string, error) {
	parts, err := RejectedParts(ctx, store)
	if at := slices.IndexFunc(parts, func(names []string) bool { return rejectedBatch(names[0]) == batch }); at >= 0 {
		return parts[at], err
	}
	return nil, err
}

// RejectedSoFar names the files of the records that earlier attempts at a batch have rejected. It names none for a batch that
// another program left unfinished, since the edited program may be able to use those records.
func RejectedSoFar(ctx context.Context, store storage.Store, batch int64) ([]string, error) {
	names, err := rejectedIn(ctx, store, batch)
	if err != nil || len(names) == 0 {
		return nil, err
	}
	if doubtful, err := storage.Exists(ctx, store, "retried/"+doubtName(batch)); err != nil || doubtful {
		return nil, err
	}
	return names, nil
}

// RejectedEarlier reads the files that have a split's prefix. It returns the records of which no row was used, by their index
// in the split.
func RejectedEarlier(ctx context.Context, store storage.Store, p *Plan, files []string, prefix string) (map[int64]Miss, error) {
	names := slices.DeleteFunc(slices.Clone(files), func(name string) bool { return !strings.HasPrefix(name, prefix+"-") })
	misses := map[int64]Miss{}
	for _, name := range names {
		file, err := storage.GetJSON[RejectedFile](ctx, store, name)
		if err != nil {
			return nil, err
		}
		for _, r := range file.Records {
			// Format 1 has neither IDs nor numbers. A batch whose log entry was lost is planned again, with other splits.
			if r.ID != "" && file.Time == p.Time && !r.Partial {
				misses[r.Number] = Miss{Reason: r.Reason, Message: r.Message}
			}
		}
	}
	return misses, nil
}

// MarkRetried stores the marks of a retry whose batch the sinks have. The given marks have the misses that were not retried,
// and it adds the misses of the records that were rejected again. It is safe to repeat after a crash.
func (l *Ledger) MarkRetried(ctx context.Context, in RetryInput, marks Marks) error {
	names, err := rejectedIn(ctx, l.Store, marks.Batch)
	doubtful, failure := storage.Exists(ctx, l.Store, "retried/"+doubtName(marks.Batch))
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !isRejectedAgain(name) })
	for _, name := range names {
		file, err := storage.GetJSON[RejectedFile](ctx, l.Store, name)
		if err != nil {
			return err
		}
		routes := RoutesDigest(file.Routes)
		marks.Routes[routes] = file.Routes
		for _, r := range file.Records {
			mark := marks.Records[r.ID]
			mark.Misses, mark.Again = slices.Insert(slices.Clip(mark.Misses), 0, file.miss(r, routes, doubtful)), true
			marks.Records[r.ID] = mark
		}
	}
	if err := l.CheckEpoch(ctx); err != nil {
		return err
	}
	err = storage.PutJSON(ctx, l.Store, marksName(marks.Batch, in), marks)
	if errors.Is(err, fs.ErrExist) {
		err = l.Store.Sync(ctx, "retried")
	}
	for i := 0; i < len(names) && err == nil; i++ {
		err = l.Store.Remove(ctx, names[i])
	}
	return err
}

// ReadMarks returns the marks of a retry's batch. If the batch did not run with this input, the error is fs.ErrNotExist.
func ReadMarks(ctx context.Context, store storage.Store, batch int64, in RetryInput) (Marks, error) {
	return storage.GetJSON[Marks](ctx, store, marksName(batch, in))
}

// forgetMarks removes the marks of the records from before a batch, once those records have been dropped.
func (l *Ledger) forgetMarks(ctx context.Context, before int64) error {
	names, err := list(ctx, l.Store, "retried")
	for i := 0; i < len(names) && err == nil; i++ {
		if _, last, isMarks := coveredBy(names[i]); isMarks && last < before {
			err = l.Store.Remove(ctx, "retried/"+names[i])
		}
	}
	return err
}

// markReader finds the marks of the rejected records of one batch after another.
type markReader struct {
	store  storage.Store
	names  []string
	loaded map[string]*Marks // the files about the current batch, by name
}

func openMarks(ctx context.Context, store storage.Store) (*markReader, error) {
	names, err := list(ctx, store, "retried")
	return &markReader{store, names, map[string]*Marks{}}, err
}

// seek loads the marks of a batch's records, and unloads the others.
func (r *markReader) seek(ctx context.Context, batch int64) error {
	for _, name := range r.names {
		if first, last, isMarks := coveredBy(name); !isMarks || batch < first || batch > last {
			delete(r.loaded, name)
			continue
		}
		if r.loaded[name] != nil {
			continue
		}
		marks, err := storage.GetJSON[Marks](ctx, r.store, "retried/"+name)
		if errors.Is(err, fs.ErrNotExist) {
			continue // the driver has just removed it
		} else if err != nil {
			return err
		}
		r.loaded[name] = &marks
	}
	return nil
}

func (r *markReader) isDoubtful(batch int64) bool { return slices.Contains(r.names, doubtName(batch)) }

// last returns the mark of a record's last retry, with the later rebuilds applied to it, or nil.
func (r *markReader) last(key string, rebuilds []Rebuild) (last *Mark) {
	for _, file := range r.loaded {
		if mark, found := file.Records[key]; found && (last == nil || file.Batch > last.Batch) {
			mark.Batch, mark.Request = file.Batch, file.Request
			last = &mark
		}
	}
	for _, rebuild := range rebuilds {
		if last != nil && last.Batch <= rebuild.After {
			last.Misses = rebuild.Leaves(last.Misses)
		}
	}
	return last
}

// againInName is in the names of the files of records that a retry has rejected again. Those files go once the batch has its marks.
const againInName = "-again"

func isRejectedAgain(name string) bool { return strings.Contains(name, againInName) }
