package rdd

import (
	"cmp"
	"math/bits"
	"reflect"
	"slices"

	"github.com/streamd/streamd/internal/codec"
)

// FromSlice spreads the driver's rows, as they are now, over partitions. In every function that takes a number of partitions, 0
// means the context's default. If the rows cannot be encoded, every process must pass the same rows.
func FromSlice[T any](c *Context, rows []T, partitions int) *RDD[T] {
	partitions = cmp.Or(partitions, c.partitions)
	parts, err := codec.For[[]T]()
	if err == nil && (c.driver == nil || !c.driver.Local()) {
		return sentFromDriver(c, rows, partitions, parts)
	}
	rows = slices.Clone(rows)
	r := New(c, "slice", partitions, func(t *Task, p int, emit Emit[T]) error { return emitAll(t, part(rows, p, partitions), emit) })
	if len(rows) > 0 && (err != nil || codec.SharesMemory(reflect.TypeFor[T]())) {
		r.watch(rows)
	}
	return r
}

// sentFromDriver sends each task the rows of its partition.
func sentFromDriver[T any](c *Context, rows []T, partitions int, parts codec.Codec[[]T]) *RDD[T] {
	r := New(c, "slice", partitions, func(t *Task, p int, emit Emit[T]) error {
		encoded, err := t.Given()
		if err != nil {
			return err
		}
		given := part(rows, p, partitions) // for rows with a cycle of pointers, which have no encoding
		if len(encoded) > 0 {
			given, err = parts.Decode(encoded)
		}
		if err != nil {
			return err
		}
		return emitAll(t, given, emit)
	})
	if c.driver != nil {
		encoded := make([][]byte, r.Partitions())
		for p := range encoded {
			encoded[p] = codec.EncodeValue(reflect.ValueOf(new(part(rows, p, partitions))).Elem())
		}
		r.node.Give = func(p int) []byte { return encoded[p] }
	}
	return r
}

func part[T any](rows []T, i, parts int) []T {
	return rows[share(len(rows), i, parts):share(len(rows), i+1, parts)]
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
	}).watch(start, end)
}

// share returns where the i-th of so many even parts of a length starts.
func share(length, i, parts int) int {
	high, low := bits.Mul(uint(length), uint(i))
	start, _ := bits.Div(high, low, uint(parts))
	return int(start)
}
