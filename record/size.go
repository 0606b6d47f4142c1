package record

// BatchBytes is about the most that an operator which multiplies rows puts in one batch, unless a single row is larger.
const BatchBytes = 1 << 20

// Size returns about how many bytes the batch's values take.
func (b *Batch) Size() (size int) {
	for _, v := range b.Columns {
		size += v.Size()
	}
	return size
}

// Size returns about how many bytes the vector's values take.
func (v *Vector) Size() int { return v.SizeOf(0, v.Len()) }

// SizeOf returns about how many bytes the rows in [from, to) take.
func (v *Vector) SizeOf(from, to int) (size int) {
	switch v.Layout {
	case InInts, InFloats:
		return 8 * (to - from)
	case InWide:
		return 16 * (to - from)
	case InBytes:
		return 4*(to-from) + int(v.Offsets[to]-v.Offsets[from])
	case InLists:
		size, from, to = 4*(to-from), int(v.Offsets[from]), int(v.Offsets[to])
	}
	for _, c := range v.Children {
		size += c.SizeOf(from, to)
	}
	return size
}

// Widest returns about how many bytes the largest row takes.
func (v *Vector) Widest() (size int) {
	rows := v.Len()
	if v.Layout < InBytes {
		rows = min(rows, 1)
	}
	for row := range rows {
		size = max(size, v.SizeOf(row, row+1))
	}
	return size
}

// LeastSize returns how many bytes a null of a type takes. No value takes fewer.
func LeastSize(t Type) (size int) {
	switch t.Layout() {
	case InInts, InFloats:
		return 8
	case InWide:
		return 16
	case InBytes, InLists:
		return 4
	}
	for _, f := range t.Fields {
		size += LeastSize(f.Type)
	}
	return size
}
