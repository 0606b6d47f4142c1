package correction

import (
	"cmp"
	"slices"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/ledger"
)

// Merge returns the rows that the sink gets in the first batch after a rebuild. The RDD own has that batch's own rows, which
// come after the fresh rows.
//
// A keyed sink gets the last fresh row of each key, and a delete for each key that is only stale. If the stale rows are exact,
// rows that have not changed are left out. A sink of envelopes gets the difference between the stale and the fresh rows. Any
// other sink gets the fresh rows in their order.
func (t Table) Merge(store storage.Store, c ledger.Correction, own *rdd.RDD[*record.Batch], partitions int) *rdd.RDD[*record.Batch] {
	switch {
	case t.Keyed:
		return t.lastOfEachKey(t.entries(store, c, own), c.Exact, partitions)
	case t.Envelope:
		return t.difference(t.entries(store, c, own), partitions)
	}
	history := rdd.New(own.Context(), "history", len(c.Fresh), func(task *rdd.Task, p int, emit rdd.Emit[*record.Batch]) error {
		return t.readFile(task.Context(), store, c.Fresh[p], func(rows *record.Batch, _ int64) error { return emit.One(rows) })
	})
	return rdd.Coalesce(rdd.Union(history, own), 1)
}

// An entry is a row that was written or deleted, under its key. Both are encoded by package keys.
type entry = rdd.Pair[string, write]

type write struct {
	Row    string
	Weight int64
	Order  int64  // greater for later writes
	Stale  string // the stale row of the key, if it has one
}

// entries returns the stale rows as deletions, followed by the fresh rows and the batch's own rows.
func (t Table) entries(store storage.Store, c ledger.Correction, own *rdd.RDD[*record.Batch]) *rdd.RDD[entry] {
	files := slices.Concat(c.Stale, c.Fresh)
	recorded := rdd.New(own.Context(), "recorded rows", len(files), func(task *rdd.Task, p int, emit rdd.Emit[entry]) error {
		encode := t.encoder(p, p < len(c.Stale), emit)
		return t.readFile(task.Context(), store, files[p], func(rows *record.Batch, weight int64) error {
			switch {
			case p >= len(c.Stale):
				return encode(rows, weight)
			case t.Keyed: // a program that is run again may delete a key that the sink still has
				return encode(rows, -1)
			}
			return encode(rows, -weight)
		})
	})
	return rdd.Union(recorded, rdd.Transform(own, "own rows", func(task *rdd.Task, in rdd.Partition[*record.Batch], emit rdd.Emit[entry]) error {
		encode := t.encoder(len(files)+task.Partition(), false, emit)
		return in.Each(func(b *record.Batch) error {
			b.Origin.MarkUsed()
			return t.split(b, t.Columns, encode)
		})
	}))
}

// encoder returns the function that makes entries of the rows in the part with this number.
func (t Table) encoder(part int, stale bool, emit rdd.Emit[entry]) signed {
	order := int64(part) << 36
	var key, row []byte
	return func(rows *record.Batch, weight int64) error {
		keyColumns := make([]*record.Vector, len(t.Key))
		for i, at := range t.Key {
			keyColumns[i] = rows.Columns[at]
		}
		entries := make([]entry, rows.Len)
		for i := range entries {
			key, row = keys.AppendRow(key[:0], keyColumns, i), keys.AppendExact(row[:0], rows.Columns, i)
			entries[i] = rdd.KV(string(key), write{Row: string(row), Weight: weight, Order: order})
			if stale && t.Keyed {
				entries[i].Value.Stale = entries[i].Value.Row
			}
			order++
		}
		return emit(entries)
	}
}

func (t Table) lastOfEachKey(entries *rdd.RDD[entry], exact bool, partitions int) *rdd.RDD[*record.Batch] {
	later := func(a, b write) write {
		if a.Order > b.Order {
			a, b = b, a
		}
		b.Stale = cmp.Or(b.Stale, a.Stale)
		return b
	}
	changed := rdd.Filter(rdd.ReduceByKey(entries, later, rdd.ByHash[string](partitions)), func(e entry) bool {
		if e.Value.Weight < 0 {
			return !exact || e.Value.Stale != ""
		}
		return !exact || e.Value.Stale != e.Value.Row
	})
	return batches(changed, t.Columns, func(b *record.Batch, e entry) {
		keys.DecodeRow(b.Columns, []byte(e.Value.Row))
		b.Len, b.Weights = b.Len+1, append(b.Weights, e.Value.Weight)
	})
}

// An update has the rows before and after it. Either may be nil.
type update struct{ Before, After []byte }

func (t Table) difference(entries *rdd.RDD[entry], partitions int) *rdd.RDD[*record.Batch] {
	type keyedRow struct{ Key, Row string }
	weights := rdd.Map(entries, func(e entry) rdd.Pair[keyedRow, int64] { return rdd.KV(keyedRow{e.Key, e.Value.Row}, e.Value.Weight) })
	sums := rdd.ReduceByKey(weights, func(a, b int64) int64 { return a + b }, rdd.ByHash[keyedRow](partitions))
	changes := rdd.FlatMap(sums, func(sum rdd.Pair[keyedRow, int64], emit func(entry)) {
		if sum.Value != 0 {
			emit(rdd.KV(sum.Key.Key, write{Row: sum.Key.Row, Weight: sum.Value}))
		}
	})
	updates := rdd.FlatMap(rdd.GroupByKey(changes, rdd.ByHash[string](partitions)), func(key rdd.Pair[string, []write], emit func(update)) {
		pairUp(key.Value, emit)
	})
	return batches(updates, t.Columns, func(b *record.Batch, u update) { keys.AppendEnvelope(b, u.Before, u.After) })
}

// pairUp makes updates of the rows that one key loses and gains.
func pairUp(changes []write, emit func(update)) {
	var lost, gained [][]byte
	for _, c := range slices.SortedFunc(slices.Values(changes), func(a, b write) int { return cmp.Compare(a.Row, b.Row) }) {
		copies := slices.Repeat([][]byte{[]byte(c.Row)}, int(max(c.Weight, -c.Weight)))
		if c.Weight < 0 {
			lost = append(lost, copies...)
		} else {
			gained = append(gained, copies...)
		}
	}
	for i := range max(len(lost), len(gained)) {
		var u update
		if i < len(lost) {
			u.Before = lost[i]
		}
		if i < len(gained) {
			u.After = gained[i]
		}
		emit(u)
	}
}

// batches makes batches of values, each of which add appends as a row.
func batches[T any](values *rdd.RDD[T], columns record.Schema, add func(*record.Batch, T)) *rdd.RDD[*record.Batch] {
	return rdd.Transform(values, "corrections", func(_ *rdd.Task, in rdd.Partition[T], emit rdd.Emit[*record.Batch]) error {
		b := record.NewBatch(columns)
		return in(func(values []T) error {
			for run := range slices.Chunk(values, record.BatchRows) {
				b.Reset()
				for _, v := range run {
					add(b, v)
				}
				if err := emit.One(b); err != nil {
					return err
				}
			}
			return nil
		})
	})
}
