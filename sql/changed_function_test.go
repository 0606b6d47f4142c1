package sql_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/streamd/streamd/stream/engine"
)

func TestANewExecutableNeedsConsentIfItsFunctionsGetChangingRows(t *testing.T) {
	for query, refused := range map[string]bool{
		"SELECT id, counted(v) AS v FROM STREAM t":                                          true,
		"SELECT sum(counted(v)) AS v FROM STREAM t":                                         true,
		"SELECT count(*) AS n FROM STREAM t GROUP BY counted(v)":                            true,
		"SELECT v FROM STREAM t ORDER BY counted(v) LIMIT 1":                                true,
		"SELECT sum(counted(v)) OVER (ORDER BY id) AS v FROM STREAM t":                      true,
		"SELECT a.id FROM STREAM t a JOIN STREAM t b ON counted(a.v + b.id) = 2":            true,
		"SELECT sum(v) AS v FROM STREAM t":                                                  false,
		"SELECT max(v) AS v FROM (SELECT counted(v) AS v FROM STREAM appended) WHERE v > 0": false,
	} {
		s := newStepper(t, `CREATE TABLE t (id INT PRIMARY KEY, v BIGINT) USING steps; CREATE TABLE appended (v BIGINT) USING steps;
			CREATE TABLE events USING rows OPTIONS (envelope 'debezium'); INSERT INTO events `+query)
		s.build = "first"
		s.run(step{"t": {`{"id":1,"v":1}`}, "appended": {`{"v":1}`}})
		s.build = "second"
		err := s.try(step{"t": {`{"id":1,"v":2}`}})
		if got := err != nil && strings.Contains(err.Error(), "the executable has changed"); got != refused || !refused && err != nil {
			t.Errorf("%s gave %v", query, err)
		}
		s.options.AcceptChanges = true
		s.run()
		s.options.AcceptChanges = false
		s.run()
	}
}

func TestARebuildAfterAChangedFunctionWritesEveryRowAgain(t *testing.T) {
	const script = `INSERT INTO keyed SELECT k, counted(v) AS v FROM (SELECT k, sum(v) AS v FROM STREAM c GROUP BY k) WHERE counted(v) > 0`
	e := newEditor(t)
	e.topics["c"].Append(0, `{"id":1,"k":"p","v":1,"$change":0}`)
	e.build = "first"
	e.run(script, engine.Options{})
	e.build = "second"
	if err := e.try(script, withRebuild); !strings.Contains(fmt.Sprint(err), "the earlier Go functions") {
		t.Fatalf("the rebuild gave %v", err)
	}
	e.run(script, engine.Options{Rebuild: engine.RebuildFirst, AcceptChanges: true})
	e.run(script, engine.Options{})
	// The rebuild cannot know what the earlier function made of the total, so it must not leave the row out as unchanged.
	if got := fmt.Sprint(e.sinks["keyed"].Rows()); got != `[{"k":"p","v":1} {"k":"p","v":1}]` {
		t.Errorf("the sink got %s", got)
	}
}
