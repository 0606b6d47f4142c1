package aggregate

import (
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
)

// Bitwise combines integers with an operator such as AND.
func Bitwise(op func(a, b int64) int64) Accumulator {
	return &bitwise{op: op}
}

// bitwise stores and gives its result as an intSum does, but combines values with op.
type bitwise struct {
	intSum
	op func(a, b int64) int64
}

func (b *bitwise) add(slot int32, x int64) {
	if c := b.at[slot]; c.set {
		x = b.op(c.value, x)
	}
	b.at[slot] = optional[int64]{x, true}
}

func (b *bitwise) Add(slots []int32, args []*record.Vector) error {
	for i, slot := range slots {
		if !args[0].IsNull(i) {
			b.add(slot, args[0].Ints[i])
		}
	}
	return nil
}

func (b *bitwise) Merge(slots []int32, partials wire.List) error {
	for i, slot := range slots {
		if partial := partials.At(i); len(partial) > 0 {
			b.add(slot, soleInt(partial))
		}
	}
	return nil
}

// BitmapBits is the size of a bitmap.
const BitmapBits = 1 << 15

// Bitmap builds a bitmap. An integer argument sets the bit at that position, which is below [BitmapBits]. A binary argument is a bitmap to OR in.
func Bitmap() Accumulator { return new(bitmap) }

// bitmap stores each slot's bytes only up to the last one that was written.
type bitmap struct{ cells[[]byte] }

func (b *bitmap) or(slot int32, from int, bits ...byte) {
	c := b.at[slot]
	c = append(c, make([]byte, max(from+len(bits)-len(c), 0))...)
	for i, x := range bits {
		c[from+i] |= x
	}
	b.at[slot] = c
}

func (b *bitmap) Add(slots []int32, args []*record.Vector) error {
	for i, slot := range slots {
		switch v := args[0]; {
		case v.IsNull(i):
		case v.Layout == record.InInts:
			b.or(slot, int(v.Ints[i]/8), 1<<(v.Ints[i]%8))
		default:
			b.or(slot, 0, v.Bytes(i)[:min(len(v.Bytes(i)), BitmapBits/8)]...)
		}
	}
	return nil
}

func (b *bitmap) Append(dst []byte, slot int32) []byte { return append(dst, b.at[slot]...) }

func (b *bitmap) Merge(slots []int32, partials wire.List) error {
	for i, slot := range slots {
		b.or(slot, 0, partials.At(i)...)
	}
	return nil
}

func (b *bitmap) Result(out *record.Vector, slot int32) error {
	out.Data = append(append(out.Data, b.at[slot]...), make([]byte, BitmapBits/8-len(b.at[slot]))...)
	out.EndBytes()
	return nil
}
