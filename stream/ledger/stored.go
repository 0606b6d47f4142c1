package ledger

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// These types are stored as JSON, so their tags are part of the format. Times are
// microseconds since 1970.

// Plan is an entry of the log: all that a batch needs to give the same results again.
type Plan struct {
	Format     int                          `json:"format,omitempty"` // absent in format 1
	Batch      int64                        `json:"batch"`
	Time       int64                        `json:"time"`
	Future     int64                        `json:"future"` // later event times are rejected
	Program    string                       `json:"program"`
	Partitions int                          `json:"partitions"`
	Splits     map[string][]connector.Split `json:"splits,omitempty"`  // by source
	Tasks      map[string][]int             `json:"tasks,omitempty"`   // by source, the first split of each task
	Streaks    map[string]int64             `json:"streaks,omitempty"` // by source, the unusable records in a row before this batch
	Tables     map[string]string            `json:"tables,omitempty"`  // each lookup table's file
	Marks      map[string]operators.Marks   `json:"marks,omitempty"`   // by operator
	Kept       []string                     `json:"kept,omitempty"`    // the sources whose input is in input/
	Drain      bool                         `json:"drain,omitempty"`
	// Refill has the outputs that get all of a changing result, and not just its changes.
	Refill []string `json:"refill,omitempty"`
	// Corrections has, by output, what the sinks get first after a rebuild or a rewind.
	Corrections map[string]Correction `json:"corrections,omitempty"`
	// Retry is set if the batch's input is rejected records. It then has no splits.
	Retry *Retry `json:"retry,omitempty"`
	// Before is how the batch before ended, if there was one.
	Before *Completion `json:"before,omitempty"`

	Resumed   bool `json:"-"` // an earlier driver has logged it, and may have run it
	KeepGoing bool `json:"-"`
	Sample    bool `json:"-"`
	// RejectedRoom is how many bytes of rejected records each process may store for the batch. Beyond that the batch fails, or
	// with DropRejected it stores no more of them.
	RejectedRoom int64 `json:"-"`
	DropRejected bool  `json:"-"`
}

// Owe adds to the plan the refills and corrections that the sinks are still owed.
func (p *Plan) Owe(progress *Progress) {
	p.Refill, p.Corrections = progress.Unfilled, progress.Corrections()
}

// fitTasks gives each split of a format 1 plan a task of its own, as it had when it first ran. It
// reports whether every source's tasks cover its splits.
func (p *Plan) fitTasks() bool {
	if p.Format == 0 {
		p.Tasks = map[string][]int{}
		for source, splits := range p.Splits {
			for i := range splits {
				p.Tasks[source] = append(p.Tasks[source], i)
			}
		}
	}
	for source, splits := range p.Splits {
		firsts := p.Tasks[source]
		if len(firsts) == 0 || firsts[0] != 0 || !slices.IsSorted(firsts) || firsts[len(firsts)-1] >= len(splits) {
			return false
		}
	}
	return len(p.Tasks) == len(p.Splits)
}

// Completion is how a batch ended.
type Completion struct {
	Batch     int64                       `json:"batch"`
	Time      int64                       `json:"time"`
	Took      int64                       `json:"took"`
	Read      int64                       `json:"read"`
	Used      int64                       `json:"used"` // of those read, the records that reached state or a sink
	Filtered  int64                       `json:"filtered"`
	Written   int64                       `json:"written"`
	Rejected  map[record.Reason]int64     `json:"rejected,omitempty"`
	Stored    int64                       `json:"stored,omitempty"`    // an upper bound on the bytes of rejected records
	Unmatched int64                       `json:"unmatched,omitempty"` // rows that a lookup table had nothing for
	Retried   int64                       `json:"retried,omitempty"`   // of those read, the records that had been rejected before
	Alarm     int64                       `json:"alarm"`               // when a timer next needs a batch
	Checksum  uint64                      `json:"checksum"`            // of the changes to the state
	Latest    map[string]map[string]int64 `json:"latest,omitempty"`    // event times, by clock and partition
	Streaks   map[string]int64            `json:"streaks,omitempty"`   // by source, the unusable records in a row at the batch's end
	Outputs   map[string]string           `json:"outputs,omitempty"`   // the position of each sink that has one
}

