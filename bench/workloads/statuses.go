package workloads

import (
	"iter"
	"strconv"
)

const updatesPerOrder = 5 // on average

// statusesInput is append-only: an application's own events, each with an order's new status.
var statusesInput = &Input{Name: "statuses", GenerateKeyed: generateStatuses}

// statusUpdates yields an order and its status. New orders keep coming, and recent ones change the most.
func statusUpdates(spec Spec) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		r := spec.random(facts)
		for n := range spec.Records {
			if !yield(r.recent(1+n/updatesPerOrder), r.pick(statuses)) {
				return
			}
		}
	}
}

func generateStatuses(spec Spec, emit func(Message)) {
	r, at := spec.random(filler), epoch
	var o object
	for order, status := range statusUpdates(spec) {
		at++ // so that no two updates tie
		o = o.open().uuid("event_id", r).number("id", int64(order)).text("status", status).text("country", r.pick(countries)).number("ts", at).close()
		emit(Message{Partition: spec.partition(order), Key: strconv.AppendInt(nil, int64(order), 10), Value: o})
	}
}

func solveLatest(spec Spec) Answer {
	latest, orders := map[int]string{}, map[string]int64{}
	for order, status := range statusUpdates(spec) {
		latest[order] = status
	}
	for _, status := range latest {
		orders[status]++
	}
	a := newKeyedAnswer()
	for status, count := range orders {
		a.add(text("status", status) + number("orders", count))
	}
	return a
}
