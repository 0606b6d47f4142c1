package ledger

import (
	"context"
	"maps"
	"slices"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
)

// Totals adds up all the batches of a pipeline, across its restarts.
type Totals struct {
	Batches   int64                   `json:"batches"`
	Took      int64                   `json:"took"`
	Read      int64                   `json:"read"`
	Used      int64                   `json:"used"`
	Filtered  int64                   `json:"filtered"`
	Written   int64                   `json:"written"`
	Unmatched int64                   `json:"unmatched"`
	Retried   int64                   `json:"retried,omitempty"`
	Rejected  map[record.Reason]int64 `json:"rejected,omitempty"`
	// Partial says that the early batches ran in format 1, which kept no totals. Only Rejected counts those batches.
	Partial bool `json:"partial,omitempty"`
}

// With returns the totals after one more batch. It leaves t as it is.
func (t Totals) With(c *Completion) Totals {
	t.Batches, t.Took = t.Batches+1, t.Took+c.Took
	t.Read, t.Used, t.Filtered = t.Read+c.Read, t.Used+c.Used, t.Filtered+c.Filtered
	t.Written, t.Unmatched, t.Retried = t.Written+c.Written, t.Unmatched+c.Unmatched, t.Retried+c.Retried
	if len(c.Rejected) > 0 {
		sum := maps.Clone(c.Rejected)
		for reason, n := range t.Rejected {
			sum[reason] += n
		}
		t.Rejected = sum
	}
	return t
}

// TotalsOf returns the totals of a checkpoint. Format 1 kept none, so for it they are made up of the
// recent batches and the stored rejected records.
func TotalsOf(ctx context.Context, store storage.Store, c *Checkpoint) (Totals, error) {
	if c.Totals.Batches > 0 || len(c.Recent) == 0 {
		return c.Totals, nil
	}
	t := Totals{Partial: c.Recent[0].Batch > 1, Rejected: map[record.Reason]int64{}}
	parts, err := RejectedParts(ctx, store)
	parts = slices.DeleteFunc(parts, func(names []string) bool { return rejectedBatch(names[0]) >= c.Recent[0].Batch })
	if err == nil && len(parts) > 0 {
		err = RejectedRows(ctx, store, parts, func(rows []Rejection) error {
			for _, r := range rows {
				t.Rejected[record.Reason(r.Reason)]++
			}
			return nil
		})
	}
	if Unreadable(err) {
		err = nil // a damaged file of old rejections must not keep the pipeline from starting
	}
	for i := range c.Recent {
		t = t.With(&c.Recent[i])
	}
	return t, err
}

// Lately counts a pipeline's latest records, and how many of them were rejected.
type Lately struct {
	Read     int64 `json:"read"`
	Rejected int64 `json:"rejected"`
}

// latestRecords is how many records are enough to tell one bad record from a bad stream.
const latestRecords = 100

// leastRejectedResults keeps one failed result from raising an alarm, in a query that filters out nearly all of its results.
const leastRejectedResults = 10

// IsMostlyRejected reports whether over half of the records were rejected.
func (l Lately) IsMostlyRejected() bool { return 2*l.Rejected > l.Read }

// LatelyOf counts the latest records of the sources. If most of those were used, but most of the latest
// results were rejected, as when a table refuses every total, it counts those results instead.
func LatelyOf(batches []Completion) Lately {
	records, results := latest(batches, recordsOf), latest(batches, resultsOf)
	if results.Rejected >= leastRejectedResults && results.IsMostlyRejected() && !records.IsMostlyRejected() {
		return results
	}
	return records
}

// latest adds up as many of the last batches as it takes to count latestRecords.
func latest(batches []Completion, count func(*Completion) Lately) (l Lately) {
	for i := len(batches) - 1; i >= 0 && l.Read < latestRecords; i-- {
		more := count(&batches[i])
		l.Read, l.Rejected = l.Read+more.Read, l.Rejected+more.Rejected
	}
	return l
}

func recordsOf(c *Completion) Lately {
	passed := c.Used + c.Filtered
	if c.Retried > 0 { // a record that a retry rejects again has been counted before
		return Lately{Read: passed}
	}
	return Lately{Read: c.Read, Rejected: c.Read - passed}
}

// resultsOf counts a batch's results. Written already includes the rows that a sink has refused.
func resultsOf(c *Completion) Lately {
	rejected := max(0, CountRejected(c.Rejected)-(c.Read-c.Used-c.Filtered))
	return Lately{Read: max(c.Written, rejected), Rejected: rejected}
}

// Standing is how far the pipeline in a checkpoint folder has come.
type Standing struct {
	Batch       int64 // the last that is known to be done
	Totals      Totals
	Lately      Lately
	Checkpoints []Summary
}

// ReadStanding reads how far a pipeline has come. It changes nothing, so the pipeline may be running.
func ReadStanding(ctx context.Context, store storage.Store) (s Standing, err error) {
	h, err := ReadHistory(ctx, store)
	if err != nil || h.Checkpoint == nil {
		return s, err
	}
	s.Batch = h.Checkpoint.Batch
	s.Totals, err = TotalsOf(ctx, store, h.Checkpoint)
	if err != nil {
		return s, err
	}
	recent := h.Checkpoint.Recent
	for _, p := range h.Plans {
		if p.Before != nil && p.Before.Batch > s.Batch {
			s.Batch, s.Totals, recent = p.Before.Batch, s.Totals.With(p.Before), append(recent, *p.Before)
		}
	}
	s.Lately = LatelyOf(recent)
	s.Checkpoints, err = Summaries(ctx, store)
	return s, err
}

// CountRejected adds up the rejected records of all reasons.
func CountRejected(rejected map[record.Reason]int64) (n int64) {
	for _, some := range rejected {
		n += some
	}
	return n
}