// Progress is what the driver carries from batch to batch, beside the sources'
// positions and the state.
type Progress struct {
	Batch   int64                     `json:"batch"` // the last that is done
	Drained bool                      `json:"drained,omitempty"`
	Clocks  map[string]windows.Clock  `json:"clocks"`
	Marks   map[string]operators.Mark `json:"marks"` // by operator
	Alarm   int64                     `json:"alarm"`
	Streaks map[string]int64          `json:"streaks,omitempty"`
	Tables  map[string]int64          `json:"tables"` // the last batch that used each file
	Lookups LookupHistory             `json:"lookups,omitzero"`
	// Lent has the file of each lookup table, for logged batches whose plans lack that table because an edit added it later.
	Lent          map[string]string `json:"lent,omitempty"`
	RejectedBytes int64             `json:"rejected_bytes"` // an upper bound on the size of rejected/
	Recent        []Completion      `json:"recent,omitempty"`
	Totals        Totals            `json:"totals,omitzero"`
	Outputs       map[string]string `json:"outputs,omitempty"` // as in the last completion
	// Unfilled has the outputs of changing results whose sinks are empty, until a batch has filled them.
	Unfilled []string `json:"unfilled,omitempty"`
	// Handover is set from a rebuild or a rewind until the next batch is done.
	Handover *Handover `json:"handover,omitempty"`
	// Rewound is set from a rewind until the next batch is done.
	Rewound *Rewind `json:"rewound,omitempty"`
	// Reached is how far the pipeline had come before a rewind, until it has caught up.
	Reached Reach `json:"reached,omitzero"`
}

// Reach is how far a pipeline has come.
type Reach struct {
	Input  map[string][]Input `json:"input,omitempty"`  // by source, one entry for each rewind
	Closed map[string]int64   `json:"closed,omitempty"` // by operator, how far its windows had closed
}

// Input is how far a source has been read: up to a position, and then through some splits.
type Input struct {
	Position json.RawMessage   `json:"position"`
	Splits   []connector.Split `json:"splits,omitempty"`
}

// Rewind says which batches were abandoned.
type Rewind struct {
	To int64 `json:"to"` // the batch that it went back to
	// From is where the pipeline stood before the rewind. It is zero if the sinks are not known to hold the results of that
	// point.
	From Point `json:"from,omitzero"`
	// The remaining fields say why some sinks may keep rows of the abandoned batches. They are cleared once the user accepts
	// that.

	// Unnoted is for sinks with a connector.Undoer, which note their rows only from an edit on.
	// If no edit came right after batch To, it is the build that ran the next batches without such notes.
	Unnoted string `json:"unnoted,omitempty"`
	// Unmirrored is for sinks of complete results. Batches after the last checkpoint may have written keys that no state has.
	Unmirrored bool `json:"unmirrored,omitempty"`
	// Builds is for keyed sinks without an Undoer. It has every build that ran batches after To, and the last batch of each.
	Builds map[string]int64 `json:"builds,omitempty"`
	// PastRebuild is for those sinks too. It says that a rebuild has corrected rows of the batches up to To, which will not run
	// again.
	PastRebuild bool `json:"past_rebuild,omitempty"`
}

// Point is a place in the history of a pipeline: the name of a checkpoint, and the last batch that was planned after it.
type Point struct {
	Checkpoint string `json:"checkpoint"`
	Planned    int64  `json:"planned"`
}

// recentBatches is how many completions a checkpoint keeps, for streamd.batches.
const recentBatches = 100

// Checkpoint is all that is needed to go on after a batch.
type Checkpoint struct {
	Pipeline string `json:"pipeline"`
	Program  string `json:"program"`
	// Build differs from that of the checkpoint before after an edit, a rebuild or a rewind.
	Build string `json:"build"`
	// Rebuilt is the build with which a rebuild computed the state. It is cleared once another build has run.
	Rebuilt string `json:"rebuilt,omitempty"`
	// Settled has the digests of the programs whose rows a rebuild has corrected, and that have not run since.
	Settled []string `json:"settled,omitempty"`
	// Stints has the stints of the earlier programs since the last rebuild, oldest first.
	Stints []Stint `json:"stints,omitempty"`
	// FormerSinks names the sinks that earlier programs had and this program does not.
	FormerSinks []string `json:"former_sinks,omitempty"`
	Time        int64    `json:"time"`
	Progress
	// Positions has the position of each source, including sources that the program no longer reads.
	Positions map[string]json.RawMessage `json:"positions"`
	Sources   []string                   `json:"sources"`
	State     map[string]State           `json:"state"` // by operator
	// Subscriptions describes, by source, what the source's server keeps for the pipeline, such as a replication slot.
	Subscriptions map[string]string `json:"subscriptions,omitempty"`
	// Operators describes the operator that owns each state, by id. It is absent in format 1.
	Operators map[string]Operator `json:"operators,omitempty"`
	// Sinks maps each sink's name to its only source if the records reach the sink without a shuffle, and otherwise to "".
	Sinks map[string]string `json:"sinks,omitempty"`
	// Appending has the sinks that would hold a row twice if it were written again.
	Appending []string          `json:"appending,omitempty"`
	Places    map[string]Place  `json:"places,omitempty"` // by operator
	Memos     map[string]string `json:"memos,omitempty"`
}

