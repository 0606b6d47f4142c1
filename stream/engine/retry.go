package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
)

// A retry feeds rejected records through the pipeline again. The request is a file in the checkpoint folder. Between two
// batches, the driver:
//
//	chooses   the records, and works out on which routes each is to go (reroute.go)
//	logs      batches whose input is a file of those records, and runs them as it does any (retryread.go)
//	marks     each record with what it still misses, before it logs the next batch
//	answers   the request
//
// After a crash the request is still there, and its marks show which records it has already retried.

const (
	// The driver looks for requests every requestsEvery, and as rarely as slowestRequests in a store that charges for listings.
	requestsEvery, slowestRequests = 500 * time.Millisecond, 30 * time.Second
	// These limit the records that one batch retries, and their bytes.
	retryRecords, retryBytes = 50_000, 32 << 20
	// mostGroups bounds each list of an answer.
	mostGroups = 20
)

// serveRetries answers the requests, if it is time to look for them.
func (l *loop) serveRetries(ctx context.Context) error {
	// After a rewind, requests wait for the first batch, which removes the rejections and retries of the abandoned batches.
	if !l.requestsDue || l.progress.Rewound != nil && l.options.Until != Retried {
		return nil
	}
	l.requestsDue = false
	if !l.requestPace.Due(l.folder.Store.Path("")) {
		return nil
	}
	for {
		request, err := l.folder.NextRequest(ctx)
		if err != nil || request == nil {
			return err
		}
		l.requestPace.Reset()
		if err := l.serveRetry(ctx, *request); err != nil {
			return err
		}
	}
}

func (l *loop) serveRetry(ctx context.Context, request ledger.RetryRequest) error {
	r := &retrial{loop: l, input: ledger.RetryInput{Request: request, Drained: l.progress.Drained, RecordSet: ledger.NewRecordSet()}}
	r.router, r.answer.Again, r.answer.Refused = newRouter(l.graph.routes, r.input), []ledger.RetryGroup{}, []ledger.RetryGroup{}
	err := r.run(ctx)
	switch {
	case errors.Is(err, errOvertaken):
		return nil
	case r.failed != nil:
		return r.failed
	case err != nil && (ctx.Err() != nil || errors.Is(err, errStopped)):
		return err
	case err != nil: // it has changed nothing, so the pipeline can go on
		r.answer.Failure = err.Error()
		l.options.Log.Warn("cannot retry rejected records", "because", err)
	default:
		l.options.Log.Info("retried rejected records",
			"done", r.answer.Done, "rejected_again", ledger.RecordsIn(r.answer.Again), "refused", ledger.RecordsIn(r.answer.Refused))
	}
	return l.folder.Answer(ctx, request.ID, r.answer)
}

// errOvertaken says that an earlier driver's plan has run in place of the retry's, which must start over.
var errOvertaken = errors.New("another plan was logged first")

// retrial is the driver's state while it serves one retry request.
type retrial struct {
	*loop
	router *router
	input  ledger.RetryInput // of the next batch
	bytes  int               // in its records
	answer ledger.RetryAnswer
	failed error // of a batch, which ends the run
}

