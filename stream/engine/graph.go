package engine

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/internal/format1"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
)

// Batch is one step of a pipeline. Its methods give the same results in every process and in every replay.
type Batch struct {
	identity
	plan      *ledger.Plan
	tasks     map[string]int // run.Tasks
	published bool           // the sinks already have it
	store     storage.Store
	rc        *rdd.Context

	entry int // where its step is in the driver's journal

	outputs       []*output
	routes        map[string]*routeTable // by source
	ends          *routeEnds
	retried       atomic.Pointer[ledger.RetryInput] // the input of a retry, once a task has read it
	built         atomic.Bool                       // writes is complete
	rejectedFiles sync.Map                          // the names of the files in rejected/ that this process's tasks have stored
	rejectedBytes atomic.Int64                      // the size of those files

	// These fields are used while the batch is built. See type run for tapped, shown and held.
	ctx       context.Context
	tapped    bool
	shown     bool
	held      bool
	flows     map[flowKey]any // each a *rdd.RDD[C]
	refilling bool            // the flow that is being built must give its whole result
	before    map[*operator]*rdd.RDD[operators.State]
	captures  map[captureKey]*rdd.RDD[[]byte]
	noted     int
	err       error

	observing sync.Mutex
	notes     map[scheduler.Part][]byte // from all its actions, on the driver
	runs      []scheduler.Run
	shuffled  int64
	transient []func()   // each frees a cached RDD that only this batch's tasks need
	readers   []*reader  // in the order in which they were built
	measured  []measured // in the order in which they were built
	states    map[*operator]*rdd.RDD[operators.State]
	taps      []tap                  // in the order in which they were built, if the batch is tapped
	reads     []*rdd.Action[written] // each reads all the input of a Transform, whose function may not
	writes    []*rdd.Action[written] // for each output
}

// Number counts the pipeline's batches from 1.
func (b *Batch) Number() int64 { return b.plan.Batch }

// Time is the driver's clock when it planned the batch.
func (b *Batch) Time() time.Time { return time.UnixMicro(b.plan.Time).UTC() }

// Partitions is the number of partitions of the batch's shuffles and state.
func (b *Batch) Partitions() int { return b.plan.Partitions }

// identity is one driver's run of one pipeline.
type identity struct {
	Pipeline string
	Epoch    int64
}

// A step is one change to the graph. The driver applies and publishes each step, and the workers apply the same steps. Exactly
// one field is set, or none once the pipeline has ended.
type step struct {
	Start *start       // start from a checkpoint
	Run   *run         // build a batch
	Save  *int64       // prepare a checkpoint of this batch
	Saved *checkpoints // the checkpoint is durable, so cut the lineage
}

type start struct {
	identity
	checkpoints
	Partitions int
	Operators  []label // in the order of their declaration
	// Layouts has the stored layout of each operator whose state must be converted first.
	Layouts map[string][]string
}

type run struct {
	Plan      *ledger.Plan
	Tasks     map[string]int // the number of tasks of each source, since a worker's Plan lacks them
	Published bool           // the sinks already have the batch
	Tapped    bool           // the rows of its RDDs can be queried, in a replay
	Shown     bool           // it is built only to be drawn
	Held      bool           // it gives the results that the state holds, and changes nothing
}

// checkpoints is the state of every operator after a batch.
type checkpoints struct {
	Batch int64
	State map[string]state.Snapshot
}

var steps = codec.Must[step]()

// graph is the RDDs of the batches since the last checkpoint, in any process.
type graph struct {
	*Pipeline
	start   start // moves up with each checkpoint
	batches []*Batch
	routes  map[string]*routeTable     // by source
	loads   []*rdd.Action[bool]        // for each operator, restores its state
	saves   []*rdd.Action[state.Saved] // for each operator, writes its next snapshot
}

func (g *graph) take(ctx context.Context, s step) {
	switch {
	case s.Start != nil:
		g.restore(*s.Start)
	case s.Run != nil:
		g.build(ctx, *s.Run)
	// A late worker starts from a checkpoint, and then sees the steps that made it.
	case s.Save != nil && *s.Save > g.start.Batch:
		g.prepareSave(*s.Save)
	case s.Saved != nil && s.Saved.Batch > g.start.Batch:
		g.truncate(*s.Saved)
	}
}

// follow applies the driver's steps on a worker, while the worker's tasks run.
func (g *graph) follow(ctx context.Context) error {
	for {
		entry, err := g.rc.Worker().Next(false)
		if err != nil {
			return err
		}
		s, err := steps.Decode(entry)
		if err != nil || s == (step{}) {
			return err
		}
		if s.Start != nil {
			if _, err := storage.Get(ctx, g.options.Checkpoint, ledger.EpochName(s.Start.Epoch)); err != nil {
				return fmt.Errorf("the checkpoint folder must be on a file system that all workers share: %w", err)
			}
		}
		g.take(ctx, s)
	}
}

func (g *graph) restorer(op *operator) rdd.Compute[operators.State] {
	snapshot, partitions := g.start.State[op.id], g.start.Partitions
	return func(t *rdd.Task, p int, emit rdd.Emit[operators.State]) error {
		v, err := format1.Readable(snapshot).Restore(t.Context(), g.options.Checkpoint, g.home, state.RangeOf(p, partitions))
		if err != nil {
			return err
		}
		return emit.One(operators.State{Version: v})
	}
}

