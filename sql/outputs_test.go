package sql_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
)

// compacted is a source whose records the engine must store.
type compacted struct{ connector.Source }

func (compacted) Properties() connector.SourceProperties {
	return connector.SourceProperties{Compacted: true}
}

// recut is a source that cuts its runs by how many columns are read, as Parquet's and Kafka's may.
type recut struct{ connector.Source }

func (r recut) Read(ctx context.Context, split connector.Split, columns record.Schema, emit func(*record.Batch) error) error {
	var values [][]byte
	var positions []string
	err := r.Source.Read(ctx, split, columns, func(b *record.Batch) error {
		for i, value := range b.Origin.Raw.Values {
			values, positions = append(values, value), append(positions, b.Origin.Raw.Locate(i))
		}
		return nil
	})
	size := 300 + 77*len(columns)
	for from := 0; from < len(values) && err == nil; from += size {
		raw := &record.Raw{Values: values[from:min(from+size, len(values))], Locate: func(i int) string { return positions[from+i] }}
		err = emit(json.NewDecoder(columns).Decode(raw))
	}
	return err
}

func TestARecordIsRejectedOnlyForTheOutputsThatNeedItsBadValue(t *testing.T) {
	const script = `
		INSERT INTO sink SELECT id FROM STREAM a;
		INSERT INTO other SELECT id, v FROM STREAM a;
		INSERT INTO early SELECT sum(100 DIV length(k)) AS n FROM STREAM a;`
	for name, wrap := range map[string]func(connector.Source) connector.Source{
		"plain":     func(s connector.Source) connector.Source { return s },
		"recut":     func(s connector.Source) connector.Source { return recut{s} },
		"compacted": func(s connector.Source) connector.Source { return compacted{s} },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 5)
			r.wrap = wrap
			var ids, pairs []string
			add := func(partition, id int, v, k string) {
				r.topics["a"].Append(partition, fmt.Sprintf(`{"id":%d,"v":%s,"k":%q}`, id, v, k))
				ids = append(ids, fmt.Sprintf(`{"id":%d}`, id))
				if v == "1" {
					pairs = append(pairs, fmt.Sprintf(`{"id":%d,"v":1}`, id))
				}
			}
			for id := range 2500 {
				add(0, id, "1", "x")
			}
			add(0, 2500, `"many"`, "x")
			add(0, 2501, "1", "")
			r.topics["a"].Append(0, "{")
			add(0, 2503, "1", "x")
			add(1, 3000, "1", "x")
			add(2, 4000, "1", "")
			r.run(script, engine.CaughtUp)

			r.expect("sink", ids...)
			r.expect("other", pairs...)
			r.expect("early", `{"n":250300}`)
			r.expectOwn("SELECT position, reason, array_join(outputs, ' ') AS outputs FROM streamd.rejected ORDER BY 1",
				"position | reason | outputs",
				"[0]@2500 | malformed | other", "[0]@2501 | failed | early", "[0]@2502 | malformed | early other sink", "[2]@0 | failed | early")
		})
	}
}

func TestEveryUseOfACommonTableExpressionHasTheSameRandomValues(t *testing.T) {
	r := newRig(t, 2)
	r.cluster.Workers = 2
	for i := range 50 {
		r.topics["a"].Append(i%2, event(i, "k", i))
	}
	r.run(`WITH tagged AS (SELECT *, uuid() AS tag FROM sa)
		INSERT INTO sink SELECT count(*) AS n FROM tagged p JOIN (SELECT tag, t FROM tagged WHERE v >= 20) q ON p.tag = q.tag AND p.t = q.t`, engine.Drained)
	r.expect("sink", `{"n":30}`)
}
