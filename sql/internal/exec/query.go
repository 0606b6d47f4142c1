package exec

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/cache"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
)

// DefaultBroadcastBytes is how large a side of a join may be for every task to get all of it.
const DefaultBroadcastBytes = 16 << 20

// Query is one run of a batch query. Every process makes the same calls on its own.
type Query struct {
	// BroadcastBytes is DefaultBroadcastBytes at first.
	BroadcastBytes int

	rc         *rdd.Context
	partitions int // of a shuffle
	env        expr.Env
	sources    []connector.Source
	sharedRows map[*plan.Identity]*Rows
	describe   bool // nothing may be computed
}

// NewQuery fixes the time and the random seed of a query. It must be closed.
func NewQuery(rc *rdd.Context) (*Query, error) {
	env, err := rdd.Outside(rc, func() (expr.Env, error) { return expr.Env{Now: time.Now().UnixMicro(), Seed: rand.Uint64()}, nil })
	return &Query{BroadcastBytes: DefaultBroadcastBytes, rc: rc, partitions: rc.Partitions(), env: env}, err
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

// Build returns the rows of an optimised plan. It computes the sides of joins as
// far as it must to learn whether they are small.
func (q *Query) Build(ctx context.Context, n plan.Node) (*Rows, error) {
	rows, err := q.build(ctx, n, false)
	if err == nil {
		watchDefined(rows, n)
	}
	return rows, err
}

// build may give coded vectors if the rows go straight to a filter.
func (q *Query) build(ctx context.Context, n plan.Node, filtered bool) (*Rows, error) {
	if s, ok := n.(*plan.Shared); ok {
		return q.shared(ctx, s)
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
		return cache.Read(blocks, name, n.All, n.Out, n.Condition, filtered), nil
	case *plan.Values:
		return q.transform(rdd.FromSlice[*record.Batch](q.rc, nil, 1), name, valuesTask(n)), nil
	case *plan.Range:
		return q.count(n), nil
	case *plan.Union:
		return rdd.Union(inputs[0], inputs[1:]...), nil
	case *plan.Join:
		return q.join(ctx, n, inputs[0], inputs[1])
	}
	return q.apply(n, inputs[0]), nil
}

// apply returns the rows of a node that has one input.
func (q *Query) apply(n plan.Node, in *Rows) *Rows {
	name := plan.Describe(n)
	switch n := n.(type) {
	case *plan.Aggregate:
		if !n.IsGlobal() {
			return q.group(n, in)
		}
		return q.transform(newAggregation(n).Batch(in, 1), name, orEmptyGroup(n))
	case *plan.Distinct:
		return q.distinctWithin(n, in)
	case *plan.Over:
		if n.Top > 0 {
			in = q.transform(in, name, contenders(n).task)
		}
		return q.transform(q.exchange(in, n.Input, expr.Of(n.Partition)), name, overTask(n))
	case *plan.Match:
		return newMatchLayout(n).operator().Batch(in, q.partitions)
	case *plan.Sort:
		if n.Top < plan.Unlimited && in.Partitions() > 1 {
			in = q.transform(in, name, sortTask(n))
		}
		return q.transform(q.exchange(in, n.Input, nil), name, sortTask(n))
	case *plan.Limit:
		if in.Partitions() > 1 {
			in = q.transform(in, name, limitTask(n.Columns(), 0, n.Offset+n.Count))
		}
		return q.transform(q.exchange(in, n.Input, nil), name, limitTask(n.Columns(), n.Offset, n.Count))
	}
	return q.transform(in, name, rowwise(n).task)
}

func (q *Query) scan(ctx context.Context, n *plan.Scan, coded bool) (*Rows, error) {
	if n.Table.Rows != nil {
		return scanned(n, n.Table.Rows.In(q.rc)), nil
	}
	source, err := n.Table.Source(false)
	if err != nil {
		return nil, err
	}
	if coder, ok := source.(connector.Coder); ok && coded {
		coder.AllowCodes()
	}
	q.sources = append(q.sources, source)
	return engine.Scan(ctx, q.rc, n.Table.Name, source, expr.Schema(n.Out))
}

// scanned returns the columns that a scan wants of batches that have all its table's.
func scanned(n *plan.Scan, all *Rows) *Rows {
	at := n.Table.Columns.Positions(expr.Schema(n.Out))
	return rdd.Map(all, func(b *record.Batch) *record.Batch {
		return &record.Batch{Len: b.Len, Columns: record.Gather(nil, b.Columns, at), Origin: b.Origin, Weights: b.Weights}
	})
}

func valuesTask(n *plan.Values) task {
	return func(_ *rdd.Task, env expr.Env, _ partition, next push) error {
		b := record.NewBatch(expr.Schema(n.Out))
		for rows := range slices.Chunk(n.Rows, record.BatchRows) {
			env.Seed += 1 << 32
			_, values, err := newComputer(slices.Concat(rows...), nil, env).compute(&record.Batch{Len: 1})
			if err != nil {
				return err
			}
			b.Reset()
			for i, v := range values {
				b.Columns[i%len(b.Columns)].AppendRange(v, 0, 1)
			}
			b.Len = len(rows)
			if err := next(b); err != nil {
				return err
			}
		}
		return nil
	}
}

func (q *Query) count(n *plan.Range) *Rows {
	var total uint64 // unsigned, since the ends may be further apart than an int64 holds
	if n.Step > 0 && n.End > n.Start {
		total = (uint64(n.End-n.Start)-1)/uint64(n.Step) + 1
	} else if n.Step < 0 && n.End < n.Start {
		total = (uint64(n.Start-n.End)-1)/uint64(-n.Step) + 1
	}
	const leastShare = 64 * record.BatchRows
	share := max(total/uint64(q.rc.Partitions())+1, leastShare)
	return rdd.New(q.rc, plan.Describe(n), int(total/share+1), func(t *rdd.Task, p int, emit rdd.Emit[*record.Batch]) error {
		b, next, first := record.NewBatch(expr.Schema(n.Out)), pushTo(emit), uint64(p)*share
		x, v := n.Start+int64(first)*n.Step, b.Columns[0]
		for left := min(share, total-first); left > 0 && t.Context().Err() == nil; left -= uint64(b.Len) {
			b.Len, v.Ints = int(min(left, record.BatchRows)), v.Ints[:0]
			for range b.Len {
				v.Ints, x = append(v.Ints, x), x+n.Step
			}
			if err := next(b); err != nil {
				return err
			}
		}
		return t.Context().Err()
	})
}

// join gives every task the whole of one side if that is small, and otherwise shuffles both by key.
func (q *Query) join(ctx context.Context, n *plan.Join, left, right *Rows) (*Rows, error) {
	if n.Kind == syntax.Right {
		n, left, right = flipped(n), right, left
	}
	name := plan.Describe(n)
	switch {
	case n.Kind == syntax.Full:
	case q.describe:
		name += fmt.Sprintf(" (a side of at most %d MiB is broadcast instead)", q.BroadcastBytes>>20)
	default:
		if joined, err := q.broadcastJoin(ctx, n, left, right); joined != nil || err != nil {
			return joined, err
		}
		if n.Kind == syntax.Inner {
			if joined, err := q.broadcastJoin(ctx, flipped(n), right, left); joined != nil || err != nil {
				return joined, err
			}
		}
	}
	j := newHashJoin(n)
	left, right = q.exchange(left, n.Left, j.leftKeys), q.exchange(right, n.Right, j.rightKeys)
	q.env.Seed++
	env := q.env
	return rdd.Zip(left, right, name, func(t *rdd.Task, left, right partition, emit rdd.Emit[*record.Batch]) error {
		table, err := j.build(right)
		if err != nil {
			return err
		}
		env := env
		env.Partition = t.Partition()
		return j.run(table, env, left, pushTo(emit))
	}), nil
}

// broadcastJoin returns nil if the right side is too large.
func (q *Query) broadcastJoin(ctx context.Context, n *plan.Join, left, right *Rows) (*Rows, error) {
	encoded, err := engine.Collect(ctx, right, q.BroadcastBytes)
	if err != nil || len(encoded) > q.BroadcastBytes {
		return nil, err
	}
	j := newHashJoin(n)
	build := sync.OnceValues(func() (*joinTable, error) { return j.build(decoding(n.Right.Columns(), encoded)) })
	return q.transform(left, "Broadcast "+plan.Describe(n), func(_ *rdd.Task, env expr.Env, in partition, next push) error {
		table, err := build()
		if err != nil {
			return err
		}
		return j.run(table, env, in, next)
	}), nil
}
