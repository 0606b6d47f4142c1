package iceberg

import (
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/state"
)

// changedKeys is the set of keys that some edits write or delete. An edit is one written or deleted row.
type changedKeys struct {
	keySet
	columns record.Schema
	at      []int32 // the indexes of the key's columns among the edits' columns
	ranges  []keyRange

	edits int64
	last  [state.Groups][]int64 // by shard and key number, the number of the key's last edit

	// few holds the first keys as columns, and all holds every key. Both are decoded on demand.
	few, all []*record.Vector
}

// keyRange is what is known of the values that the keys have in one column.
type keyRange struct {
	hasNull  bool
	extremes *record.Vector // the least and the greatest; nil if there are only nulls
	sorted   []int32        // the rows of changedKeys.all, sorted by this column; computed on demand
}

func newChangedKeys(columns record.Schema, key []string) *changedKeys {
	c := &changedKeys{ranges: make([]keyRange, len(key))}
	for _, name := range key {
		c.columns = append(c.columns, columns[columns.Index(name)])
	}
	c.at = columns.Positions(c.columns)
	return c
}

// note adds the next batch of edits. It must not be called after mayBeIn.
func (c *changedKeys) note(b *record.Batch, _ bool) error {
	columns := record.Gather(nil, b.Columns, c.at)
	for i, v := range columns {
		columns[i] = widened(v, c.columns[i].Type)
		c.ranges[i].include(columns[i])
	}
	numbers := c.add(columns, b.Len)
	for r := range c.runs() {
		last := c.last[r.shard]
		last = append(last, make([]int64, c.shards[r.shard].Len()-len(last))...)
		for row := r.from; row < r.to; row++ {
			last[numbers[row]] = c.edits + int64(row)
		}
		c.last[r.shard] = last
	}
	c.edits += int64(b.Len)
	return nil
}

// widened converts a decimal to the layout of the table's type, so that equal values get equal keys. Other numbers have one layout
// for all widths.
func widened(v *record.Vector, t record.Type) *record.Vector {
	if v.Layout == t.Layout() {
		return v
	}
	wide := record.NewVector(t)
	for row := range v.Len() {
		if v.IsNull(row) {
			wide.AppendNull()
		} else {
			wide.Wide = append(wide.Wide, v.Decimal(row))
		}
	}
	return wide
}

func (r *keyRange) include(v *record.Vector) {
	bounds := record.BoundsOf(v)
	r.hasNull = r.hasNull || !bounds.NoNulls
	if bounds.Range == nil {
		return
	}
	if r.extremes != nil {
		bounds.Range.AppendRange(r.extremes, 0, 2)
	}
	r.extremes = record.BoundsOf(bounds.Range).Range
}

// size returns about how many bytes of memory the keys take.
func (c *changedKeys) size() int64 {
	const perKey = 48 // in the index and in last
	return int64(c.keyBytes()) + perKey*int64(c.count) + c.edits/8
}

// lastEdits returns the numbers of the edits that are the last for their keys.
func (c *changedKeys) lastEdits() *positions {
	last := newPositions(c.edits)
	for _, ofShard := range c.last {
		for _, edit := range ofShard {
			last.add(edit)
		}
	}
	return last
}

// mayBeIn reports whether a file or row group with these bounds may hold one of the keys.
func (c *changedKeys) mayBeIn(boundsOf func(record.Field) record.Bounds) bool {
	if c.count == 0 {
		return false
	}
	for i, column := range c.columns {
		bounds := boundsOf(column)
		within := bounds.Range
		if c.ranges[i].hasNull && !bounds.NoNulls || within == nil || within.Layout != column.Type.Layout() {
			continue
		}
		if !c.anyWithin(i, within) {
			return false
		}
	}
	return true
}

// anyWithin reports whether any key has a value within a range in this column. It seldom needs to sort the keys. If keys grow with
// time, all are beyond the range, and if they are random, one of the first few is within it.
func (c *changedKeys) anyWithin(column int, within *record.Vector) bool {
	const tried = 64
	overlaps := func(v *record.Vector, from, to int) bool {
		return record.Compare(v, from, within, 1) <= 0 && record.Compare(v, to, within, 0) >= 0
	}
	r := &c.ranges[column]
	if r.extremes == nil || !overlaps(r.extremes, 0, 1) {
		return false
	}
	if c.few == nil {
		c.few = c.decode(c.columns, tried)
	}
	for row := range c.few[column].Len() {
		if overlaps(c.few[column], row, row) {
			return true
		}
	}
	if c.all == nil {
		c.all = c.decode(c.columns, c.count)
	}
	values := c.all[column]
	if r.sorted == nil {
		r.sorted = slices.Clone(new(record.Sequence).First(c.count))
		slices.SortFunc(r.sorted, func(a, b int32) int { return record.Compare(values, int(a), values, int(b)) })
	}
	first, _ := slices.BinarySearchFunc(r.sorted, 0, func(row int32, least int) int { return record.Compare(values, int(row), within, least) })
	return first < len(r.sorted) && record.Compare(values, int(r.sorted[first]), within, 1) <= 0
}
