package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/windows"
)

// Input says how to read a source as chunks of type C.
type Input[C any] struct {
	// Name identifies the source's position in the checkpoint. Inputs of one name
	// share the first one's Source.
	Name    string
	Source  connector.Source
	Columns record.Schema
	// EventTime is nil if the records have none. Otherwise Convert must pass the
	// times of every chunk to admit.
	EventTime *EventTime
	// Convert returns a function for one task, which turns decoded records into chunks and passes those to next.
	Convert func(b *Batch, admit Admit, next func(C) error) func(*record.Batch) error
}

// EventTime describes the event time of an input.
type EventTime struct {
	Name  string        // what it is computed from, which tells apart two event times of one source
	Delay time.Duration // how far the watermark stays behind it
	// Unordered says that a backlog may have any times, so the watermark waits until it has been read.
	Unordered bool
}

// Admit rejects the rows whose event time is missing or too far in the future. If it rejects any, it returns the numbers of the
// other rows, in a slice that is valid until the next call.
type Admit func(times *record.Vector, origin record.Origin) (keep []int32, all bool)

// reader is one use of a source in the pipeline, with its own columns and event time.
type reader struct {
	source    *namedSource
	columns   record.Schema
	eventTime *EventTime

	meaning  string // a digest of the labels of its flows
	lastWins bool   // see LastWins
}

// clock names the event time in the checkpoint.
func (r *reader) clock() string { return r.source.name + " by " + r.eventTime.Name }

// Read returns the flow of a source's records. A task stores the records that a decoder or an operator rejects before any of
// its output is published.
func Read[C any](p *Pipeline, in Input[C]) *Flow[C] {
	r := &reader{source: p.addSource(in.Name, in.Source), columns: in.Columns, eventTime: in.EventTime}
	p.readers = append(p.readers, r)
	if in.EventTime != nil && in.EventTime.Delay < 0 {
		p.Fail(fmt.Errorf("the watermark delay of %s is negative", in.Name))
	}
	return newFlow(p, ancestry{clocks: []lagged{{reader: r}}, direct: []*reader{r}}, func(b *Batch) *rdd.RDD[C] {
		number, book := len(b.readers), b.notebook()
		b.readers = append(b.readers, r)
		start := func(t *rdd.Task, emit rdd.Emit[C]) *readTask {
			task := &readTask{batch: b, task: t, reader: r, number: number, book: book, gate: gate{limit: b.plan.Future}}
			task.pass = in.Convert(b, task.gate.admit, emit.One)
			return task
		}
		if b.plan.Retry != nil {
			read := overRetried(b, in.Name, func(t *rdd.Task, emit rdd.Emit[C]) error { return start(t, emit).readRetried() })
			return measure(b, read, "read "+in.Name, RoleRead)
		}
		scan, parents := b.scan(r)
		read := overSplits(b, "read", in.Name, func(t *rdd.Task, partition int, splits taskSplits, emit rdd.Emit[C]) error {
			return scan(start(t, emit), partition, splits)
		}, parents...)
		return measure(b, read, "read "+in.Name, RoleRead)
	})
}

// readTask is one task's reading of some splits, one after the other.
type readTask struct {
	batch  *Batch
	task   *rdd.Task
	reader *reader
	number int // of the reader, in the batch
	book   notebook
	pass   func(*record.Batch) error // passes decoded records to the rest of the task

	storedEarlier *[]string // the batch's files in rejected/, once they are listed

	split   int // the number of the current split
	gate    gate
	rejects *rejects
}

// begin starts on the split with this number.
func (r *readTask) begin(split int) {
	r.split, r.gate.latest = split, windows.Beginning
	r.rejects = newRejects(r.batch, r.task, r.reader.source.name, r.number, split, func(o *output) bool {
		return slices.ContainsFunc(o.clocks, func(c lagged) bool { return c.reader == r.reader })
	})
	r.rejects.routes = r.routes
	if r.batch.plan.Retry != nil {
		r.rejects.prefix = r.batch.plan.RejectedAgainName(r.task.Stage().N, r.number)
	}
}

// routes returns the numbers of the routes that the task's records are on.
func (r *readTask) routes() []int {
	return r.batch.ends.routesOf(r.batch.routes[r.reader.source.name], r.reader, r.task.Stage())
}

// end stores the split's rejected records, and sends the driver the split's counts.
func (r *readTask) end() error {
	if err := r.rejects.flush(); err != nil {
		return err
	}
	// Each stage may reject other records, so each has a note of its own.
	r.book.write(r.task, r.task.Stage().N<<32|r.split, note{Reading: &reading{r.number, r.split, r.gate.latest, r.rejects.tally}})
	return nil
}

// take passes on a run of records, and collects those that the task rejects. If the run lacks the records' bytes and positions,
// describe is called to add them.
func (r *readTask) take(decoded *record.Batch, describe func(*record.Raw) error) error {
	if r.rejects.Read == 0 {
		if err := r.loadEarlier(); err != nil {
			return err
		}
	}
	raw := decoded.Origin.Raw
	r.rejects.watch(raw)
	if err := r.pass(decoded); err != nil {
		return err
	}
	if len(raw.Rejections) > 0 && raw.Locate == nil {
		if err := describe(raw); err != nil {
			return err
		}
	}
	return r.rejects.collect(raw)
}

// readSource reads the splits straight from the source.
func (r *readTask) readSource(_ int, input taskSplits) error {
	take := func(decoded *record.Batch) error { return r.take(decoded, nil) }
	return input.each(r.reader.source.Source, true, func(read connector.ReadFunc, split connector.Split, number int) error {
		r.begin(number)
		if err := read(r.task.Context(), split, r.reader.columns, take); err != nil {
			return err
		}
		return r.end()
	})
}

// gate admits event times up to a limit, and remembers the latest.
type gate struct {
	latest, limit int64
	keep          []int32
}

// earliest is year 1. Times before it could overflow the arithmetic of windows.
var earliest = time.Time{}.UnixMicro()

var (
	errNoEventTime = errors.New("the event time is missing")
	errAncient     = errors.New("the event time is before the year 1")
)

func (g *gate) admit(times *record.Vector, origin record.Origin) ([]int32, bool) {
	least, greatest := windows.End, windows.Beginning
	for _, t := range times.Ints {
		least, greatest = min(least, t), max(greatest, t)
	}
	if len(times.Nulls) == 0 && least >= earliest && greatest <= g.limit {
		g.latest = max(g.latest, greatest)
		return nil, true
	}
	g.keep = g.keep[:0]
	for i, t := range times.Ints {
		switch {
		case times.IsNull(i):
			origin.Reject(i, record.Malformed, errNoEventTime)
		case t < earliest:
			origin.Reject(i, record.Malformed, errAncient)
		case t > g.limit:
			origin.Reject(i, record.Future, fmt.Errorf("the event time %s is after %s, too far past the clock", windows.Text(t), windows.Text(g.limit)))
		default:
			g.keep, g.latest = append(g.keep, int32(i)), max(g.latest, t)
		}
	}
	return g.keep, len(g.keep) == len(times.Ints)
}