func (g *graph) restore(s start) {
	g.start, g.batches, g.loads, g.saves = s, nil, nil, nil
	g.takeLabels(s.Operators)
	g.routes = g.routeTables()
	rc := g.rc.Scope(fmt.Sprintf("checkpoint %d in %d", s.Batch, s.Partitions))
	if len(s.Layouts) > 0 {
		rc = rc.Scope("before conversion")
	}
	for _, op := range g.operators {
		op.state = rdd.New(rc, "state", s.Partitions, g.restorer(op)).Pin()
		g.loads = append(g.loads, rdd.NewAction(op.state, "load", func(_ *rdd.Task, in rdd.Partition[operators.State]) (bool, error) {
			_, err := in.Rows()
			return true, err
		}))
		from, before, prefix := s.Layouts[op.id], s.State[op.id], ledger.StateName(s.Batch, s.Epoch, op.id)+"-converted"
		g.saves = append(g.saves, rdd.NewAction(op.state, "convert", func(t *rdd.Task, _ rdd.Partition[operators.State]) (state.Saved, error) {
			name, groups := fmt.Sprintf("%s-%d", prefix, t.Partition()), state.RangeOf(t.Partition(), s.Partitions)
			return state.Rewrite(t.Context(), g.options.Checkpoint, format1.Readable(before), name, groups,
				func(w *state.Writer, e state.Entry) error {
					if slices.Equal(from, op.Layout) {
						w.Put(e.Bucket, e.Key, e.Value)
						return nil
					}
					return op.Convert(from, w, e)
				})
		}))
	}
}

func (g *graph) build(ctx context.Context, r run) {
	if len(g.batches) > 0 {
		g.batches[len(g.batches)-1].release()
	}
	b := &Batch{
		identity: g.start.identity, plan: r.Plan, tasks: r.Tasks, published: r.Published, store: g.options.Checkpoint,
		rc: g.rc.Scope(fmt.Sprintf("batch %d", r.Plan.Batch)), ctx: ctx, shown: r.Shown, held: r.Held, tapped: r.Tapped, outputs: g.outputs,
		routes: g.routes, ends: newRouteEnds(), flows: map[flowKey]any{}, captures: map[captureKey]*rdd.RDD[[]byte]{},
		before: map[*operator]*rdd.RDD[operators.State]{}, states: map[*operator]*rdd.RDD[operators.State]{}, notes: map[scheduler.Part][]byte{},
	}
	b.rc.Observe(b.observe)
	for _, o := range g.outputs {
		write := o.action(b)
		b.ends.addWrite(o, write.Node())
		b.writes, b.measured = append(b.writes, write), append(b.measured, measured{write.Node(), "write " + o.name, RoleWrite})
	}
	b.ctx, b.flows, b.captures, b.before = nil, nil, nil, nil
	b.built.Store(true)
	b.ends.finish()
	g.batches, g.loads = append(g.batches, b), nil
}

// release frees the input of a batch that is done. Recovery reads it again.
func (b *Batch) release() {
	for _, free := range b.transient {
		free()
	}
	b.transient = nil
	b.retried.Store(nil)
}

// through returns the batches from the last checkpoint up to this one.
func (g *graph) through(batch int64) []*Batch { return g.batches[:batch-g.start.Batch] }

func (g *graph) prepareSave(batch int64) {
	rc := g.rc.Scope(fmt.Sprintf("save %d", batch))
	g.saves = nil
	for _, op := range g.operators {
		var states []*rdd.RDD[operators.State]
		var parents []rdd.Parent
		for _, b := range g.through(batch) {
			states, parents = append(states, b.states[op]), append(parents, b.states[op].OneToOne())
		}
		slices.Reverse(parents) // so that the task runs beside the newest
		versions := rdd.New(rc, "versions", g.start.Partitions, func(t *rdd.Task, p int, emit rdd.Emit[*state.Version]) error {
			for _, r := range states {
				if err := r.Partition(t, p).Each(func(s operators.State) error { return emit.One(s.Version) }); err != nil {
					return err
				}
			}
			return nil
		}, parents...)
		before, prefix := g.start.State[op.id], ledger.StateName(batch, g.start.Epoch, op.id)
		g.saves = append(g.saves, rdd.NewAction(versions, "save", func(t *rdd.Task, in rdd.Partition[*state.Version]) (state.Saved, error) {
			versions, err := in.Rows()
			if err != nil {
				return state.Saved{}, err
			}
			return before.Save(t.Context(), g.options.Checkpoint, fmt.Sprintf("%s-%d", prefix, t.Partition()), versions)
		}))
	}
}

func (g *graph) truncate(c checkpoints) {
	covered := g.through(c.Batch)
	g.start.checkpoints, g.saves = c, nil
	covered[len(covered)-1].release()
	for op, r := range covered[len(covered)-1].states {
		r.Truncate(g.restorer(op))
	}
	g.batches = slices.Clone(g.batches[len(covered):])
}
