package exec

import (
	"context"
	"fmt"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/cache"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
)

// Write runs a plan into a sink, as the only batch of a pipeline of its own.
// Without share, it refuses a sink that holds the output of an earlier query or pipeline.
func (q *Query) Write(ctx context.Context, n plan.Node, name string, sink connector.Sink, share bool) error {
	out := connector.Output{Pipeline: fmt.Sprintf("%016x", q.env.Seed), Name: name, Epoch: 1, Schema: expr.Schema(n.Columns())}
	r, err := q.Build(ctx, n)
	if err != nil {
		return err
	}
	onDriver := func(f func() error) error {
		_, err := rdd.Outside(q.rc, func() (bool, error) { return true, f() })
		return err
	}
	if err := onDriver(func() error { return sink.Open(ctx, out, connector.Resume{Share: share}) }); err != nil {
		return err
	}
	early := !sink.Properties(out.Schema).PublishesAtCommit
	if early { // so that a query that fails publishes nothing
		o := cache.Defaults
		o.Rows, o.Compressed = record.BatchRows, false
		blocks := cache.Store(r, name, out.Schema, o)
		defer blocks.Unpersist()
		compute := rdd.NewAction(blocks, "compute "+name, func(_ *rdd.Task, in rdd.Partition[*cache.Block]) (bool, error) {
			return true, in.Each(func(*cache.Block) error { return nil })
		})
		if _, err := compute.Run(ctx); err != nil {
			return err
		}
		r = cache.Read(blocks, "result", n.Columns(), n.Columns(), record.Predicate{}, false)
	}
	receipts, err := rdd.NewAction(r, "write "+name, func(t *rdd.Task, in partition) ([]byte, error) {
		return engine.WritePartition(t, sink, out, 1, in, connector.Writer.Write)
	}).Run(ctx)
	if err != nil && early {
		return inPart(err)
	} else if err != nil {
		return err
	}
	return inPart(onDriver(func() error {
		if err := sink.Commit(ctx, 1, receipts); err != nil {
			return err
		}
		return sink.Flush(ctx)
	}))
}

// inPart adds to a non-nil error the warning that the sink may already have part of the result.
func inPart(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w; part of the result may have been published, and another run would write that part again", err)
}
