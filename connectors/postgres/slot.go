package postgres

import (
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/streamd/streamd/internal/retry"
)

// slotState is what the server says of a replication slot.
type slotState struct {
	name        string
	exists      bool
	invalidated bool
	confirmed   lsn    // the slot sends no transaction from before this
	end         lsn    // the end of the server's WAL
	retained    int64  // how many bytes of WAL the slot keeps
	holder      string // the process that is using it, if any
	holderName  string // that process's application_name
}

func (s session) describeSlot(name string) (slotState, error) {
	rows, err := s.query(`
		SELECT slot_name, wal_status = 'lost', confirmed_flush_lsn - '0/0', pg_current_wal_lsn() - '0/0', pg_current_wal_lsn() - restart_lsn,
			active_pid, (SELECT application_name FROM pg_stat_activity WHERE pid = active_pid)
		FROM (SELECT) AS always LEFT JOIN pg_replication_slots ON slot_name = $1`, name)
	if err != nil {
		return slotState{}, err
	}
	row := rows[0]
	return slotState{
		name: name, exists: row[0] != "", invalidated: row[1] == yes, confirmed: lsn(number(row[2])), end: lsn(number(row[3])),
		retained: number(row[4]), holder: row[5], holderName: row[6],
	}, nil
}

// loss returns why a slot that was in use can give no more changes, or nil if it can.
func (s slotState) loss() error {
	switch {
	case !s.exists:
		return fmt.Errorf("its replication slot %s is gone, as after streamd unsubscribe, a failover or a restore, "+
			"so its changes since then are lost", s.name)
	case s.invalidated:
		return fmt.Errorf("the server has invalidated its replication slot %s, which held back more log than max_slot_wal_keep_size, "+
			"so some of its changes are lost", s.name)
	}
	return nil
}

// holderName is the application_name of a driver's replication session. Later drivers read the epoch from it.
const holderName = "streamd epoch %d"

// claimSlot terminates the session of an earlier driver that still uses the slot, which a frozen driver would never give up. While
// the slot is in use, it returns a transient error.
func (s session) claimSlot(name string, epoch int64) (slotState, error) {
	slot, err := s.describeSlot(name)
	if err != nil || slot.holder == "" {
		return slot, err
	}
	var theirs int64
	_, foreign := fmt.Sscanf(slot.holderName, holderName, &theirs)
	if foreign == nil && theirs <= epoch {
		_, err = s.query("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1 AND active_pid = $2::int", name, slot.holder)
	}
	if err != nil {
		return slot, err
	}
	return slot, retry.Passing{Err: slot.inUse()}
}

func (s slotState) inUse() error {
	return fmt.Errorf("the replication slot %s is in use by process %s (%q)", s.name, s.holder, s.holderName)
}

// createSlot needs a replication session, and waits for the open transactions to end. It returns the LSN from which the slot gives
// changes, and the name of an exported snapshot at that LSN. The snapshot lasts until the session's next command.
func (s session) createSlot(name string, temporary bool) (at lsn, snapshot string, err error) {
	options := pglogrepl.CreateReplicationSlotOptions{Temporary: temporary, SnapshotAction: "EXPORT_SNAPSHOT", Mode: pglogrepl.LogicalReplication}
	created, err := pglogrepl.CreateReplicationSlot(s.ctx, s.PgConn, name, "pgoutput", options)
	if err != nil {
		return 0, "", fmt.Errorf("creating the replication slot %s: %w", name, classify(err))
	}
	at, err = pglogrepl.ParseLSN(created.ConsistentPoint)
	return at, created.SnapshotName, err
}

func (s session) dropSlot(name string) error {
	_, err := s.query("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1", name)
	return err
}

func (s session) dropPublication(name string) error {
	return s.exec("DROP PUBLICATION IF EXISTS " + quote(name))
}

// dropSlotAndPublication drops both. It first waits up to two seconds for the session of a driver that has just stopped to end.
func (s session) dropSlotAndPublication(name string) error {
	slot, err := s.describeSlot(name)
	for deadline := time.Now().Add(2 * time.Second); err == nil && slot.holder != ""; slot, err = s.describeSlot(name) {
		if time.Now().After(deadline) {
			return errors.Join(slot.inUse(), errors.New("stop the pipeline first"))
		}
		time.Sleep(50 * time.Millisecond)
	}
	if err == nil {
		err = s.dropSlot(name)
	}
	if err != nil {
		return err
	}
	return s.dropPublication(name)
}

// markLog returns an LSN that is after every commit so far, and that replication is sure to reach. The current end of the WAL will
// not do, since the server sends only what it has flushed. So markLog commits an empty message.
func (s session) markLog() (lsn, error) {
	rows, err := s.query("SELECT pg_logical_emit_message(true, 'streamd', '') - '0/0', set_config('synchronous_commit', 'local', true)")
	if err != nil {
		return 0, err
	}
	return lsn(number(rows[0][0])), nil
}
