package engine

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/windows"
)

// Report describes a batch that is done.
type Report struct {
	Batch int64
	Time  time.Time
	Took  time.Duration

	// Each record that was read was used, filtered or rejected. Results can be rejected too.
	Read, Used, Filtered int64
	Rejected             map[record.Reason]int64
	// Unmatched counts the rows that a lookup table had nothing for.
	Unmatched int64
	Written   int64
	// Totals adds up this batch and all before it.
	Totals ledger.Totals
	Lately ledger.Lately

	State       map[string]state.Size // by operator, as the batch found it
	NextWindows map[string]int64      // by operator, Wait.Next as the batch left it
	Samples     map[string][]string   // by output, as JSON, if Options.Sample asks for them
	Runs        []scheduler.Run

	// These work only during the callback. Lineage draws the RDDs behind each output,
	// Actions returns the nodes in which they end, and Efforts what each operator did.
	Lineage func() string
	Actions func() []*scheduler.Node
	Efforts func() []Effort
}

// Standing is how far a pipeline is behind its input.
type Standing struct {
	Partitions []Behind
	Waits      []Wait
	Stale      []StaleTable
	Untended   []UntendedSink
}

// UntendedSink is a sink that accepts rows, but whose background maintenance, such as compaction, keeps failing.
type UntendedSink struct {
	Name  string
	Since time.Time
	Err   error
}

// Behind is one partition of a source, before the next batch.
type Behind struct {
	Source string
	connector.Partition
	// Latest is the greatest event time read from it, or windows.Beginning.
	Latest int64
}

func (e *executor) report(b *Batch, done *outcome) {
	log := e.options.Log
	if len(done.Rejected) > 0 {
		attrs := []any{"batch", done.Batch}
		for _, reason := range slices.Sorted(maps.Keys(done.Rejected)) {
			attrs = append(attrs, string(reason), done.Rejected[reason])
		}
		log.Warn("kept rejected records in streamd.rejected", append(attrs, "example", slices.Max(slices.Collect(maps.Values(done.examples))))...)
	}
	e.warnOfDropped(done)
	r := Report{
		Batch: done.Batch, Time: b.Time(), Took: time.Duration(done.Took) * time.Microsecond,
		Read: done.Read, Used: done.Used, Filtered: done.Filtered, Rejected: done.Rejected, Unmatched: done.Unmatched, Written: done.Written,
		Totals: e.progress.Totals, Lately: ledger.LatelyOf(e.progress.Recent),
		State: done.sizes, NextWindows: done.due, Samples: done.samples, Runs: b.runs, Lineage: b.lineage, Actions: b.actions, Efforts: b.efforts,
	}
	log.Debug("batch done", "batch", r.Batch, "read", r.Read, "used", r.Used, "filtered", r.Filtered, "written", r.Written, "took", r.Took)
	if e.options.OnBatch != nil {
		e.options.OnBatch(r)
	}
}

// The warning about dropped rows is repeated only after quietBatches batches in a row have dropped none.
const quietBatches = 100

func (e *executor) warnOfDropped(done *outcome) {
	if done.dropped == 0 {
		return
	}
	if e.lastDropping == 0 || done.Batch-e.lastDropping > quietBatches {
		e.options.Log.Warn("rows found no match in a lookup table, so the join drops them; streamd.batches counts them. "+
			"A table is read only at start, unless it has the option refresh (RefreshEvery in Go)", "batch", done.Batch, "rows", done.dropped)
	}
	e.lastDropping = done.Batch
}

func (b *Batch) lineage() (text string) {
	for _, w := range b.writes {
		text += w.Lineage()
	}
	return text
}

func (b *Batch) actions() (nodes []*scheduler.Node) {
	for _, w := range b.writes {
		nodes = append(nodes, w.Node())
	}
	return nodes
}

// reportStanding says how far the pipeline is behind the sources' offers.
func (pl *planner) reportStanding(offers map[string]connector.Offer) {
	if pl.options.OnPlan == nil {
		return
	}
	standing := Standing{Waits: pl.waits}
	for _, table := range pl.lookups {
		if table.stale != nil {
			standing.Stale = append(standing.Stale, *table.stale)
		}
	}
	for _, o := range pl.outputs {
		if upkeep := o.properties.Upkeep; upkeep != nil {
			if since, err := upkeep(); err != nil {
				standing.Untended = append(standing.Untended, UntendedSink{o.name, since, err})
			}
		}
	}
	for _, s := range pl.sources {
		clock := pl.clockOf(s)
		for _, p := range offers[s.name].Partitions {
			behind := Behind{s.name, p, windows.Beginning}
			if progress, known := clock[p.Name]; known {
				behind.Latest = progress.Max
			}
			standing.Partitions = append(standing.Partitions, behind)
		}
	}
	pl.options.OnPlan(standing)
}

// clockOf returns the first event time that a source is read by, or nil.
func (pl *planner) clockOf(s *namedSource) windows.Clock {
	if at := slices.IndexFunc(pl.readers, func(r *reader) bool { return r.source == s && r.eventTime != nil }); at >= 0 {
		return pl.progress.Clock(pl.readers[at].clock())
	}
	return nil
}

const (
	sampleEvery = 500 * time.Millisecond
	sampleRows  = 5
	sampleBytes = 1000
)

func sample(schema record.Schema, b *record.Batch) (rows []string) {
	encoder := json.NewEncoder(schema)
	for row := range min(b.Len, sampleRows) {
		text := encoder.Append(nil, b, row)
		if len(text) > sampleBytes {
			text = append(text[:sampleBytes], "…"...)
		}
		rows = append(rows, strings.ToValidUTF8(string(text), ""))
	}
	return rows
}
