package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/internal/storage"
)

// These types are stored as JSON, so their tags are part of the format.

// Handover is what remains to be done once a rebuild or a rewind has replaced the pipeline's state.
type Handover struct {
	Corrections map[string]Correction `json:"corrections,omitempty"` // by output
	// Silent has the outputs that get nothing for the past, since their sinks cannot take rows back.
	Silent []string `json:"silent,omitempty"`
	// Part is the prefix of the part in which the edited program ran. It is empty after a rewind.
	Part string `json:"part,omitempty"`
	// Through is, after a rewind, the last batch whose rows the corrections take back.
	Through int64 `json:"through,omitempty"`
}

// IsRebuild reports whether the handover follows a rebuild. The receiver may be nil.
func (h *Handover) IsRebuild() bool { return h != nil && h.Part != "" }

// Corrections returns the corrections that the next batch must make, by output.
func (p *Progress) Corrections() map[string]Correction {
	if p.Handover == nil {
		return nil
	}
	return p.Handover.Corrections
}

// Correction is the files from which a sink is corrected, in the first batch after a rebuild or a rewind.
type Correction struct {
	Digest string   `json:"digest"`          // of the output that the files are for
	Stale  []string `json:"stale,omitempty"` // the rows of earlier programs
	Fresh  []string `json:"fresh,omitempty"` // the rows of the edited program
	// Exact says that the stale rows are exactly the rows that the sink holds, with the same columns.
	Exact bool `json:"exact,omitempty"`
}

// Files returns the files of all the corrections. The receiver may be nil.
func (h *Handover) Files() (files []string) {
	if h == nil {
		return nil
	}
	for _, c := range h.Corrections {
		files = slices.Concat(files, c.Stale, c.Fresh)
	}
	return files
}

// Programs returns the digests of all the programs that have run on a folder.
func Programs(ctx context.Context, store storage.Store) ([]string, error) {
	names, err := store.List(ctx, "programs")
	return slices.DeleteFunc(names, func(name string) bool { return len(name) != len(Digest("")) }), err
}

// HandOverRejected replaces the rejected records of the batches up to the given one with the records that a rebuild rejected.
// The old records stay listed for the silent outputs, which still lack them. It is safe to repeat after a crash.
func (l *Ledger) HandOverRejected(ctx context.Context, batch int64, h *Handover) error {
	part, tag := Part{l.Store, h.Part}, Digest(h.Part)
	old, err := list(ctx, l.Store, "rejected")
	rebuilt, failure := list(ctx, part, "rejected")
	if err := errors.Join(err, failure, l.CheckEpoch(ctx)); err != nil {
		return err
	}
	for _, name := range old {
		if rejectedBatch(name) > batch || strings.Contains(name, tag) {
			continue
		}
		err := l.copyRejected(ctx, l.Store, name, tag+"-"+Digest(name), func(f *RejectedFile) {
			// The marks of retries need no change. They find their records by ID, and a reader applies Rebuilds to them.
			done := Rebuild{batch, h.Silent}
			f.Outputs, f.BeforeRebuild, f.Rebuilds = done.lacking(f.Outputs), true, append(f.Rebuilds, done)
			if isRejectedAgain(name) {
				f.Outputs = nil
			}
		})
		if err == nil {
			err = l.Store.Remove(ctx, "rejected/"+name)
		}
		if err != nil {
			return err
		}
	}
	for _, name := range rebuilt {
		err := l.copyRejected(ctx, part, name, tag+rebuiltInName+"-"+name, func(f *RejectedFile) {
			f.Batch, f.Outputs = batch, sets.Without(f.Outputs, h.Silent)
			for i, r := range f.Records { // a new ID, so that the marks of earlier retries do not apply
				f.Records[i].ID = Digest(tag + r.ID)
			}
		})
		if err != nil {
			return err
		}
	}
	return l.Store.Sync(ctx, "rejected")
}

// rebuiltInName is in the names of the files of records that a rebuild rejected.
const rebuiltInName = "-rebuilt"

// ForgetRebuilt removes the records rejected by the rebuild that followed a batch, once a rewind has gone back to the state
// from before that rebuild.
func (l *Ledger) ForgetRebuilt(ctx context.Context, batch int64) error {
	return l.removeAll(ctx, "rejected", func(name string) bool { return rejectedBatch(name) == batch && strings.Contains(name, rebuiltInName) })
}

// copyRejected stores an edited copy of a file of rejected records, unless no output lacks them any more.
func (l *Ledger) copyRejected(ctx context.Context, from storage.Store, name, suffix string, edit func(*RejectedFile)) error {
	file, err := storage.GetJSON[RejectedFile](ctx, from, "rejected/"+name)
	if Unreadable(err) {
		return nil // a damaged file of old rejections must not keep the pipeline from starting
	} else if err != nil {
		return err
	}
	edit(&file)
	if len(file.Outputs) == 0 {
		return nil
	}
	return storage.EnsureJSON(ctx, l.Store, fmt.Sprintf("rejected/%012d-%s", file.Batch, suffix), file)
}
