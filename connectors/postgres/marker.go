package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/streamd/streamd/connectors/internal/deliver"
	"github.com/streamd/streamd/internal/retry"
	"github.com/streamd/streamd/stream/connector"
)

const (
	markerTable   = "streamd_markers"
	markerColumns = "target text, pipeline text, output text, slot integer, number bigint NOT NULL, PRIMARY KEY (target, pipeline, output, slot)"
	headSlot      = -1
	driverSlot    = 1<<31 - 1
)

// markers reads and writes one output's rows in streamd_markers. The column "number" depends on the slot. For slot n it is the last
// batch whose partition n was published. For driverSlot it is the last batch that was published whole. For headSlot, the head, it is
// the newest driver's epoch.
//
// Rows commit with their marker, in a transaction that takes the slot's advisory lock and then reads the marker and the head. So
// only one attempt at a partition publishes. An attempt that finds the lock taken terminates the session that holds it, because a
// process that hangs would hold it forever.
//
// A new driver writes the head, and then terminates every session that holds one of the locks. So an older driver's task has either
// been terminated, or takes its lock later and finds the new head.
type markers struct {
	session
	target
	out connector.Output
}

const place deliver.Place = "table"

const (
	ours = "(target, pipeline, output) = ($1, $2, $3)"
	// An edit may rename an output, so fencing and undoing cover all of the pipeline's outputs to the table.
	ourTable = "(target, pipeline) = ($1, $2) AND $3::text IS NOT NULL"
)

// queryForOutput runs a statement whose first three parameters are the table, the pipeline and the output. The numbers follow them.
func (m markers) queryForOutput(statement string, numbers ...int64) ([][]string, error) {
	arguments := []string{m.name, m.out.Pipeline, m.out.Name}
	for _, n := range numbers {
		arguments = append(arguments, strconv.FormatInt(n, 10))
	}
	return m.query(statement, arguments...)
}

// number parses an integer from a query's result. A null is 0.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// last returns the highest batch that a range of slots has published. It fails if a newer driver has taken over.
func (m markers) last(from, to int64) (int64, error) {
	rows, err := m.queryForOutput(`
		SELECT max(number) FILTER (WHERE slot < 0), max(number) FILTER (WHERE output = $3 AND slot BETWEEN $4 AND $5)
		FROM `+m.markers.name+" WHERE "+ourTable, from, to)
	if err != nil {
		return 0, err
	}
	epoch, batch := number(rows[0][0]), number(rows[0][1])
	if epoch > m.out.Epoch {
		return batch, deliver.ErrSuperseded
	}
	return batch, nil
}

// raise sets a marker, unless it is higher already.
func (m markers) raise(slot, number int64) error {
	_, err := m.queryForOutput("INSERT INTO "+m.markers.name+` AS m VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (target, pipeline, output, slot) DO UPDATE SET number = greatest(m.number, excluded.number)`, slot, number)
	return err
}

// lockClass is the first half of the key of the pipeline's advisory locks on the table; the slot is the second.
func (m markers) lockClass() string {
	return strconv.Itoa(int(crc32.ChecksumIEEE([]byte(m.name+" "+m.out.Pipeline)) >> 1))
}

var errEvicting = retry.Passing{Err: errors.New("an earlier attempt to write is being ended")}

// evict ends the sessions that hold the locks of a range of slots, and reports whether there were any.
func (m markers) evict(from, to int64) (bool, error) {
	ended, err := m.query(`SELECT pg_terminate_backend(pid) FROM pg_locks
		WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
			AND classid = $1::oid AND objsubid = 2 AND objid::bigint BETWEEN $2 AND $3`, m.lockClass(), fmt.Sprint(from), fmt.Sprint(to))
	return len(ended) > 0, err
}

// lock begins a transaction, and returns the slot's last batch. If that is lower than batch, the transaction holds the slot's lock.
func (m markers) lock(slot, batch int64) (last int64, err error) {
	if err := m.exec("BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE; SET CONSTRAINTS ALL IMMEDIATE"); err != nil {
		return 0, err
	}
	locked, err := m.isTrue("pg_try_advisory_xact_lock($1, $2)", m.lockClass(), fmt.Sprint(slot))
	if err != nil {
		return 0, err
	}
	// Reading the marker first lets a stale attempt give up without terminating a live one.
	last, err = m.last(slot, slot)
	if err != nil || locked || last >= batch {
		return last, err
	}
	_, err = m.evict(slot, slot)
	return 0, cmp.Or[error](err, errEvicting)
}

// claim returns the slot's last batch. If that is lower than batch, claim has begun the only transaction that may publish the batch.
func (m markers) claim(slot, batch int64) (last int64, err error) {
	last, err = m.lock(slot, batch)
	switch {
	case err != nil:
		return 0, err
	case last > batch:
		return 0, place.Ahead(last, batch)
	case last == batch:
		return last, m.exec("ROLLBACK")
	}
	return last, m.raise(slot, batch)
}

// checkAlone refuses a new pipeline if another has written the table.
func (m markers) checkAlone(from connector.Resume) error {
	if from.Planned > 0 || from.Share {
		return nil
	}
	others, err := m.query("SELECT pipeline FROM "+m.markers.name+" WHERE target = $1 AND pipeline <> $2 AND slot >= 0 AND number > 0 LIMIT 1",
		m.name, m.out.Pipeline)
	if len(others) > 0 {
		// A table that a user dropped and created again looks the same as one that was restored or emptied, so only the user can clear its markers.
		return fmt.Errorf("%w. If the table has been dropped and made again since, run: %s;", place.Taken(others[0][0]), strings.Join(m.forgetting(), "; "))
	}
	return err
}

// agrees fails if the table holds a batch that the checkpoint's log does not know.
func (m markers) agrees(from connector.Resume) error {
	last, err := m.last(0, driverSlot)
	if last > from.Planned {
		return place.Ahead(last, from.Planned)
	}
	return err
}

// takeOver checks the markers against the checkpoint's log, and fences off earlier drivers. The checks come first, so a start that
// is refused does not disturb a running driver.
func (m markers) takeOver(from connector.Resume) error {
	if err := m.checkAlone(from); err != nil {
		return err
	}
	if err := m.agrees(from); err != nil {
		return err
	}
	if err := m.raise(headSlot, m.out.Epoch); err != nil {
		return err
	}
	if evicted, err := m.evict(0, driverSlot); err != nil {
		return err
	} else if evicted {
		return errEvicting
	}
	return m.agrees(from)
}
