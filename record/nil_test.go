package record_test

import (
	"testing"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/record"
)

func TestNullAndEmptyStayApartThroughGo(t *testing.T) {
	type row struct {
		A []int
		B []byte
		C [][]string
	}
	m := mappingOf[row](t)
	for _, text := range []string{`{"A":null,"B":null,"C":null}`, `{"A":[],"B":"","C":[]}`, `{"A":[1],"B":"AQ==","C":[null,[],["x"]]}`} {
		decoded := json.NewDecoder(m.Schema()).Decode(&record.Raw{Values: [][]byte{[]byte(text)}})
		b := record.NewBatch(m.Schema())
		if err := m.Fill(b, m.Lenient(nil, decoded)); err != nil {
			t.Fatal(err)
		}
		if got := json.NewEncoder(m.Schema()).Append(nil, b, 0); string(got) != text {
			t.Errorf("%s came back as %s", text, got)
		}
	}
}
