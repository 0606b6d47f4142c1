package exec

import (
	"context"
	"sync"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/engine"
)

// side is an input of a batch query's join, or a shared plan.
type side struct {
	plan.Node
	rows *Rows         // nil until it is built
	held *record.Batch // all the rows, once every process has them
}

func (q *Query) buildSide(ctx context.Context, s *side) (err error) {
	if s.rows == nil {
		s.rows, err = q.buildOptimized(ctx, s.Node)
	}
	return err
}

// collect builds a side, and gives every process its rows if they turn out to be few enough.
func (q *Query) collect(ctx context.Context, s *side) error {
	const overestimate = 8 // how far above the limit an estimate may be for an attempt to be worth its cost
	err := q.buildSide(ctx, s)
	if err != nil || q.describe || q.sizes.Bytes(s.Node) > overestimate*float64(q.BroadcastBytes) {
		return err
	}
	var frames [][]byte
	size := 0
	for frame, err := range engine.Fetch(ctx, s.rows, q.BroadcastBytes) {
		frames, size = append(frames, frame), size+len(frame)
		if err != nil || size > q.BroadcastBytes {
			return err
		}
	}
	s.held, err = gather(decoding(s.Columns(), frames...), s.Columns())
	s.rows = q.fromFrames(s.Columns(), frames)
	return err
}

// fromFrames returns rows that every process has.
func (q *Query) fromFrames(columns []*expr.Column, frames [][]byte) *Rows {
	const leastFrames = 4
	partitions := min(q.partitions, len(frames)/leastFrames+1)
	return rdd.New(q.rc, "collected", partitions, func(_ *rdd.Task, p int, emit rdd.Emit[*record.Batch]) error {
		return decoding(columns, frames[p*len(frames)/partitions:(p+1)*len(frames)/partitions]...)(emit)
	})
}

// join broadcasts one side if it is small, and otherwise shuffles both sides by key. It first computes the
// side that is likely to be smaller, and uses that side's keys to filter the other.
func (q *Query) join(ctx context.Context, n *plan.Join) (*Rows, error) {
	rightBytes := q.sizes.Bytes(n.Right)
	leftFirst := rightBytes > max(q.sizes.Bytes(n.Left), fewBytes)
	if n.Kind == syntax.Right || n.Kind == syntax.Inner && leftFirst {
		return q.join(ctx, flipped(n))
	}
	left, right, pairs := &side{Node: n.Left}, &side{Node: n.Right}, plan.JoinKeys(n).Pairs
	if n.Kind == syntax.Full {
		return q.shuffledJoin(ctx, n, left, right)
	}
	if leftFirst && len(pairs) > 0 {
		if err := q.collect(ctx, left); err != nil {
			return nil, err
		} else if left.held != nil {
			right.Node = q.restrict(right.Node, left, pairs)
		}
	}
	if err := q.collect(ctx, right); err != nil {
		return nil, err
	} else if right.held != nil {
		return q.broadcastJoin(ctx, n, left, right)
	}
	if n.Kind == syntax.Inner { // the estimate may have been wrong about which is smaller
		if err := q.collect(ctx, left); err != nil {
			return nil, err
		} else if left.held != nil {
			return q.broadcastJoin(ctx, flipped(n), right, left)
		}
	}
	return q.shuffledJoin(ctx, n, left, right)
}

// broadcastJoin joins each partition of the left side to the right side, which collect has given to every process.
func (q *Query) broadcastJoin(ctx context.Context, n *plan.Join, left, right *side) (*Rows, error) {
	if left.rows == nil && (n.Kind == syntax.Inner || n.Kind == syntax.Semi) {
		left.Node = q.restrict(left.Node, right, plan.JoinKeys(n).Pairs)
	}
	if err := q.buildSide(ctx, left); err != nil {
		return nil, err
	}
	j, held := newHashJoin(n), right.held
	build := sync.OnceValues(func() (*joinTable, error) { return j.index(held) })
	return q.transform(left.rows, "Broadcast "+plan.Describe(n), func(_ *rdd.Task, env expr.Env, in partition, next push) error {
		table, err := build()
		if err != nil {
			return err
		}
		return j.prober(table, env, next).run(in)
	}), nil
}

func (q *Query) shuffledJoin(ctx context.Context, n *plan.Join, left, right *side) (*Rows, error) {
	for _, s := range []*side{left, right} {
		if err := q.buildSide(ctx, s); err != nil {
			return nil, err
		}
	}
	name := plan.Describe(n)
	if q.describe && n.Kind != syntax.Full {
		name += " (a side that turns out to be small is broadcast instead)"
	}
	j, partitions := newHashJoin(n), q.partitionsFor(q.sizes.Bytes(right.Node)+tableBytesPerRow*q.sizes.Rows(right.Node))
	q.env.Seed++
	env := q.env
	lefts, rights := exchange(left.rows, left.Columns(), j.leftKeys, partitions), exchange(right.rows, right.Columns(), j.rightKeys, partitions)
	return q.coalesce(rdd.Zip(lefts, rights, name, func(t *rdd.Task, left, right partition, emit rdd.Emit[*record.Batch]) error {
		s := spillingJoin{hashJoin: j, t: t, env: env, next: untilCancelled(t, pushTo(emit))}
		s.env.Partition = t.Partition()
		return s.run(left, right, 0)
	})), nil
}
