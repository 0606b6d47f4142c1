package record_test

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/streamd/streamd/internal/format/json"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
)

type Stamp struct {
	At   time.Time `json:"at,omitempty"`
	Wait time.Duration
}

type item struct {
	Name  *string
	Price decimal.Decimal `decimal:"10,2"`
	Sizes []float32
}

type order struct {
	Paid bool
	Stamp
	ID      uint64
	Count   int16
	Note    string
	Blob    []byte
	Items   []item
	Gift    *item
	Ignored map[string]int `json:"-"`
}

func mappingOf[T any](t testing.TB) *record.Mapping[T] {
	t.Helper()
	m, err := record.MappingOf[T]()
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func randomOrders(r *rand.Rand, n int) []order {
	text := func() string { return strings.Repeat("é", r.IntN(4)) }
	newItem := func() item {
		it := item{Price: decimal.New(r.Int64N(2e9)-1e9, 2), Sizes: []float32{r.Float32(), 2}[:r.IntN(3)]}
		if r.IntN(2) == 0 {
			it.Name = new(text())
		}
		return it
	}
	orders := make([]order, n)
	for i := range orders {
		orders[i] = order{
			Paid: r.IntN(2) == 0, ID: r.Uint64(), Count: int16(r.Int()), Note: text(), Blob: []byte(text()),
			Stamp: Stamp{time.UnixMicro(r.Int64N(1e16)).UTC(), time.Duration(r.Int32()) * time.Microsecond},
			Items: []item{newItem(), newItem()}[:r.IntN(3)],
		}
		if r.IntN(2) == 0 {
			orders[i].Gift = new(newItem())
		}
	}
	return orders
}

func filled(t testing.TB, orders []order) *record.Batch {
	t.Helper()
	m := mappingOf[order](t)
	b := record.NewBatch(m.Schema())
	if err := m.Fill(b, orders); err != nil {
		t.Fatal(err)
	}
	return b
}

func TestMappingSchema(t *testing.T) {
	const item = "STRUCT<Name: STRING, Price: DECIMAL(10,2), Sizes: ARRAY<FLOAT>>"
	want := "Paid: BOOLEAN, at: TIMESTAMP, Wait: INTERVAL DAY TO SECOND, ID: DECIMAL(20,0), Count: SMALLINT, " +
		"Note: STRING, Blob: BINARY, Items: ARRAY<" + item + ">, Gift: " + item
	if got := mappingOf[order](t).Schema().String(); got != want {
		t.Errorf("got %s", got)
	}
	if got := mappingOf[string](t).Schema().String(); got != "value: STRING" {
		t.Errorf("got %s", got)
	}
}

func TestRowsSurviveEncodingAndSelection(t *testing.T) {
	r, m := rand.New(rand.NewPCG(1, 1)), mappingOf[order](t)
	decoded, taken := record.NewBatch(m.Schema()), record.NewBatch(m.Schema())
	for n := range 40 {
		orders := randomOrders(r, n)
		rest, err := record.DecodeBatch(decoded, append(record.AppendBatch(nil, filled(t, orders).Clone()), "rest"...))
		if err != nil || string(rest) != "rest" {
			t.Fatalf("left %q, %v", rest, err)
		}
		var rows []int32
		for range n {
			row := r.IntN(n)
			rows, orders = append(rows, int32(row)), append(orders, orders[row])
		}
		taken.Take(decoded, rows)
		if diff := cmp.Diff(orders, m.Lenient(m.Lenient(nil, decoded), taken), cmpopts.EquateEmpty()); diff != "" {
			t.Fatal(diff)
		}
	}
}

func TestDamagedBatchIsRefusedOrStillWellFormed(t *testing.T) {
	r, m := rand.New(rand.NewPCG(2, 2)), mappingOf[order](t)
	good, b := record.AppendBatch(nil, filled(t, randomOrders(r, 5))), record.NewBatch(m.Schema())
	for i := range good {
		if _, err := record.DecodeBatch(b, good[:i]); err == nil || b.Len != 0 {
			t.Fatalf("decoded the first %d bytes", i)
		}
		for _, flip := range []byte{1, 0x10, 0x80} {
			good[i] ^= flip
			if _, err := record.DecodeBatch(b, good); err == nil && len(m.Lenient(nil, b.Clone())) != b.Len {
				t.Fatalf("lost rows after a flip in byte %d", i)
			}
			good[i] ^= flip
		}
	}
}

func TestNullsAndUnsignedRanges(t *testing.T) {
	type row struct {
		Small uint8
		Large uint64
		Stamp Stamp
	}
	m, raw := mappingOf[row](t), &record.Raw{}
	for _, line := range []string{`{"small":255,"large":18446744073709551615}`, `{"Small":256}`, `{"Small":-1}`, `{"Large":-1}`, `{"Large":1.5}`, `{"Stamp":{}}`} {
		raw.Values = append(raw.Values, []byte(line))
	}
	stale := []row{{1, 1, Stamp{Wait: 1}}, {1, 1, Stamp{Wait: 1}}}
	got := m.Lenient(stale[:0], json.NewDecoder(m.Schema()).Decode(raw))
	if diff := cmp.Diff([]row{{Small: 255, Large: math.MaxUint64}, {}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestANullBecomesAZeroOnlyWhereTheTypeSaysSo(t *testing.T) {
	type line struct{ Count int }
	type row struct {
		Cost  int
		Note  string `json:"note,omitempty"`
		Tip   *int
		Lines []line
		Gift  *line
	}
	m, raw := mappingOf[row](t), &record.Raw{}
	for _, line := range []string{
		`{"cost":1}`, `{"note":"a"}`, `{"cost":null}`, `{"cost":2,"lines":[{"count":3},{}]}`, `{"cost":4,"lines":[null]}`,
		`{"cost":5,"gift":{}}`, `{"cost":0,"note":null,"gift":{"count":6}}`,
	} {
		raw.Values = append(raw.Values, []byte(line))
	}
	b := json.NewDecoder(m.Schema()).Decode(raw)
	got, origin, err := m.Rows(nil, b, record.Malformed)
	if diff := cmp.Diff([]row{{Cost: 1}, {Gift: &line{6}}}, got) + cmp.Diff([]int32{0, 6}, origin.Index); diff != "" || err != nil {
		t.Error(diff, err)
	}
	var blamed []string
	for _, r := range raw.Rejections {
		field, _, _ := strings.Cut(r.Err.Error(), ": it is null")
		blamed = append(blamed, field)
	}
	if diff := cmp.Diff([]string{"field Cost", "field Cost", "field Lines: an element: field Count", "field Lines: an element", "field Gift: field Count"}, blamed); diff != "" {
		t.Error(diff)
	}
	if _, _, err := m.Rows(nil, b.Clone(), record.Malformed); err == nil {
		t.Error("rows with no origin were dropped without an error")
	}
}

func mappingError[T any]() error {
	_, err := record.MappingOf[T]()
	return err
}

func TestMappingErrors(t *testing.T) {
	type node struct{ Next *node }
	type twice struct {
		Stamp
		Wait int
	}
	items := mappingOf[item](t)
	for want, err := range map[string]error{
		"field Next: *record_test.node contains itself": mappingError[node](),
		"field C: chan int has no column type":          mappingError[struct{ C chan int }](),
		"netip.Addr has no exported fields":             mappingError[struct{ IP netip.Addr }](),
		`a tag such as decimal:"10,2"`:                  mappingError[struct{ D decimal.Decimal }](),
		`two fields are named "Wait"`:                   mappingError[twice](),
		"in place of the pointer":                       mappingError[*item](),
		"field Price: 100000000 does not fit":           items.Fill(record.NewBatch(items.Schema()), []item{{Price: decimal.New(1e8, 0)}}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func BenchmarkMapping(b *testing.B) {
	type click struct {
		Ad, Kind string
		Cost     decimal.Decimal `decimal:"10,2"`
		At       time.Time
	}
	m, clicks := mappingOf[click](b), make([]click, record.BatchRows)
	for i := range clicks {
		clicks[i] = click{strings.Repeat("a", 36), "click", decimal.New(int64(i), 2), time.Unix(int64(i), 0)}
	}
	batch := record.NewBatch(m.Schema())
	var encoded []byte
	for _, step := range []struct {
		name string
		run  func()
	}{
		{"Fill", func() { _ = m.Fill(batch, clicks) }},
		{"Rows", func() { clicks, _, _ = m.Rows(clicks[:0], batch, record.Malformed) }},
		{"AppendBatch", func() { encoded = record.AppendBatch(encoded[:0], batch) }},
		{"DecodeBatch", func() { _, _ = record.DecodeBatch(batch, encoded) }},
	} {
		b.Run(step.name, func(b *testing.B) {
			for b.Loop() {
				step.run()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*record.BatchRows), "ns/row")
		})
	}
}
