package connector

import (
	"context"
	"encoding/json"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/record"
)

// SpoolFolder is where a [Subscriber] keeps its files, in the checkpoint folder.
const SpoolFolder = "spool"

// A Subscriber is a source whose server keeps input for one pipeline and sends it once, as a PostgreSQL
// replication slot does. The driver receives the input, and stores it in the splits or in files that they name.
type Subscriber interface {
	// Prepare gives the source the checkpoint folder, and all the columns that the pipeline reads from it. It is the first call
	// in every process, and does no I/O.
	Prepare(store storage.Store, columns record.Schema)

	// Join is called before Open in a driver that will run the pipeline. Without Join, as in a check, the source changes
	// nothing on its server and offers no splits.
	Join(run Run)

	// Checkpointed says that no recovery will start before a position. It may run during any other call.
	Checkpointed(ctx context.Context, position json.RawMessage) error

	// Subscription describes what the server keeps for the pipeline, followed in parentheses by how to drop it by hand. It is
	// called after Open. Sources that share a subscription give the same text. The text is stored, so it must hold no secrets.
	Subscription() string

	// Unsubscribe drops the subscription. It is called with the last position and without Open, and fails if a driver is using
	// the subscription.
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
	// Shared is the same map for all the sources of the run, so that the sources of one database can find each other. All the
	// sources are opened before the first Offer, and each gets an Offer and an Advance for every batch.
	Shared map[string]any

	// MustKeep reports whether the server must not release any input for now, because a rebuild has a hold on it or a later
	// driver has taken over. A source must call it after working out what the server could release, and before releasing that.
	MustKeep func(context.Context) (bool, error)
	// Rebuild is set if the run computes an edited program's state beside the pipeline.
	Rebuild Rebuild
}

// Rebuild is what a [Subscriber] needs in a rebuild. The input that the pipeline has read is gone, so the source offers a new
// snapshot and nothing after it. The snapshot's position then replaces the pipeline's position, and the pipeline's own
// subscription must be able to continue from there. A rebuild may be abandoned at any moment, so the source must create nothing
// permanent on its server. If the pipeline has no subscription on that server yet, the source offers nothing.
type Rebuild interface {
	// Pipeline returns the identity of the pipeline that is being rebuilt, and the subscriptions that it has.
	Pipeline(context.Context) (identity string, subscriptions []string, err error)
	// Hold makes MustKeep true in the pipeline's driver for [HoldTime], or until the rebuilt state has replaced the pipeline's.
	Hold(context.Context) error
}

// HoldTime is how long a hold lasts, and so how long an abandoned rebuild makes a server keep input.
const HoldTime = 10 * time.Minute
