package postgres_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/streamd/streamd/connectors/internal/rowtest"
	"github.com/streamd/streamd/connectors/postgres"
	"github.com/streamd/streamd/internal/pgtest"
	"github.com/streamd/streamd/stream/connector"
)

// change commits a batch that writes some rows and deletes others.
func change(t *testing.T, sink connector.Sink, out connector.Output, batch int64, written, deleted []string) error {
	t.Helper()
	w, err := sink.Begin(t.Context(), out, batch, 0)
	rowtest.Must(t, err)
	deleter, ok := w.(connector.Deleter)
	if !ok {
		t.Fatal("the writer cannot delete")
	}
	rowtest.Must(t, w.Write(rowtest.Batch(t, out.Schema, written...).Clone()))
	rowtest.Must(t, deleter.Delete(rowtest.Batch(t, out.Schema, deleted...).Clone()))
	receipt, err := w.Finish()
	rowtest.Must(t, err)
	return sink.Commit(t.Context(), batch, [][]byte{receipt})
}

func TestDeletionsMatchAwkwardKeysAndCommitWithTheBatch(t *testing.T) {
	db, out := pgtest.New(t), rowtest.Output(rowtest.Schema(t, "v INT, b INT, a STRING"))
	db.Query("CREATE TABLE t (a varchar(3), b smallint, v int NOT NULL UNIQUE, UNIQUE NULLS NOT DISTINCT (a, b))")
	sink := postgres.Sink(postgres.Config{URL: db.URL, Table: "t", Key: []string{"a", "b"}})
	defer sink.Close()
	rowtest.Must(t, sink.Open(t.Context(), out, connector.Resume{}))
	rowtest.Must(t, change(t, sink, out, 1, []string{`{"a":"x\ty","b":1,"v":1}`, `{"a":"abc","v":2}`, `{"v":3}`, `{"a":"abc","b":1,"v":4}`, `{"b":1,"v":5}`}, nil))
	unfit := []string{`{"a":"abcd","b":1}`, `{"a":"\u0000"}`, `{"b":70000}`}
	rowtest.Must(t, change(t, sink, out, 2, []string{`{"a":"new","v":1}`}, append(unfit, `{"a":"x\ty","b":1}`, `{"a":"abc"}`, `{}`)))
	rowtest.Equal(t, db.Query("SELECT * FROM t ORDER BY v"), "new||1", "abc|1|4", "|1|5")

	rowtest.Fails(t, change(t, sink, out, 3, []string{`{"a":"dup","v":4}`}, []string{`{"b":1}`}), "duplicate key")
	rowtest.Equal(t, db.Query("SELECT count(*) FROM t"), "3")
}

func TestUndoBringsBackDeletedRowsWhole(t *testing.T) {
	for seed := range uint64(8) {
		columns := []string{"k INT, v INT", "k INT"}[seed%2]
		random, db, out := rand.New(rand.NewPCG(seed, 0)), pgtest.New(t), rowtest.Output(rowtest.Schema(t, columns))
		db.Query("CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, k int UNIQUE NULLS NOT DISTINCT, v int, twice int GENERATED ALWAYS AS (2 * k) STORED)")
		sink := postgres.Sink(postgres.Config{URL: db.URL, Table: "t", Key: []string{"k"}})
		rowtest.Must(t, sink.Open(t.Context(), out, connector.Resume{}))
		undoer, batch := sink.Properties(nil).Undoer, int64(0)
		churn := func(batches int) {
			for range batches {
				var rows [3][]string // to write, to delete, and to leave
				for _, k := range []string{"null", "1", "2", "3", "4", "5", "6", "7", "8", "9"} {
					fate := random.IntN(3)
					rows[fate] = append(rows[fate], fmt.Sprintf(`{"k":%s,"v":%d}`, k, random.IntN(100)))
				}
				batch++
				rowtest.Must(t, change(t, sink, out, batch, rows[0], rows[1]))
			}
		}
		undo := func(from int64) {
			batch++
			rowtest.Must(t, errors.Join(undoer.Undo(t.Context(), from, batch), undoer.Settle(t.Context())))
		}
		churn(3)
		const whole, written = "SELECT * FROM t ORDER BY k", "SELECT k, v FROM t ORDER BY k"

		// A row that is only deleted comes back with the columns that the sink does not write.
		want, edit := db.Query(whole), batch
		undoer.Edited([]int64{edit})
		churn(1)
		undo(edit)
		rowtest.Equal(t, db.Query(whole), want...)

		want, edit = db.Query(written), batch
		undoer.Edited([]int64{edit})
		churn(3)
		undoer.Edited([]int64{edit, batch})
		churn(3)
		undo(edit)
		rowtest.Equal(t, db.Query(written), want...)
		rowtest.Must(t, sink.Close())
	}
}
