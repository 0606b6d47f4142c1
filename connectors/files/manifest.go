package files

import (
	"encoding/binary"
	"io"
	"time"

	"github.com/streamd/streamd/connectors/internal/staging"
	"github.com/streamd/streamd/internal/wire"
)

// manifest is the sink's whole durable state.
type manifest struct {
	staging.Header
	Pending []segment `json:"pending"` // committed, and not yet rolled
	Layout  layout    `json:"layout"`  // of the pending segments
	// Moves are the renames of the last roll. A move counts as done once its segment is gone, so a file that a reader has taken away is
	// never published again.
	Moves []move    `json:"moves"`
	Stamp time.Time `json:"stamp"` // in the name of the last visible file
}

// move publishes a segment.
type move struct {
	Segment segment `json:"segment"`
	Name    string  `json:"name"`
}

// segment is a hidden file of rows. A task's receipt is a list of them.
//
// A plain segment is ready to become a visible file in one folder. A mixed segment holds runs for any number of folders, each as the
// folder's name and the run's bytes, both after a uvarint length. So a task with a few rows for each of many folders syncs only one
// file.
type segment struct {
	staging.Segment
	Folder string `json:"folder,omitempty"`
	Mixed  bool   `json:"mixed,omitempty"`
}

func writeRun(w io.Writer, folder string, run []byte) error {
	head := wire.AppendBytes(nil, folder)
	_, err := w.Write(binary.AppendUvarint(head, uint64(len(run))))
	if err == nil {
		_, err = w.Write(run)
	}
	return err
}

// nextRun splits the first run off a mixed segment, whose checksum must already have been verified.
func nextRun(data []byte) (folder string, run, rest []byte) {
	name, data, _ := wire.Bytes(data)
	run, rest, _ = wire.Bytes(data)
	return string(name), run, rest
}
