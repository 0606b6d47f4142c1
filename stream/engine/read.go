package engine

import (
	"errors"
	"fmt"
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
	// times of every batch to admit, before it filters anything.
	EventTime *EventTime
	// Convert returns one task's function from decoded records to a chunk.
	Convert func(b *Batch, admit Admit) func(*record.Batch) (C, error)
}

// EventTime describes the event time of an input.
type EventTime struct {
	Name  string        // what it is computed from, to tell apart two of one source
	Delay time.Duration // how far the watermark stays behind it
}

// Admit takes the event times of some rows, and rejects those that have none or
// lie too far in the future. If any were rejected it returns the others, in a slice
// that is valid until the next call.
type Admit func(times *record.Vector, origin record.Origin) (keep []int32, all bool)

// reader is one reading of a source.
type reader struct {
	source    *namedSource
	columns   record.Schema
	eventTime *EventTime
}

// clock names the event time in the checkpoint.
func (r *reader) clock() string { return r.source.name + " by " + r.eventTime.Name }

// Read returns the flow of a source's records. Those that a decoder or an operator
// rejects are stored, before anything that the same task writes is published.
func Read[C any](p *Pipeline, in Input[C]) *Flow[C] {
	r := &reader{p.addSource(in.Name, in.Source), in.Columns, in.EventTime}
	p.readers = append(p.readers, r)
	if in.EventTime != nil && in.EventTime.Delay < 0 {
		p.Fail(fmt.Errorf("the watermark delay of %s is negative", in.Name))
	}
	return newFlow(p, ancestry{clocks: []lagged{{r, 0}}, direct: []*reader{r}}, func(b *Batch) *rdd.RDD[C] {
		number, scan, book := len(b.readers), b.scan(r), b.notebook()
		b.readers = append(b.readers, r)
		return overSplits(b, "read", in.Name, func(t *rdd.Task, split numberedSplit, emit rdd.Emit[C]) error {
			g := &gate{latest: windows.Beginning, limit: b.plan.Future}
			rejects := newRejects(b, t, in.Name, number, split.number)
			convert := in.Convert(b, g.admit)
			err := scan.read(t, split, func(decoded *record.Batch) error {
				rejects.watch(decoded.Origin.Raw)
				chunk, err := convert(decoded)
				if err != nil {
					return err
				}
				return emit.One(chunk)
			}, rejects.collect)
			if err == nil {
				err = rejects.flush()
			}
			if err == nil {
				// Each stage may reject other records, so each has a note of its own.
				book.write(t, t.Stage().N<<32|split.number, note{Reading: &reading{number, split.number, g.latest, rejects.tally}})
			}
			return err
		}, scan.parents...)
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
