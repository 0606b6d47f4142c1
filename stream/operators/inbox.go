package operators

import (
	"iter"
	"slices"

	"github.com/streamd/streamd/internal/prefetch"
	"github.com/streamd/streamd/internal/radix"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/shuffle"
	"github.com/streamd/streamd/state"
)

// inbox groups the entries of one key group's frames by key. Each entry is an arrival, and arrivals are numbered in the order of the frames.
type inbox struct {
	keys     state.Index
	frames   [][]byte
	arrivals []arrival
	order    []int32 // the arrivals, by key
	ends     []int32 // for each key, where its arrivals end in order

	frame   state.Columns
	hashes  []uint64
	numbers []int32 // for each arrival, the number of its key
	ranks   []radix.Rank
}

type arrival struct {
	time  int64
	value wire.Extent
	frame int
}

// fill reads a group's frames. Keys that are already in the index keep their numbers, and get a turn even if they have no arrivals.
func (in *inbox) fill(frames [][]byte) {
	in.frames, in.arrivals, in.numbers = frames, in.arrivals[:0], in.numbers[:0]
	for i, frame := range ahead(frames) {
		in.numbers = in.number(in.numbers, frame)
		for row, t := range in.frame.Buckets {
			in.arrivals = append(in.arrivals, arrival{t, in.frame.Values.Extents[row], i})
		}
	}

	in.ends = append(in.ends[:0], make([]int32, in.keys.Len())...)
	for _, id := range in.numbers {
		in.ends[id]++
	}
	var start int32
	for id, n := range in.ends {
		in.ends[id], start = start, start+n
	}
	in.order = slices.Grow(in.order[:0], len(in.numbers))[:len(in.numbers)]
	for i, id := range in.numbers {
		in.order[in.ends[id]] = int32(i)
		in.ends[id]++
	}
}

// number decodes a frame into in.frame, and appends the number of each entry's key.
func (in *inbox) number(numbers []int32, frame []byte) []int32 {
	in.frame.Decode(frame)
	first, n := len(numbers), len(in.frame.Buckets)
	in.hashes, numbers = slices.Grow(in.hashes[:0], n)[:n], slices.Grow(numbers, n)[:first+n]
	for i := range in.hashes {
		in.hashes[i] = shuffle.Hash(in.frame.Keys.At(i))
	}
	in.keys.InternAll(in.hashes, in.frame.Keys, numbers[first:])
	return numbers
}

// byKey yields the number of each key, with the numbers of its arrivals.
func (in *inbox) byKey() iter.Seq2[int32, []int32] {
	return func(yield func(int32, []int32) bool) {
		var start int32
		for id, end := range in.ends {
			if !yield(int32(id), in.order[start:end]) {
				return
			}
			start = end
		}
	}
}

func (in *inbox) valueOf(number int32) []byte {
	a := &in.arrivals[number]
	return a.value.In(in.frames[a.frame])
}

func (in *inbox) event(number int32) Event {
	value := in.valueOf(number)
	prefetch.Slice(value[:min(1, len(value))]) // a key's events are scattered over the frames
	return Event{in.arrivals[number].time, value}
}

// sortByTime sorts arrivals by time, and keeps the order of equal times. It is a radix sort, since a
// hot key can have most of a batch's events.
func (in *inbox) sortByTime(arrivals []int32) {
	if len(arrivals) < 2 {
		return
	}
	in.ranks = slices.Grow(in.ranks[:0], 2*len(arrivals))[:2*len(arrivals)]
	ranks := in.ranks[:len(arrivals)]
	ordered := true
	for i, number := range arrivals {
		ranks[i] = radix.Rank{Digit: uint64(in.arrivals[number].time) ^ 1<<63, Row: int(number)}
		ordered = ordered && ranks[max(i-1, 0)].Digit <= ranks[i].Digit
	}
	if ordered {
		return
	}
	radix.Sort(ranks, in.ranks[len(arrivals):])
	for i, rank := range ranks {
		arrivals[i] = int32(rank.Row)
	}
}
