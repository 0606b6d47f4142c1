package engine

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
)

// Until says when a run ends, if it is not stopped first.
type Until uint8

// The ways to end.
const (
	Stopped  Until = iota // never
	CaughtUp              // after the input that is there now; open windows stay open
	Drained               // as CaughtUp, and then every window is closed for good
	Retried               // once the retries that were asked for are done; it reads no new input
)

// The bounds of Options.Interval.
const (
	MinInterval = 10 * time.Millisecond
	MaxInterval = 15 * time.Minute
)

// DefaultStallAfter is Options.StallAfter at intervals of up to 10 s.
const DefaultStallAfter = 30 * time.Second

// Options are the settings of a run. Only Checkpoint is required. Workers use
// Checkpoint and Redirect, and get the rest from the driver's plans.
type Options struct {
	// Checkpoint holds the log and the state. Every process must see the same files.
	Checkpoint Store

	// Interval is the time from one batch to the next, 1 s by default. A backlog is
	// worked off without a pause.
	Interval time.Duration
	Until    Until
	// Stop, once closed, ends the run cleanly: the batch finishes and is checkpointed.
	// Ending the run's context is like a crash.
	Stop <-chan struct{}
	// GiveUp limits the wait after Stop. When it ends, the running batch is cancelled. The run still ends cleanly, and the next
	// run does that batch again.
	GiveUp context.Context

	// BatchRecords is roughly the most records that a batch reads from a source. By default it is 3,000,000 for each task that
	// can run at once. A larger batch writes each key's total less often. A batch reads fewer records if it would otherwise
	// hold over 128 MiB for each task, or a sixteenth of the memory.
	BatchRecords int64
	// Idle is how long a fully read partition may be quiet before it stops holding
	// the watermark back, 30 s by default.
	Idle time.Duration
	// FollowClock lets event time pass with the clock while every partition is idle, so that the last windows close. Records
	// that then arrive for those windows are late.
	FollowClock bool
	// LeastWatermark, if set, is for tests. The watermark of each source's event time is at least that.
	LeastWatermark time.Time
	// MaxFuture is how far past the clock an event time may be, an hour by default.
	MaxFuture time.Duration

	// History is how long earlier checkpoints are kept, to rewind to and to replay from.
	// They are thinned as they age. With 0, only the last is kept.
	History time.Duration
	// RejectedBytes limits the rejected records on disk, to 10 GiB by default. At the limit the pipeline stops, or with
	// DropRejected it removes the oldest.
	RejectedBytes int64
	DropRejected  bool

	// KeepGoing goes on however many records in a row cannot be used, and accepts a drain that
	// rejected most of its input as late.
	KeepGoing bool
	// ShareSink lets a pipeline with a new checkpoint write to a sink that has another pipeline's output.
	ShareSink bool
	// AcceptChanges starts the pipeline even if an edit loses state or lacks history, or if a replay gives other results than
	// the log has.
	AcceptChanges bool

	// Rebuild computes the state again from the past input, instead of going on from the state that an earlier program left.
	Rebuild Rebuild

	// Redirect, if set, gives the sink to use in place of each declared one.
	Redirect func(output string) connector.Sink
	// Vars answers Pipeline.Var. The default is the environment.
	Vars func(name string) (value string, set bool)
	// Now is the clock, time.Now by default.
	Now func() time.Time
	// Log is slog.Default() by default.
	Log *slog.Logger
	// OnStart is called once the run has claimed the checkpoint folder, with the batch of its last checkpoint or 0.
	OnStart func(batch int64)
	// OnEdit is called when a changed program takes over the state that a batch left.
	OnEdit func(batch int64)
	// OnRebuild is called before each batch of a rebuild.
	OnRebuild func(Rebuilding)
	// OnBatch is called after each batch, before the next is planned.
	OnBatch func(Report)
	// OnPlan is called in each interval, once the sources have said what is new.
	OnPlan func(Standing)
	// StallAfter is how long no batch may finish, while there is work or a source cannot be reached, before
	// the pipeline counts as stalled. By default it is 30 s, or three intervals if that is longer.
	StallAfter time.Duration
	// OnStall is called, from any goroutine, when a stall begins or changes, and with the zero Stall when it ends.
	OnStall func(Stall)
	// OnLag is called from another goroutine, while a batch takes long, with how many records
	// each partition of a source has that no finished batch has read.
	OnLag func(source string, lags map[string]int64)
	// OnCheckpoint is called with the checkpoints that are kept, when they change.
	OnCheckpoint func([]ledger.Summary)
	// Sample adds a few rows of each output to a Report, at most twice a second.
	Sample bool

	only func(output string) bool // if set, which outputs the pipeline keeps
}

func (o Options) withDefaults() (*Options, error) {
	o.Interval = cmp.Or(o.Interval, time.Second)
	o.Idle = cmp.Or(o.Idle, 30*time.Second)
	o.StallAfter = cmp.Or(o.StallAfter, max(DefaultStallAfter, 3*o.Interval))
	o.MaxFuture = cmp.Or(o.MaxFuture, time.Hour)
	o.RejectedBytes = cmp.Or(o.RejectedBytes, 10<<30)
	o.Log = cmp.Or(o.Log, slog.Default())
	if o.Vars == nil {
		o.Vars = os.LookupEnv
	}
	if o.OnStart == nil {
		o.OnStart = func(int64) {}
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Interval < MinInterval || o.Interval > MaxInterval {
		return nil, fmt.Errorf("the interval must be from %v to %v, not %v", MinInterval, MaxInterval, o.Interval)
	}
	return &o, nil
}

// Store is a checkpoint folder.
type Store = storage.Store

// OpenStore returns the store at a folder's path, or at s3://bucket/prefix. It is for a program
// that calls [Run] itself, in place of cli.Main.
func OpenStore(location string) (Store, error) { return storage.Open(location) }
