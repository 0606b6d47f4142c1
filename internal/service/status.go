package service

import (
	"time"

	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/ledger"
)

// These types are the API's answers, which openapi.json describes.

// State is what a pipeline is doing.
type State string

// The states.
const (
	Standby  State = "standby" // waiting for another driver to die
	Starting State = "starting"
	Running  State = "running"
	Stalled  State = "stalled" // it has work, or a server is unreachable, and no batch finishes
	Failed   State = "failed"  // it will be restarted after a pause
	Fenced   State = "fenced"  // another driver has its checkpoint; it stays stopped until resumed
	Paused   State = "paused"
	Draining State = "draining"
	Drained  State = "drained"
)

// Summary is a pipeline in a list.
type Summary struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	Error string `json:"error,omitempty"`
	// Submitted says that it runs under a service, which can pause it.
	Submitted   bool       `json:"submitted"`
	RetryAt     *time.Time `json:"retry_at,omitempty"` // while it has failed
	LastProblem *Event     `json:"last_problem,omitempty"`
	// While it is stalled:
	WaitingFor   string     `json:"waiting_for,omitempty"`
	WaitingSince *time.Time `json:"waiting_since,omitempty"`

	Restarts    int64          `json:"restarts"`
	Checkpoint  string         `json:"checkpoint"`
	Interval    float64        `json:"interval_seconds"`
	Batch       int64          `json:"batch"`
	Took        float64        `json:"batch_seconds"`
	Lag         int64          `json:"lag"`
	Unreachable int            `json:"unreachable_partitions"`
	Stale       []TableFailure `json:"stale_tables,omitempty"`   // lookup tables that cannot be refreshed
	Untended    []TableFailure `json:"untended_sinks,omitempty"` // sinks whose upkeep keeps failing
	Totals      Totals         `json:"totals"`
	Rebuild     *Rebuild       `json:"rebuild,omitempty"` // while there is one, or after it has failed
	// Rejecting is set while over half of its latest records, or of its latest results, were rejected.
	Rejecting *ledger.Lately `json:"rejecting,omitempty"`
	// Dropped lists what deleting the pipeline removed from other servers, such as replication slots.
	Dropped []string `json:"dropped,omitempty"`
	// ReadInProcess is how many of the records were read by this process.
	ReadInProcess int64 `json:"-"`
}

// TableFailure is a failure of one table that does not stop the pipeline.
type TableFailure struct {
	Name  string    `json:"name"`
	Since time.Time `json:"since"`
	Error string    `json:"error"`
}

// Totals counts since the pipeline first started.
type Totals struct {
	Batches   int64            `json:"batches"`
	Seconds   float64          `json:"seconds"`
	Read      int64            `json:"read"`
	Used      int64            `json:"used"`
	Filtered  int64            `json:"filtered"`
	Rejected  map[string]int64 `json:"rejected"`
	Retried   int64            `json:"retried"` // of those read, the records that had been rejected before
	Unmatched int64            `json:"unmatched"`
	Written   int64            `json:"written"`
}

// Status is all that is known of a pipeline.
type Status struct {
	Summary
	Definition  Definition   `json:"definition"` // without the logins that its SQL spells out
	Operators   []Operator   `json:"operators"`
	Points      []Point      `json:"points"`
	Partitions  []Partition  `json:"partitions"`
	Waits       []Wait       `json:"waits"`
	Graph       []Vertex     `json:"graph"`
	States      []StateSize  `json:"states"`
	Checkpoints []Checkpoint `json:"checkpoints"`
	Workers     []Worker     `json:"workers"`
	Memory      *Memory      `json:"memory"`
	Results     []Result     `json:"results"`
}

// Point is one second, for charts.
type Point struct {
	Second int64            `json:"second"`
	First  bool             `json:"first,omitempty"` // a run started in this second
	Read   int64            `json:"read"`
	Took   float64          `json:"batch_seconds"` // of its longest batch
	Lag    map[string]int64 `json:"lag"`           // by partition, leaving out those with no lag
}

// Partition is one partition of a source.
type Partition struct {
	Source      string     `json:"source"`
	Name        string     `json:"name"`
	Lag         int64      `json:"lag"`
	Retained    int64      `json:"retained_bytes"` // the bytes of log that the source's server keeps for this pipeline
	Blocked     bool       `json:"blocked"`
	Unreachable bool       `json:"unreachable"`
	Latest      *time.Time `json:"event_time"`
}

// Wait says why an operator's next window has not closed.
type Wait struct {
	Operator  string     `json:"operator"`
	Reason    string     `json:"reason"`
	Watermark *time.Time `json:"watermark"`
}

// StateSize is the size of one operator's state.
type StateSize struct {
	Operator string `json:"operator"`
	Keys     int64  `json:"keys"`
	Bytes    int64  `json:"bytes"`
}

// Operator is the work that one operator has done since the pipeline last started.
type Operator struct {
	Name    string      `json:"name"`
	Role    engine.Role `json:"kind"`
	In      int64       `json:"rows_in"`
	Out     int64       `json:"rows_out"`
	Seconds float64     `json:"seconds"`
	Keys    int64       `json:"keys"`
	Bytes   int64       `json:"bytes"`
}

// Checkpoint is a checkpoint that is still kept.
type Checkpoint struct {
	Batch  int64     `json:"batch"`
	Time   time.Time `json:"time"`
	Bytes  int64     `json:"bytes"`
	Pinned bool      `json:"pinned"`
}

// Worker is a live worker.
type Worker struct {
	Name    string `json:"name"`
	Slots   int    `json:"slots"`
	Busy    int    `json:"busy"`
	Leaving bool   `json:"leaving"`
}

// Memory is the memory of the driver's process, in bytes.
type Memory struct {
	Limit    int64 `json:"limit"`
	Held     int64 `json:"state_and_caches"`
	Shuffles int64 `json:"shuffles"`
}

// Result is a recent row of an output, as JSON text that may be cut short.
type Result struct {
	Batch  int64     `json:"batch"`
	Number int64     `json:"number"` // among this process's samples
	Time   time.Time `json:"time"`
	Output string    `json:"output"`
	Row    string    `json:"row"`
}

// Vertex is an RDD of a recent batch. Its parents come before it.
type Vertex struct {
	ID         string   `json:"id"`
	Name       string   `json:"name"`
	Partitions int      `json:"partitions"`
	Parents    []string `json:"parents"`
	Stage      string   `json:"stage"` // the id of the vertex that ends it; empty for an earlier batch's state
	// Tasks has, for the vertex that ends a stage, the seconds that each task took, in rising order.
	Tasks []float64 `json:"tasks"`
}
