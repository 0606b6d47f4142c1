package postgres

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/streamd/streamd/connectors/internal/deliver"
	"github.com/streamd/streamd/record"
)

// keyStage is a session's temporary table of the keys to delete.
const keyStage = "pg_temp.streamd_keys"

func (t target) copyIntoKeyStage(more ...string) string {
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s, %s integer) ON COMMIT DELETE ROWS; %s",
		keyStage, t.keyStageColumns(), noteColumn, t.copyColumns(keyStage, t.keyColumns(), more))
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
	// A key that does not fit the table's types cannot be in the table, so it is skipped without a rejection.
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

// delete deletes the rows that have the given keys. It runs separate statements for each pattern of nulls in the keys.
func (u *upsert) delete(chunks [][]byte) error {
	key := u.keyColumns()
	keys := u.noted.mark(chunks, positionsIn(key, key), deleting)
	// Without statistics, a few keys may cost a scan of the whole table.
	_, err := u.CopyFrom(u.ctx, bytes.NewReader(keys.lines), u.copyIntoKeyStage(noteColumn)+"; ANALYZE "+keyStage)
	if err != nil {
		return classify(err)
	}
	whole := slices.DeleteFunc(slices.Clone(u.columns), func(c column) bool { return !c.copyable })
	for i := 0; i < len(keys.nulls) && err == nil; i++ {
		if slices.Contains(keys.nulls[i], true) && !u.nullKeys {
			continue // The sink cannot write a null key here, so any such row belongs to someone else.
		}
		has, matches := conditions(key, keys.nulls[i])
		deletion := fmt.Sprintf("DELETE FROM %s AS t USING %s AS k WHERE %s AND %s AND k.%s", u.name, keyStage, has, matches, noteColumn)
		if keys.unnoted > 0 {
			returning := fmt.Sprintf("%s > 0 RETURNING k.%s, %s, 1", deletion, noteColumn, asLine("t", whole))
			_, _, err = u.bundle(deleting, returning, u.bundleHeader(deletedRows, whole))
		}
		if keys.unnoted < keys.all && err == nil {
			err = u.exec(deletion + " = 0")
		}
	}
	return err
}
