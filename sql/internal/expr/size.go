package expr

import (
	"errors"
	"fmt"

	"github.com/streamd/streamd/record"
)

// MaxGrowth is how many bytes larger than its arguments the result of a function may be.
const MaxGrowth = record.MaxRecordBytes

// MaxColumnBytes keeps a vector's offsets from overflowing.
const MaxColumnBytes = 1 << 30

// roomyBytes is the most that one call's results may take before [Evaluator.EvalOrDivide] asks for fewer rows.
const roomyBytes = MaxGrowth

var (
	errTooLarge = fmt.Errorf("the result would outgrow the arguments by more than the limit of %d MiB", MaxGrowth>>20)
	errTooLong  = errors.New("the results for one batch of rows pass the limit of 1 GiB")
)

// Room returns an error if a row's result may not be this many bytes. A kernel whose result can
// be many times the size of its arguments calls it before allocating.
func (f *Frame) Room(row, bytes int) error {
	if bytes <= MaxGrowth {
		return nil
	}
	for _, v := range f.Args {
		bytes -= v.SizeOf(row, row+1)
	}
	if bytes > MaxGrowth {
		return errTooLarge
	}
	return nil
}

// outgrown is called when the results up to a row take more than roomyBytes.
func (f *Frame) outgrown(row, bytes int) error {
	if f.divisible {
		f.fewer = max(row/2, 1) // half, so that most parts fit at the first try
	} else if bytes > MaxColumnBytes {
		return errTooLong
	}
	return nil
}
