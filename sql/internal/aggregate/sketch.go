package aggregate

import (
	"math"
	"slices"

	"github.com/axiomhq/hyperloglog"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/shuffle"
)

// Cardinality estimates the number of different values, with a standard error of 0.8%.
func Cardinality() Accumulator { return new(cardinality) }

type cardinality struct {
	cells[*hyperloglog.Sketch]
	key []byte
}

func (c *cardinality) sketch(slot int32) *hyperloglog.Sketch {
	if c.at[slot] == nil {
		c.at[slot] = hyperloglog.New14()
	}
	return c.at[slot]
}

func (c *cardinality) Add(slots []int32, args []*record.Vector) error {
	for i, slot := range slots {
		if !args[0].IsNull(i) {
			c.key = keys.Append(c.key[:0], args[0], i)
			c.sketch(slot).InsertHash(shuffle.Hash(c.key))
		}
	}
	return nil
}

func (c *cardinality) Append(dst []byte, slot int32) []byte {
	s := c.sketch(slot)
	s.Estimate() // sorts the hashes that are waiting in a map, whose order is not fixed
	dst, _ = s.AppendBinary(dst)
	return dst
}

func (c *cardinality) Merge(slots []int32, partials wire.List) error {
	for i, slot := range slots {
		if len(partials.At(i)) == 0 {
			continue
		}
		var other hyperloglog.Sketch
		if err := other.UnmarshalBinary(partials.At(i)); err != nil {
			return err
		}
		if err := c.sketch(slot).Merge(&other); err != nil {
			return err
		}
	}
	return nil
}

func (c *cardinality) Result(out *record.Vector, slot int32) error {
	out.Ints = append(out.Ints, int64(c.sketch(slot).Estimate()))
	return nil
}

// Percentiles estimates percentiles. Each estimate is a value that was added, and is exact until a slot has had more values than accuracy. The
// result is an array with an estimate for each fraction if the result's type is an array, and otherwise a single estimate.
func Percentiles(fractions []float64, accuracy int) Accumulator {
	return &percentiles{fractions: fractions, accuracy: accuracy}
}

type percentiles struct {
	cells[[]sample]
	fractions []float64
	accuracy  int
}

// A sample stands for weight values near it.
type sample struct {
	value  float64
	weight int64
}

func (p *percentiles) add(slot int32, s sample) {
	p.at[slot] = append(p.at[slot], s)
	if len(p.at[slot]) > 8*p.accuracy {
		p.compact(slot)
	}
}

// compact sorts a slot's samples, and merges neighbours whose total weight is small. A merged sample takes the value of the heavier one.
// Ties alternate, so that errors do not add up on one side. The least and the greatest sample are never merged.
func (p *percentiles) compact(slot int32) (total int64) {
	samples := p.at[slot]
	slices.SortStableFunc(samples, func(a, b sample) int { return record.CompareFloats(a.value, b.value) })
	for _, s := range samples {
		total += s.weight
	}
	kept, limit := samples[:0], total/int64(p.accuracy)
	for i, s := range samples {
		last := len(kept) - 1
		if last < 1 || i == len(samples)-1 || kept[last].value != s.value && kept[last].weight+s.weight > limit {
			kept = append(kept, s)
			continue
		}
		if s.weight+int64(last%2) > kept[last].weight {
			kept[last].value = s.value
		}
		kept[last].weight += s.weight
	}
	p.at[slot] = kept
	return total
}

func (p *percentiles) Add(slots []int32, args []*record.Vector) error {
	for i, slot := range slots {
		switch v := args[0]; {
		case v.IsNull(i):
		case v.Layout == record.InFloats:
			p.add(slot, sample{v.Floats[i], 1})
		default:
			p.add(slot, sample{float64(v.Ints[i]), 1})
		}
	}
	return nil
}

func (p *percentiles) Append(dst []byte, slot int32) []byte {
	p.compact(slot)
	return appendSamples(dst, p.at[slot])
}

func (p *percentiles) Merge(slots []int32, partials wire.List) error {
	return mergeSamples(slots, partials, p.add)
}

func (p *percentiles) Result(out *record.Vector, slot int32) error {
	total := p.compact(slot)
	if total == 0 {
		out.AppendNull()
		return nil
	}
	if out.Layout == record.InLists {
		defer out.EndList()
		out = out.Children[0]
	}
	for _, fraction := range p.fractions {
		rank := int64(math.Ceil(fraction * float64(total)))
		at := slices.IndexFunc(p.at[slot], func(s sample) bool { rank -= s.weight; return rank <= 0 })
		if x := p.at[slot][at].value; out.Layout == record.InFloats {
			out.Floats = append(out.Floats, x)
		} else {
			out.Ints = append(out.Ints, int64(min(x, math.Nextafter(0x1p63, 0))))
		}
	}
	return nil
}
