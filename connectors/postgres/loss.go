package postgres

import (
	"fmt"
	"log/slog"
	"strings"

	"github.com/streamd/streamd/stream/connector"
)

// A server that fails over to a replica, or is restored from a backup, loses its latest commits and keeps all earlier ones. The
// driver's marker commits after every row of its batch. So while that marker has the value that the driver wrote, no row is missing.

// Position returns the last batch that the table held whole, and the table's name.
func (s *sink) Position() string { return fmt.Sprint(s.sealed, " ", s.surveys.Load().name) }

// sealedAt returns the batch in a result of Position, or 0 if the position is another table's.
func sealedAt(position string, t target) int64 {
	if batch, table, _ := strings.Cut(position, " "); table == t.name {
		return number(batch)
	}
	return 0
}

// checkSealed compares the driver's marker with the last batch that is known to have been committed.
func (s *sink) checkSealed(marker, committed int64) error {
	if marker >= committed {
		return nil
	}
	if s.ContinueOnDataLoss {
		slog.Warn("going on without rows that PostgreSQL has lost", "table", s.Table, "after_batch", marker, "through_batch", committed)
		return nil
	}
	return fmt.Errorf("%w, as after a failover or a restore: it is whole up to batch %d, and was up to batch %d. "+
		"Have them written again with streamd rewind --to %[2]d, or go on without them with the option on_data_loss 'continue'",
		connector.ErrSinkBehind, marker, committed)
}

// checkAppended fails unless the table still has what each task of a batch committed.
func (m markers) checkAppended(batch int64, receipts [][]byte) error {
	rows, err := m.queryForOutput("SELECT slot FROM "+m.markers.name+" WHERE "+ours+" AND slot >= 0 AND number = $4", batch)
	published := map[int64]bool{}
	for _, row := range rows {
		published[number(row[0])] = true
	}
	for slot := 0; slot < len(receipts) && err == nil; slot++ {
		if len(receipts[slot]) > 0 && !published[int64(slot)] {
			return connector.Retry(fmt.Errorf("it has lost partition %d of batch %d, which it had committed", slot, batch))
		}
	}
	return err
}
