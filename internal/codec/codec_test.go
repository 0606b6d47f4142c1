package codec_test

import (
	"bytes"
	"fmt"
	"math"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/streamd/streamd/internal/codec"
	"github.com/streamd/streamd/internal/fuzztest"
)

type everything struct {
	Flag   bool
	Small  int8
	Count  uint64
	Ratio  float32
	Text   string
	Bytes  []byte
	Pair   [2]int
	Nested []struct{ Names []string }
	Maybe  *int32
	ByName map[string][]float64
}

func TestValuesComeBackEqual(t *testing.T) {
	c := codec.Must[everything]()
	rapid.Check(t, func(t *rapid.T) {
		want, got := rapid.Make[everything]().Draw(t, "value"), rapid.Make[everything]().Draw(t, "overwritten")
		encoded := c.Encode(want)
		if rest, err := c.Read(encoded, &got); err != nil || len(rest) > 0 || !cmp.Equal(want, got, cmpopts.EquateEmpty()) {
			t.Fatalf("got %+v, %v and %d more bytes", got, err, len(rest))
		}
		if !bytes.Equal(c.Encode(got), encoded) {
			t.Fatal("an equal value has another encoding")
		}
		if _, err := c.Decode(encoded[:rapid.IntRange(0, len(encoded)-1).Draw(t, "cut")]); err == nil {
			t.Fatal("a value that was cut short was read")
		}
	})
}

type tree struct {
	time.Time
	address  netip.Addr
	children []*tree
}

func TestRecursiveUnexportedAndSelfMarshalingTypes(t *testing.T) {
	c := codec.Must[tree]()
	want := tree{time.Unix(-5, 7), netip.MustParseAddr("127.0.0.1"), []*tree{nil, {}}}
	got, err := c.Decode(c.Encode(want))
	if err != nil || !got.Equal(want.Time) || got.address != want.address || got.children[0] != nil || !got.children[1].IsZero() {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestATimeKeepsItsZone(t *testing.T) {
	oslo, err := time.LoadLocation("Europe/Oslo")
	if err != nil {
		t.Fatal(err)
	}
	c := codec.Must[time.Time]()
	for _, zone := range []*time.Location{time.UTC, time.Local, oslo, time.FixedZone("", -3600), time.FixedZone("ship", 5400)} {
		want := time.Date(2026, 1, 1, 0, 30, 0, 999_999_999, zone)
		got, err := c.Decode(c.Encode(want))
		if summer := 180 * 24 * time.Hour; err != nil || got.String() != want.String() || got.Add(summer).String() != want.Add(summer).String() {
			t.Errorf("%v came back as %v, %v", want, got, err)
		}
	}
}

func TestATimeThatIsAMapsKeyIsAnInstant(t *testing.T) {
	c, at := codec.Must[map[time.Time]time.Time](), time.Unix(5, 0).In(time.FixedZone("ship", 5400))
	got, err := c.Decode(c.Encode(map[time.Time]time.Time{at: at}))
	if err != nil || got[at.UTC()].String() != at.String() {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestACycleFailsInPlaceOfTheProcess(t *testing.T) {
	type node struct{ Before, After *node }
	ring := node{}
	ring.After = &node{Before: &ring}
	defer func() {
		if failure := fmt.Sprint(recover()); !strings.Contains(failure, "points back to itself") {
			t.Error(failure)
		}
	}()
	codec.Must[node]().Encode(ring)
}

func TestEqualKeysHaveEqualBytes(t *testing.T) {
	type key struct {
		X, Y float64
		At   time.Time
	}
	c, err := codec.ForKey[key]()
	if err != nil {
		t.Fatal(err)
	}
	now := time.Now()
	a := key{0, math.NaN(), now}
	b := key{math.Copysign(0, -1), math.Float64frombits(0xfff8000000000123), now.Round(0).In(time.FixedZone("", 3600))}
	if !bytes.Equal(c.Encode(a), c.Encode(b)) {
		t.Errorf("%x and %x", c.Encode(a), c.Encode(b))
	}
}

func TestTypeThatCannotBeEncodedIsNamed(t *testing.T) {
	_, err := codec.For[struct{ Inner []struct{ Callback func() } }]()
	if err == nil || !strings.Contains(err.Error(), "field Inner: field Callback") {
		t.Errorf("got %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	c := codec.Must[everything]()
	f.Add(c.Encode(everything{Text: "a", ByName: map[string][]float64{"b": {1}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzztest.Bound(t, len(data))
		if v, err := c.Decode(data); err == nil {
			if _, err := c.Decode(c.Encode(v)); err != nil {
				t.Error(err)
			}
		}
	})
}
