package function

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestNarrowingASearchChangesNoMatch(t *testing.T) {
	some := func(t *rapid.T, most int, parts ...string) string {
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom(parts), 0, most).Draw(t, "parts"), "")
	}
	rapid.Check(t, func(t *rapid.T) {
		pattern := some(t, 3, "(&|^)", `\b`, "^", "(?m:^)", ".", "(é|..)?", "[^a]", "a*", "(?i:k)") + some(t, 2, "id=", "é", "\uFFFD") + some(t, 2, "([^&]*)", "$", "|a")
		s, err := compileFinder(pattern)
		if err != nil {
			t.Fatal(err)
		}
		for range 50 {
			whole := []byte(some(t, 12, "id=", "&", "aaaaaa", "é", "😀", "\n", "K", "\xff"))
			var got [][]byte
			if part, may := s.narrow(whole); may {
				got = s.FindSubmatch(part)
			}
			if want := s.FindSubmatch(whole); fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("%q in %q gives %q, not %q", pattern, whole, got, want)
			}
		}
	})
}
