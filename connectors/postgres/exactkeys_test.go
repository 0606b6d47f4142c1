package postgres_test

import (
	"testing"

	"github.com/streamd/streamd/connectors/internal/rowtest"
	"github.com/streamd/streamd/connectors/postgres"
	"github.com/streamd/streamd/internal/pgtest"
	"github.com/streamd/streamd/stream/connector"
)

func TestTwoKeysOfAChangingResultNeverShareARow(t *testing.T) {
	for _, c := range []struct{ own, stored, exact, alike string }{
		{"STRING", "uuid", `"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"`, `"A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"`},
		{"STRING", "integer", `"7"`, `"07"`},
		{"STRING", "char(4)", `"ab"`, `"ab "`},
		{"STRING", "varchar(2)", `"ab"`, `"ab "`},
		{"STRING", "inet", `"10.0.0.1"`, `"10.0.0.1/32"`},
		{"TIMESTAMP", "date", `"2026-01-31T00:00:00Z"`, `"2026-01-31T10:00:00Z"`},
		{"TIMESTAMP", "timestamp(0)", `"2026-01-31T10:00:00Z"`, `"2026-01-31T10:00:00.2Z"`},
		{"DOUBLE", "numeric(5,1)", `0.1`, `0.11`},
		{"DECIMAL(5,2)", "numeric(5,1)", `1.5`, `1.52`},
		{"BIGINT", "real", `16777216`, `16777217`},
	} {
		t.Run(c.stored, func(t *testing.T) {
			db, out := pgtest.New(t), rowtest.Output(rowtest.Schema(t, "v INT, k "+c.own))
			out.Deletes, out.OnlyChanges = true, true
			db.Query("CREATE TABLE t (k " + c.stored + " PRIMARY KEY, v int)")
			sink := postgres.Sink(postgres.Config{URL: db.URL, Table: "t", Key: []string{"k"}})
			defer sink.Close()
			rowtest.Must(t, sink.Open(t.Context(), out, connector.Resume{}))
			exact, alike := `{"v":1,"k":`+c.exact+`}`, `{"v":2,"k":`+c.alike+`}`
			b := rowtest.Batch(t, out.Schema, exact, alike)
			rowtest.Must(t, rowtest.Commit(t, sink, out, 1, b))
			if r := b.Origin.Raw.Rejections; len(r) != 1 || r[0].Index != 1 {
				t.Fatalf("rejected %v", r)
			}
			rowtest.Fails(t, b.Origin.Raw.Rejections[0].Err, "would be stored as another value")
			rowtest.Must(t, change(t, sink, out, 2, nil, []string{alike}))
			rowtest.Equal(t, db.Query("SELECT v FROM t"), "1")
			rowtest.Must(t, change(t, sink, out, 3, nil, []string{exact}))
			rowtest.Equal(t, db.Query("SELECT count(*) FROM t"), "0")
		})
	}
}

func TestAKeyThatTakesDifferentTextsForEqualIsRefused(t *testing.T) {
	db, out := pgtest.New(t), rowtest.Output(rowtest.Schema(t, "k STRING"))
	out.Deletes, out.OnlyChanges = true, true
	db.Query("CREATE TABLE t (k numeric PRIMARY KEY)")
	mended(t, db, checkOf(t, postgres.Sink(postgres.Config{URL: db.URL, Table: "t", Key: []string{"k"}}), out), "different texts for equal")
}
