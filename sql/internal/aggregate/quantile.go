package aggregate

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
)

// Quantiles gives exact percentiles of DOUBLEs or intervals. A row's third argument is how many times it counts. The result is
// an array with a value for each fraction if the result's type is an array, and otherwise a single value.
type Quantiles struct {
	Fractions  []float64
	Discrete   bool // it gives a value that was added, and does not interpolate
	Descending bool

	cells[tally]
}

// tally is a slot's values. samples[:compacted] are sorted and distinct.
type tally struct {
	samples   []sample
	compacted int
}

func (t *tally) add(s sample) {
	const slack = 1024
	t.samples = append(t.samples, s)
	if len(t.samples) > 8*t.compacted+slack {
		t.compact()
	}
}

func (t *tally) compact() {
	if t.compacted == len(t.samples) {
		return
	}
	slices.SortFunc(t.samples, func(a, b sample) int { return record.CompareFloats(a.value, b.value) })
	kept := t.samples[:1]
	for _, s := range t.samples[1:] {
		if last := &kept[len(kept)-1]; record.CompareFloats(last.value, s.value) == 0 {
			last.weight += s.weight
		} else {
			kept = append(kept, s)
		}
	}
	t.samples, t.compacted = kept, len(kept)
}

// floatAt returns a number, a time or an interval as a float.
func floatAt(v *record.Vector, row int) float64 {
	switch {
	case v.Layout == record.InFloats:
		return v.Floats[row]
	case v.Type.Kind == record.Decimal:
		return v.Decimal(row).Float64(v.Type.Scale)
	}
	return float64(v.Ints[row])
}

// appendFromFloat reverses floatAt. An integer loses the fraction.
func appendFromFloat(out *record.Vector, x float64) {
	switch {
	case out.Type.Kind == record.Float:
		out.Floats = append(out.Floats, float64(float32(x)))
	case out.Layout == record.InFloats:
		out.Floats = append(out.Floats, x)
	case out.Type.Kind != record.Decimal:
		out.Ints = append(out.Ints, int64(min(x, math.Nextafter(0x1p63, 0))))
	default:
		if digits, ok := decimal.FromFloat64(x, out.Type.Scale); !ok || !out.AppendDecimal(digits) {
			out.AppendNull()
		}
	}
}

// Add implements Accumulator.
func (q *Quantiles) Add(slots []int32, args []*record.Vector) error {
	for i, slot := range slots {
		if times := args[2].Ints[i]; times > 0 && !anyNull(args, i) {
			q.at[slot].add(sample{floatAt(args[0], i) + 0, times})
		}
	}
	return nil
}

func appendSamples(dst []byte, samples []sample) []byte {
	for _, s := range samples {
		dst = binary.AppendVarint(appendFloat(dst, s.value), s.weight)
	}
	return dst
}

func mergeSamples(slots []int32, partials wire.List, add func(slot int32, s sample)) error {
	var r reader
	for i, slot := range slots {
		for r.open(partials.At(i)); r.more(); {
			add(slot, sample{r.float(), r.int()})
		}
	}
	return r.err
}

// Append implements Accumulator.
func (q *Quantiles) Append(dst []byte, slot int32) []byte {
	q.at[slot].compact()
	return appendSamples(dst, q.at[slot].samples)
}

// Merge implements Accumulator.
func (q *Quantiles) Merge(slots []int32, partials wire.List) error {
	return mergeSamples(slots, partials, func(slot int32, s sample) { q.at[slot].add(s) })
}

// Result implements Accumulator.
func (q *Quantiles) Result(out *record.Vector, slot int32) error {
	t, total := &q.at[slot], 0.0
	t.compact()
	for _, s := range t.samples {
		total += float64(s.weight)
	}
	if total == 0 || len(q.Fractions) == 0 {
		out.AppendNull()
		return nil
	}
	at := func(rank float64) float64 { // from 0
		if q.Descending {
			rank = total - 1 - rank
		}
		i := 0
		for ; i < len(t.samples)-1 && rank >= float64(t.samples[i].weight); i++ {
			rank -= float64(t.samples[i].weight)
		}
		return t.samples[i].value
	}
	if out.Layout == record.InLists {
		defer out.EndList()
		out = out.Children[0]
	}
	for _, fraction := range q.Fractions {
		place := (total - 1) * fraction
		if q.Discrete {
			place = max(math.Ceil(total*fraction)-1, 0)
		}
		below, above := math.Floor(place), math.Ceil(place)
		x := at(below)
		if next := at(above); next != x {
			x = (above-place)*x + (place-below)*next
		}
		appendFromFloat(out, x)
	}
	return nil
}
