package sql_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamd/streamd/connectors/files"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
)

// debeziumRig follows a folder of Debezium's events, a file to a batch, and mirrors the table.
type debeziumRig struct {
	*testing.T
	key, folder string
	files       int
	now         time.Time
	checkpoint  storage.Store
	sink        mirror
}

func newDebeziumRig(t *testing.T, key string) *debeziumRig {
	return &debeziumRig{T: t, key: key, folder: t.TempDir(), now: hour, checkpoint: storage.Dir(t.TempDir()), sink: mirror{rows: map[string]int{}}}
}

// read runs one batch, and returns the rows of the table after it.
func (d *debeziumRig) read(events ...string) string {
	d.Helper()
	d.files++
	err := os.WriteFile(filepath.Join(d.folder, fmt.Sprintf("%04d.json", d.files)), []byte(strings.Join(events, "\n")+"\n"), 0o666)
	sink := func(table.Spec) (connector.Sink, error) { return &d.sink.Sink, nil }
	config := sql.Config{Connectors: []table.Connector{files.JSON, {Name: "rows", Options: []string{"envelope"}, Sink: sink}}}
	program := engine.Program{
		Text: fmt.Sprintf(`CREATE TABLE t (id INT %s, v INT) USING json OPTIONS (path '%s', envelope 'debezium', without_key 'trust');
			CREATE TABLE out USING rows OPTIONS (envelope 'debezium'); INSERT INTO out SELECT id, v FROM STREAM t`, d.key, d.folder),
		Declare: func(p *stream.Pipeline, text string) error { return sql.Compile(p, config, "pipeline.sql", text) },
	}
	if err == nil {
		options := engine.Options{Checkpoint: d.checkpoint, Until: engine.CaughtUp, Now: func() time.Time { return d.now }, Log: slog.New(slog.DiscardHandler)}
		err = engine.Run(d.Context(), rdd.Local(), program, options)
	}
	if err == nil {
		err = d.sink.applyEvents()
	}
	if err != nil {
		d.Fatal(err)
	}
	return strings.NewReplacer(`{"id":`, "", `,"v":`, "=", "}", "").Replace(strings.Join(d.sink.contents(), " "))
}

func (d *debeziumRig) expect(want string, events ...string) {
	d.Helper()
	if got := d.read(events...); got != want {
		d.Errorf("after %v the table has %q, not %q", events, got, want)
	}
}

// logged returns an event that the database made, and Debezium read, at so many milliseconds.
func logged(op string, id, v, lsn, changed, read int) string {
	side := "after"
	if op == "d" {
		side = "before"
	}
	return fmt.Sprintf(`{"op":%q,%q:{"id":%d,"v":%d},"source":{"lsn":%d,"ts_ms":%d},"ts_ms":%d}`, op, side, id, v, lsn, changed, read)
}

func TestAnEventThatIsSentAgainChangesNothing(t *testing.T) {
	d := newDebeziumRig(t, "PRIMARY KEY")
	d.expect("1=2", logged("c", 1, 1, 10, 100, 101), logged("u", 1, 2, 20, 100, 101), logged("c", 2, 1, 30, 102, 103), logged("d", 2, 1, 40, 104, 105))
	d.now = d.now.Add(72 * time.Hour) // Debezium was down
	d.expect("1=2", logged("c", 1, 1, 10, 100, 9000))
	d.expect("1=2", logged("c", 2, 1, 30, 102, 9000))
	d.expect("1=2 2=5", logged("d", 2, 1, 40, 104, 9000), logged("c", 2, 5, 50, 106, 9000))
	d.expect("1=2 2=5", logged("d", 2, 1, 40, 104, 9500))
}

func TestANewEventMayHaveALowerPlaceInTheLog(t *testing.T) {
	d := newDebeziumRig(t, "PRIMARY KEY")
	// A transaction was open during the snapshot, whose time is by a clock that is ahead.
	d.expect("1=1 2=1", logged("r", 1, 1, 100, 5000, 5000), logged("r", 2, 1, 100, 5000, 5000))
	d.expect("1=2 2=1", logged("u", 1, 2, 90, 1000, 5001))
	// An insert waited for the delete of its key.
	d.expect("1=2", logged("d", 2, 1, 120, 1001, 5002))
	d.expect("1=2 2=3", logged("c", 2, 3, 110, 1002, 5002))
	// The database fails over, and then moves and is copied again.
	d.expect("1=4 2=3", logged("u", 1, 4, 80, 3000, 7000))
	d.expect("1=5 2=5", logged("r", 1, 5, 7, 8000, 8000), logged("r", 2, 5, 7, 8000, 8000))
}

