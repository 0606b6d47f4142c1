package sql_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/streamd/streamd/sql"
)

var timesCounted atomic.Int64

func init() {
	sql.Define("counted", func(x int64) (int64, error) {
		timesCounted.Add(1)
		return x, nil
	})
}

// A function counts the rows that reach it when one row of a thousand changes.
func TestOneChangeComputesOnlyTheRowsNearIt(t *testing.T) {
	record := func(id, v int) string {
		return fmt.Sprintf(`{"id":%d,"k":"p","v":%d}`, id, v)
	}
	var records []string
	for id := range 1000 {
		records = append(records, record(id, id))
	}
	for _, query := range []string{
		"SELECT id FROM STREAM t WHERE counted(v) > (SELECT avg(v) FROM STREAM t)",
		"SELECT id FROM STREAM t WHERE counted(v) <= (SELECT avg(v) FROM STREAM t u WHERE u.k = t.k)",
		"SELECT id FROM STREAM t WHERE NOT EXISTS (SELECT 1 FROM STREAM t u WHERE u.v > counted(t.v))",
		"SELECT t.id, u.id AS other FROM STREAM t JOIN STREAM t u ON counted(t.v) > u.v + 990",
		"SELECT id, counted(lag(v) OVER (ORDER BY id)) AS before FROM STREAM t",
		"SELECT id, counted(sum(v) OVER (PARTITION BY k ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING)) AS total FROM STREAM t",
	} {
		s := newStepper(t, rowsTables+"INSERT INTO events "+query)
		s.run(rowsOf(records...))
		timesCounted.Store(0)
		s.run(rowsOf(record(500, 998)))
		if n := timesCounted.Load(); n == 0 || n > 10 {
			t.Errorf("%s computed %d rows", query, n)
		}
	}
}
