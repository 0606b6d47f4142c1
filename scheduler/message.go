package scheduler

import (
	"time"

	"github.com/streamd/streamd/internal/portable"
)

// Message goes from the driver to a worker, in order. One field is set.
type Message struct {
	Entry  *Entry
	Launch *Launch
	Cancel uint64 // a Launch.Task
}

// Entry is part of the journal. Each goroutine of the job function follows a lane of
// its own; the first one's has no name.
type Entry struct {
	Lane  string
	Value []byte
}

// Launch starts a task.
type Launch struct {
	Pipeline    string // for the log
	Task        uint64
	Lane        string
	Stage       ID
	Partition   int
	Chore       Chore
	Target      []byte // where a saveChore writes
	Attempt     int    // how many earlier ones failed
	Repeat      bool   // see Task.IsRepeat
	Allowance   int64  // see Task.Allowance
	Operator    string // describes the stage, for a worker that lacks it
	Fingerprint []uint64
	Captured    []Captured
	Shuffles    []*Sources
	Workers     []string  // the names that Shuffles index; empty if unchanged since the last launch
	Given       []Note    // the data from Node.Give, for the nodes that the task computes
	Cached      []Holding // what the task needs from the caches of other workers
}

// Chore is a task that moves a cached partition, and runs none of the job's code.
type Chore uint8

// The chores.
const (
	noChore Chore = iota
	copyChore
	saveChore
)

// Sources says where the output of a shuffle's map side is.
type Sources struct {
	Shuffle ID
	Holders []int32 // for each map partition, an index into Launch.Workers or -1
}

// Holding says which worker has a cached partition.
type Holding struct {
	Part
	Worker string
}

// Result goes from a worker to the driver when a task ends.
type Result struct {
	Task uint64
	// WaitingFor, if it is set, makes this a progress report of a task that is still running. It names the
	// server that the task is waiting for, or is "" once the task no longer waits.
	WaitingFor *string
	Value      []byte
	Output     Summary   // of a map task
	Missed     []Holding // cached partitions that were looked for and not found
	Kept       []Kept
	Notes      []Note
	Told       []Told
	Efforts    []Effort
	Failure    *Failure
}

// Summary describes a computed partition.
type Summary struct {
	Checksum uint64
	Bytes    int64
	Took     time.Duration // less the time spent computing other cached partitions
}

// Kept is a partition of a pinned or cached node that a task computed or read.
type Kept struct {
	Part
	Summary
	Dropped bool // there was no room for it
}

// Told is a note for one node's Hear.
type Told struct {
	Node ID
	Note
}

// Part names a partition of a node.
type Part struct {
	Node      ID
	Partition int
}

// Note is what an operator tells the driver about a partition it has computed.
type Note struct {
	About Part
	Value []byte
}

// Failure is why a task failed.
type Failure struct {
	Message string
	Cause   *portable.Error // what an operator returned, if that is why
	Retry   bool            // another attempt may succeed
	// Shuffle and Holder are set if map output could not be fetched.
	Shuffle ID
	Holder  string
	// Stale says that the task was planned around a partition that is no longer kept.
	Stale bool
	// Needs is the map output that the task tried to read with Task.Consult, and that was not available.
	Needs *Part
}

func (f *Failure) Error() string { return f.Message }

func (f *Failure) Unwrap() error {
	if f.Cause == nil {
		return nil
	}
	return f.Cause.Err
}
