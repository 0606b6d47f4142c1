package changes_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/streamd/streamd/connectors/files"
	"github.com/streamd/streamd/connectors/internal/rowtest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/table"
)

// eventTable is a table of events in a file.
type eventTable struct {
	columns, key string
	options      []string // names and values in turn
	inferred     bool
}

func (e eventTable) read(t *testing.T, events ...string) []string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "events.json")
	rowtest.Must(t, os.WriteFile(path, []byte(strings.Join(events, "\n")+"\n"), 0o666))
	options := table.Options{"path": path, "envelope": "debezium"}
	for i := 0; i < len(e.options); i += 2 {
		options[e.options[i]] = e.options[i+1]
	}
	spec := table.Spec{Columns: rowtest.Schema(t, e.columns), Key: strings.Fields(e.key), Options: options}
	if e.inferred {
		spec.Inferred = &record.Inferred{Columns: spec.Columns, Starred: true}
	}
	return rowtest.Changes(t, files.JSON, spec)
}

func TestEventsOfATableWithAKey(t *testing.T) {
	rowtest.Match(t, eventTable{columns: "id INT, s STRING", key: "id"}.read(t,
		`{"before":null,"after":{"id":1,"s":"a","$change":1},"source":{"lsn":5},"op":"r","$change":2,"$position":9}`,
		`{"op":"u","after":{"id":1,"s":"b"}}`,
		`{"op":"u","before":{"id":1,"s":[]},"after":{"id":1,"s":"c"}}`,
		`{"op":"u","before":{"id":1},"after":{"id":2,"s":"d"},"source":{"lsn":6}}`,
		`{"op":"d","before":{"id":2,"s":""},"after":null}`,
		`null`, `{"schema":null,"payload":null}`,
		`{"op":"t","source":{"lsn":7}}`,
		`{"op":"m","message":{"prefix":"p"}}`, `{"ts_ms":1}`, `{"status":"END","id":"1","event_count":2}`,
		`{"id":1,"ts_ms":1}`, `{"op":"x"}`, `{"op":"c"}`, `{"op":"d","before":null}`,
		`{"op":"u","before":{"id":2},"after":{"s":"no key"}}`,
		`{"op":"u","before":{"id":2},"after":{"id":"three"}}`,
		`{"op":"c","after":{"id":4}}`),
		`put {"id":1,"s":"a"} at 5`, `put {"id":1,"s":"b"}`, `put {"id":1,"s":"c"}`,
		`remove {"id":1,"s":null} at 6`, `put {"id":2,"s":"d"} at 6`, `remove {"id":2,"s":null}`,
		`truncate {"id":null,"s":null} at 7`,
		`malformed: it has no "op"…`, `malformed: its "op" is "x"…`, `malformed: its "after" is null`, `malformed: its "before" has no id…`,
		`malformed: its "after" has no id…`, `malformed: field after.id:…`,
		`put {"id":4,"s":null}`)
}

func TestEventsOfATableWithNoKey(t *testing.T) {
	rowtest.Match(t, eventTable{columns: "id INT, s STRING"}.read(t,
		`{"op":"u","before":{"id":1,"s":"a"},"after":{"id":1,"s":"b"}}`,
		`{"op":"u","before":{"id":1,"s":"b"},"after":{"id":2,"s":"__debezium_unavailable_value"}}`,
		`{"op":"d","before":{"id":2,"s":"b"}}`,
		`{"op":"u","before":null,"after":{"id":1,"s":"b"}}`,
		`{"op":"d","before":null}`,
		`{"op":"u","before":{"id":1,"s":null},"after":{"id":1,"s":"__debezium_unavailable_value"}}`,
		`{"op":"u","before":{"id":1,"s":"a"},"after":null}`),
		`remove {"id":1,"s":"a"}`, `put {"id":1,"s":"b"}`, `remove {"id":1,"s":"b"}`, `put {"id":2,"s":"b"}`, `remove {"id":2,"s":"b"}`,
		`malformed…REPLICA IDENTITY FULL`, `malformed…REPLICA IDENTITY FULL`, `malformed…value of s…REPLICA IDENTITY FULL`, `malformed: its "after" is null`)
}

func TestUnchangedValuesComeFromBeforeOrAreNamed(t *testing.T) {
	const after = `"after":{"id":1,"s":"__debezium_unavailable_value","b":"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==","l":["__debezium_unavailable_value"]}}`
	rowtest.Match(t, eventTable{columns: "id INT, s STRING, b BINARY, l ARRAY<STRING>", key: "id"}.read(t,
		`{"op":"u",`+after, `{"op":"c","after":{"id":2}}`, `{"op":"u","before":{"id":1,"s":"kept","b":"","l":["x"]},`+after),
		`put {"id":1,"s":null,"b":null,"l":null} unchanged [s, b, l]`, `put {"id":2,"s":null,"b":null,"l":null}`,
		`put {"id":1,"s":"kept","b":null,"l":["x"]} unchanged [b]`)
}

func TestAnInferredStarLosesNoFieldOfARow(t *testing.T) {
	rowtest.Match(t, eventTable{columns: "id INT", key: "id", inferred: true}.read(t,
		`{"op":"u","before":{"id":1,"dropped":1},"after":{"id":1,"later":null},"source":{"db":"shop"},"ts_ms":1}`,
		`{"op":"u","after":{"id":1,"later":2}}`),
		`put {"id":1}`, `malformed: field after.later…inferred…`)
}

