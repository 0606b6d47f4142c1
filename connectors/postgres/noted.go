package postgres

import (
	"bytes"
	"hash/maphash"
	"slices"
	"strconv"
)

// noteColumn is a column of stage and of keyStage. It numbers the rows that need an undo note, from 1, and is 0 or null for the others.
const noteColumn = "streamd_note"

// notedKeys is the set of keys that the driver has written undo notes for since an edit, so that writing such a key again costs
// nothing. It holds 64-bit hashes, and forgets the oldest when it is full. A forgotten key only gets a redundant note.
type notedKeys struct {
	edit, batch int64 // the set matches the undo table only while this batch is the last one committed
	changed     int64 // how many of the noted keys already had a row in the table
	streak      int   // how many consecutive batches have had no such key

	seed        maphash.Seed
	buckets     []hashBucket
	mostBuckets int
}

// A hashBucket fills a cache line. Its newest hash comes first, and 0 marks an empty place.
type hashBucket [8]uint64

// notedBuckets take 32 MiB, and have room for four million keys.
const notedBuckets = 1 << 19

func newNotedKeys(edit int64, mostBuckets int) *notedKeys {
	return &notedKeys{edit: edit, seed: maphash.MakeSeed(), buckets: make([]hashBucket, 1), mostBuckets: mostBuckets}
}

func (n *notedKeys) capacity() int64 { return int64(n.mostBuckets * len(hashBucket{})) }

// add adds a hash, and reports whether it is new.
func (n *notedKeys) add(hash uint64) bool {
	for {
		bucket := &n.buckets[hash&uint64(len(n.buckets)-1)]
		if hash != 0 && slices.Contains(bucket[:], hash) {
			return false
		}
		if bucket[len(bucket)-1] == 0 || len(n.buckets) >= n.mostBuckets {
			copy(bucket[1:], bucket[:])
			bucket[0] = hash
			return true
		}
		n.grow()
	}
}

func (n *notedKeys) grow() {
	old := n.buckets
	n.buckets = make([]hashBucket, 2*len(old))
	for i := range old {
		for _, hash := range slices.Backward(old[i][:]) {
			if hash != 0 {
				n.add(hash)
			}
		}
	}
}

// A step is one of the two phases of an upsert. A batch deletes before it writes.
type step byte

const (
	deleting step = iota
	writing
)

// markedRows is lines in COPY's text format, each of which ends in a value for the noteColumn.
type markedRows struct {
	lines        []byte
	all, unnoted int
	nulls        [][]bool // each pattern of nulls in their keys
}

// mark appends the noteColumn to each line. It numbers the lines whose keys have no note yet for this step, and adds those keys to
// the set. key has the indexes of the key's fields, in ascending order. If n is nil, no line is numbered.
func (n *notedKeys) mark(chunks [][]byte, key []int, s step) (m markedRows) {
	size := 0
	for _, chunk := range chunks {
		size += len(chunk)
	}
	m.lines = make([]byte, 0, size+size/4)
	var text []byte
	nulls := make([]bool, len(key))
	for _, chunk := range chunks {
		for line := range bytes.Lines(chunk) {
			line = line[:len(line)-1]
			text = appendKey(append(text[:0], byte(s)), nulls, line, key)
			if !slices.ContainsFunc(m.nulls, func(known []bool) bool { return slices.Equal(known, nulls) }) {
				m.nulls = append(m.nulls, slices.Clone(nulls))
			}
			number := 0
			if n != nil && n.add(maphash.Bytes(n.seed, text)) {
				m.unnoted++
				number = m.unnoted
			}
			m.lines = append(strconv.AppendInt(append(append(m.lines, line...), '\t'), int64(number), 10), '\n')
			m.all++
		}
	}
	return m
}

// appendKey appends the fields of a line's key, and sets which of them are null.
func appendKey(dst []byte, nulls []bool, line []byte, key []int) []byte {
	var field []byte
	taken := 0
	for i, at := range key {
		for ; taken <= at; taken++ {
			field, line, _ = bytes.Cut(line, []byte{'\t'})
		}
		dst, nulls[i] = append(append(dst, field...), '\t'), string(field) == `\N`
	}
	return dst
}
