package rdd

import (
	"github.com/streamd/streamd/scheduler"
	"github.com/streamd/streamd/shuffle"
)

// Shuffle ends a stage. The function write encodes each partition of r as frames for the new partitions. Each new partition is a single chunk,
// which holds all the frames written for it, in the order of r's partitions. The frames are read-only, and stay valid.
func Shuffle[T any](r *RDD[T], name string, partitions int, write func(t *Task, in Partition[T], out *shuffle.Output) error) *RDD[[]byte] {
	written := mapSide(r, name, partitions, write)
	return New(r.ctx, "shuffle", partitions, func(t *Task, p int, emit Emit[[]byte]) error {
		var frames [][]byte
		if err := t.ReadShuffle(written, p, func(frame []byte) error {
			frames = append(frames, frame)
			return nil
		}); err != nil {
			return err
		}
		return emit(frames)
	}, Parent{scheduler.Dependency{Parent: written}, r.err})
}

// ShuffleEach is Shuffle with a chunk for each frame, so that a partition need not fit in memory.
func ShuffleEach[T any](r *RDD[T], name string, partitions int, write func(t *Task, in Partition[T], out *shuffle.Output) error) *RDD[[]byte] {
	written := mapSide(r, name, partitions, write)
	return New(r.ctx, "shuffle", partitions, func(t *Task, p int, emit Emit[[]byte]) error {
		return t.ReadShuffle(written, p, emit.One)
	}, Parent{scheduler.Dependency{Parent: written}, r.err})
}

func mapSide[T any](r *RDD[T], name string, partitions int, write func(t *Task, in Partition[T], out *shuffle.Output) error) *scheduler.Node {
	n := r.ctx.node(name, r.Partitions(), scheduler.OneToOne(r.node))
	n.Run = func(t *Task) ([]byte, error) {
		return nil, t.PutShuffle(partitions, func(out *shuffle.Output) error { return write(t, r.Partition(t, t.Partition()), out) })
	}
	r.ctx.watch(n, write)
	r.ctx.graph.Add(n)
	return n
}
