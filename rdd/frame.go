package rdd

import (
	"iter"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/internal/spill"
)

// frameBytes is the size at which a frame of encoded rows ends. Where it ends depends
// on the rows alone, and not on the chunks that they came in, so checksums agree.
const frameBytes = spill.FrameBytes

// encoding returns how r's rows are encoded. If they cannot be, r's actions fail.
func (r *RDD[T]) encoding() codec.Rows[T] { return encodingFor[T](r) }

// encodingFor is like encoding, for some other type U that r's tasks must encode.
func encodingFor[U, T any](r *RDD[T]) codec.Rows[U] {
	rows, err := codec.RowsOf[U]()
	if err != nil {
		r.fail("%w", err)
	}
	return rows
}

// encodeAll calls add with the frames of a partition, each valid until it returns.
func encodeAll[T any](rows codec.Rows[T], in Partition[T], add func(frame []byte) error) error {
	var frame []byte
	err := in(func(chunk []T) (err error) {
		for len(chunk) > 0 && err == nil {
			frame, chunk = rows.Fill(frame, frameBytes, chunk)
			if len(frame) >= frameBytes {
				frame, err = frame[:0], add(frame)
			}
		}
		return err
	})
	if err == nil && len(frame) > 0 {
		err = add(frame)
	}
	return err
}

// decoder returns a function that emits the rows of a frame, which must never change.
func decoder[T any](t *Task, rows codec.Rows[T], emit Emit[T]) func(frame []byte) error {
	var chunk []T
	return func(frame []byte) (err error) {
		chunk, err = rows.Read(chunk[:0], frame)
		if err != nil {
			return err
		}
		return emitAll(t, chunk, emit)
	}
}

func decodeAll[T any](t *Task, rows codec.Rows[T], frames iter.Seq2[[]byte, error], emit Emit[T]) error {
	return each(frames, decoder(t, rows, emit))
}

func each(frames iter.Seq2[[]byte, error], f func([]byte) error) error {
	for frame, err := range frames {
		if err == nil {
			err = f(frame)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
