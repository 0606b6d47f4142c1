package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/internal/rebuild"
	"github.com/streamd/streamd/stream/ledger"
)

// Pipeline is a program's sources, operators and sinks. Every process declares
// the same one, from one goroutine. A mistake in it is reported before it runs.
type Pipeline struct {
	rc      *rdd.Context
	options *Options
	program declared

	sources   []*namedSource
	readers   []*reader
	lookups   []*lookup
	operators []*operator
	outputs   []*output
	home      *state.Home
	settings  string // a digest of the values given to DependOn
	explained string
	cautions  []string
	warnings  ledger.Effects
	nameOf    func(expression string) string // may be nil
	err       error

	retractsThroughGo bool
	functionVersion   string

	// pair sets these, when it compares the pipeline with a checkpoint.
	stored  map[string]ledger.Operator // the checkpoint's operators, by id
	outline *rebuild.Program

	memos    map[string]string  // what Remember leaves for the next program
	recalled *map[string]string // the previous program's memos, once Recall has read them
}

type namedSource struct {
	name string
	connector.Source
	// If several stages need the source's records, they are decoded once, to these columns.
	shared  bool
	columns record.Schema
}

// Context returns the context for [rdd.Outside], through which the declaration
// of a pipeline takes anything that may differ between processes.
func (p *Pipeline) Context() *rdd.Context { return p.rc }

// Var returns a setting from --set or else the driver's environment, if either has it.
func (p *Pipeline) Var(name string) (value string, set bool) {
	value, set, err := rdd.Setting(p.rc, name, p.options.Vars)
	p.Fail(err)
	return value, set
}

// Need is Var for a setting without which the pipeline does not start.
func (p *Pipeline) Need(name string) string {
	value, set := p.Var(name)
	if !set {
		p.Fail(fmt.Errorf("%s is not set; pass --set %[1]s=VALUE or set it in the environment", name))
	}
	return value
}

// DependOn says that results depend on a value from outside the program, so that a change to the value counts as an edit. The
// checkpoint stores only a short digest of it. A value that is easy to guess can be recovered from that digest, so leave
// passwords out.
func (p *Pipeline) DependOn(value string) { p.settings = ledger.Digest(p.settings + " " + value)[:8] }

// Fail records a mistake in the declaration, unless err is nil. The pipeline then does not start.
func (p *Pipeline) Fail(err error) { p.err = errors.Join(p.err, err) }

func (p *Pipeline) check() error {
	if p.err == nil && len(p.outputs) == 0 {
		return errors.New("the pipeline writes to no sink")
	}
	return p.err
}

// keepOutputs keeps the wanted outputs, or all of them if wanted is nil. It drops the sources and operators that lead to no
// output, and marks the sources that several stages read.
func (p *Pipeline) keepOutputs(wanted func(name string) bool) {
	p.outputs = slices.DeleteFunc(p.outputs, func(o *output) bool { return wanted != nil && !wanted(o.name) })
	var used ancestry
	for _, o := range p.outputs {
		used = used.with(o.ancestry)
	}
	p.operators = slices.DeleteFunc(p.operators, func(op *operator) bool { return !slices.Contains(used.operators, op) })
	direct := used.direct
	for _, op := range p.operators {
		direct = slices.Concat(direct, op.input.direct)
	}
	p.readers = slices.DeleteFunc(p.readers, func(r *reader) bool { return !slices.Contains(direct, r) })
	reads := map[*namedSource]int{}
	for _, r := range direct {
		reads[r.source]++
		r.source.shared = reads[r.source] > 1
		r.source.include(r.columns)
	}
	for _, r := range p.readers {
		r.source.agreeOn(r.columns)
	}
	p.sources = slices.DeleteFunc(p.sources, func(s *namedSource) bool { return reads[s] == 0 })
}

// include adds one reader's columns to those of the source.
func (s *namedSource) include(columns record.Schema) {
	for _, column := range columns {
		if at := s.columns.Index(column.Name); at < 0 {
			s.columns = append(s.columns, column)
		} else if known := &s.columns[at].Type; known.Equal(column.Type) {
			*known = known.ReadingAlso(column.Type)
		}
	}
}

// agreeOn widens a reader's struct columns to the fields that any reader of the source uses, since the readers share the
// decoded records.
func (s *namedSource) agreeOn(columns record.Schema) {
	for i, column := range columns {
		if known := s.columns[s.columns.Index(column.Name)].Type; column.Type.Kind == record.Struct && known.Equal(column.Type) {
			columns[i].Type = known
		}
	}
}

// HasSource reports whether a source of that name has been declared.
func (p *Pipeline) HasSource(name string) bool { return slices.Contains(p.sourceNames(), name) }

// addSource shares a source among all readers of one name.
func (p *Pipeline) addSource(name string, source connector.Source) *namedSource {
	if !p.HasSource(name) {
		p.sources = append(p.sources, &namedSource{name: name, Source: source})
	}
	return p.sources[slices.Index(p.sourceNames(), name)]
}

func (p *Pipeline) close() {
	// Errors are ignored, since every batch is either committed or will be written again.
	for _, s := range p.sources {
		_ = s.Close()
	}
	for _, o := range p.sinks() {
		_ = o.sink.Close()
	}
}

func (p *Pipeline) sourceNames() (names []string) {
	for _, s := range p.sources {
		names = append(names, s.name)
	}
	return names
}
