package workloads

import (
	"cmp"
	"slices"
	"strconv"
)

const (
	ordersPerCustomer = 10 // in the snapshot, on average
	topOrders         = 3  // of each customer
)

var (
	tiers    = []string{"basic", "bronze", "silver", "gold", "platinum"}
	statuses = []string{"placed", "paid", "packed", "shipped", "delivered", "returned"}

	shopInput = &Input{
		Name: "shop", Topics: []string{"customers", "orders"},
		GenerateKeyed: func(spec Spec, emit func(Message)) { runShop(spec, emit) },
	}
)

type shopCustomer struct{ tier, country string }

func (shopCustomer) key(o object, n int) object { return o.number("id", int64(n)) }

func (c shopCustomer) columns(o object, n int) object {
	name := "customer" + strconv.Itoa(n)
	return o.text("name", name).text("email", name+"@example.com").text("country", c.country).text("tier", c.tier)
}

type shopOrder struct {
	customer int
	cents    int64
	status   string
}

func (shopOrder) key(o object, n int) object { return o.number("id", int64(n)) }

func (s shopOrder) columns(o object, n int) object {
	return o.number("customer", int64(s.customer)).cents("amount", s.cents).text("status", s.status).number("placed_at", (epoch+int64(n))*1000)
}

type shop struct {
	customers *table[shopCustomer]
	orders    *table[shopOrder]
}

// runShop returns the tables as the input leaves them. Some customers have many more orders than
// others, and recent orders change the most.
func runShop(spec Spec, emit func(Message)) shop {
	db, r := &database{spec: spec, emit: emit}, spec.random(facts)
	s := shop{newTable[shopCustomer](db, "customers"), newTable[shopOrder](db, "orders")}
	customers := max(1, spec.snapshotRows()/(1+ordersPerCustomer))
	amount := func() int64 { return 100 + r.Int64N(100_000) }
	place := func() { s.orders.insert(len(s.orders.rows), shopOrder{r.skewed(customers), amount(), statuses[0]}) }

	db.run(func() {
		for n := range customers {
			s.customers.insert(n, shopCustomer{r.pick(tiers), r.pick(countries)})
		}
		for range customers * ordersPerCustomer {
			place()
		}
	}, func() {
		order := r.recent(len(s.orders.rows))
		switch percent := r.IntN(100); {
		case percent < 35:
			place()
		case percent < 70:
			s.orders.update(order, func(o *shopOrder) { o.cents = amount() })
		case percent < 85:
			s.orders.update(order, func(o *shopOrder) { o.status = r.pick(statuses) })
		case percent < 95:
			s.orders.delete(order)
		default:
			s.customers.update(r.IntN(customers), func(c *shopCustomer) { c.tier = r.pick(tiers) })
		}
	})
	return s
}

func solveRevenue(spec Spec) Answer {
	s, orders, cents := runShop(spec, nil), map[string]int64{}, map[string]int64{}
	for _, o := range s.orders.all() {
		tier := s.customers.rows[o.customer].tier
		orders[tier]++
		cents[tier] += o.cents
	}
	a := newKeyedAnswer()
	for tier := range orders {
		a.add(text("tier", tier) + number("orders", orders[tier]) + fraction("total", float64(cents[tier])/100))
	}
	return a
}

func solveTop(spec Spec) Answer {
	s, byCustomer := runShop(spec, nil), map[int][]int{}
	for n, o := range s.orders.all() {
		byCustomer[o.customer] = append(byCustomer[o.customer], n)
	}
	a, rows := newKeyedAnswer(), s.orders.rows
	for customer, orders := range byCustomer {
		slices.SortFunc(orders, func(m, n int) int { return cmp.Or(cmp.Compare(rows[n].cents, rows[m].cents), m-n) })
		for _, n := range orders[:min(topOrders, len(orders))] {
			a.add(number("id", int64(n)) + number("customer", int64(customer)) + fraction("amount", float64(rows[n].cents)/100))
		}
	}
	return a
}
