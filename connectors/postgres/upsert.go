package postgres

import (
	"bytes"
	"fmt"
	"net"
	"slices"
)

// An upsert is one attempt by the driver to apply a batch to a table that has a key.
type upsert struct {
	markers
	sink  *sink
	noted *notedKeys // nil if nothing is to be noted
}

// newUpsert starts an attempt at a batch. last is the last batch that the table holds. If the noted keys are not as of that batch,
// as after a failed attempt or lost commits, they are forgotten.
func (s *sink) newUpsert(m markers, last, batch int64) *upsert {
	switch edit := s.newestEdit(); {
	case len(s.edits) == 0 && s.settled:
		s.noted = nil
		return &upsert{m, s, nil}
	case s.noted == nil || s.noted.edit != edit || s.noted.batch != last:
		s.noted = newNotedKeys(edit, s.notedBuckets)
	}
	s.noted.batch = batch
	return &upsert{m, s, s.noted}
}

// apply makes the changes in the batch's receipts. Deletions come first, because a deleted key may equal a written key in the table,
// as under a case-insensitive type.
func (u *upsert) apply(receipts [][]byte) (err error) {
	var rows, keys [][]byte
	for _, receipt := range receipts {
		written, deleted := splitReceipt(receipt)
		rows = append(rows, written)
		if len(deleted) > 0 {
			keys = append(keys, deleted)
		}
	}
	// The stage has no statistics. From its guess, the server would spend longer on JIT compilation than that saves.
	if err := u.exec("SET LOCAL work_mem = '64MB'; SET LOCAL jit = off"); err != nil {
		return err
	}
	if oldest := u.sink.oldestEdit(); oldest != u.sink.tidied { // earlier edits can no longer be undone
		_, err = u.queryForOutput("DELETE FROM "+u.undo.name+" WHERE "+ourTable+" AND edit < $4 AND doomed IS NULL", oldest)
	}
	if err == nil && len(keys) > 0 {
		err = u.delete(keys)
	}
	if err == nil {
		err = u.makeStage(u.target)
	}
	if err != nil {
		return err
	}
	if u.noted != nil {
		return u.noteAndWrite(rows)
	}
	if _, err := u.CopyFrom(u.ctx, (*net.Buffers)(&rows), u.copyInto(stage)); err != nil {
		return classify(err)
	}
	return u.exec(u.merge())
}

// noteAndWrite stores the present values of the rows' keys for undoing, and then writes the rows.
func (u *upsert) noteAndWrite(chunks [][]byte) error {
	rows := u.noted.mark(chunks, positionsIn(u.written, u.keyColumns()), writing)
	if _, err := u.CopyFrom(u.ctx, bytes.NewReader(rows.lines), u.copyInto(stage, noteColumn)); err != nil {
		return classify(err)
	}
	if added, err := u.tryAdding(rows); err != nil || added {
		return err
	}
	bundles, err := u.bundleStaged(rows)
	switch {
	case err != nil:
	case u.sink.settled:
		err = u.boundRepeats(bundles)
	default:
		err = u.spareDoomed(rows.nulls)
	}
	if err != nil {
		return err
	}
	return u.exec(u.merge())
}

func (u *upsert) spareDoomed(nulls [][]bool) error {
	if err := u.resetUnwritten(nulls); err != nil {
		return err
	}
	return u.unpack(allBundles, true)
}

// addingStreak is how many consecutive batches must have added only new keys before tryAdding is tried.
const addingStreak = 4

// tryAdding inserts a batch whose keys are probably all new, as with closed windows, without looking them up first. If a key is in
// the table after all, it rolls the insert back and reports false.
func (u *upsert) tryAdding(rows markedRows) (added bool, err error) {
	if u.noted.streak < addingStreak || rows.unnoted < rows.all || rows.all == 0 || !u.sink.settled {
		return false, nil
	}
	results, err := u.Exec(u.ctx, "SAVEPOINT adding; "+u.insertStaged("NOTHING")).ReadAll()
	if err != nil {
		return false, classify(err)
	}
	if results[1].CommandTag.RowsAffected() < int64(rows.all) {
		u.noted.streak = 0
		return false, u.exec("ROLLBACK TO adding")
	}
	key := u.keyColumns()
	_, _, err = u.bundle(writing, fmt.Sprintf("SELECT %s, %s, 1 FROM %s AS k", noteColumn, asLine("k", key), stage), u.bundleHeader(addedRows, key))
	return true, err
}

// bundleStaged bundles the present rows of the staged keys, with one statement for each pattern of nulls. It returns how many
// bundles it stored.
func (u *upsert) bundleStaged(rows markedRows) (all int64, err error) {
	key := u.keyColumns()
	u.noted.streak++
	for i := 0; i < len(rows.nulls) && rows.unnoted > 0; i++ {
		// For an existing row, the bundle takes the key from the table, where an equal key may have another text. Lookups are faster in key order.
		has, matches := conditions(key, rows.nulls[i])
		bundles, changed, err := u.bundle(writing, fmt.Sprintf(`
			SELECT k.%s, coalesce(old.line, %s), CASE WHEN old.line IS NULL THEN 2 ELSE 1 END
			FROM (SELECT %[1]s, %[3]s FROM %[4]s AS k WHERE %[1]s > 0 AND %[5]s ORDER BY %[3]s) AS k
				LEFT JOIN LATERAL (SELECT %[6]s AS line FROM %[7]s AS t WHERE %[8]s LIMIT 1) AS old ON true`,
			noteColumn, asLine("k", key), quoteAll(u.key), stage, has, asLine("t", u.written), u.name, matches),
			u.bundleHeader(changedRows, u.written), u.bundleHeader(addedRows, key))
		if err != nil {
			return 0, err
		}
		all, u.noted.changed = all+bundles, u.noted.changed+changed
		if changed > 0 {
			u.noted.streak = 0
		}
	}
	return all, nil
}

// boundRepeats keeps the undo table from growing with every write when more keys are rewritten than notedKeys can hold. The sign is
// that the driver has bundled over twice as many existing rows as the table has. From then on, it unpacks as many bundles as it
// stores, which drops the repeated keys.
func (u *upsert) boundRepeats(bundles int64) error {
	if bundles == 0 || u.noted.changed <= u.noted.capacity() {
		return nil
	}
	repeats, err := u.isTrue(`$2::bigint > 2 * (SELECT sum(greatest(reltuples, 0)) FROM pg_class
		WHERE oid IN (SELECT relid::oid FROM pg_partition_tree($1::oid) WHERE isleaf UNION SELECT $1::oid))`, u.oid, fmt.Sprint(u.noted.changed))
	if err != nil || !repeats {
		return err
	}
	return u.unpack(bundles, false)
}

func positionsIn(all, some []column) (positions []int) {
	for _, c := range some {
		positions = append(positions, slices.Index(all, c))
	}
	return positions
}
