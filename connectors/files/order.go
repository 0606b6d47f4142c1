package files

import (
	"fmt"

	"github.com/streamd/streamd/internal/storage"
)

// The records of a changing table apply in the order of their files' names, and then of their lines.

// checkOrder fails if a file has new records, and one with a later name has been read.
func (o *offer) checkOrder(e storage.Entry) error {
	if !o.config.changes.Changes() || o.config.anyOrder {
		return nil
	}
	if o.lastRead == "" {
		for name := range o.read {
			o.lastRead = max(o.lastRead, nameOf(name))
		}
	}
	if e.Name >= o.lastRead {
		return nil
	}
	return fmt.Errorf("it has new records, but %s has a later name and was read before them, and changes apply in the order of their files' names; "+
		"move the new records to a file whose name sorts last, "+
		"or set the option out_of_order to 'apply' to take records in the order in which they arrive", o.lastRead)
}
