package json_test

import (
	"testing"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/record"
)

// FuzzConnect checks that a record reads the same whatever came before it, and spoils nothing after it.
func FuzzConnect(f *testing.F) {
	const schema = `{"schema":{"type":"struct","fields":[{"field":"d","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}},` +
		`{"field":"t","name":"io.debezium.time.Timestamp"},{"field":"l","items":{"name":"io.debezium.data.VariableScaleDecimal"}}]},"payload":`
	const good = schema + `{"d":"MDk=","t":-1,"l":[{"scale":1,"value":"AQ=="}]}}`
	for _, seed := range []string{good, schema + `null}`, schema + `{"t":1e3},"x":1}`, `{"payload":{"d":"1234"},"schema":null}`, `{"schema":{"fields":[null]},"payload":{"t":1}}`, `null`} {
		f.Add([]byte(seed))
	}
	columns := record.Schema{
		{Name: "d", Type: record.DecimalOf(12, 2)}, {Name: "t", Type: record.Type{Kind: record.Timestamp}}, {Name: "l", Type: record.ArrayOf(record.DecimalOf(30, 4))},
	}
	read := func(values ...[]byte) []string {
		b, rows := json.NewConnectDecoder(columns, json.ConnectOptions{}).Decode(&record.Raw{Values: values}), make([]string, len(values))
		for row, i := range b.Origin.Index {
			rows[i] = string(json.NewEncoder(columns).Append(nil, b, row))
		}
		return rows
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		const want = `{"d":123.45,"t":"1969-12-31T23:59:59.999Z","l":[0.1000]}`
		alone, among := read(value), read([]byte(good), value, value, []byte(good))
		if among[0] != want || among[1] != alone[0] || among[2] != alone[0] || among[3] != want {
			t.Fatalf("alone it gives %q, and among others %q", alone, among)
		}
	})
}