func TestValuesWithAndWithoutASchema(t *testing.T) {
	const cents = `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`
	named := func(name string) string { return `"type":"int64","name":"io.debezium.time.` + name + `"` }
	for _, c := range []struct{ column, schema, options, value, want string }{
		{"DECIMAL(12,2)", "", "", `"MDk="`, "123.45"},
		{"DECIMAL(12,2)", "", "", `"z8c="`, "-123.45"},
		{"DECIMAL(12,2)", "", "", `"123.45"`, "123.45"},
		{"DECIMAL(12,2)", "", "", `123.45`, "123.45"},
		{"DECIMAL(12,2)", "", "", `{"scale":1,"value":"MDk="}`, "1234.50"},
		{"DECIMAL(12,2)", "", "", `{"value":"MDk=","scale":-1}`, "123450.00"},
		{"DECIMAL(12,2)", "", "", `{"scale":99999999999,"value":"MDk="}`, "…impossible scale"},
		{"DECIMAL(12,2)", "", "", `"1234"`, "…decimal_handling"},
		{"DECIMAL(6,2)", "", "", `"1234"`, "1234.00"},
		{"DECIMAL(12,2)", "", "decimal_handling string", `"1234"`, "1234.00"},
		{"DECIMAL(12,2)", "", "decimal_handling precise", `"1234"`, "-26588.24"},
		{"DECIMAL(3,2)", "", "", `"MDk="`, "…out of range"},
		{"DECIMAL(12,4)", cents, "", `"MDk="`, "123.4500"},
		{"DECIMAL(12,1)", cents, "", `"MDk="`, "123.5"},
		{"DOUBLE", cents, "", `"MDk="`, "123.45"},
		{"STRING", cents, "", `"MDk="`, `"123.45"`},
		{"DECIMAL(12,2)", `"type":"string"`, "", `"1234"`, "1234.00"},
		{"DATE", "", "", `-1`, `"1969-12-31"`},
		{"DATE", "", "", `1767225600000`, "…out of range"},
		{"TIMESTAMP", "", "", `1767225600000000`, "…option epoch"},
		{"TIMESTAMP", "", "epoch micros", `2678400000000`, `"1970-02-01T00:00:00Z"`},
		{"TIMESTAMP", "", "epoch millis", `253402214400000`, `"9999-12-31T00:00:00Z"`},
		{"TIMESTAMP", "", "epoch auto", `1767225600000`, `"2026-01-01T00:00:00Z"`},
		{"TIMESTAMP", "", "", `"2026-01-01T01:00:00.000001+01:00"`, `"2026-01-01T00:00:00.000001Z"`},
		{"TIMESTAMP", named("MicroTimestamp"), "epoch millis", `2678400000000`, `"1970-02-01T00:00:00Z"`},
		{"TIMESTAMP", named("NanoTimestamp"), "", `-1`, `"1969-12-31T23:59:59.999999Z"`},
		{"TIMESTAMP", named("Timestamp"), "", `9223372036825200000`, "…out of range"},
		{"TIMESTAMP", named("Date"), "", `1`, `"1970-01-02T00:00:00Z"`},
		{"BIGINT", named("Timestamp"), "", `5`, `5`},
		{"STRING", named("Date"), "", `1`, `"1970-01-02"`},
		{"ARRAY<DATE>", `"type":"array","items":{` + named("Date") + `}`, "", `[1,null]`, `["1970-01-02",null]`},
	} {
		event := `{"op":"c","after":{"v":` + c.value + `}}`
		events := []string{event}
		if c.schema != "" {
			schema := `{"type":"struct","fields":[{"type":"struct","field":"after","fields":[{"field":"v",` + c.schema + `}]}]}`
			usual := `{"schema":` + schema + `,"payload":` + event + `}`
			events = []string{usual, usual, `{ "payload": ` + event + `, "schema": ` + schema + ` }`}
		}
		want := `put {"v":` + c.want + `}`
		if strings.HasPrefix(c.want, "…") {
			want = "malformed: field after.v" + c.want
		}
		got := eventTable{columns: "v " + c.column, options: strings.Fields(c.options)}.read(t, events...)
		rowtest.Match(t, got, slices.Repeat([]string{want}, len(events))...)
	}
}

func TestEachDatabaseHasItsOwnPlaceInTheLog(t *testing.T) {
	event := func(source string) string { return `{"op":"c","after":{"id":1},"source":{` + source + `}}` }
	rowtest.Match(t, eventTable{columns: "id INT", key: "id"}.read(t,
		event(`"file":"mysql-bin.000012","pos":484,"row":0`), event(`"change_lsn":"00000027:00000b00:0003"`), event(`"scn":"3487219946115"`),
		event(`"file":"","pos":0`), event(`"change_lsn":"NULL"`), event(`"scn":null`)),
		`put {"id":1} at 484 of 12`, `put {"id":1} at 184549379 of 39`, `put {"id":1} at 3487219946115`, `put {"id":1}`, `put {"id":1}`, `put {"id":1}`)
}
