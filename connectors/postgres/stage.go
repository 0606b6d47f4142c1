package postgres

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/streamd/streamd/record"
)

// The stage is a temporary table with the target's written columns and their constraints. Rows are copied into it, and then inserted
// into the target.
const (
	stage      = "pg_temp.streamd_stage"
	stageOrder = "streamd_order"
)

func (s session) makeStage(t target) error {
	if exists, err := s.isTrue("to_regclass('" + stage + "') IS NOT NULL"); err != nil || exists {
		return err
	}
	const order = stageOrder + " bigint GENERATED ALWAYS AS IDENTITY (CACHE 10000)"
	if t.key == nil { // The table itself checks an append, whose user may lack the SELECT privilege that LIKE needs.
		return s.exec(fmt.Sprintf("CREATE TABLE %s (%s, %s)", stage, eachColumn(t.written, ", ", "%[1]s %[2]s"), order))
	}
	changes := []string{"ADD " + order, "ADD " + noteColumn + " integer"}
	for _, twin := range t.twinDefinitions() {
		changes = append(changes, "ADD "+twin)
	}
	for _, c := range t.columns {
		if !slices.Contains(t.written, c) {
			changes = append(changes, "DROP "+quote(c.name)+" CASCADE")
		} else if !t.nullKeys && slices.Contains(t.key, c.name) { // otherwise rows with a null key would pile up, and never replace each other
			changes = append(changes, "ALTER "+quote(c.name)+" SET NOT NULL")
		}
	}
	return s.exec(fmt.Sprintf("CREATE TABLE %s (LIKE %s INCLUDING CONSTRAINTS) ON COMMIT DELETE ROWS; ALTER TABLE %[1]s %[3]s",
		stage, t.name, strings.Join(changes, ", ")))
}

// merge returns the statement that upserts the last of each key's rows in the stage.
func (t target) merge() string {
	var updates []string
	for _, name := range namesOf(t.written) {
		if !slices.Contains(t.key, name) {
			updates = append(updates, quote(name)+" = excluded."+quote(name))
		}
	}
	if updates == nil {
		return t.insertStaged("NOTHING")
	}
	return t.insertStaged("UPDATE SET " + strings.Join(updates, ", "))
}

// insertStaged returns the statement that inserts each key's last staged row, with the given ON CONFLICT action.
func (t target) insertStaged(action string) string {
	return fmt.Sprintf("INSERT INTO %[1]s (%[2]s) OVERRIDING SYSTEM VALUE "+
		"SELECT DISTINCT ON (%[3]s) %[2]s FROM %[4]s ORDER BY %[3]s, %[5]s DESC ON CONFLICT (%[3]s) DO %[6]s",
		t.name, quoteAll(namesOf(t.written)), quoteAll(t.key), stage, stageOrder, action)
}

// appendThroughStage returns statements that take rows as COPY does, for a table that only INSERT can write.
func (t target) appendThroughStage() string {
	return fmt.Sprintf("%s; INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %[3]s FROM %[4]s ORDER BY %[5]s; TRUNCATE %[4]s",
		t.copyInto(stage), t.name, quoteAll(namesOf(t.written)), stage, stageOrder)
}

// surelyStages reports whether the stage is certain to accept every row of b, so that the task need not try the rows on the server.
func (t target) surelyStages(b *record.Batch, columns []column) bool {
	for i, v := range b.Columns {
		c := columns[i]
		needsValue := c.notNull || !t.nullKeys && slices.Contains(t.key, c.name)
		if c.checked || c.typeName != typeName(v.Type) || needsValue && slices.Contains(v.Nulls, true) || !t.holdsAll(v) {
			return false
		}
	}
	return true
}

// streamd and PostgreSQL write the times in this range alike.
var (
	firstSecond = time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC).Unix()
	endSecond   = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC).Unix()
)

// holdsAll reports whether the PostgreSQL type that [typeName] gives for a vector is certain to hold all of the vector's values.
func (t target) holdsAll(v *record.Vector) bool {
	within := func(first, end int64) bool {
		return !slices.ContainsFunc(v.Ints, func(x int64) bool { return x < first || x >= end })
	}
	switch v.Type.Kind {
	case record.Boolean, record.TinyInt, record.SmallInt, record.Int, record.BigInt, record.Float, record.Double, record.Decimal, record.Binary:
		return true
	case record.String:
		splitsRune := func(at int32) bool { return int(at) < len(v.Data) && !utf8.RuneStart(v.Data[at]) }
		return t.unicode && bytes.IndexByte(v.Data, 0) < 0 && utf8.Valid(v.Data) && !slices.ContainsFunc(v.Offsets, splitsRune)
	case record.Timestamp:
		return within(firstSecond*1e6, endSecond*1e6)
	case record.Date:
		return within(firstSecond/86400, endSecond/86400)
	}
	return false
}
