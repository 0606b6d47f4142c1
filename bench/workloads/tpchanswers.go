package workloads

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// sale is a line item with its order and its customer.
type sale struct {
	lineItem
	orderKey int
	order    tpchOrder
	customer customer
}

// revenueBy adds up the revenue of the sales that a query keeps, by the group that it gives them.
func (t tpch) revenueBy(group func(sale) (key int, kept bool)) map[int]int64 {
	revenue := map[int]int64{}
	for n, line := range t.lines.all() {
		order := t.orders.rows[n/mostLines] // an order is inserted before its lines, and deleted after them
		key, kept := group(sale{line, n / mostLines, order, t.customers.rows[order.customer]})
		if kept {
			revenue[key] += line.revenue()
		}
	}
	return revenue
}

// largest returns the n groups with the most revenue. Revenues have some nine digits, so ties are not expected.
func largest(revenue map[int]int64, n int) []int {
	keys := slices.SortedFunc(maps.Keys(revenue), func(a, b int) int { return cmp.Compare(revenue[b], revenue[a]) })
	return keys[:min(n, len(keys))]
}

func revenueColumn(revenue int64) digest { return fraction("revenue", float64(revenue)/10_000) }

// solveShippingPriority answers TPC-H's q3.
func solveShippingPriority(spec Spec) Answer {
	t, a, cutoff := runTPCH(spec, nil), newKeyedAnswer(), day(1995, time.March, 15)
	revenue := t.revenueBy(func(s sale) (int, bool) {
		return s.orderKey, s.customer.segment == "BUILDING" && s.order.day < cutoff && s.shipped > cutoff
	})
	for _, n := range largest(revenue, 10) {
		date := time.Unix(t.orders.rows[n].day*secondsPerDay, 0).UTC().Format(time.DateOnly)
		a.add(number("l_orderkey", int64(n)) + revenueColumn(revenue[n]) + text("o_orderdate", date) + number("o_shippriority", 0))
	}
	return a
}

// solveLocalVolume answers TPC-H's q5.
func solveLocalVolume(spec Spec) Answer {
	t, a := runTPCH(spec, nil), newKeyedAnswer()
	from, to := day(1994, time.January, 1), day(1995, time.January, 1)
	revenue := t.revenueBy(func(s sale) (int, bool) {
		n := s.customer.nation
		return n, t.suppliers.rows[s.supplier].nation == n && regions[nations[n].region] == "ASIA" && from <= s.order.day && s.order.day < to
	})
	for n, total := range revenue {
		a.add(text("n_name", nations[n].name) + revenueColumn(total))
	}
	return a
}

// solveReturnedItems answers TPC-H's q10.
func solveReturnedItems(spec Spec) Answer {
	t, a := runTPCH(spec, nil), newKeyedAnswer()
	from, to := day(1993, time.October, 1), day(1994, time.January, 1)
	revenue := t.revenueBy(func(s sale) (int, bool) {
		return s.order.customer, s.returnFlag == "R" && from <= s.order.day && s.order.day < to
	})
	for _, n := range largest(revenue, 20) {
		c := t.customers.rows[n]
		a.add(number("c_custkey", int64(n)) + text("c_name", customerName(n)) + revenueColumn(revenue[n]) +
			fraction("c_acctbal", float64(c.balance)/100) + text("n_name", nations[c.nation].name) +
			text("c_address", customerAddress(n)) + text("c_phone", phone(n, c.nation)) + text("c_comment", customerComment(n)))
	}
	return a
}
