package stream_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/streamtest"
)

// Each Send is a restart, so the rates and the waiting values of both inputs must come back from the checkpoint.
func TestCoProcessInOrderDoesNotDependOnArrival(t *testing.T) {
	orders, rates, sink := streamtest.NewTopic(1), streamtest.NewTopic(1), &streamtest.Sink{}
	h := streamtest.New(t, func(p *stream.Pipeline) error {
		convert(p, orders.Source(), rates.Source(), sink)
		return nil
	})
	h.Workers = 2
	random, currencies := rand.New(rand.NewPCG(1, 2)), []string{"USD", "GBP", "JPY"}
	valid := map[string]float64{}
	var want []converted
	for minute := range 6 {
		at := time.Date(2026, 1, 5, 9, minute, 0, 0, time.UTC)
		changed := rate{currencies[random.IntN(3)], float64(minute + 1), at}
		valid[changed.Currency] = changed.Euros
		var placed []order
		for _, currency := range currencies {
			placed = append(placed, order{len(want), currency, 10, at})
			want = append(want, converted{len(want), 10 * valid[currency]})
		}
		streamtest.Send(h, orders, placed...) // before the rate that has the same time
		streamtest.Send(h, rates, changed)
	}
	if early := len(sink.Rows()); early == 0 || early == len(want) {
		t.Errorf("%d of %d orders were converted before the drain; the watermark has passed only some", early, len(want))
	}
	h.Drain()
	got := streamtest.Take[converted](h, sink)
	slices.SortFunc(got, func(a, b converted) int { return cmp.Compare(a.ID, b.ID) })
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestCoProcessWithoutEventTimesGivesRightValuesFirst(t *testing.T) {
	orders, rates, sink := streamtest.NewTopic(1), streamtest.NewTopic(1), &streamtest.Sink{}
	h := streamtest.New(t, func(p *stream.Pipeline) error {
		timed := stream.FromTimed(p, "orders", orders.Source(), func(o order) time.Time { return o.Time }, 0)
		converting := stream.NewCoProcessor(orderCurrency, onOrder, rateCurrency, onRate)
		converting.TTL = time.Hour
		stream.To(stream.CoProcess(timed, stream.From[rate](p, "rates", rates.Source()), "converted", converting), "out", sink)
		return nil
	})
	rates.Append(0, `{"currency":"USD","euros":2,"ts":"2026-01-05T09:00:00Z"}`)
	streamtest.Send(h, orders, order{1, "USD", 10, h.Now})
	streamtest.Send(h, orders, order{2, "USD", 20, h.Now})
	h.Advance(2 * time.Hour)
	streamtest.Send(h, orders, order{3, "USD", 30, h.Now})
	if got, want := streamtest.Take[converted](h, sink), []converted{{1, 20}, {2, 40}, {3, 0}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestCoProcessRefusesAnIncompleteDeclaration(t *testing.T) {
	inOrder := stream.NewCoProcessor(orderCurrency, onOrder, rateCurrency, onRate)
	inOrder.InOrder = true
	for want, c := range map[string]stream.CoProcessor[order, rate, string, float64, converted]{
		"OnRight":   stream.NewCoProcessor(orderCurrency, onOrder, rateCurrency, nil),
		"FromTimed": inOrder,
	} {
		topic := streamtest.NewTopic(1)
		err := streamtest.New(t, func(p *stream.Pipeline) error {
			orders, rates := stream.From[order](p, "orders", topic.Source()), stream.From[rate](p, "rates", topic.Source())
			stream.To(stream.CoProcess(orders, rates, "converted", c), "out", &streamtest.Sink{})
			return nil
		}).Try(engine.CaughtUp)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a message about %s", err, want)
		}
	}
}
