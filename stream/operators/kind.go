package operators

import (
	"time"

	"github.com/streamd/streamd/windows"
)

// Kind says what sort of state an operator keeps. Checkpoints store it, so a value never changes.
// It also starts the name of an operator that the user has not named, as in aggregate_1.
type Kind string

// These are the kinds of the operators in this package.
const (
	KindAggregate Kind = "aggregate"
	KindDistinct  Kind = "distinct"
	KindJoin      Kind = "join"
	KindProcess   Kind = "process"
	KindSinkKeys  Kind = "sink_keys"
	KindOver      Kind = "over"
	KindAsOfJoin  Kind = "asof_join"

	KindTable           Kind = "table"
	KindSnapshot        Kind = "snapshot"
	KindChangeAggregate Kind = "changing_aggregate"
	KindChangeJoin      Kind = "changing_join"
	KindRanking         Kind = "ranking"
	KindNeighbours      Kind = "neighbours"
	KindRevisions       Kind = "revisions"
	KindContents        Kind = "contents"
)

// Retention says how an operator groups and keeps rows in event time. The zero value keeps them for ever.
// Checkpoints store it as JSON, so its tags are part of the format.
type Retention struct {
	Windows windows.Spec `json:"windows,omitzero"`
	// Expires says that the watermark removes state: it closes windows, or drops keys or rows that are too old to match.
	Expires bool `json:"expires,omitempty"`
	// Lower and Upper bound the time between two rows that match. A deduplication has only Upper.
	Lower time.Duration `json:"lower,omitempty"`
	Upper time.Duration `json:"upper,omitempty"`
	// OuterLeft and OuterRight say that a join gives the rows of that side which matched none.
	OuterLeft  bool `json:"outer_left,omitempty"`
	OuterRight bool `json:"outer_right,omitempty"`
	// FirstOnly says that a join gives a left row only with its first match.
	FirstOnly bool `json:"first_only,omitempty"`
}
