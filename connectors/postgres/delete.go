package postgres

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/streamd/streamd/connectors/internal/deliver"
	"github.com/streamd/streamd/record"
)

// keyStage is a session's temporary table of the keys to delete.
const keyStage = "pg_temp.streamd_keys"

func (t target) copyIntoKeyStage() string {
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) ON COMMIT DELETE ROWS; COPY %[1]s FROM STDIN", keyStage, t.keyStageColumns())
}

// upserter is the writer of a sink that has a key. Its receipt holds the rows to write and the keys to
// delete, both in COPY's text format, and then the length of the rows in eight bytes.
type upserter struct {
	*writer
	deleted []byte
}

// Delete implements connector.Deleter.
func (u *upserter) Delete(b *record.Batch) error {
	if b.Len == 0 {
		return nil
	}
	err := u.connect()
	if err != nil {
		return u.sink.about(err)
	}
	columns := u.target.keyColumns()
	staging := u.target.newStaging(u.out.Schema, columns)
	keys := staging.pick(b)
	var lines deliver.Rows
	for row := range keys.Len {
		lines.Data = staging.appendLine(lines.Data, keys, row)
		lines.End()
	}
	if u.target.twins == nil && u.target.surelyStages(keys, columns) {
		u.deleted = append(u.deleted, lines.Data...)
		return nil
	}
	// A key that does not fit the table's types is not in the table, so its refusal is dropped.
	dropped := record.Origin{Raw: &record.Raw{}, Index: make([]int32, keys.Len)}
	return u.sink.about(deliver.Sift(0, keys.Len, dropped, func(from, to int) error {
		err := u.tryCopy(lines.Span(from, to), u.target.copyIntoKeyStage())
		if err == nil {
			u.deleted = append(u.deleted, lines.Span(from, to)...)
		}
		return err
	}))
}

func (u *upserter) Finish() ([]byte, error) {
	rows, err := u.writer.Finish()
	if err != nil || len(rows)+len(u.deleted) == 0 {
		return nil, err
	}
	return binary.BigEndian.AppendUint64(append(rows, u.deleted...), uint64(len(rows))), nil
}

func splitReceipt(receipt []byte) (rows, deleted []byte) {
	if len(receipt) == 0 {
		return nil, nil
	}
	end := len(receipt) - 8
	length := binary.BigEndian.Uint64(receipt[end:])
	return receipt[:length], receipt[length:end]
}

// deleteRows deletes the rows that have the given keys. It runs a statement for each pattern of nulls in them.
func (s *sink) deleteRows(m markers, keys io.Reader) error {
	// Without statistics, a few keys may cost a scan of the whole table.
	_, err := m.CopyFrom(m.ctx, keys, m.copyIntoKeyStage()+"; ANALYZE "+keyStage)
	if err != nil {
		return classify(err)
	}
	key := m.keyColumns()
	nulls, err := m.query("SELECT DISTINCT " + eachColumn(key, ", ", "k.%[1]s IS NULL") + " FROM " + keyStage + " AS k")
	for i := 0; i < len(nulls) && err == nil; i++ {
		if slices.Contains(nulls[i], yes) && !m.nullKeys {
			continue // The sink writes no such row, so any that the table has are someone else's.
		}
		has, matches := conditions(key, nulls[i])
		deletion := fmt.Sprintf("DELETE FROM %s AS t USING %s AS k WHERE %s AND %s", m.name, keyStage, has, matches)
		if len(s.edits) == 0 {
			err = m.exec(deletion)
		} else {
			err = s.deleteAndNote(m, deletion)
		}
	}
	return err
}

// deleteAndNote runs a deletion, and notes the rows for a rewind. It leaves out those that were not
// there before the edit: the ones that the output has added since, and the doomed ones.
func (s *sink) deleteAndNote(m markers, deletion string) error {
	whole := slices.DeleteFunc(slices.Clone(m.columns), func(c column) bool { return !c.copyable })
	const edit, output = "$4::bigint", "$3::text"
	_, err := m.about(fmt.Sprintf(`
		WITH gone AS (%[1]s RETURNING %[2]s AS key, %[3]s AS written, %[4]s AS whole),
		old AS (
			SELECT * FROM gone
			WHERE NOT EXISTS (SELECT FROM %[5]s WHERE id = %[6]s AND before IS NULL)
				AND (%[7]t OR key NOT IN (SELECT key FROM %[5]s WHERE %[8]s AND doomed IS NOT NULL)))
		INSERT INTO %[5]s
		SELECT %[9]s, written, NULL FROM old
		UNION ALL SELECT %[10]s, $1::text, $2::text, %[11]s, %[12]s, key, whole, %[13]s FROM old
		ON CONFLICT DO NOTHING`,
		deletion, asObject("t.%[1]s", m.keyColumns()), asObject("t.%[1]s", m.written), asObject("t.%[1]s", whole),
		m.undo.name, noteID(edit, output, "gone.key"), s.settled, ourTable,
		noteOf(edit, output, "key"), noteID(edit, output, "key, 'deleted'"), edit, output, asObject("NULL", whole)), s.newestEdit())
	return err
}
