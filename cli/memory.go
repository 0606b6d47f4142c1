package cli

import (
	"cmp"
	"errors"
	"math"
	"os"
	"runtime/debug"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/streamd/streamd/internal/memory"
)

// memoryFlag is the bytes that a process may use, or 0 if --memory is not given.
type memoryFlag int64

func (m *memoryFlag) define(flags *pflag.FlagSet) {
	flags.Var(m, "memory", "what each process may use, such as 2GiB; the rest spills to disk (default from the machine or cgroup)")
}

func (m *memoryFlag) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes < memory.Least || bytes > math.MaxInt64 {
		return errors.New("it must be a size of 128MiB or more, such as 2GiB")
	}
	*m = memoryFlag(bytes)
	return nil
}

func (*memoryFlag) String() string { return "" }
func (*memoryFlag) Type() string   { return "SIZE" }

// apply returns the memory budget of each process, if the given number of them share this
// machine. It also sets the garbage collector's limit for this process.
func (m memoryFlag) apply(processes int) int64 {
	bytes := cmp.Or(int64(m), max(memory.Least, memory.Available()/int64(processes)))
	if m != 0 || os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memory.HeapLimit(bytes))
	}
	return bytes
}
