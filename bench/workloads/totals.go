package workloads

import "fmt"

// ordersPerUser is a mean: users are drawn evenly, and a few never come up.
const ordersPerUser = 5

var countries = []string{"BR", "CN", "DE", "FR", "GB", "IN", "JP", "US"}

type total struct{ orders, spent, largest int64 }

type totalsRow struct {
	User    string `json:"user_id"`
	Orders  int64  `json:"orders"`
	Spent   int64  `json:"spent"`
	Largest int64  `json:"largest"`
}

func (r totalsRow) split() (string, total) { return r.User, total{r.Orders, r.Spent, r.Largest} }

// grows holds for each changed row of a key, and fails for one written twice.
func grows(last, next total) bool {
	return next.orders > last.orders && next.spent > last.spent && next.largest >= last.largest
}

func generateTotals(spec Spec, emit Emit) Dataset {
	r := spec.random()
	users := make([]string, max(1, spec.Records/ordersPerUser))
	for i := range users {
		users[i] = fmt.Sprintf("%016x", r.Uint64())
	}

	totals := make(map[string]total, len(users))
	var line []byte
	for i := range spec.Records {
		user, amount := r.pick(users), 1+r.Int64N(100_000)
		t := totals[user]
		totals[user] = total{t.orders + 1, t.spent + amount, max(t.largest, amount)}
		line = fmt.Appendf(line[:0], `{"order_id":"%s","user_id":"%s","amount":%d,"country":"%s","order_time":%d}`,
			r.uuid(), user, amount, r.pick(countries), epoch+int64(i))
		emit(i%spec.Partitions, line)
	}
	return Dataset{NewCheck: answer[totalsRow, string, total]{totals, grows}.newCheck}
}
