package exec

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/function"
	"github.com/streamd/streamd/sql/internal/optimize"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/engine"
)

// lookupJoin joins a stream to a table.
func (d *declarer) lookupJoin(n *plan.Join, want demand) stage {
	if !plan.IsStream(n.Left) && (n.Kind == syntax.Inner || n.Kind == syntax.Right) {
		n = flipped(n)
	}
	// Which rows of the table have no match in the stream changes as the stream goes on.
	if !plan.IsStream(n.Left) || n.Kind == syntax.Right || n.Kind == syntax.Full {
		return d.changingJoin(n, d.stage(n.Left, want.final(false)), d.stage(n.Right, want.final(false)), want)
	}
	in := d.stage(n.Left, want)
	if in.changes { // a retraction must join the same rows as its addition did, even if the table has been reloaded since
		return d.changingJoin(n, in, d.stage(n.Right, want.final(false)), want)
	}
	s := in
	switch {
	case in.trends.of(n.Condition) == 0:
	case n.Kind == syntax.Inner || n.Kind == syntax.Semi:
		s.noteIfLapses(n.Condition, want)
	case n.Kind == syntax.Anti:
		s.noteIfLapses(function.Must("not", n.Condition), want)
	default: // the condition reads running totals, so a revised row may match other rows
		s.trends = maps.Clone(in.trends)
		for _, c := range append(slices.Clone(n.Right.Columns()), n.Matched) {
			s.trends[c] = wanders
		}
	}
	s.declare = func() *flow {
		j := newHashJoin(n)
		lookup := d.lookup(j)
		joined := d.derive(in.flow(), n, func(b *engine.Batch) task {
			report := b.Unmatched()
			return func(t *rdd.Task, env expr.Env, in partition, next push) error {
				table, err := lookup.At(t, b)
				if err != nil {
					return err
				}
				p := j.prober(table, env, next)
				if err := p.run(in); err != nil {
					return err
				}
				switch n.Kind {
				case syntax.Anti, plan.Mark: // for these a row with no match is normal, so it is not reported
				case syntax.Inner, syntax.Semi:
					report(t, p.missed, p.missed)
				default:
					report(t, p.missed, 0)
				}
				return nil
			}
		})
		return engine.Reading(joined, lookup)
	}
	return s
}

// lookup returns the hash table of a join's right side. Joins with the same right side and keys share one.
func (d *declarer) lookup(j *hashJoin) *engine.Lookup[*joinTable] {
	keyed, keys := plan.Extend(j.Right, j.rightKeys...)
	identity := fmt.Sprint(plan.Fingerprint(keyed), positions(keys, keyed.Columns()), j.nullsMatch)
	if j.Kind == plan.AsOf {
		identity += fmt.Sprint(" ordered by ", slices.Index(keyed.Columns(), j.nearest.Right), j.nearest.Forward)
	}
	name := fmt.Sprintf("%s-%016x", strings.Join(plan.TablesOf(j.Right, false), "-"), xxh3.HashString(identity))
	d.checkSharedTables(j.Pos, j.Right, name)
	if d.lookups[name] == nil {
		d.lookups[name] = engine.NewLookup(d.pipeline, name,
			func(ctx context.Context, rc *rdd.Context, limit int) ([]byte, error) {
				return load(ctx, rc, j.Right, limit)
			},
			func(encoded []byte) (*joinTable, error) { return j.build(decoding(j.Right.Columns(), encoded)) })
		d.lookups[name].RefreshEvery(refreshOf(j.Right))
	}
	return d.lookups[name]
}

// refreshOf returns the shortest 'refresh' interval of the tables in n, or 0 if none has one.
func refreshOf(n plan.Node) (least time.Duration) {
	for _, s := range plan.Scans(n) {
		if every := s.Table.Refresh; every > 0 && (least == 0 || every < least) {
			least = every
		}
	}
	return least
}

func load(ctx context.Context, rc *rdd.Context, n plan.Node, limit int) ([]byte, error) {
	q, err := NewQuery(ctx, rc)
	if err != nil {
		return nil, err
	}
	defer q.Close()
	r, err := q.buildOptimized(ctx, optimize.SkipInput(n))
	if err != nil {
		return nil, err
	}
	return engine.Collect(ctx, r, limit)
}
