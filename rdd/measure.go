package rdd

import "github.com/streamd/streamd/scheduler"

// Measure makes each task that computes r report a [scheduler.Effort] for it. The effort's time covers r and r's unmeasured ancestors in the
// same task. Its row count is the sum of rows(element) over r's elements. Measuring reads the clock twice for each chunk.
func (r *RDD[T]) Measure(rows func(T) int) *RDD[T] {
	compute := *r.compute.Load()
	r.compute.Store(new(Compute[T](func(t *Task, partition int, emit Emit[T]) error {
		effort := t.Effort(scheduler.Part{Node: r.node.ID, Partition: partition})
		consumer := t.Charge(effort)
		defer t.Charge(consumer)
		return compute(t, partition, func(chunk []T) error {
			for _, element := range chunk {
				effort.Rows += int64(rows(element))
			}
			defer t.Charge(t.Charge(consumer))
			return emit(chunk)
		})
	})))
	return r
}
