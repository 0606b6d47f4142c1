package deliver

import (
	"errors"
	"fmt"

	"github.com/streamd/streamd/stream/connector"
)

// ErrSuperseded is the error that a driver and its tasks get once a later driver has opened the sink.
var ErrSuperseded = errors.New("a later start of this pipeline has taken over the sink, so this one must stop")

// Place is what a sink writes to, such as "topic".
type Place string

// Ahead returns the error for a sink that holds a later batch than the checkpoint's log.
func (p Place) Ahead(sink, log int64) error {
	return fmt.Errorf("%w: it holds batch %d of this pipeline, whose checkpoint ends at batch %d: the checkpoint is an "+
		"older copy, or another run is using a copy of it; use the newest checkpoint, or start a new one and %s",
		connector.ErrSinkAhead, sink, log, p.wayOn())
}

// Superseded returns ErrSuperseded with advice for start-up, when the cause may also be an old copy of the checkpoint.
func (p Place) Superseded() error {
	return fmt.Errorf("%w; if none is running, the checkpoint is an older copy: "+
		"use the newest checkpoint, or start a new one and %s", ErrSuperseded, p.wayOn())
}

// Taken is the error of a new checkpoint that finds another pipeline's output.
func (p Place) Taken(by string) error {
	return fmt.Errorf("%w (%q), and none of this one's, so it might write "+
		"the same rows again; use that pipeline's checkpoint, or %s", connector.ErrSinkTaken, by, p.wayOn())
}

func (p Place) wayOn() string {
	return fmt.Sprintf("either write to another %s or pass --share-sink to add to this one", p)
}
