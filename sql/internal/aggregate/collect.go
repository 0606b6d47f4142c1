package aggregate

import (
	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/keys"
)

// List gathers the values that are not null into an array, in order.
func List() Accumulator { return new(list) }

// list holds the keys of each slot's values, in a row.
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
