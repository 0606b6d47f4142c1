package ledger

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
)

// Anyone may ask for a retry, by leaving a file in requests/. The driver leaves one of the same name in answers/, and then removes the request.
//
// These types are stored as JSON, so their tags are part of the format.

// RetryChoice says which rejected records to retry, and how. The zero value chooses all records.
type RetryChoice struct {
	// A record is chosen if it has one of the values of each list that is not empty.
	Batches   []int64         `json:"batches,omitempty"`
	Sources   []string        `json:"sources,omitempty"`
	Reasons   []record.Reason `json:"reasons,omitempty"`
	Positions []string        `json:"positions,omitempty"`

	// Overwrite lets a record replace what later ones with its key have written.
	Overwrite bool `json:"overwrite,omitempty"`
	// To names the outputs that get a record if the outputs that lack it are not known, or no longer exist.
	To []string `json:"to,omitempty"`
}

// Check fails for a choice that no record could meet.
func (c RetryChoice) Check() error {
	for _, reason := range c.Reasons {
		if !slices.Contains(record.Reasons, reason) {
			return fmt.Errorf("the reason must be one of %v, not %.40q", record.Reasons, reason)
		}
	}
	return nil
}

// HasBatch reports whether records of a batch may be chosen.
func (c RetryChoice) HasBatch(batch int64) bool { return allows(c.Batches, batch) }

// Has reports whether a record is chosen. Its reason may be that of its first rejection or of a later one.
func (c RetryChoice) Has(k *KeptRecord) bool {
	hasReason := allows(c.Reasons, k.Reason) || slices.ContainsFunc(k.Misses, func(m Miss) bool { return allows(c.Reasons, m.Reason) })
	hasSource := len(c.Sources) == 0 || slices.ContainsFunc(c.Sources, func(name string) bool { return strings.EqualFold(name, k.Source) })
	return hasReason && hasSource && c.HasBatch(k.Batch) && allows(c.Positions, k.Position)
}

func allows[T comparable](values []T, v T) bool {
	return len(values) == 0 || slices.Contains(values, v)
}

// RetryRequest is a file in requests/.
type RetryRequest struct {
	ID string `json:"id"`
	// Program, unless it is empty, is the digest of the only program that may retry the records.
	Program string `json:"program,omitempty"`
	RetryChoice
}

// RetryAnswer says what became of the chosen records. Each counts in one of Done, DoneBefore, Again and Refused.
type RetryAnswer struct {
	Done       int64        `json:"done"`        // all the outputs that lacked them have them now
	DoneBefore int64        `json:"done_before"` // by an earlier retry
	Again      []RetryGroup `json:"again"`       // by their reason for being rejected again
	Refused    []RetryGroup `json:"refused"`     // by why they cannot be retried
	// Partly is how many of the refused ones did go to some of the outputs that lacked them.
	Partly int64 `json:"partly"`
	// Results is how many results of operators were rejected in the retry's batches.
	Results int64 `json:"results"`
	// Failure says why the retry ended early, if it did.
	Failure string `json:"failure,omitempty"`
}

// RetryGroup is a group of records that were rejected again, or refused, for the same reason.
type RetryGroup struct {
	Why     string `json:"why"`
	Records int64  `json:"records"`
	Example string `json:"example"` // the position of the first, and its message if it was rejected again
}

// RecordsIn counts the records in some groups.
func RecordsIn(groups []RetryGroup) (n int64) {
	for _, g := range groups {
		n += g.Records
	}
	return n
}

// RequestRetry leaves a request, and returns its id.
func RequestRetry(ctx context.Context, store storage.Store, choice RetryChoice, program string) (id string, err error) {
	if err := CheckExists(ctx, store); err != nil {
		return "", err
	}
	now := time.Now()
	id = fmt.Sprintf("%012d-%09d-%.8s", now.Unix(), now.Nanosecond(), rand.Text())
	return id, storage.PutJSON(ctx, store, "requests/"+id, RetryRequest{id, program, choice})
}

// WithdrawRetry removes a request. A driver that has already begun the retry finishes it.
func WithdrawRetry(ctx context.Context, store storage.Store, id string) error {
	if err := store.Remove(ctx, "requests/"+id); err != nil {
		return err
	}
	return store.Sync(ctx, "requests")
}

// ReadAnswer returns the answer to a request, or nil if the request is still waiting. If neither the request nor an answer
// exists, the error is fs.ErrNotExist.
func ReadAnswer(ctx context.Context, store storage.Store, id string) (*RetryAnswer, error) {
	if _, ours := leadingNumber(id); !ours || strings.ContainsAny(id, `/\`) {
		return nil, fs.ErrNotExist
	}
	// The request is checked first, since the answer is written before the request is removed.
	waiting, err := storage.Exists(ctx, store, "requests/"+id)
	if err != nil {
		return nil, err
	}
	answered, err := storage.Exists(ctx, store, "answers/"+id)
	if err != nil || waiting && !answered {
		return nil, err
	} else if !answered {
		return nil, fmt.Errorf("the request %s has been removed: %w", id, fs.ErrNotExist)
	}
	answer, err := storage.GetJSON[RetryAnswer](ctx, store, "answers/"+id)
	return &answer, err
}

// NextRequest returns the oldest request that has no answer, or nil. It answers an unreadable request with a failure.
func (l *Ledger) NextRequest(ctx context.Context) (*RetryRequest, error) {
	ids, err := list(ctx, l.Store, "requests")
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		answered, err := storage.Exists(ctx, l.Store, "answers/"+id)
		if err != nil {
			return nil, err
		}
		request, err := storage.GetJSON[RetryRequest](ctx, l.Store, "requests/"+id)
		switch {
		case answered:
			err = WithdrawRetry(ctx, l.Store, id)
		case err == nil:
			request.ID = id
			return &request, nil
		default:
			err = l.Answer(ctx, id, RetryAnswer{Failure: err.Error()})
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// keptAnswers is how many answers stay in answers/.
const keptAnswers = 100

// Answer ends a request.
func (l *Ledger) Answer(ctx context.Context, id string, answer RetryAnswer) error {
	old, err := list(ctx, l.Store, "answers")
	if err == nil {
		err = l.CheckEpoch(ctx)
	}
	for i := 0; i <= len(old)-keptAnswers && err == nil; i++ {
		err = l.Store.Remove(ctx, "answers/"+old[i])
	}
	if err != nil {
		return err
	}
	if err := storage.EnsureJSON(ctx, l.Store, "answers/"+id, answer); err != nil {
		return err
	}
	return WithdrawRetry(ctx, l.Store, id)
}
