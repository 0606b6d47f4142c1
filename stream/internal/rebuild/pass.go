package rebuild

import (
	"cmp"
	"maps"
	"slices"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/internal/correction"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// A Pass is one run of a program whose sinks only record their rows. The driver sends it to the workers.
type Pass struct {
	Text string
	Part string // the prefix of the part of the checkpoint folder that it writes to
	// Tables has the outputs whose rows the pass records. Upserts names all the outputs whose real sinks replace rows by key.
	Tables  tables
	Upserts []string
	// Earlier says that the pass runs an earlier program. Such a pass leaves out the outputs that are not in Tables, and
	// recalls Memos, since the program must keep the columns that it once inferred.
	Earlier bool
	Memos   map[string]string
}

// tables has, by output, the tables whose rows a pass records.
type tables = map[string]*correction.Table

// pass returns a pass that records some of the program's outputs in a part.
func (p *Program) pass(outputs tables, part ledger.Part) Pass {
	upserts := p.outputNames(func(o *Output) bool { return o.Sink.Upserts })
	return Pass{Text: p.Text, Part: part.Prefix, Tables: outputs, Upserts: upserts}
}

// earlierPass is pass for a program that ran on a checkpoint, or before it.
func (p *Program) earlierPass(outputs tables, part ledger.Part, c *ledger.Checkpoint) Pass {
	pass := p.pass(outputs, part)
	pass.Earlier, pass.Memos = true, c.Memos
	return pass
}

// Folder returns the pass's part of the checkpoint folder.
func (p Pass) Folder(whole storage.Store) ledger.Part {
	return ledger.Part{Whole: whole, Prefix: p.Part}
}

// Recorder returns the sink that stands in for an output's.
func (p Pass) Recorder(whole storage.Store, output string) connector.Sink {
	return &correction.Recorder{Folder: p.Folder(whole), Output: output, Table: p.Tables[output], Upserts: slices.Contains(p.Upserts, output)}
}

// A Retrace is a pass over a stretch of the input that the pipeline has read.
type Retrace struct {
	Pass
	Doing       string    // says what it is for, in reports of progress
	From, Until Positions // From is nil for the beginning
	Goals       []Goal    // one for each operator
	Drain       bool      // the pipeline has been drained, so every window closes
	// NoAlarms names the outputs whose operators must have no alarm set when the pass ends, since an alarm could give their
	// sinks the same rows twice.
	NoAlarms []string
}

// A Goal is the watermark that an operator must reach in a pass. The same input does not always give the same watermark, which
// also depends on how long each partition was quiet.
type Goal struct {
	Watermark int64
	Expired   int64 // the Mark.Expired that goes with it
	// Exact forbids passing the goal. It is for an operator before a sink that gets no past results: the windows that the
	// pipeline has closed must not be written again, and the open windows must not be lost.
	Exact bool
}

// goals returns a goal for each operator. The goals of the operators that feed the outputs in exact are exact.
func (p *Program) goals(c *ledger.Checkpoint, exact []string) (goals []Goal) {
	for _, op := range p.Operators {
		var marks []operators.Mark
		if _, same := c.State[op.ID]; same {
			marks = append(marks, c.Mark(op.ID))
		} else {
			for id := range maps.Keys(c.State) {
				if place := c.Places[id]; place.Timed && sets.Overlap(place.Sinks, op.Outputs) {
					marks = append(marks, c.Mark(id))
				}
			}
		}
		goal := Goal{Watermark: windows.Beginning}
		if marks != nil && op.Closed != nil {
			earliest := slices.MinFunc(marks, func(a, b operators.Mark) int { return cmp.Compare(a.Closed, b.Closed) })
			goal = Goal{Watermark: earliest.Closed, Expired: earliest.Expired, Exact: sets.Overlap(op.Outputs, exact)}
		}
		goals = append(goals, goal)
	}
	return goals
}