func TestATruncateTakesItsPlaceInTheLog(t *testing.T) {
	d := newDebeziumRig(t, "PRIMARY KEY")
	const at = 900_000
	put := func(id, lsn, millis int) string { return logged("c", id, 0, lsn, at+millis, at+millis) }
	truncate := func(lsn, changed, read int) string { return logged("t", 0, 0, lsn, at+changed, at+read) }
	d.expect("1=0 2=0", put(1, 10, 0), put(2, 60, 0))
	d.expect("2=0 4=0 6=0", put(3, 20, 0), put(4, 70, 0), truncate(50, 0, 0), put(5, 30, 0), put(6, 80, 0))
	d.expect("2=0 4=0 6=0 8=0", put(7, 40, 0), truncate(50, 0, 5000), `{"op":"c","after":{"id":8,"v":0}}`)
	d.expect("2=0", put(9, 90, 0), `{"op":"t"}`, put(2, 95, 0))
	// Two seconds later the database is on a server whose log starts again.
	d.expect("1=0 2=0 3=0", put(1, 5, 2000), logged("r", 3, 0, 4, at+2000, at+2000))
	d.expect("", truncate(6, 3000, 3000))
	// Its clock is set back: after a truncate, and before the next one.
	d.expect("3=0", put(3, 7, 2500))
	d.expect("", logged("t", 0, 0, 8, at+2400, at+3100))
	// A partition that lags still has events of the first server.
	d.expect("", put(4, 99, -100_000))
}

// history is random changes to a table as Debezium sends them, in three partitions. The database fails over now and then.
type history struct {
	partitions [3][]string
	rows       []string
}

func newHistory(r *rand.Rand, keyed bool) *history {
	h, rows, lsn, millis := &history{}, map[int]int{}, 1000, 1000
	for version := range 120 {
		lsn, millis = lsn+1, millis+r.IntN(2)
		key, draw := r.IntN(6), r.IntN(100)
		id, partition := key, key%3
		if !keyed { // so that rows are equal, and one's events are in several partitions
			id, version, partition = 0, r.IntN(2), r.IntN(3)
		}
		old, exists := rows[key]
		event := logged("c", id, version, lsn, millis, millis)
		rows[key] = version
		switch {
		case draw < 2:
			lsn, millis = 1+r.IntN(lsn), millis+100_000
			event = logged("c", id, version, lsn, millis, millis)
			if exists {
				h.partitions[partition] = append(h.partitions[partition], logged("d", id, old, lsn, millis, millis))
			}
		case draw < 6:
			clear(rows)
			event = logged("t", 0, 0, lsn, millis, millis)
		case exists && draw < 40:
			delete(rows, key)
			event = logged("d", id, old, lsn, millis, millis)
		case exists:
			event = fmt.Sprintf(`{"before":{"id":%d,"v":%d},`, id, old) + logged("u", id, version, lsn, millis, millis)[1:]
		}
		h.partitions[partition] = append(h.partitions[partition], event)
	}
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		if keyed {
			h.rows = append(h.rows, fmt.Sprint(key, "=", rows[key]))
		} else {
			h.rows = append(h.rows, fmt.Sprint("0=", rows[key]))
		}
	}
	slices.Sort(h.rows)
	return h
}

// Whichever partition lags, the table ends as the database's is. With a key, a batch of events that are sent again changes nothing.
func TestEventsFromPartitionsThatLagAndRepeat(t *testing.T) {
	seeds := 12
	if testing.Short() {
		seeds = 4
	}
	for seed := range uint64(seeds) {
		r, keyed := rand.New(rand.NewPCG(seed, 3)), seed%2 == 0
		h, d := newHistory(r, keyed), newDebeziumRig(t, map[bool]string{true: "PRIMARY KEY"}[keyed])
		var got string
		var sent [3]int
		for sent != [3]int{len(h.partitions[0]), len(h.partitions[1]), len(h.partitions[2])} {
			p := r.IntN(3)
			events := h.partitions[p][sent[p]:min(sent[p]+1+r.IntN(15), len(h.partitions[p]))]
			if len(events) == 0 {
				continue
			}
			got, sent[p] = d.read(events...), sent[p]+len(events)
			if keyed && sameServer(events) {
				cut := r.IntN(len(events))
				d.expect(got, events[:cut+1]...)
				d.expect(got, events[cut:]...)
			}
		}
		if want := strings.Join(h.rows, " "); got != want {
			t.Errorf("seed %d: the table has %q, not %q", seed, got, want)
		}
	}
}

// sameServer reports whether no failover came among some events. Debezium cannot send again those of a server that is gone.
func sameServer(events []string) bool {
	var first, last struct {
		Millis int `json:"ts_ms"`
	}
	_, _ = json.Unmarshal([]byte(events[0]), &first), json.Unmarshal([]byte(events[len(events)-1]), &last)
	return last.Millis-first.Millis < 100_000
}
