//go:build unix

package sql_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/stream/connector"
)

// decoded is a source whose rows are already in columns, so that a benchmark times only SQL.
type decoded struct {
	connector.Source
	schema  record.Schema
	batches []*record.Batch
	rounds  int
}

func (*decoded) Properties() connector.SourceProperties { return connector.SourceProperties{} }

func (*decoded) Open(context.Context, json.RawMessage) error { return nil }

func (*decoded) Offer(context.Context, connector.Want) (connector.Offer, error) {
	return connector.Offer{Splits: make([]connector.Split, 1)}, nil
}

func (d *decoded) Read(_ context.Context, _ connector.Split, columns record.Schema, emit func(*record.Batch) error) error {
	out := &record.Batch{Columns: make([]*record.Vector, len(columns))}
	for i := range d.rounds * len(d.batches) {
		b := d.batches[i%len(d.batches)]
		for k, f := range columns {
			out.Len, out.Columns[k] = b.Len, b.Columns[d.schema.Index(f.Name)]
		}
		if err := emit(out); err != nil {
			return err
		}
	}
	return nil
}

// register makes a table of rows rounds times over, whose values are spelt by row.
func register(t testing.TB, s *sql.Session, name, columns string, rows, rounds int, row func(i int) []any) {
	schema, err := syntax.ParseType(columns)
	if err != nil {
		t.Fatal(err)
	}
	d := &decoded{schema: schema.Fields, rounds: rounds}
	for i := range rows {
		if i%record.BatchRows == 0 {
			d.batches = append(d.batches, record.NewBatch(d.schema))
		}
		b := d.batches[len(d.batches)-1]
		b.Len++
		for k, value := range row(i) {
			if err := b.Columns[k].AppendParsed(fmt.Append(nil, value)); err != nil {
				t.Fatal(err)
			}
		}
	}
	s.Register(name, d.schema, d)
}

func cpuTime(b *testing.B) int64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return usage.Utime.Nano() + usage.Stime.Nano()
}

// BenchmarkQueries times one task over two million events.
func BenchmarkQueries(b *testing.B) {
	const rows, rounds = 1 << 15, 64
	s, r := sql.NewSession(local(1), config("")), rand.New(rand.NewPCG(1, 2))
	id := func(n int) string { return fmt.Sprintf("%08x-0000-4000-8000-%012x", uint32(n*2654435761), n) }
	register(b, s, "ads", "ad STRING, campaign STRING", 1000, 1, func(i int) []any { return []any{id(i), id(i / 10)} })
	register(b, s, "events", "ad STRING, kind STRING, usr STRING, n BIGINT, x DOUBLE, cost DECIMAL(10,2), ts TIMESTAMP", rows, rounds, func(i int) []any {
		kind := []string{"view", "click", "purchase"}[r.IntN(3)]
		return []any{id(r.IntN(1000)), kind, fmt.Sprint("u", r.IntN(10000)), r.IntN(1000), r.Float64(), r.Float64() * 100, fmt.Sprintf("2026-01-01 00:00:%02d", i/1000)}
	})
	for _, query := range [][2]string{
		{"ysb", "SELECT window.start, campaign, count(*) FROM events JOIN ads USING (ad) WHERE kind = 'view' GROUP BY window(ts, '10 seconds'), campaign"},
		{"totals", "SELECT usr, count(*), sum(n), max(n) FROM events GROUP BY usr"},
		{"global", "SELECT count(*), sum(n), min(x), avg(cost) FROM events"},
		{"filter", "SELECT count(*) FROM events WHERE n > 500 AND x < 0.1 AND kind IN ('view', 'click')"},
		{"arithmetic", "SELECT sum(cost * n + 1), sum(CASE WHEN n > 10 THEN x * 2 ELSE 0 END) FROM events"},
		{"top", "SELECT usr, x FROM events ORDER BY x DESC LIMIT 10"},
		{"over", "SELECT max(s) FROM (SELECT sum(n) OVER (PARTITION BY usr ORDER BY x ROWS 5 PRECEDING) AS s FROM events)"},
	} {
		b.Run(query[0], func(b *testing.B) {
			b.ReportAllocs()
			start := cpuTime(b)
			for b.Loop() {
				for result, err := range s.Run(b.Context(), "", query[1]) {
					if err != nil {
						b.Fatal(err)
					}
					for _, err := range result.Batches() {
						if err != nil {
							b.Fatal(err)
						}
					}
				}
			}
			b.ReportMetric(float64(cpuTime(b)-start)/float64(b.N)/(rows*rounds), "cpu-ns/row")
		})
	}
}
