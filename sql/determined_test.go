package sql_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/sql"
)

const customerTables = `
	CREATE TABLE c (id INT PRIMARY KEY, name STRING) USING steps;
	CREATE TABLE i (id INT PRIMARY KEY, c INT) USING steps;
	CREATE TABLE log (id INT, c INT) USING steps;
	CREATE TABLE keyed USING rows OPTIONS (key 'id');
`

func TestASinkKeyMayLeaveOutTheGroupingColumnsThatItDetermines(t *testing.T) {
	const byCustomer, byInvoice = "SELECT c.id, c.name, count(*) AS n FROM %s GROUP BY c.id, c.name", "SELECT i.id, c.name, count(*) AS n FROM %s GROUP BY i.id, c.name"
	for _, query := range []string{
		fmt.Sprintf(byCustomer, "STREAM c JOIN STREAM i ON i.c = c.id"),
		fmt.Sprintf(byCustomer, "STREAM c LEFT JOIN STREAM i ON i.c = c.id"),
		fmt.Sprintf(byCustomer, "STREAM c RIGHT JOIN STREAM i ON i.c = c.id"),
		fmt.Sprintf(byCustomer, "STREAM c FULL JOIN STREAM i ON i.c = c.id"),
		fmt.Sprintf(byCustomer, "STREAM c JOIN STREAM log ON log.c = c.id"),
		fmt.Sprintf(byCustomer, "c JOIN STREAM i ON i.c = c.id"),
		fmt.Sprintf(byCustomer, "(SELECT c AS id, max(id) AS name FROM STREAM log GROUP BY c) c RIGHT JOIN STREAM i ON i.c = c.id"),
		fmt.Sprintf(byInvoice, "STREAM i JOIN STREAM c ON i.c = c.id"),
		fmt.Sprintf(byInvoice, "STREAM i LEFT JOIN STREAM c ON i.c = c.id AND c.name <> 'p'"),
		"SELECT i.c AS id, upper(c.name) AS name, count(*) AS n FROM STREAM i LEFT JOIN STREAM c ON i.c = c.id GROUP BY 1, 2",
	} {
		r := rand.New(rand.NewPCG(1, 2))
		s := newStepper(t, customerTables+"INSERT INTO keyed "+query+"; CREATE TABLE events USING rows OPTIONS (envelope 'debezium', key 'id'); INSERT INTO events "+query)
		for range 8 {
			next := step{}
			for range 3 {
				next["c"] = append(next["c"], fmt.Sprintf(`{"id":%d,"name":%s,"$change":%d}`, r.IntN(4), pick(r, `"p"`, `"q"`, `"r"`, "null"), pick(r, 0, 0, 0, 1)))
				next["i"] = append(next["i"], fmt.Sprintf(`{"id":%d,"c":%s,"$change":%d}`, r.IntN(8), pick(r, "0", "1", "2", "4", "null"), pick(r, 0, 0, 0, 1)))
				next["log"] = append(next["log"], fmt.Sprintf(`{"id":%d,"c":%s}`, r.IntN(50), pick(r, "0", "1", "2", "null")))
			}
			if err := s.try(next); err != nil {
				t.Fatalf("%s: %v", query, err)
			}
			// This fails if a batch writes one key twice, as it would with a delete and an insert.
			if err := s.sinks["keyed"].applyUpserts(); err != nil {
				t.Fatalf("%s: %v", query, err)
			}
			if err := s.sinks["events"].applyEvents(); err != nil {
				t.Fatalf("%s: %v", query, err)
			}
			batch := "SELECT to_json(struct(id, name, n), map('ignoreNullFields', 'false')) AS r FROM (" + strings.ReplaceAll(query, "STREAM ", "") + ") ORDER BY 1"
			want := strings.Fields(run(t, sql.NewSession(rdd.Local(), s.config()), customerTables+batch))[1:]
			for _, sink := range []string{"keyed", "events"} {
				if got := s.sinks[sink].contents(); !slices.Equal(got, want) {
					t.Fatalf("%s: %s has %v, and the batch query gives %v", query, sink, got, want)
				}
			}
		}
	}
}

func TestARowThatMovesToAnotherGroupWithTheSameKeyIsOneUpdate(t *testing.T) {
	const query = " SELECT c.id, c.name, count(*) AS n FROM STREAM c JOIN STREAM i ON i.c = c.id GROUP BY c.id, c.name;"
	s := newStepper(t, customerTables+"CREATE TABLE events USING rows OPTIONS (envelope 'debezium'); INSERT INTO keyed"+query+"INSERT INTO events"+query)
	s.expect(step{"c": {`{"id":1,"name":"p"}`}, "i": {`{"id":7,"c":1}`}}, "keyed", `{"id":1,"name":"p","n":1}`)
	s.sinks["events"].take()
	s.expect(step{"c": {`{"id":1,"name":"q"}`}}, "keyed", `{"id":1,"name":"q","n":1}`)
	s.expect(step{}, "events", `{"op":"u","before":{"id":1,"name":"p","n":1},"after":{"id":1,"name":"q","n":1}}`)
}

func TestASinkKeyMustHaveTheGroupingColumnsThatItDoesNotDetermine(t *testing.T) {
	const groups = "(SELECT c AS id, max(id) AS name FROM STREAM log GROUP BY c) c"
	for why, query := range map[string]string{
		"the stream has no key":            "SELECT id, c AS name, count(*) FROM STREAM log GROUP BY id, name",
		"the key is the other side's":      "SELECT c.id, i.id AS name, count(*) FROM STREAM c JOIN STREAM i ON i.c = c.id GROUP BY 1, 2",
		"old rows keep a lookup's values":  "SELECT c.id, name, count(*) FROM STREAM log JOIN c ON log.c = c.id GROUP BY 1, 2",
		"unmatched rows share a null":      "SELECT i.c AS id, name, count(*) FROM STREAM c LEFT JOIN STREAM i ON i.c = c.id GROUP BY 1, 2",
		"only some rows of a key match":    "SELECT i.c AS id, name, count(*) FROM STREAM i LEFT JOIN STREAM c ON i.c = c.id AND i.id > 3 GROUP BY 1, 2",
		"a null group looks like padding":  "SELECT c.id, name, count(*) FROM " + groups + " FULL JOIN STREAM i ON i.c = c.id GROUP BY 1, 2",
		"a null group matches some rows":   "SELECT c.id, name, count(*) FROM " + groups + " RIGHT JOIN STREAM i ON i.c <=> c.id GROUP BY 1, 2",
		"a subtotal has the same key":      "SELECT id, name, count(*) FROM STREAM c GROUP BY id, ROLLUP (name)",
		"both parts of a union have a key": "SELECT id, name, count(*) FROM (SELECT * FROM STREAM c UNION ALL SELECT id, 'x' FROM STREAM i) GROUP BY 1, 2",
	} {
		err := newStepper(t, customerTables+"INSERT INTO keyed "+query).try()
		if err == nil || !strings.Contains(err.Error(), "the sink's key leaves out") || strings.Contains(err.Error(), "window") {
			t.Errorf("%s, but %s gave %v", why, query, err)
		}
	}
}
