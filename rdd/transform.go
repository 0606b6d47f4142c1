package rdd

// FromSlice spreads rows, which every process must have, over partitions.
func FromSlice[T any](c *Context, rows []T, partitions int) *RDD[T] {
	return New(c, "slice", partitions, func(t *Task, p int, emit Emit[T]) error {
		return emitAll(t, rows[p*len(rows)/partitions:(p+1)*len(rows)/partitions], emit)
	})
}

// Transform computes each partition from the same partition of r.
func Transform[T, U any](r *RDD[T], name string, f func(t *Task, in Partition[T], emit Emit[U]) error) *RDD[U] {
	return New(r.ctx, name, r.Partitions(), func(t *Task, p int, emit Emit[U]) error {
		return f(t, r.Partition(t, p), emit)
	}, r.OneToOne())
}

// Zip computes each partition from the same partition of a and of b, which must
// have equally many. Tasks run beside what a keeps, or else beside what b keeps.
func Zip[A, B, U any](a *RDD[A], b *RDD[B], name string, f func(t *Task, a Partition[A], b Partition[B], emit Emit[U]) error) *RDD[U] {
	zipped := New(inner(a.ctx, b.ctx), name, a.Partitions(), func(t *Task, p int, emit Emit[U]) error {
		return f(t, a.Partition(t, p), b.Partition(t, p), emit)
	}, a.OneToOne(), b.OneToOne())
	if a.Partitions() != b.Partitions() {
		zipped.fail("its parents have %d and %d partitions", a.Partitions(), b.Partitions())
	}
	return zipped
}

// Union has the partitions of first, then those of each of rest.
func Union[T any](first *RDD[T], rest ...*RDD[T]) *RDD[T] {
	type source struct {
		r         *RDD[T]
		partition int
	}
	var sources []source
	var parents []Parent
	for _, r := range append([]*RDD[T]{first}, rest...) {
		from := len(sources)
		for p := range r.Partitions() {
			sources = append(sources, source{r, p})
		}
		parents = append(parents, r.Narrow(func(p int) []int {
			if p < from || p >= from+r.Partitions() {
				return nil
			}
			return []int{p - from}
		}))
	}
	return New(first.ctx, "union", len(sources), func(t *Task, p int, emit Emit[T]) error {
		return sources[p].r.Partition(t, sources[p].partition)(emit)
	}, parents...)
}

// Map gives f of each row.
func Map[T, U any](r *RDD[T], f func(T) U) *RDD[U] {
	return perChunk(r, "map", func(out []U, chunk []T) []U {
		for _, row := range chunk {
			out = append(out, f(row))
		}
		return out
	})
}

// Filter gives the rows for which keep is true.
func Filter[T any](r *RDD[T], keep func(T) bool) *RDD[T] {
	return perChunk(r, "filter", func(out, chunk []T) []T {
		for _, row := range chunk {
			if keep(row) {
				out = append(out, row)
			}
		}
		return out
	})
}

// perChunk transforms each chunk into a buffer that the task reuses.
func perChunk[T, U any](r *RDD[T], name string, f func(out []U, chunk []T) []U) *RDD[U] {
	return Transform(r, name, func(t *Task, in Partition[T], emit Emit[U]) error {
		var out []U
		return in(func(chunk []T) error {
			out = f(out[:0], chunk)
			return emitAll(t, out, emit)
		})
	})
}
