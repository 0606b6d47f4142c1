package operators

import (
	"encoding/binary"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/shuffle"
)

// A queue is a first-in, first-out list of items that belongs to one key of the state. A push or a pop costs the
// same however long the queue is.
//
// Its newest items, the tail, are part of the key's own state. A tail that has grown long is stored as pages,
// which are entries of their own. A page never changes, and is deleted when its last item is popped.
type queue struct {
	key *Key
	tag uint16 // distinguishes the queue from the key's other queues

	firstPage, endPage uint64
	page               []byte // the first page, once it has been read
	pageOffset         int
	tail               []byte
	tailOffset         int

	oldest  item // once it has been decoded; its size is 0 until then
	pageKey []byte
}

// An item is a value with a position. It is stored as eight bytes of position, the value's length and the value.
type item struct {
	position int64
	value    []byte
	size     int // when stored
}

const (
	queuePages     = 1 << 62 // the bucket
	queuePageBytes = 256
)

// decode reads the first of some items.
func (it *item) decode(items []byte) {
	value, rest, _ := wire.Bytes(items[8:]) // state has checksums
	it.position, it.value, it.size = int64(binary.LittleEndian.Uint64(items)), value, len(items)-len(rest)
}

// open reads the queue that save appended at the start of a key's state, and returns the rest. With no state the queue is empty.
func (q *queue) open(k *Key, state []byte) (rest []byte) {
	q.key, q.page, q.tailOffset, q.oldest.size = k, nil, 0, 0
	q.firstPage, q.endPage, q.pageOffset, q.tail = 0, 0, 0, q.tail[:0]
	if len(state) == 0 {
		return nil
	}
	var offset uint64
	q.firstPage, state, _ = wire.Uint(state)
	q.endPage, state, _ = wire.Uint(state)
	offset, state, _ = wire.Uint(state)
	tail, rest, _ := wire.Bytes(state)
	q.pageOffset, q.tail = int(offset), append(q.tail, tail...)
	return rest
}

func (q *queue) isEmpty() bool { return q.firstPage == q.endPage && q.tailOffset == len(q.tail) }

func (q *queue) push(position int64, value []byte) {
	q.tail = wire.AppendBytes(binary.LittleEndian.AppendUint64(q.tail, uint64(position)), value)
}

// peek returns the oldest item of a queue that is not empty. The item is valid until it is popped, and its value until the queue is opened again.
func (q *queue) peek() *item {
	if q.oldest.size == 0 {
		q.decodeOldest()
	}
	return &q.oldest
}

func (q *queue) decodeOldest() {
	if q.firstPage == q.endPage {
		q.oldest.decode(q.tail[q.tailOffset:])
		return
	}
	if q.page == nil {
		key := q.keyOf(q.firstPage)
		q.page, _ = q.key.stored.Get(queuePages, shuffle.Hash(key), key)
	}
	q.oldest.decode(q.page[q.pageOffset:])
}

// pop removes the oldest item.
func (q *queue) pop() {
	size := q.peek().size
	q.oldest.size = 0
	if q.firstPage == q.endPage {
		q.tailOffset += size
		return
	}
	q.pageOffset += size
	if q.pageOffset == len(q.page) {
		q.key.changes.Delete(queuePages, q.keyOf(q.firstPage))
		q.firstPage, q.page, q.pageOffset = q.firstPage+1, nil, 0
	}
}

func (q *queue) clear() {
	for !q.isEmpty() {
		q.pop()
	}
}

func (q *queue) keyOf(page uint64) []byte {
	q.pageKey = binary.BigEndian.AppendUint16(append(q.pageKey[:0], q.key.Bytes...), q.tag)
	q.pageKey = binary.BigEndian.AppendUint64(q.pageKey, page)
	return q.pageKey
}

// save stores the pages that the tail fills, and appends the rest of the queue to a key's state.
func (q *queue) save(state []byte) []byte {
	tail := q.tail[q.tailOffset:]
	for len(tail) >= queuePageBytes {
		var it item
		size := 0
		for size < queuePageBytes {
			it.decode(tail[size:])
			size += it.size
		}
		q.key.changes.Put(queuePages, q.keyOf(q.endPage), tail[:size])
		q.endPage, tail = q.endPage+1, tail[size:]
	}
	state = wire.AppendUint(wire.AppendUint(state, q.firstPage), q.endPage)
	return wire.AppendBytes(wire.AppendUint(state, uint64(q.pageOffset)), tail)
}
