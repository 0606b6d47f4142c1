// Package aggregate has the accumulators behind SQL's aggregate functions. Each
// holds the partial results of many groups, in slots, and takes rows a column at
// a time. All of them merge, so all work before a shuffle and in a stream.
//
// Checkpoints hold the partial results, so their encodings must not change.
package aggregate

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/operators"
)

// Accumulator computes one aggregate for each of its slots.
type Accumulator interface {
	operators.Accumulator
	// Add adds each row of the arguments to its slot.
	Add(slots []int32, args []*record.Vector) error
	// Result appends a slot's result to out.
	Result(out *record.Vector, slot int32) error
}

// ErrOverflow says that a sum has outgrown its type.
var ErrOverflow = errors.New("the total is too large for its type; sum a wider one, such as DECIMAL(38,0) or DOUBLE")

// cells gives each slot a T, which starts as zero.
type cells[T any] struct{ at []T }

func (c *cells[T]) Resize(n int) {
	if n <= len(c.at) {
		c.at = c.at[:n]
	} else {
		c.at = append(c.at, make([]T, n-len(c.at))...)
	}
}

// resized returns n slots. It reuses the memory of slots that were dropped earlier, and calls empty on each slot that it adds.
func resized[T any](slots []T, n int, empty func(*T)) []T {
	old := len(slots)
	slots = append(slots[:min(n, cap(slots))], make([]T, max(n-cap(slots), 0))...)
	for i := old; i < n; i++ {
		empty(&slots[i])
	}
	return slots
}

// appendSoleInt encodes a partial result that is a single integer, in as few little-endian bytes as hold it with
// its sign. It needs no length, since the caller stores the length of each partial result.
func appendSoleInt(dst []byte, x int64) []byte {
	return binary.LittleEndian.AppendUint64(dst, uint64(x))[:len(dst)+bits.Len64(uint64(x^x>>63))/8+1]
}

// soleInt reverses appendSoleInt. It reads a whole word, so that it need not branch on the length.
func soleInt(partial []byte) int64 {
	if cap(partial) < 8 {
		partial = append(make([]byte, 0, 8), partial...)
	}
	spare := (64 - 8*len(partial)) & 63
	return int64(binary.LittleEndian.Uint64(partial[:8])) << spare >> spare
}

func appendFloat(dst []byte, x float64) []byte {
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(x))
}

// reader decodes a partial result. Reading past the end gives zeros, and sets err.
type reader struct {
	rest []byte
	err  error
}

// open starts on the next partial result, and reports whether it has anything.
func (r *reader) open(partial []byte) bool {
	r.rest = partial
	return r.more()
}

func (r *reader) more() bool { return len(r.rest) > 0 && r.err == nil }

func (r *reader) int() int64 {
	x, n := binary.Varint(r.rest)
	if n <= 0 {
		r.err = wire.ErrTruncated
		return 0
	}
	r.rest = r.rest[n:]
	return x
}

func (r *reader) float() float64 {
	if len(r.rest) < 8 {
		r.err = wire.ErrTruncated
		return 0
	}
	x := math.Float64frombits(binary.LittleEndian.Uint64(r.rest))
	r.rest = r.rest[8:]
	return x
}

func (r *reader) bytes() []byte {
	b, rest, err := wire.Bytes(r.rest)
	r.rest = rest
	if err != nil {
		r.err = err
	}
	return b
}

func anyNull(args []*record.Vector, row int) bool {
	for _, v := range args {
		if v.IsNull(row) {
			return true
		}
	}
	return false
}
