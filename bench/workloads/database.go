package workloads

import (
	"fmt"
	"iter"
	"strconv"
)

// database turns changes to rows into the messages that Debezium would send from PostgreSQL, with
// REPLICA IDENTITY FULL, decimals as strings and no schema wrapper. Once it has sent the Spec's
// records it ignores further changes, so its tables always hold what the messages say.
type database struct {
	spec       Spec
	emit       func(Message) // nil if only the tables are wanted
	sent       int
	inSnapshot bool
	key, value object
}

// snapshotShare is the ratio of Density to the rows of the snapshot.
const snapshotShare = 4

// snapshotRows is about how many rows the tables have before they start to change.
func (s Spec) snapshotRows() int { return s.Density / snapshotShare }

// ThenChanges returns the Spec in which a snapshot of about s.Records rows is followed by n changes.
func (s Spec) ThenChanges(n int) Spec {
	s.Density, s.Records = s.Records*snapshotShare, s.Records+n
	return s
}

// run takes the snapshot, and then makes changes until all the records are sent.
func (db *database) run(snapshot, change func()) {
	db.inSnapshot = true
	snapshot()
	db.inSnapshot = false
	for !db.full() {
		change()
	}
}

func (db *database) full() bool { return db.sent == db.spec.Records }

// row is a row of a table. Its number in the table decides its key, and the columns that never change.
type row interface {
	key(o object, n int) object
	columns(o object, n int) object // all but the key
}

type table[R row] struct {
	db     *database
	name   string
	rows   []R
	exists []bool
}

func newTable[R row](db *database, name string) *table[R] { return &table[R]{db: db, name: name} }

func (t *table[R]) has(n int) bool { return n < len(t.exists) && t.exists[n] }

func (t *table[R]) all() iter.Seq2[int, R] {
	return func(yield func(int, R) bool) {
		for n, r := range t.rows {
			if t.exists[n] && !yield(n, r) {
				return
			}
		}
	}
}

func (t *table[R]) insert(n int, r R) {
	if t.db.full() {
		return
	}
	for len(t.rows) <= n {
		t.rows, t.exists = append(t.rows, r), append(t.exists, false)
	}
	t.rows[n], t.exists[n] = r, true
	op := "c"
	if t.db.inSnapshot {
		op = "r"
	}
	t.send(op, n, nil, &t.rows[n])
}

// update does nothing if there is no such row, and neither does delete.
func (t *table[R]) update(n int, change func(*R)) {
	if t.db.full() || !t.has(n) {
		return
	}
	before := t.rows[n]
	change(&t.rows[n])
	t.send("u", n, &before, &t.rows[n])
}

func (t *table[R]) delete(n int) {
	if t.db.full() || !t.has(n) {
		return
	}
	t.exists[n] = false
	t.send("d", n, &t.rows[n], nil)
	if !t.db.full() {
		t.send(tombstone, n, nil, nil)
	}
}

// tombstone is the op that send takes for the message with no value that follows a delete.
const tombstone = ""

func (t *table[R]) send(op string, n int, before, after *R) {
	db := t.db
	db.sent++
	if db.emit == nil {
		return
	}
	db.key = t.rows[n].key(db.key.open(), n).close()
	m := Message{Table: t.name, Partition: db.spec.partition(n), Key: db.key}
	if op != tombstone {
		o := image(image(db.value.open(), "before", n, before), "after", n, after)
		db.value = db.envelope(o, t.name, op).close()
		m.Value = db.value
	}
	db.emit(m)
}

func image[R row](o object, name string, n int, r *R) object {
	if r == nil {
		return o.null(name)
	}
	return (*r).columns((*r).key(o.begin(name), n), n).end()
}

// envelope adds the fields that follow the rows, as Debezium 3 writes them.
func (db *database) envelope(o object, table, op string) object {
	const firstLSN, lsnStep, rowsPerTransaction, lagMicros = 23_000_000, 184, 4, 312_457
	micros, lsn := db.spec.time(db.sent)*1000+int64(db.sent%1000), firstLSN+int64(db.sent)*lsnStep
	o = o.begin("source").text("version", "3.8.0.Final").text("connector", "postgresql").text("name", "shop").
		number("ts_ms", micros/1000).text("snapshot", strconv.FormatBool(db.inSnapshot)).text("db", "shop")
	o = fmt.Appendf(o.name("sequence"), `"[\"%d\",\"%d\"]",`, lsn-lsnStep, lsn)
	o = o.number("ts_us", micros).number("ts_ns", micros*1000).text("schema", "public").text("table", table).
		number("txId", int64(700+db.sent/rowsPerTransaction)).number("lsn", lsn).null("xmin").null("origin").null("origin_lsn").end()
	micros += lagMicros
	return o.null("transaction").text("op", op).number("ts_ms", micros/1000).number("ts_us", micros).number("ts_ns", micros*1000)
}
