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
	tag uint16 // tells it from the key's other queues

	firstPage, endPage uint64
	page               []byte // the first page, once it has been read
	pageOffset         int
	tail               []byte
	tailOffset         int

	pageKey []byte
}

// An item is some bytes at a position. It is stored as a varint, and the bytes behind their length.
type item struct {
	position int64
	value    []byte
	size     int // when stored
}

const (
	queuePages     = 1 << 62 // the bucket
	queuePageBytes = 256
)

func firstItem(items []byte) item {
	position, n := wire.Uvarint(items)
	value, rest, _ := wire.Bytes(items[n:]) // state has checksums
	return item{wire.Signed(position), value, len(items) - len(rest)}
}

// open takes what save appended off the front of a key's state. With no state the queue is empty.
func (q *queue) open(k *Key, state []byte) (rest []byte) {
	q.key, q.page, q.tailOffset = k, nil, 0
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
	q.tail = wire.AppendBytes(wire.AppendInt(q.tail, position), value)
}

// peek returns the oldest item of a queue that is not empty. Its value is valid until the queue is opened again.
func (q *queue) peek() item {
	if q.firstPage == q.endPage {
		return firstItem(q.tail[q.tailOffset:])
	}
	if q.page == nil {
		key := q.keyOf(q.firstPage)
		q.page, _ = q.key.stored.Get(queuePages, shuffle.Hash(key), key)
	}
	return firstItem(q.page[q.pageOffset:])
}

// pop removes the item that peek returned.
func (q *queue) pop(oldest item) {
	if q.firstPage == q.endPage {
		q.tailOffset += oldest.size
		return
	}
	q.pageOffset += oldest.size
	if q.pageOffset == len(q.page) {
		q.key.changes.Delete(queuePages, q.keyOf(q.firstPage))
		q.firstPage, q.page, q.pageOffset = q.firstPage+1, nil, 0
	}
}

func (q *queue) clear() {
	for !q.isEmpty() {
		q.pop(q.peek())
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
		size := 0
		for size < queuePageBytes {
			size += firstItem(tail[size:]).size
		}
		q.key.changes.Put(queuePages, q.keyOf(q.endPage), tail[:size])
		q.endPage, tail = q.endPage+1, tail[size:]
	}
	state = wire.AppendUint(wire.AppendUint(state, q.firstPage), q.endPage)
	return wire.AppendBytes(wire.AppendUint(state, uint64(q.pageOffset)), tail)
}
