package exec

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/cache"
	"github.com/streamd/streamd/sql/internal/estimate"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/optimize"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
)

// These are the most bytes of a join's side that are broadcast to every task, in one process and in a cluster, if memory allows.
const maxLocalBroadcast, maxClusterBroadcast = 64 << 20, 16 << 20

// Query is one run of a batch query. The driver and each worker make the same calls, each on a Query of its own.
type Query struct {
	// BroadcastBytes is the largest side of a join that is broadcast to every task.
	BroadcastBytes int

	rc         *rdd.Context
	partitions int // of a shuffle, at least
	allowance  int // of each task
	env        expr.Env
	sizes      *estimate.Estimator
	sources    []connector.Source
	sharedRows map[*plan.Identity]*Rows
	describe   bool // it is only being explained, so no task may run
}

// NewQuery fixes the time and the random seed of a query. It must be closed.
func NewQuery(ctx context.Context, rc *rdd.Context) (*Query, error) {
	type setting struct {
		Env                  expr.Env
		Allowance, Broadcast int
	}
	s, err := rdd.Outside(rc, func() (setting, error) {
		allowance, broadcast := rc.Driver().Allowance(), maxClusterBroadcast
		if rc.Driver().Local() {
			broadcast = maxLocalBroadcast
		}
		return setting{expr.Env{Now: time.Now().UnixMicro(), Seed: rand.Uint64()}, allowance, min(broadcast, allowance/2)}, nil
	})
	sizes := estimate.New(func(t *plan.Table) connector.Size {
		size, _ := rdd.Outside(rc, func() (connector.Size, error) { return SizeOf(ctx, t), nil }) // the next action reports a failure
		return size
	})
	return &Query{BroadcastBytes: s.Broadcast, rc: rc, partitions: rc.Partitions(), allowance: s.Allowance, env: s.Env, sizes: sizes}, err
}

// Close releases the query's sources.
func (q *Query) Close() {
	for _, s := range q.sources {
		_ = s.Close() // they were only read
	}
}

// Explain draws the RDDs of a plan without computing any.
func (q *Query) Explain(ctx context.Context, n plan.Node) (string, error) {
	q.describe = true
	r, err := q.Build(ctx, n)
	if err != nil {
		return "", err
	}
	return r.Lineage(), nil
}

func (q *Query) transform(in *Rows, name string, run task) *Rows {
	q.env.Seed++
	return transform(in, name, q.env, run)
}

// Build optimises a plan and returns its rows. It already runs some tasks: it computes a join's sides as
// far as it must to learn whether they are small, and samples the input of a sort.
func (q *Query) Build(ctx context.Context, n plan.Node) (*Rows, error) {
	return q.buildOptimized(ctx, optimize.Batch(n, q.sizes))
}

func (q *Query) buildOptimized(ctx context.Context, n plan.Node) (*Rows, error) {
	rows, err := q.build(ctx, n, false)
	if err == nil {
		watchDefined(rows, n)
	}
	return rows, err
}

// Each runs a plan and calls f with its rows, in order.
func (q *Query) Each(ctx context.Context, n plan.Node, f func(*record.Batch) error) error {
	r, err := q.Build(ctx, n)
	if err != nil {
		return err
	}
	decode := decoder(n.Columns(), f)
	for frame, err := range engine.Fetch(ctx, r, math.MaxInt) {
		if err == nil {
			err = decode(frame)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isFew reports whether the rows of n are likely to be too few to share among tasks.
func (q *Query) isFew(n plan.Node, rows *Rows) bool {
	return rows.Partitions() <= 1 && q.sizes.Bytes(n) < fewBytes
}

// build returns the rows of n. filtered says that they go straight to a filter, which accepts dictionary-encoded vectors.
func (q *Query) build(ctx context.Context, n plan.Node, filtered bool) (*Rows, error) {
	switch n := n.(type) {
	case *plan.Shared:
		return q.shared(ctx, n)
	case *plan.Join:
		return q.join(ctx, n)
	}
	var inputs []*Rows
	_, isFilter := n.(*plan.Filter)
	for _, input := range plan.Inputs(n) {
		r, err := q.build(ctx, input, isFilter)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, r)
	}
	name := plan.Describe(n)
	switch n := n.(type) {
	case *plan.Scan:
		if n.Changes != nil {
			return q.currentRows(ctx, n)
		}
		return q.scan(ctx, n, filtered)
	case *plan.Cached:
		blocks, err := n.Load(ctx)
		if err != nil {
			return nil, err
		}
		return cache.Read(blocks, name, n.All, n.Out, n.Wanted, filtered), nil
	case *plan.Values:
		return q.transform(rdd.FromSlice[*record.Batch](q.rc, nil, 1), name, valuesTask(n)), nil
	case *plan.Range:
		return q.count(n), nil
	case *plan.Union:
		return rdd.Union(inputs[0], inputs[1:]...), nil
	case *plan.Aggregate:
		if n.Window == nil {
			return q.group(n, inputs[0]), nil
		}
		return q.coalesce(newAggregation(n, false).Batch(inputs[0], q.keyedPartitions(n))), nil
	case *plan.Distinct:
		return q.coalesce(distinctWithin(n, inputs[0], q.keyedPartitions(n.Input))), nil
	case *plan.Match:
		return q.coalesce(newMatchLayout(n).operator().Batch(inputs[0], q.keyedPartitions(n.Input))), nil
	case *plan.Over:
		return q.overAll(ctx, n, inputs[0])
	case *plan.Sort:
		return q.sort(ctx, n, inputs[0])
	}
	return q.apply(n, inputs[0]), nil
}

// keyedPartitions returns how many partitions a batch query needs to run an operator of package operators on the rows of n.
func (q *Query) keyedPartitions(n plan.Node) int { return q.partitionsFor(2 * q.sizes.Bytes(n)) }

// apply returns the rows of a node that has one input. It computes nothing and needs no estimate, so a stream can use it on each batch.
func (q *Query) apply(n plan.Node, in *Rows) *Rows {
	name := plan.Describe(n)
	together := func(in *Rows) *Rows { return exchange(in, n.Columns(), nil, 1) }
	switch n := n.(type) {
	case *plan.Aggregate:
		return newAggregation(n, false).Batch(in, q.partitions)
	case *plan.Over:
		return q.over(n, in, q.partitions)
	case *plan.Sort:
		if n.Top > maxTopRows {
			return q.transform(together(in), name, sortTask(n.Order, n.Columns()))
		}
		if in.Partitions() > 1 {
			in = q.transform(in, name, topTask(n))
		}
		return q.transform(together(in), name, topTask(n))
	case *plan.Limit:
		if in.Partitions() > 1 {
			in = q.transform(in, name, limitTask(n.Columns(), 0, n.Offset+n.Count))
		}
		return q.transform(together(in), name, limitTask(n.Columns(), n.Offset, n.Count))
	}
	return q.transform(in, name, rowwise(n).task)
}
