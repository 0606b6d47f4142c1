package rdd

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/streamd/streamd/shuffle"
)

// Fetch gives every process the frames that write makes from each partition of r, in order. It computes [Context.Partitions] partitions at a
// time. On a cluster, their frames wait in the driver's memory. In a local run they are stored as map output is, and so spill to disk if they
// are many. The function write may reuse a frame's memory. The frames that Fetch gives never change.
func Fetch[T any](ctx context.Context, r *RDD[T], name string, write func(in Partition[T], add func(frame []byte)) error) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		isHere := r.ctx.driver != nil && r.ctx.driver.Local() && r.ctx.deck == nil
		outputs := make([]atomic.Pointer[shuffle.Output], r.Partitions())
		action := NewAction(r, name, func(t *Task, in Partition[T]) (sent [][]byte, err error) {
			if !isHere {
				err = write(in, func(frame []byte) { sent = append(sent, bytes.Clone(frame)) })
				return sent, err
			}
			out := shuffle.NewOutput(1, t.Memory().Output(), &t.Memory().Scratch)
			outputs[t.Partition()].Store(out)
			err = write(in, func(frame []byte) { out.Add(0, frame) })
			return nil, cmp.Or(err, out.Seal())
		})
		defer freeAll(outputs)
		for wave := range slices.Chunk(r.node.AllPartitions(), r.ctx.partitions) {
			sent, err := action.Run(ctx, wave...)
			if err != nil {
				yield(nil, err)
				return
			}
			for i, partition := range wave {
				frames := framesOf(sent[i])
				if isHere {
					frames = outputs[partition].Load().Frames(0)
				}
				for frame, err := range frames {
					if !yield(frame, err) || err != nil {
						return
					}
				}
				freeAll(outputs[partition : partition+1])
			}
		}
	}
}

func framesOf(frames [][]byte) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for _, frame := range frames {
			if !yield(frame, nil) {
				return
			}
		}
	}
}

func freeAll(outputs []atomic.Pointer[shuffle.Output]) {
	for i := range outputs {
		if out := outputs[i].Swap(nil); out != nil {
			out.Free()
		}
	}
}
