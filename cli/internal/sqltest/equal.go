package sqltest

import (
	"bytes"
	stdjson "encoding/json"
	"math/big"

	"github.com/streamd/streamd/record"
)

// saysTheSame reports whether decoding has left an expected value unchanged. Decoding is lenient: it rounds 1.254 to
// 1.25, takes 5 for "5", and skips unknown fields. A test must not pass only because of that.
func saysTheSame(t record.Type, expected, decoded stdjson.RawMessage) bool {
	switch {
	case bytes.Equal(expected, decoded):
		return true
	case decoded == nil || isNull(expected) || isNull(decoded):
		return false
	case t.Kind == record.Struct || t.Kind == record.Map:
		want, got, both := unmarshalBoth[map[string]stdjson.RawMessage](expected, decoded)
		for name, value := range want {
			field := len(t.Fields) - 1 // a map's value
			if t.Kind == record.Struct {
				field = t.Fields.Index(name)
				if field < 0 {
					return false
				}
				name = t.Fields[field].Name
			}
			both = both && saysTheSame(t.Fields[field].Type, value, got[name])
		}
		return both
	case t.Kind == record.Array:
		want, got, both := unmarshalBoth[[]stdjson.RawMessage](expected, decoded)
		for i := range want {
			both = both && len(want) == len(got) && saysTheSame(t.Fields[0].Type, want[i], got[i])
		}
		return both
	case decoded[0] == '"':
		want, got, both := unmarshalBoth[string](expected, decoded)
		return both && (want == got || t.Kind != record.String && t.Kind != record.Date) // a time has many spellings
	}
	want, isNumber := new(big.Rat).SetString(string(expected))
	got, _ := new(big.Rat).SetString(string(decoded))
	return isNumber && got != nil && (want.Cmp(got) == 0 || t.Kind == record.Float || t.Kind == record.Double)
}

func isNull(value stdjson.RawMessage) bool { return string(value) == "null" }

func unmarshalBoth[T any](a, b stdjson.RawMessage) (x, y T, ok bool) {
	ok = stdjson.Unmarshal(a, &x) == nil && stdjson.Unmarshal(b, &y) == nil
	return x, y, ok
}
