package files_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/streamd/streamd/connectors/files"
	"github.com/streamd/streamd/connectors/internal/rowtest"
	"github.com/streamd/streamd/sql/table"
	"github.com/streamd/streamd/stream/connector"
)

func query(t *testing.T, script string, args ...any) []string {
	t.Helper()
	rows, err := rowtest.Query(t, fmt.Sprintf(script, args...), files.JSON, files.CSV, files.Parquet)
	must(t, err)
	return rows
}

func TestTheLastRecordOfAKeyWinsAcrossFilesAndSplits(t *testing.T) {
	in := newInput(t, files.JSON, nil)
	for file, name := range []string{"a.json", "b/a.json", "b/b.json", "c.json"} {
		var text strings.Builder
		for line := range 30_000 {
			fmt.Fprintf(&text, `{"n":%d,"s":"%d:%d","$change":1,"$unchanged":["s"]}`+"\n", line%(5-file), file, line)
		}
		in.add(name, text.String())
	}
	equal(t, query(t, "CREATE TABLE t (n INT, s STRING, PRIMARY KEY (n)) USING json OPTIONS (path '%s'); SELECT s FROM t ORDER BY n", in.dir),
		`{"s":"3:29998"}`, `{"s":"3:29999"}`, `{"s":"2:29999"}`, `{"s":"1:29999"}`, `{"s":"0:29999"}`)
}

func TestRowsOfOtherFormatsArePuts(t *testing.T) {
	for _, format := range []string{"csv", "parquet"} {
		equal(t, query(t, `CREATE TABLE o (n INT, s STRING, p INT) USING %[1]s OPTIONS (path '%[2]s', partition_by 'p');
			INSERT INTO o VALUES (1, 'a', 1), (2, 'b', 1), (1, 'c', 2), (1, 'd', 2);
			CREATE TABLE t (n INT, s STRING, p INT, PRIMARY KEY (n)) USING %[1]s OPTIONS (path '%[2]s');
			SELECT * FROM t WHERE s <> 'x' ORDER BY n`, format, t.TempDir()),
			`{"n":1,"s":"d","p":2}`, `{"n":2,"s":"b","p":1}`)
	}
}

func keyedInput(t *testing.T, options table.Options) *input {
	in := newInput(t, files.JSON, nil)
	in.newSource = func() (connector.Source, error) {
		return files.JSON.Source(table.Spec{Columns: schema, Key: []string{"n"}, Options: options, Dir: in.dir})
	}
	must(t, in.restart())
	return in
}

func TestNewRecordsUnderAnEarlierNameStopAChangingTable(t *testing.T) {
	some := connector.Want{Records: 100}
	for _, late := range []string{"a.json", "b.json"} { // one grows, and one is new
		for _, order := range []string{"fail", "apply"} {
			in := keyedInput(t, table.Options{"path": ".", "out_of_order": order})
			in.add("a.json", `{"n":1,"s":"a"}`+"\n")
			in.add("c.json", `{"n":1,"s":"c"}`+"\n")
			equal(t, in.next(some), "1 a", "1 c")
			must(t, in.restart())
			in.add(late, `{"n":1,"s":"late"}`+"\n")
			rows, err := in.try(some)
			if order == "fail" {
				rowtest.Fails(t, err, late, "c.json has a later name", "out_of_order")
			} else {
				equal(t, rows, "1 late")
			}
		}
	}
}

func TestLaterFilesOfAChangingTableWaitForAnUnfinishedOne(t *testing.T) {
	in, some := keyedInput(t, table.Options{"path": "."}), connector.Want{Records: 100}
	in.add("a.json", `{"n":1,"s":"first"}`+"\n"+`{"n":1,"s":"sec`)
	in.add("b.json", `{"n":1,"s":"third"}`+"\n")
	equal(t, in.next(some), "1 first")
	if in.last.Partitions[0].Lag == 0 {
		t.Error("the records that wait are not counted")
	}
	in.add("a.json", `ond"}`+"\n")
	equal(t, in.next(some), "1 second", "1 third")
}

func TestAnEnvelopeIsWrittenWithNullsAndReadBack(t *testing.T) {
	dir, columns := t.TempDir(), rowtest.Schema(t, rowtest.AllColumns)
	spec := table.Spec{Columns: connector.Envelope(columns), Options: table.Options{"path": dir, "envelope": "debezium"}}
	a, b, c := rowtest.AllRows[0], rowtest.AllRows[1], rowtest.AllRows[2]
	events := []string{
		`{"op":"c","before":null,"after":` + a + `}`, `{"op":"c","before":null,"after":` + b + `}`,
		`{"op":"u","before":` + a + `,"after":` + c + `}`, `{"op":"d","before":` + b + `,"after":null}`,
	}
	sink, err := files.JSON.Sink(spec)
	must(t, err)
	must(t, rowtest.Write(t, sink, spec.Columns, rowtest.Batch(t, spec.Columns, events...)))
	written, _ := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	text, err := os.ReadFile(written[0])
	must(t, err)
	equal(t, strings.Split(strings.TrimSpace(string(text)), "\n"), events...)

	spec.Columns = columns
	equal(t, rowtest.Changes(t, files.JSON, spec), "put "+a, "put "+b, "remove "+a, "put "+c, "remove "+b)
}

func TestWhatCannotGoWithAnEnvelope(t *testing.T) {
	spec := table.Spec{Columns: connector.Envelope(schema), Options: table.Options{"path": "out", "envelope": "debezium"}}
	for _, c := range []table.Connector{files.CSV, files.Parquet, files.Text} {
		_, err := c.Sink(spec)
		failsWith(t, err, "USING json")
		_, err = c.Source(spec)
		failsWith(t, err, "USING json")
	}
	_, err := files.JSON.Source(table.Spec{Columns: schema, Options: table.Options{"path": ".", "envelope": "debezium", "file_name_column": "s"}})
	failsWith(t, err, "needs a PRIMARY KEY")
	spec.Options["partition_by"] = "op"
	_, err = files.JSON.Sink(spec)
	failsWith(t, err, "cannot go with an envelope")
}
