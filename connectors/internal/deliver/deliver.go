// Package deliver has the code that sinks share when they send runs of rows to a server. It buffers encoded rows, finds the rows
// that the server refuses, and words the errors about markers.
package deliver

import (
	"errors"

	"github.com/streamd/streamd/record"
)

// Rows is encoded rows, end to end.
type Rows struct {
	Data []byte
	ends []int
}

// End marks the end of a row that was appended to Data.
func (r *Rows) End() { r.ends = append(r.ends, len(r.Data)) }

// Len returns the number of rows.
func (r *Rows) Len() int { return len(r.ends) }

// Span returns the bytes of the rows [from, to).
func (r *Rows) Span(from, to int) []byte {
	if from == 0 {
		return r.Data[:r.ends[to-1]]
	}
	return r.Data[r.ends[from-1]:r.ends[to-1]]
}

// Reset empties the rows and keeps their memory.
func (r *Rows) Reset() { r.Data, r.ends = r.Data[:0], r.ends[:0] }

// Refusal says that the server accepted none of a run because of some row in it, so that retrying the same run is useless.
type Refusal struct{ Err error }

func (r Refusal) Error() string { return r.Err.Error() }
func (r Refusal) Unwrap() error { return r.Err }

// Sift sends the rows [from, to) in order. If a run is refused, it bisects the run until it finds the bad rows, and rejects them. If
// their origin is not known, it fails instead. A run with a withheld row is bisected without being sent, so the other rows go in the
// same runs as in the attempt that refused that row.
func Sift(from, to int, origin record.Origin, send func(from, to int) error) (err error) {
	withheld := false
	for row := from; row < to && !withheld; row++ {
		withheld = origin.IsWithheld(row)
	}
	if !withheld {
		err = send(from, to)
		if _, refused := errors.AsType[Refusal](err); !refused {
			return err
		}
	}
	if middle := (from + to) / 2; from < middle {
		if err := Sift(from, middle, origin, send); err != nil {
			return err
		}
		return Sift(middle, to, origin, send)
	}
	if withheld {
		origin.RejectWithheld(from)
		return nil
	}
	return origin.RejectOrFail(from, record.Refused, err)
}
