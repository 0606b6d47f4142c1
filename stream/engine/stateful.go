package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
	"github.com/streamd/streamd/windows"
)

// operator is a stateful operator, as the batch loop sees it.
type operator struct {
	identity ledger.Identity
	// These are set once the pipeline has been compared with its checkpoint.
	id       string // the key of its state and its marks
	name     string // as users see it
	replaces string // the id of the stored state that an edit replaces with this operator's, or ""

	operators.Traits
	input ancestry
	view  View

	state *rdd.RDD[operators.State] // as of the last batch that was built
}

// View shows an operator's state as a table.
type View struct {
	Columns record.Schema
	// Read gives the rows of one key group. The mark is the operator's.
	Read func(stored *state.Group, mark operators.Mark, emit rdd.Emit[*record.Batch]) error
}

// ViewOf returns the view whose rows are the values that read adds, as [record.Mapping] describes them.
func ViewOf[T any](read func(stored *state.Group, mark operators.Mark, add func(T)) error) View {
	columns, batches := batchesOf[T]()
	return View{columns, func(stored *state.Group, mark operators.Mark, emit rdd.Emit[*record.Batch]) error {
		var rows []T
		if err := read(stored, mark, func(row T) { rows = append(rows, row) }); err != nil {
			return err
		}
		return batches(rows, emit)
	}}
}

// ByName returns the identity of an operator that is described only by its name, such as an operator made of Go functions.
func ByName(name string) ledger.Identity {
	return ledger.Identity{Descriptor: ledger.Descriptor{Name: name}}
}

// Stateful returns the results of an operator whose state lasts from batch to batch. The identity finds
// that state after a restart or an edit. Its version, kind and retention are filled in here, from the operator's traits.
func Stateful[In, Out any](in *Flow[In], identity ledger.Identity, o operators.Operator[In, Out], view View) *Flow[Out] {
	p := in.pipeline
	traits, err := o.Traits()
	op := &operator{identity: identity.Of(traits), Traits: traits, input: in.ancestry, view: view}
	if op.ByClock {
		op.input = op.input.onClock()
	}
	if at := slices.IndexFunc(op.input.clocks, func(c lagged) bool { return c.eventTime == nil && !c.byClock }); at >= 0 && op.Closed != nil {
		err = fmt.Errorf("it would wait for ever, since %s has no watermark", in.clocks[at].source.name)
	} else if slices.ContainsFunc(p.operators, func(other *operator) bool { return other.identity.Same(op.identity) }) {
		err = errors.New("another operator has the same name, so their state cannot be told apart")
	}
	p.operators = append(p.operators, op)
	if err != nil {
		p.Fail(fmt.Errorf("%s: %w", cmp.Or(identity.GivenName(), string(op.Kind)), err))
	}

	var results *Flow[Out]
	holder, holdsResult := o.(operators.ResultHolder[Out])
	through := ancestry{operators: append(slices.Clone(in.operators), op), holders: append(slices.Clone(op.input.holders), op), forgets: !holdsResult}
	results = newFlow(p, through, func(b *Batch) *rdd.RDD[Out] {
		if b.held {
			return rejectable(b, op, results.columns, heldResult(holder, op.state))
		}
		if b.refilling {
			b.refilling = false
			changes := results.at(b)
			b.refilling = true
			return rdd.Union(rejectable(b, op, results.columns, heldResult(holder, b.before[op])), changes)
		}
		input := in.at(b)
		b.before[op], op.state = op.state, o.Step(op.state, input, b.plan.Marks[op.id])
		b.states[op] = op.state
		b.ends.addState(op, op.state.Node())
		given := o.Results(op.witnessed(b.notebook(), op.state), b.plan.Marks[op.id].After)
		return measure(b, rejectable(b, op, results.columns, given), op.name, RoleStateful)
	})
	for _, c := range op.input.clocks {
		c.lag += op.Lag
		results.clocks = append(results.clocks, c)
	}
	return results
}

// advance returns the marks of a batch that has this watermark and this time.
func (op *operator) advance(before operators.Mark, watermark int64, p *ledger.Plan) operators.Marks {
	after := before
	after.Withheld, after.Ended = op.Withholds, p.Drain
	after.Clock, after.Batches = max(before.Clock, p.Time), before.Batches+1
	if op.Closed != nil {
		after.Closed = max(before.Closed, op.Closed(watermark))
		after.Expired = max(before.Expired, windows.Add(after.Closed, -op.Lateness))
	}
	return operators.Marks{Before: before, After: after}
}

// witnessed sends the driver a note about each partition of the state. The note has a checksum of the changes, by which a
// replay is compared with the first run.
func (op *operator) witnessed(book notebook, r *rdd.RDD[operators.State]) *rdd.RDD[operators.State] {
	return rdd.New(r.Context(), "checksum", r.Partitions(), func(t *rdd.Task, p int, emit rdd.Emit[operators.State]) error {
		return r.Partition(t, p).Each(func(s operators.State) error {
			changed, checksum := s.Changed()
			book.write(t, p, note{Held: changed + s.ResultBytes, Checksum: checksum, State: &stateNote{op.name, s.Alarm, s.Due, s.Size()}})
			return emit.One(s)
		})
	}, r.OneToOne())
}

// Initial returns the initial state of the Process operator with this name. The flow has the RDD's chunks in the operator's
// first batch, and is empty afterwards.
func Initial[C any](p *Pipeline, name string, chunks func(*rdd.Context) *rdd.RDD[C]) *Flow[C] {
	return &Flow[C]{pipeline: p, build: func(b *Batch) *rdd.RDD[C] {
		at := slices.IndexFunc(p.operators, func(op *operator) bool { return op.Kind == operators.KindProcess && op.identity.Name == name })
		if chunks == nil || b.shown || b.plan.Marks[p.operators[at].id].Before.Batches > 0 {
			return rdd.New[C](b.rc, "no initial state", 0, nil)
		}
		return chunks(b.rc)
	}}
}
