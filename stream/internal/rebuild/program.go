package rebuild

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/internal/correction"
	"github.com/streamd/streamd/stream/ledger"
)

// Positions has the position of each source, by its name.
type Positions = map[string]json.RawMessage

// Program is the outline of a pipeline that has been declared, and paired with the state in a checkpoint.
type Program struct {
	Text    string // empty for a Go job
	Digest  string // of the text
	Version string // changes with anything that may change the results
	Plan    string // as the program explains itself

	Sources    []Source
	Operators  []Operator
	Outputs    []*Output // the outputs that write to sinks
	Actions    []string  // the names of the other outputs, which are a Go job's own actions
	HasLookups bool
	// FunctionsChanged says that its Go functions over changing rows may differ from those that computed the checkpoint's state.
	FunctionsChanged bool

	// OpenSources starts the sources at the positions in a checkpoint, and limits them to the input before other positions.
	OpenSources func(ctx context.Context, from *ledger.Checkpoint, until Positions) error
	// Close frees the sources and the sinks. The rest of the outline can still be read.
	Close func()
}

// Source is a program's source.
type Source struct {
	connector.Source
	Name    string
	Outputs []string // that it feeds
	// VersionReader names an operator that needs every version of the source's rows, as an as-of join does. It is empty if
	// there is none.
	VersionReader string
}

func (s Source) subscribes() bool { return s.Properties().Subscriber != nil }

// Operator is a program's stateful operator.
type Operator struct {
	ID, Name string
	Outputs  []string // that it feeds
	Clocks   []string // the clocks from which its watermark is computed
	ByClock  bool     // it goes by the time at which each record was read
	// Closed says up to where a watermark closes its windows. It is nil if the operator follows no watermark.
	Closed func(watermark int64) int64
}

// Lookup is a program's lookup table.
type Lookup struct {
	Name string
	// Read returns the contents that the table has now. It works after [Program.Close] too.
	Read func(context.Context) ([]byte, error)
}

// Meaning is what a program knows of an output beyond its sink's properties.
type Meaning struct {
	// Digest changes with how the rows are computed.
	Digest string
	// Volatile says that the rows also depend on the clock or on chance.
	Volatile bool
	// Place names the table or topic, if the program can tell.
	Place string
	// Key has the positions of the sink's key among the columns of a row.
	Key []int
	// Envelope says that the sink takes the changes of rows, in the columns of connector.Envelope. A deletion and an addition
	// that agree in UpdateKey become one update.
	Envelope  bool
	UpdateKey []int
}

// Output is where a program writes to a sink.
type Output struct {
	connector.Output // without a pipeline or an epoch
	Sink             connector.SinkProperties
	Meaning          Meaning
	Sources          []string
	Lookups          []Lookup // that may affect its rows

	Redirected bool // the sink stands in for the declared one, as in a dry run
	Stateful   bool // its rows pass an operator
	CanRefill  bool // it is a changing result, all of which is in the state
	// KeepsResult says that the output's last operators continue from the checkpoint's state. Edited says that the output's
	// changing result has another query or destination than under the checkpoint's program.
	KeepsResult, Edited bool
}

// Table returns what the output's sink holds.
func (o *Output) Table() *correction.Table {
	if o.Meaning.Envelope {
		return &correction.Table{Columns: o.Schema, Envelope: true, Key: o.Meaning.UpdateKey}
	}
	return &correction.Table{Columns: o.Schema, Keyed: o.Sink.Upserts && len(o.Meaning.Key) > 0, Key: o.Meaning.Key}
}

// digest is the same for two outputs that can be corrected from the same files.
func (o *Output) digest() string {
	return ledger.Digest(fmt.Sprint(o.Meaning, o.Schema.String(), o.CanRefill))
}

// keyNames returns the names of the columns in the key of the output's sink, sorted.
func (o *Output) keyNames() (names []string) {
	columns := o.Schema
	if o.Meaning.Envelope {
		columns = columns[len(columns)-1].Type.Fields
	}
	for _, at := range o.Meaning.Key {
		names = append(names, strings.ToLower(columns[at].Name))
	}
	slices.Sort(names)
	return names
}

// formerly returns the output by which an earlier program wrote to the sink of this one, or nil.
func (o *Output) formerly(earlier *Program) *Output {
	if was := earlier.output(o.Name); was != nil && was.Meaning.Place == o.Meaning.Place {
		return was
	}
	return nil
}

// canTakeBack reports whether the output can take back the rows of an earlier one.
func (o *Output) canTakeBack(was *Output) bool {
	return was.Meaning.Envelope == o.Meaning.Envelope && slices.Equal(was.keyNames(), o.keyNames())
}

// isHeld reports whether the checkpoint's state has exactly the rows that the output's sink holds.
func (o *Output) isHeld() bool { return o.CanRefill && o.KeepsResult && !o.Edited }

// output returns the output with a name, or nil.
func (p *Program) output(name string) *Output {
	for _, o := range p.Outputs {
		if o.Name == name {
			return o
		}
	}
	return nil
}

// outputNames returns the names of the outputs that pass a test.
func (p *Program) outputNames(test func(*Output) bool) (names []string) {
	for _, o := range p.Outputs {
		if test(o) {
			names = append(names, o.Name)
		}
	}
	return names
}

func (p *Program) sinkNames() []string { return p.outputNames(func(*Output) bool { return true }) }

// Appending names the sinks whose readers would see a row twice if it were written again.
func (p *Program) Appending() []string {
	return p.outputNames(func(o *Output) bool { return o.Sink.KeepsReplaced || !o.Sink.Upserts })
}

// only returns the part of the program that leads to the outputs with these names.
func (p *Program) only(names []string) *Program {
	isWanted := func(name string) bool { return slices.Contains(names, name) }
	part := *p
	part.Actions = nil
	part.Outputs = slices.DeleteFunc(slices.Clone(p.Outputs), func(o *Output) bool { return !isWanted(o.Name) })
	part.Sources = slices.DeleteFunc(slices.Clone(p.Sources), func(s Source) bool { return !slices.ContainsFunc(s.Outputs, isWanted) })
	part.Operators = nil
	for _, op := range p.Operators {
		op.Outputs = sets.Common(op.Outputs, names)
		if len(op.Outputs) > 0 {
			part.Operators = append(part.Operators, op)
		}
	}
	return &part
}
