package sql_test

import (
	"strings"
	"testing"
)

func TestASinkThatGoesOverToChangesMustBeEmpty(t *testing.T) {
	const query = "INSERT INTO keyed SELECT id, v FROM STREAM t"
	s := newStepper(t, strings.Replace(rowsTables, "key 'id'", "key 'id', mode 'complete'", 1)+query)
	s.run(rowsOf(`{"id":1,"v":1}`, `{"id":2,"v":2}`))
	s.script, s.options.AcceptChanges = rowsTables+query+" WHERE v > 1", true
	s.refuses("has rows that an earlier program wrote")
	s.dropTable()
	s.expect(step{}, "keyed", `{"id":2,"v":2}`)
}

func TestAKeyedSinkWhoseColumnsChangePlacesMustBeEmpty(t *testing.T) {
	s := newStepper(t, rowsTables+"INSERT INTO keyed SELECT id, v AS low, v + 1 AS high FROM STREAM t")
	s.run(rowsOf(`{"id":1,"v":1}`))
	s.script, s.options.AcceptChanges = rowsTables+"INSERT INTO keyed SELECT id, v AS high, v + 1 AS low FROM STREAM t", true
	s.refuses("has rows that an earlier program wrote")
	s.dropTable()
	s.expect(step{}, "keyed", `{"id":1,"high":1,"low":2}`)
}
