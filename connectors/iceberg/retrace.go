package iceberg

import (
	"encoding/json"
	"errors"
	"fmt"
)

// Retrace limits the source to what the pipeline has read: the same snapshots, and the same pieces of the last snapshot.
func (s *source) Retrace(reached json.RawMessage) (json.RawMessage, error) {
	var limit position
	if json.Unmarshal(reached, &limit) != nil || limit.Table == "" {
		return nil, s.config.about(errors.New("the checkpoint has the position of another kind of source"))
	}
	s.limit = &limit
	return json.Marshal(startAt(limit.Table, limit.First))
}

// asOf returns the table with the given snapshot as its current one, or with none if that snapshot has expired. Its history is then
// the one that the pipeline followed, even if the table has been rolled back since.
func (t *table) asOf(snapshot int64) *table {
	past := *t
	past.CurrentSnapshot, past.current = snapshot, t.snapshotWithID(snapshot)
	return &past
}

// atLimit reports whether a rebuild has read all that it may. It fails if the limit cannot be reached from the position.
func (s *source) atLimit() (bool, error) {
	switch limit := s.limit; {
	case limit == nil:
		return false, nil
	case limit.Table != s.at.Table || limit.First != s.at.First || limit.step == s.at.step && limit.Done < s.at.Done:
		return false, errors.New("the rebuild has read other rows of it than the pipeline has; " + wayOut)
	case limit.step == s.at.step && limit.Done == s.at.Done:
		return true, nil
	case s.table.current == nil:
		return false, fmt.Errorf("snapshot %d was read before the rebuild, and has expired; %s", limit.Snapshot, wayOut)
	}
	return false, nil
}
