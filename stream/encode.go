package stream

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/operators"
)

// keyer describes chunks of Go values to an operator, for one task.
type keyer[T, K any] struct {
	keyOf    func(T) K
	keyCodec codec.Codec[K]

	loaded *chunk[T]
	keys   *record.Vector
	key    K // the codec takes a pointer, and this is on the heap already
}

func newKeyer[T, K any](key func(T) K, keys codec.Codec[K]) *keyer[T, K] {
	return &keyer[T, K]{keyOf: key, keyCodec: keys, keys: record.NewVector(record.Type{Kind: record.Binary})}
}

func (k *keyer[T, K]) Load(c *chunk[T]) (operators.Rows, error) {
	k.loaded = c
	k.keys.Reset()
	for i := range c.rows {
		k.key = k.keyOf(c.rows[i])
		k.keys.Data = k.keyCodec.Append(k.keys.Data, &k.key)
		k.keys.EndBytes()
	}
	return operators.Rows{Keys: k.keys, Times: c.times, Origin: c.origin}, nil
}

// keyedRows moves whole values of type T, with keys of type K, to and from an operator.
type keyedRows[T, K any] struct {
	keyOf  func(T) K
	keys   codec.Codec[K]
	values codec.Codec[T]
}

func newKeyedRows[T, K any](key func(T) K) (keyedRows[T, K], error) {
	keys, keyErr := codec.ForKey[K]()
	values, err := codec.For[T]()
	if key == nil {
		err = errors.New("it needs a key function")
	}
	return keyedRows[T, K]{key, keys, values}, errors.Join(keyErr, err)
}

type rowEncoder[T, K any] struct {
	*keyer[T, K]
	values codec.Codec[T]
}

func (r keyedRows[T, K]) encoder() operators.Encoder[*chunk[T]] {
	return rowEncoder[T, K]{newKeyer(r.keyOf, r.keys), r.values}
}

func (e rowEncoder[T, K]) Append(dst []byte, row int) []byte {
	return e.values.Append(dst, &e.loaded.rows[row])
}

func decoderOf[T any](values codec.Codec[T], timed bool) func() operators.Decoder[*chunk[T]] {
	return func() operators.Decoder[*chunk[T]] {
		var out chunk[T]
		return func(rows [][]byte, times []int64) (_ *chunk[T], err error) {
			out.rows = append(out.rows[:0], make([]T, len(rows))...)
			for i := 0; i < len(rows) && err == nil; i++ {
				_, err = values.Read(rows[i], &out.rows[i])
			}
			if timed {
				out.times = times
			}
			return &out, err
		}
	}
}

// stateRow shows the state of an operator of the Go API, with keys and values as JSON.
type stateRow struct {
	Start *time.Time `json:"start"`
	End   *time.Time `json:"end"`
	Key   string     `json:"key"`
	Value string     `json:"value"`
}

func asText[T any](v T) string {
	if text, err := json.Marshal(v); err == nil && string(text) != "{}" {
		return string(text)
	}
	return fmt.Sprintf("%+v", v) // which also shows unexported fields
}

// keyedView shows each key that has state, with that state as text.
func keyedView[K any](keys codec.Codec[K], text func(state []byte) (string, error)) engine.View {
	return engine.ViewOf(func(stored *state.Group, _ operators.Mark, add func(stateRow)) error {
		for encoded, kept := range operators.Keys(stored) {
			key, keyErr := keys.Decode(encoded)
			value, err := text(kept)
			if err := errors.Join(keyErr, err); err != nil {
				return err
			}
			add(stateRow{Key: asText(key), Value: value})
		}
		return nil
	})
}
