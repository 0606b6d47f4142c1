package rdd

import (
	"slices"

	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/shuffle"
)

// Shuffle ends a stage. Write encodes each partition of r as frames for the new
// partitions. Each of those is then the frames written for it, in the order of
// r's partitions, as one chunk. The frames are read-only, and stay valid.
func Shuffle[T any](r *RDD[T], name string, partitions int, write func(t *Task, in Partition[T], out *shuffle.Output) error) *RDD[[]byte] {
	mapSide := r.ctx.node(name, r.Partitions(), scheduler.OneToOne(r.node))
	mapSide.Run = func(t *Task) ([]byte, error) {
		out := shuffle.NewOutput(partitions)
		if err := write(t, r.Partition(t, t.Partition()), out); err != nil {
			return nil, err
		}
		t.PutShuffle(out)
		return nil, nil
	}
	r.ctx.graph.Add(mapSide)
	return New(r.ctx, "shuffle", partitions, func(t *Task, p int, emit Emit[[]byte]) error {
		blocks, err := t.GetShuffle(mapSide, p)
		if err != nil {
			return err
		}
		return emit(slices.Concat(blocks...))
	}, Parent{scheduler.Dependency{Parent: mapSide}, r.err})
}
