package aggregate

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
)

// List gathers the values that are not null into an array, in order.
func List() Accumulator { return new(list) }

// list holds each slot's values one after another, encoded by package keys.
type list struct{ cells[[]byte] }

func (l *list) Add(slots []int32, args []*record.Vector) error {
	for i, slot := range slots {
		if !args[0].IsNull(i) {
			l.at[slot] = keys.Append(l.at[slot], args[0], i)
		}
	}
	return nil
}

func (l *list) Append(dst []byte, slot int32) []byte { return append(dst, l.at[slot]...) }

func (l *list) Merge(slots []int32, partials wire.List) error {
	for i, slot := range slots {
		l.at[slot] = append(l.at[slot], partials.At(i)...)
	}
	return nil
}

func (l *list) Result(out *record.Vector, slot int32) error {
	for rest := l.at[slot]; len(rest) > 0; {
		rest = keys.Decode(out.Children[0], rest)
	}
	out.EndList()
	return nil
}

// Joined concatenates the strings that are not null, with a separator between them.
func Joined(separator []byte) Accumulator { return &joined{separator: separator} }

// joined is a list whose partial result is the byte 1 and then the text. That byte tells an empty string from no rows.
type joined struct {
	list
	separator []byte
}

// maxJoinedBytes bounds one group's text, in which the separator is repeated for each row.
const maxJoinedBytes = 256 << 20

var errJoinedTooLong = fmt.Errorf("the values of one group would be joined into more than the limit of %d MiB", maxJoinedBytes>>20)

func (j *joined) add(slot int32, text []byte) error {
	before := j.separator
	if len(j.at[slot]) == 0 {
		before = []byte{1}
	}
	if len(j.at[slot])+len(before)+len(text) > 1+maxJoinedBytes {
		return errJoinedTooLong
	}
	j.at[slot] = append(append(j.at[slot], before...), text...)
	return nil
}

func (j *joined) Add(slots []int32, args []*record.Vector) error {
	for i, slot := range slots {
		if !args[0].IsNull(i) {
			if err := j.add(slot, args[0].Bytes(i)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *joined) Merge(slots []int32, partials wire.List) error {
	for i, slot := range slots {
		if partial := partials.At(i); len(partial) > 0 {
			if err := j.add(slot, partial[1:]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *joined) Result(out *record.Vector, slot int32) error {
	if text := j.at[slot]; len(text) > 0 {
		out.AppendBytes(text[1:])
	} else {
		out.AppendNull()
	}
	return nil
}

// Sorted gives inner its rows sorted by args[keyFrom:], and leaves out the rows that have a null. Rows that tie keep their order.
func Sorted(inner Accumulator, args record.Schema, keyFrom int) Accumulator {
	return &sorted{inner: inner, rows: record.NewBatch(args), keyFrom: keyFrom}
}

// sorted is a list of rows. Each row is its sort key and then its other arguments, both prefixed by their lengths.
type sorted struct {
	list
	inner   Accumulator // uses one slot
	keyFrom int
	rows    *record.Batch
	part    []byte
	members []picked
}

func (s *sorted) Add(slots []int32, args []*record.Vector) error {
	for i, slot := range slots {
		if anyNull(args, i) {
			continue
		}
		for _, columns := range [][]*record.Vector{args[s.keyFrom:], args[:s.keyFrom]} {
			s.part = keys.AppendRow(s.part[:0], columns, i)
			s.at[slot] = wire.AppendBytes(s.at[slot], s.part)
		}
	}
	return nil
}

func (s *sorted) Result(out *record.Vector, slot int32) error {
	r := reader{rest: s.at[slot]}
	for s.members = s.members[:0]; r.more(); {
		s.members = append(s.members, picked{r.bytes(), r.bytes()})
	}
	slices.SortStableFunc(s.members, func(a, b picked) int { return bytes.Compare(a.rank, b.rank) })
	s.inner.Resize(0)
	s.inner.Resize(1)
	for chunk := range slices.Chunk(s.members, len(firstSlot)) {
		s.rows.Reset()
		for _, member := range chunk {
			keys.DecodeRow(s.rows.Columns[:s.keyFrom], member.value)
			keys.DecodeRow(s.rows.Columns[s.keyFrom:], member.rank)
		}
		if err := s.inner.Add(firstSlot[:len(chunk)], s.rows.Columns); err != nil {
			return err
		}
	}
	return cmp.Or(r.err, s.inner.Result(out, 0))
}
