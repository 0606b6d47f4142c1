package stream

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
)

// Table is a lookup table of rows of type V, by a key of type K. It is read at each start of the pipeline, and every process
// holds it in memory.
type Table[K comparable, V any] struct {
	name   string
	lookup *engine.Lookup[index[K, V]]
}

// index finds rows by key, and compares keys by value as the state does. If == compares a key type differently, as with
// pointers or times, the index uses the encoded keys.
type index[K comparable, V any] struct {
	plain   map[K][]V
	keys    codec.Codec[K]
	encoded map[string][]V
}

func (x index[K, V]) add(key K, row V) {
	if x.plain != nil {
		x.plain[key] = append(x.plain[key], row)
		return
	}
	encoded := string(x.keys.Encode(key))
	x.encoded[encoded] = append(x.encoded[encoded], row)
}

func (x *index[K, V]) find(key K) []V {
	if x.plain != nil {
		return x.plain[key]
	}
	return x.encoded[string(x.keys.Encode(key))]
}

// NewTable declares a lookup table with all the records of a source, decoded as by [From].
func NewTable[K comparable, V any](p *Pipeline, name string, source connector.Source, key func(V) K) Table[K, V] {
	p.Context().Watch(name, key)
	mapping, columns := mappingOf[V](p)
	keys, err := codec.ForKey[K]()
	p.Fail(err)
	load := func(ctx context.Context, rc *rdd.Context, limit int) ([]byte, error) {
		defer source.Close()
		batches, err := engine.Scan(ctx, rc, name, source, columns)
		if err != nil {
			return nil, err
		}
		return engine.Collect(ctx, rdd.Transform(batches, "check", func(_ *rdd.Task, in rdd.Partition[*record.Batch], emit rdd.Emit[*record.Batch]) error {
			return in.Each(func(b *record.Batch) error {
				// The rows are checked before they are stored. If a logged plan named contents that cannot be decoded, every
				// replay would fail on them.
				for row := range b.Len {
					if err := mapping.Refusal(b, row); err != nil {
						return fmt.Errorf("table %s: %w", name, err)
					}
				}
				return emit.One(b)
			})
		}), limit)
	}
	build := func(contents []byte) (index[K, V], error) {
		byKey := index[K, V]{keys: keys, encoded: map[string][]V{}}
		if codec.Plain(reflect.TypeFor[K]()) {
			byKey.plain = map[K][]V{}
		}
		return byKey, record.EachBatch(record.NewBatch(columns), contents, func(b *record.Batch) error {
			for _, row := range mapping.Lenient(nil, b) {
				byKey.add(key(row), row)
			}
			return nil
		})
	}
	return Table[K, V]{name, engine.NewLookup(p, name, load, build)}
}

// RefreshEvery has the table read again at this interval, and returns it.
func (t Table[K, V]) RefreshEvery(interval time.Duration) Table[K, V] {
	t.lookup.RefreshEvery(interval)
	return t
}

// probe calls f with each value and its matches, and counts the values that have none.
func probe[T any, K comparable, V, U any](s Stream[T], table Table[K, V], key func(T) K, f func(out *derived[U], i int, value *T, matches []V)) Stream[U] {
	s.watch("join "+table.name, key)
	return derive(s, "join "+table.name, func(t *rdd.Task, b *Batch) (expand[T, U], error) {
		byKey, err := table.lookup.At(t, b)
		return func(in *chunk[T], out *derived[U]) error {
			for i := range in.rows {
				matches := byKey.find(key(in.rows[i]))
				before := len(out.rows)
				f(out, i, &in.rows[i], matches)
				if len(matches) == 0 {
					out.unmatched++
					if len(out.rows) == before {
						out.dropped++
					}
				}
			}
			return nil
		}, err
	})
}

// Join looks each value up in the table, and gives the result of combine for each row that has the value's key.
func Join[T any, K comparable, V, U any](s Stream[T], table Table[K, V], key func(T) K, combine func(T, V) U) Stream[U] {
	s.watch("join "+table.name, combine)
	return probe(s, table, key, func(out *derived[U], i int, value *T, matches []V) {
		for _, match := range matches {
			out.add(i, combine(*value, match))
		}
	})
}

// LeftJoin is like [Join], but calls combine with a nil row for a value that has no match. Rows are shared, so combine must not
// change them.
func LeftJoin[T any, K comparable, V, U any](s Stream[T], table Table[K, V], key func(T) K, combine func(T, *V) U) Stream[U] {
	s.watch("join "+table.name, combine)
	return probe(s, table, key, func(out *derived[U], i int, value *T, matches []V) {
		if len(matches) == 0 {
			out.add(i, combine(*value, nil))
		}
		for m := range matches {
			out.add(i, combine(*value, &matches[m]))
		}
	})
}

// SemiJoin gives the values whose key is in the table.
func SemiJoin[T any, K comparable, V any](s Stream[T], table Table[K, V], key func(T) K) Stream[T] {
	return probe(s, table, key, func(out *derived[T], i int, value *T, matches []V) {
		if len(matches) > 0 {
			out.add(i, *value)
		}
	})
}

// AntiJoin gives the values whose key is not in the table.
func AntiJoin[T any, K comparable, V any](s Stream[T], table Table[K, V], key func(T) K) Stream[T] {
	return probe(s, table, key, func(out *derived[T], i int, value *T, matches []V) {
		if len(matches) == 0 {
			out.add(i, *value)
			out.unmatched-- // an anti join asks for these values, so they do not count as unmatched
		}
	})
}
