package json

import (
	"strings"
	"testing"
)

func TestAByteIsEscapedWhereverItLies(t *testing.T) {
	for text, escaped := range map[string]string{`"`: `\"`, `\`: `\\`, "\n": `\n`, "\x7f": `\u007f`, "\xff": "\ufffd"} {
		for before := range 110 {
			for after := range 110 {
				start, end := strings.Repeat("a", before), strings.Repeat("b", after)
				got, want := string(AppendString(nil, []byte(start+text+end))), `"`+start+escaped+end+`"`
				if got != want {
					t.Fatalf("got %s, want %s", got, want)
				}
			}
		}
	}
}
