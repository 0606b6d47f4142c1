package workloads

import (
	"iter"

	"github.com/go-json-experiment/json"
)

// ordersPerUser is a mean: users are drawn evenly, and a few never come up.
const ordersPerUser = 5

var (
	countries = []string{"BR", "CN", "DE", "FR", "GB", "IN", "JP", "US"}

	ordersInput = &Input{Name: "orders", Generate: generateOrders}
)

type order struct {
	user   int
	amount int64
}

func buyers(spec Spec) int { return max(1, spec.Density/ordersPerUser) }

func orders(spec Spec) iter.Seq2[int, order] {
	return func(yield func(int, order) bool) {
		r := spec.random(facts)
		for n := range spec.Records {
			if !yield(n, order{r.key(buyers(spec)), 1 + r.Int64N(100_000)}) {
				return
			}
		}
	}
}

func generateOrders(spec Spec, emit func([]byte)) {
	r := spec.random(filler)
	var o object
	for n, e := range orders(spec) {
		o = o.open().uuid("order_id", r).id("user_id", spec.id(e.user)).number("amount", e.amount).
			text("country", r.pick(countries)).number("order_time", spec.time(n)).close()
		emit(o)
	}
}

func solveTotals(spec Spec) Answer {
	totals := make([]struct{ orders, spent, largest int64 }, buyers(spec))
	for _, e := range orders(spec) {
		t := &totals[e.user]
		t.orders, t.spent, t.largest = t.orders+1, t.spent+e.amount, max(t.largest, e.amount)
	}
	a := newAnswer()
	a.Revised, a.key, a.counters = true, []string{"user_id"}, []string{"orders", "spent", "largest"}
	for user, t := range totals {
		if t.orders > 0 {
			a.add(id("user_id", spec.id(user)) + number("orders", t.orders) + number("spent", t.spent) + number("largest", t.largest))
		}
	}
	return a
}

// traceTotals matches rows to records: a row that counts n orders shows the user's first n orders.
func traceTotals(spec Spec) Tracer {
	placed, shown := map[string][]int{}, map[string]int{}
	for n, e := range orders(spec) {
		user := string(appendID(nil, spec.id(e.user)))
		placed[user] = append(placed[user], n)
	}
	return func(text []byte) ([]int, error) {
		var row struct {
			User   string `json:"user_id"`
			Orders int    `json:"orders"`
		}
		if err := json.Unmarshal(text, &row); err != nil {
			return nil, err
		}
		records := placed[row.User][shown[row.User]:row.Orders]
		shown[row.User] = row.Orders
		return records, nil
	}
}
