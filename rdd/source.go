package rdd

import (
	"cmp"
	"math/bits"
)

// FromSlice spreads rows, which every process must have, over partitions. Here and
// elsewhere, 0 partitions means the context's default.
func FromSlice[T any](c *Context, rows []T, partitions int) *RDD[T] {
	partitions = cmp.Or(partitions, c.partitions)
	return New(c, "slice", partitions, func(t *Task, p int, emit Emit[T]) error {
		return emitAll(t, rows[share(len(rows), p, partitions):share(len(rows), p+1, partitions)], emit)
	})
}

// Range has the integers from start up to end, which it leaves out.
func Range(c *Context, start, end, partitions int) *RDD[int] {
	partitions, length := cmp.Or(partitions, c.partitions), max(start, end)-start
	return New(c, "range", partitions, func(t *Task, p int, emit Emit[int]) (err error) {
		next, end := start+share(length, p, partitions), start+share(length, p+1, partitions)
		for chunk := []int(nil); next < end && err == nil; err = emitAll(t, chunk, emit) {
			for chunk = chunk[:0]; next < end && len(chunk) < chunkRows; next++ {
				chunk = append(chunk, next)
			}
		}
		return err
	})
}

// share returns where the i-th of so many even parts of a length starts.
func share(length, i, parts int) int {
	high, low := bits.Mul(uint(length), uint(i))
	start, _ := bits.Div(high, low, uint(parts))
	return int(start)
}