func (r *retrial) run(ctx context.Context) error {
	if err := r.check(); err != nil {
		return err
	}
	request, last := r.input.Request, r.progress.Batch
	wanted := func(batch int64) bool { return batch <= last && request.HasBatch(batch) }
	r.watchdog.waitFor("the rejected records")
	err := ledger.EachRejected(ctx, r.folder.Store, wanted, func(set *ledger.RecordSet) error {
		if r.stopping() {
			return errStopped
		}
		for i := range set.Records {
			r.consider(&set.Records[i], set)
			if len(r.input.Records) >= r.mostRecords() || r.bytes >= retryBytes {
				if err := r.flush(ctx); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return r.flush(ctx)
}

func (r *retrial) mostRecords() int {
	return int(min(retryRecords, cmp.Or(r.options.BatchRecords, retryRecords)))
}

func (r *retrial) check() error {
	request := r.input.Request
	if request.Program != "" && request.Program != r.graph.program.digest {
		return errors.New("the pipeline runs another version of the program; restart or update it with the fixed version first")
	}
	if r.progress.Rewound != nil {
		return errors.New("the pipeline has been rewound; run it first")
	}
	for _, name := range request.To {
		if !slices.ContainsFunc(r.graph.outputs, func(o *output) bool { return o.name == name }) {
			return fmt.Errorf("the pipeline has no output %.100q", name)
		}
	}
	return nil
}

// consider adds a chosen record to the next batch. If the record is already done or cannot be retried, it is counted in the
// answer instead.
func (r *retrial) consider(k *ledger.KeptRecord, set *ledger.RecordSet) {
	switch {
	case k.Last != nil && k.Last.Request == r.input.Request.ID:
		r.count(k, *k.Last)
	case !r.input.Request.Has(k):
	case len(k.Misses) == 0:
		r.answer.DoneBefore++
	default:
		if decided := r.router.route(k, set.Routes); len(decided.feed) == 0 {
			addTo(&r.answer.Refused, decided.refusal, k.Position)
			return
		}
		r.input.Add(*k, set)
		r.bytes += len(k.Bytes) + len(k.Original)
	}
}

// count adds a record that was retried to the answer.
func (r *retrial) count(k *ledger.KeptRecord, mark ledger.Mark) {
	switch {
	case len(mark.Misses) == 0:
		r.answer.Done++
	case mark.Again && mark.Misses[0].Reason == record.Late:
		addTo(&r.answer.Again, "late, since their windows have closed by now; "+byRebuild, k.Position+": "+mark.Misses[0].Message)
	case mark.Again:
		addTo(&r.answer.Again, string(mark.Misses[0].Reason), k.Position+": "+mark.Misses[0].Message)
	default:
		r.answer.Partly++
		addTo(&r.answer.Refused, mark.Refusal, k.Position)
	}
}

func addTo(groups *[]ledger.RetryGroup, why, example string) {
	find := func() int { return slices.IndexFunc(*groups, func(g ledger.RetryGroup) bool { return g.Why == why }) }
	if find() < 0 && len(*groups) >= mostGroups {
		why = "for other reasons"
	}
	if find() < 0 {
		*groups = append(*groups, ledger.RetryGroup{Why: why, Example: example})
	}
	(*groups)[find()].Records++
}

// flush retries the records that have been gathered.
func (r *retrial) flush(ctx context.Context) error {
	if r.stopping() {
		return errStopped
	}
	for _, source := range r.sources.all {
		if err := r.recall(ctx, source); err != nil {
			return fmt.Errorf("source %s: %w", source.name, err)
		}
	}
	in := r.input
	r.input.RecordSet, r.bytes = ledger.NewRecordSet(), 0
	if len(in.Records) == 0 {
		return nil
	}
	p := r.planner.still()
	r.complete(p)
	if err := r.folder.StoreRetry(ctx, p, in); err != nil {
		return err
	}
	r.failed = r.logAndRun(ctx, p)
	if r.failed == nil {
		r.failed = r.maintain(ctx)
	}
	if r.failed != nil {
		return r.failed
	}
	marks, err := ledger.ReadMarks(ctx, r.folder.Store, p.Batch, in)
	if errors.Is(err, fs.ErrNotExist) || err == nil && (marks.Request != in.Request.ID || len(marks.Records) != len(in.Records)) {
		return errOvertaken
	} else if err != nil {
		return err
	}
	for i := range in.Records {
		r.count(&in.Records[i], marks.Records[in.Records[i].Key()])
	}
	r.answer.Results += r.last.rejectedResults
	return nil
}

// recall asks a source to fetch whatever else it needs to decode its gathered records, and refuses the records for which it
// cannot. A logged batch must run, so any obstacle to decoding has to be found before the batch is logged.
func (r *retrial) recall(ctx context.Context, source *namedSource) error {
	var kept []*ledger.KeptRecord
	var records []connector.Rejected
	readers := map[*reader]bool{}
	for i := range r.input.Records {
		k := &r.input.Records[i]
		if k.Source != source.name {
			continue
		}
		kept, records = append(kept, k), append(records, rejectedOf(k, r.input.RecordSet))
		for _, fed := range r.router.route(k, r.input.Routes).feed {
			readers[r.graph.routes[source.name].routes[fed].reader] = true
		}
	}
	if len(records) == 0 {
		return nil
	}
	columns := slices.DeleteFunc(slices.Clone(source.columns), func(f record.Field) bool {
		return !slices.ContainsFunc(r.graph.readers, func(in *reader) bool { return readers[in] && in.columns.Index(f.Name) >= 0 })
	})
	r.watchdog.waitFor("the source " + source.name)
	problems, err := recall(ctx, source, records, columns)
	if err != nil {
		return err
	}
	for i, k := range kept {
		k.Recalled = records[i].Recalled
		if problems != nil && problems[i] != nil {
			addTo(&r.answer.Refused, fmt.Sprintf("%v; %s", problems[i], byRebuild), k.Position)
			k.Misses = nil
		}
	}
	r.input.Records = slices.DeleteFunc(r.input.Records, func(k ledger.KeptRecord) bool { return k.Misses == nil })
	return nil
}

func recall(ctx context.Context, source *namedSource, records []connector.Rejected, columns record.Schema) (problems []error, err error) {
	retrier := source.Properties().Retrier
	if retrier == nil {
		return slices.Repeat([]error{fmt.Errorf("the source %s cannot decode a record from what is kept of it", source.name)}, len(records)), nil
	}
	problems, err = retrier.Recall(ctx, records, columns)
	if err != nil {
		return nil, err
	}
	var good []connector.Rejected
	for i, r := range records {
		if problems == nil || problems[i] == nil {
			good = append(good, r)
		}
	}
	return problems, retrier.Decode(ctx, good, columns, func(decoded *record.Batch) error {
		decoded.Origin.Raw.Rejections = decoded.Origin.Raw.Rejections[:0]
		return nil
	})
}
