package stream

import (
	"encoding/json"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// These types are stored as JSON, so their tags are part of the format. Times are
// microseconds since 1970.

// plan is an entry of the log: all that a batch needs to give the same results again.
type plan struct {
	Batch      int64                      `json:"batch"`
	Time       int64                      `json:"time"`
	Future     int64                      `json:"future"` // later event times are rejected
	Program    string                     `json:"program"`
	Partitions int                        `json:"partitions"`
	Splits     map[string][]Split         `json:"splits,omitempty"`  // by source
	Streaks    map[string]int64           `json:"streaks,omitempty"` // by source
	Tables     map[string]string          `json:"tables,omitempty"`  // each lookup table's file
	Marks      map[string]operators.Marks `json:"marks,omitempty"`   // by operator
	Kept       []string                   `json:"kept,omitempty"`    // the sources whose input is in input/
	Drain      bool                       `json:"drain,omitempty"`
	// Before is how the batch before ended, if there was one.
	Before *completion `json:"before,omitempty"`

	KeepGoing bool `json:"-"`
	Sample    bool `json:"-"`
}

// completion is how a batch ended.
type completion struct {
	Batch     int64                       `json:"batch"`
	Time      int64                       `json:"time"`
	Took      int64                       `json:"took"`
	Read      int64                       `json:"read"`
	Used      int64                       `json:"used"` // of those read, the records that reached state or a sink
	Filtered  int64                       `json:"filtered"`
	Written   int64                       `json:"written"`
	Rejected  map[record.Reason]int64     `json:"rejected,omitempty"`
	Stored    int64                       `json:"stored,omitempty"`    // bytes of rejected records, at most
	Unmatched int64                       `json:"unmatched,omitempty"` // rows that a lookup table had nothing for
	Alarm     int64                       `json:"alarm"`               // when a timer next needs a batch
	Checksum  uint64                      `json:"checksum"`            // of the changes to the state
	Latest    map[string]map[string]int64 `json:"latest,omitempty"`    // event times, by clock and partition
	Streaks   map[string]int64            `json:"streaks,omitempty"`   // by source
	Outputs   map[string]string           `json:"outputs,omitempty"`   // the position of each sink that has one

	held     int64                 // bytes that it takes until a checkpoint
	samples  map[string][]string   // by output
	sizes    map[string]state.Size // by operator
	examples map[string]string     // by source, of a rejected record
}

// progress is what the driver carries from batch to batch, beside the sources'
// positions and the state.
type progress struct {
	Batch   int64                     `json:"batch"` // the last that is done
	Drained bool                      `json:"drained,omitempty"`
	Clocks  map[string]windows.Clock  `json:"clocks"`
	Marks   map[string]operators.Mark `json:"marks"` // by operator
	Alarm   int64                     `json:"alarm"`
	Streaks map[string]int64          `json:"streaks,omitempty"`
	Tables  map[string]int64          `json:"tables"` // the last batch that used each file
	// Lent has each lookup table's file, for the batches that were planned without it.
	Lent          map[string]string `json:"lent,omitempty"`
	RejectedBytes int64             `json:"rejected_bytes"` // on disk, at most
	Recent        []completion      `json:"recent,omitempty"`
	Outputs       map[string]string `json:"outputs,omitempty"` // as in the last completion
	// Rewound is the batch that a rewind went back to, until the next is done.
	Rewound *int64 `json:"rewound,omitempty"`
}

// recentBatches is how many completions a checkpoint keeps, for streamd.batches.
const recentBatches = 100

// checkpoint is all that is needed to go on after a batch.
type checkpoint struct {
	Pipeline string `json:"pipeline"`
	Program  string `json:"program"`
	// Build differs from that of the checkpoint before after an edit or a rewind.
	Build string `json:"build"`
	Time  int64  `json:"time"`
	progress
	// Positions also keeps those of sources that the program no longer reads.
	Positions map[string]json.RawMessage `json:"positions"`
	Sources   []string                   `json:"sources"`
	State     map[string]storedState     `json:"state"` // by operator
	// Sinks has, for each, the source whose splits are its partitions, or "".
	Sinks map[string]string `json:"sinks,omitempty"`
	Memos map[string]string `json:"memos,omitempty"`
}

type storedState struct {
	Layout []string `json:"layout"`
	state.Snapshot
}

func (p *progress) clock(name string) windows.Clock {
	if p.Clocks[name] == nil {
		p.Clocks[name] = windows.Clock{}
	}
	return p.Clocks[name]
}

func (p *progress) mark(op *operator) operators.Mark {
	if mark, ok := p.Marks[op.id]; ok {
		return mark
	}
	return operators.Start
}

// ending returns how the last batch ended, in brief, or nil.
func (p *progress) ending() *completion {
	if last := len(p.Recent) - 1; last >= 0 && p.Recent[last].Batch == p.Batch {
		c := p.Recent[last]
		c.Outputs = p.Outputs
		return &c
	}
	return nil
}

// advance moves past a batch.
func (p *progress) advance(plan *plan, done *completion) {
	p.Batch, p.Drained, p.Streaks, p.Alarm = plan.Batch, p.Drained || plan.Drain, done.Streaks, done.Alarm
	p.Outputs, p.Rewound = done.Outputs, nil
	for id, marks := range plan.Marks {
		p.Marks[id] = marks.After
	}
	for clock, partitions := range done.Latest {
		for partition, latest := range partitions {
			p.clock(clock).Observe(partition, latest, plan.Time)
		}
	}
	for _, file := range plan.Tables {
		p.Tables[file] = plan.Batch
	}
	p.RejectedBytes += done.Stored
	brief := *done
	brief.Latest, brief.Streaks, brief.Outputs, brief.examples, brief.samples, brief.sizes = nil, nil, nil, nil, nil, nil
	p.Recent = append(p.Recent[max(0, len(p.Recent)+1-recentBatches):], brief)
}
