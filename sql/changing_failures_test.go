package sql_test

import (
	"fmt"
	"strings"
	"testing"
)

func (s *stepper) expectRejections(n int, part string) {
	s.Helper()
	if got := s.rejected(); len(got) != n || strings.Count(strings.Join(got, "\n"), part) != n {
		s.Errorf("the rejections are %q", got)
	}
}

func TestAGroupIsOutOfTheResultWhileItsSumOverflows(t *testing.T) {
	const most = 1<<63 - 1
	for table, total := range map[string]string{
		"t":                  "sum(v)",
		"log":                "sum(v)",
		"t WHERE id > 0":     "sum(DISTINCT v)",
		"log WHERE v <> 100": "CAST(sum(CAST(CAST(v AS STRING) || repeat('0', 19) AS DECIMAL(38,0))) AS DOUBLE) / 1e19", // beyond 128 bits
	} {
		s := newStepper(t, rowsTables+"INSERT INTO events SELECT k, CAST("+total+" AS BIGINT) AS total FROM STREAM "+table+" GROUP BY k")
		rows := func(first int, values ...int) step {
			var records []string
			for i, v := range values {
				records = append(records, fmt.Sprintf(`{"id":%d,"k":"p","v":%d}`, first+i, v))
			}
			return step{"t": records, "log": records}
		}
		s.expect(rows(1, 7), "events", `{"op":"c","before":null,"after":{"k":"p","total":7}}`)
		s.expect(rows(2, most, most-1, most-2, most-3), "events", `{"op":"d","before":{"k":"p","total":7},"after":null}`)
		s.expect(rows(6, -most, 1-most, 2-most, 4-most), "events", `{"op":"c","before":null,"after":{"k":"p","total":8}}`)
		s.expectRejections(1, "too large")
	}
}

func TestAPairIsOutOfAJoinWhileItsConditionFails(t *testing.T) {
	const on = "u.k = 'right' AND 6 div (u.v - t.v) = 3"
	for query, results := range map[string][2]string{
		"SELECT t.id, u.id AS other FROM STREAM t LEFT JOIN STREAM t u ON " + on:             {`{"id":1,"other":null}`, `{"id":1,"other":2}`},
		"SELECT id, EXISTS (SELECT 1 FROM STREAM t u WHERE " + on + ") AS has FROM STREAM t": {`{"id":1,"has":false}`, `{"id":1,"has":true}`},
	} {
		s := newStepper(t, rowsTables+"INSERT INTO events "+query+" WHERE t.k = 'left'")
		expect := func(want string, records ...string) {
			s.run(rowsOf(records...))
			if err := s.sinks["events"].applyEvents(); err != nil || strings.Join(s.sinks["events"].contents(), "") != want {
				t.Errorf("%s gives %v, and not %s: %v", query, s.sinks["events"].contents(), want, err)
			}
		}
		expect(results[0], `{"id":1,"k":"left","v":1}`, `{"id":2,"k":"right","v":1}`)
		expect(results[1], `{"id":2,"k":"right","v":3}`)
		expect(results[0], `{"id":1,"k":"left","v":3}`)
		s.expectRejections(2, "the condition of a join")
	}
}

func TestARowIsOutOfTheResultWhileSeveralRowsMeetItsSubquerysCondition(t *testing.T) {
	for _, condition := range []string{"u.v > t.id", "u.k <> t.k AND u.v - t.id > 0", "10 div u.v < 6"} {
		s := newStepper(t, rowsTables+"INSERT INTO keyed SELECT id, (SELECT x FROM STREAM t u WHERE "+condition+" AND t.id > 0) AS x FROM STREAM t WHERE k = 'p'")
		s.expect(rowsOf(`{"id":1,"k":"p"}`, `{"id":3,"k":"q","v":2,"x":1.5}`), "keyed", `{"id":1,"x":1.5}`)
		s.expect(rowsOf(`{"id":4,"k":"q","v":3}`), "keyed", `-{"id":1,"x":1.5}`)
		s.expect(rowsOf(`{"id":3,"$change":1}`), "keyed", `{"id":1,"x":null}`)
		s.expectRejections(1, "more than one row")
	}
}

func TestARowIsOutOfTheResultWhileAnExpressionFailsOnItsWindowFunction(t *testing.T) {
	s := newStepper(t, rowsTables+"INSERT INTO keyed SELECT id, 6 div lag(v) OVER (ORDER BY id) AS n FROM STREAM t")
	s.expect(rowsOf(`{"id":1,"v":0}`, `{"id":2,"v":0}`), "keyed", `{"id":1,"n":null}`)
	s.expect(rowsOf(`{"id":1,"v":2}`), "keyed", `{"id":2,"n":3}`)
	s.expectRejections(1, "zero")
}

// Sums of floats in a frame must not depend on which rows were computed with them, or a retraction would miss its row.
func TestAMovingSumOfFloatsIsRetractedExactly(t *testing.T) {
	s := newStepper(t, rowsTables+"INSERT INTO events SELECT id, sum(x) OVER (ORDER BY id ROWS 3 PRECEDING) AS total FROM STREAM t")
	var all []string
	for id := range 30 {
		all = append(all, fmt.Sprintf(`{"id":%d,"x":%g}`, id, 0.1*float64(id*id%7+1)))
	}
	for _, next := range []step{rowsOf(all...), rowsOf(`{"id":9,"x":0.7}`), rowsOf(`{"id":11,"$change":1}`), rowsOf(`{"id":20,"x":1e-3}`), rowsOf(`{"id":22,"x":0.3}`)} {
		s.run(next)
		if err := s.sinks["events"].applyEvents(); err != nil {
			t.Fatal(err)
		}
	}
}
