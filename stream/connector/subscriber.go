package connector

import (
	"context"
	"encoding/json"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
)

// SpoolFolder is where a [Subscriber] keeps its files, in the checkpoint folder.
const SpoolFolder = "spool"

// A Subscriber is a source whose server keeps input for one pipeline and sends it once, as a PostgreSQL
// replication slot does. The driver receives the input, and stores it in the splits or in files that they name.
type Subscriber interface {
	// Prepare gives it the checkpoint folder, and all the columns that the pipeline reads of it.
	// It comes first, in every process, and does no I/O.
	Prepare(store storage.Store, columns record.Schema)

	// Join comes before Open in a driver that is to run the pipeline. Without it, as in a
	// check, the source changes nothing on its server and offers no splits.
	Join(run Run)

	// Checkpointed says that no recovery will start before a position. It may run during any other call.
	Checkpointed(ctx context.Context, position json.RawMessage) error

	// Subscription says, after Open, what the server keeps for the pipeline, and in parentheses how to drop that by hand.
	// Sources that share a subscription give the same text. It is stored, so it holds no secrets.
	Subscription() string

	// Unsubscribe drops that, given the last position and without Open. It fails if a driver is using it.
	Unsubscribe(ctx context.Context, position json.RawMessage) error
}

// Run is one driver's run of a pipeline, as a [Subscriber] sees it.
type Run struct {
	Pipeline string // its identity, which is durable before the first Offer
	Epoch    int64  // greater than that of any earlier driver
	// Bounded says that the run ends at the first offer that has nothing.
	Bounded bool
	// DryRun says that no later run will follow, so nothing may stay on the server.
	DryRun bool
	// Shared is one map for all the sources of the run, in which those of one database find each other.
	// All are opened before the first Offer. Each is asked for every batch, and each is advanced past it.
	Shared map[string]any
}
