package workloads

import (
	"iter"
	"sort"
)

const (
	eventsPerSymbol = 1000 // in 1,000 s
	quotePercent    = 20
)

var marketInput = &Input{Name: "market", Generate: generateMarket}

// A marketEvent is a quote, whose amount is a price, or a trade, whose amount is a number of shares.
type marketEvent struct {
	n, symbol    int
	isQuote      bool
	amount, time int64
}

func symbols(spec Spec) int {
	return max(1, spec.Density/eventsPerSymbol/spec.Partitions) * spec.Partitions
}

func market(spec Spec) iter.Seq[marketEvent] {
	return func(yield func(marketEvent) bool) {
		r := spec.random(facts)
		for n := range spec.Records {
			e := marketEvent{n, r.key(symbols(spec)), r.IntN(100) < quotePercent, 1 + r.Int64N(100_000), spec.time(n)}
			if spec.closes(n) {
				e.isQuote, e.time = true, spec.time(spec.Records)+closingDelay
			}
			if e.isQuote { // so that a symbol's quotes are in order in one partition
				e.symbol += n%spec.Partitions - e.symbol%spec.Partitions
			} else {
				e.time += r.Int64N(disorder)
			}
			if !yield(e) {
				return
			}
		}
	}
}

func generateMarket(spec Spec, emit func([]byte)) {
	r := spec.random(filler)
	var o object
	for e := range market(spec) {
		kind := "trade"
		if e.isQuote {
			kind = "quote"
		}
		o = o.open().number("event_id", int64(e.n)).text("kind", kind).id("symbol", spec.id(e.symbol)).
			number("amount", e.amount).text("country", r.pick(countries)).number("event_time", e.time).close()
		emit(o)
	}
}

func solveAsOf(spec Spec) Answer {
	quotes := make([][]marketEvent, symbols(spec))
	for e := range market(spec) {
		if e.isQuote {
			quotes[e.symbol] = append(quotes[e.symbol], e)
		}
	}
	a := newAnswer()
	for e := range market(spec) {
		own := quotes[e.symbol]
		after := sort.Search(len(own), func(i int) bool { return own[i].time > e.time })
		if !e.isQuote && after > 0 {
			a.add(number("event_id", int64(e.n)) + id("symbol", spec.id(e.symbol)) + number("cost", e.amount*own[after-1].amount))
		}
	}
	return a
}