// State is the files that hold an operator's state, and what is in them.
type State struct {
	Layout []string `json:"layout"`
	state.Snapshot
}

// Place is where an operator stands in its pipeline.
type Place struct {
	After []string  `json:"after,omitempty"` // the operators that its rows have been through
	Sinks []string  `json:"sinks,omitempty"` // that it feeds
	Sides [2]string `json:"sides,omitzero"`  // of a join
	Timed bool      `json:"timed,omitempty"` // it follows the watermark
	// MirrorsSink says that its state is the keys that a sink holds.
	MirrorsSink bool `json:"mirrors_sink,omitempty"`
}

// SubscriptionNames returns the subscriptions of all sources, sorted and without repeats.
func (c *Checkpoint) SubscriptionNames() []string {
	return slices.Compact(slices.Sorted(maps.Values(c.Subscriptions)))
}

// Clock returns the latest event times of one reader of a source, by partition.
func (p *Progress) Clock(name string) windows.Clock {
	if p.Clocks[name] == nil {
		p.Clocks[name] = windows.Clock{}
	}
	return p.Clocks[name]
}

// Mark returns how far an operator has come.
func (p *Progress) Mark(id string) operators.Mark {
	if mark, ok := p.Marks[id]; ok {
		return mark
	}
	return operators.Start
}

// Ending returns the completion of the last batch without its event times and streaks, or nil if it is not known.
func (p *Progress) Ending() *Completion {
	if last := len(p.Recent) - 1; last >= 0 && p.Recent[last].Batch == p.Batch {
		c := p.Recent[last]
		c.Outputs = p.Outputs
		return &c
	}
	return nil
}

// Advance moves past a batch.
func (p *Progress) Advance(plan *Plan, done *Completion) {
	p.Batch, p.Drained, p.Streaks, p.Alarm = plan.Batch, p.Drained || plan.Drain, done.Streaks, done.Alarm
	p.Outputs, p.Rewound, p.Handover = done.Outputs, nil, nil
	if len(plan.Refill) > 0 {
		p.Unfilled = nil
	}
	for id, marks := range plan.Marks {
		p.Marks[id] = marks.After
	}
	for clock, partitions := range done.Latest {
		for partition, latest := range partitions {
			p.Clock(clock).Observe(partition, latest, plan.Time)
		}
	}
	for _, file := range plan.Tables {
		p.Tables[file] = plan.Batch
	}
	p.Lookups = p.Lookups.With(plan)
	p.RejectedBytes += done.Stored
	p.Totals = p.Totals.With(done)
	brief := *done
	brief.Latest, brief.Streaks, brief.Outputs = nil, nil, nil
	p.Recent = append(p.Recent[max(0, len(p.Recent)+1-recentBatches):], brief)
}

// Matches reports whether a replay of a batch gave the same results as its first run. Format 1 ordered the state's changes
// differently, so its checksums are not compared.
func (c *Completion) Matches(again *Completion, p *Plan) bool {
	return c.Read == again.Read && c.Written == again.Written && (c.Checksum == again.Checksum || p.Format == 0)
}

// Difference describes a replay that does not match.
func (c *Completion) Difference(again *Completion) string {
	return fmt.Sprintf("read %d, was %d; wrote %d, was %d; state %x, was %x",
		again.Read, c.Read, again.Written, c.Written, again.Checksum, c.Checksum)
}

// NewCheckpoint returns the empty checkpoint of a new pipeline, with a new identity.
func NewCheckpoint() *Checkpoint {
	var id [8]byte
	_, _ = rand.Read(id[:]) // never fails
	return &Checkpoint{
		Pipeline: hex.EncodeToString(id[:]), Positions: map[string]json.RawMessage{},
		Progress: Progress{
			Clocks: map[string]windows.Clock{}, Marks: map[string]operators.Mark{}, Tables: map[string]int64{}, Lookups: LookupHistory{}, Alarm: operators.Never,
		},
	}
}

// Clone returns a copy that later batches do not change.
func (p *Progress) Clone() Progress {
	c := *p
	c.Marks, c.Recent, c.Clocks = maps.Clone(p.Marks), slices.Clone(p.Recent), map[string]windows.Clock{}
	c.Tables = maps.Clone(p.Tables)
	for name, clock := range p.Clocks {
		c.Clocks[name] = maps.Clone(clock)
	}
	return c
}
