package main

import (
	"slices"
	"testing"
	"time"

	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/streamtest"
)

func pay(card string, cents int64, after time.Duration) payment {
	return payment{card, cents, time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC).Add(after)}
}

func TestALargePaymentAfterProbesIsAnAlert(t *testing.T) {
	payments, alerts := streamtest.NewTopic(1), &streamtest.Sink{}
	h := streamtest.New(t, func(p *stream.Pipeline) error {
		detect(p, payments.Source(), alerts)
		return nil
	})
	theft := pay("stolen", 900_00, 20*time.Second)
	streamtest.Send(h, payments, pay("stolen", 50, 0), theft)
	streamtest.Send(h, payments, pay("stolen", 50, 10*time.Second)) // out of order, and still in time
	h.Drain()
	got := streamtest.Take[alert](h, alerts)
	if want := []alert{{theft, 2}}; !slices.Equal(got, want) {
		t.Errorf("got %v, not %v", got, want)
	}
}

func TestProbesAreForgotten(t *testing.T) {
	payments, alerts := streamtest.NewTopic(1), &streamtest.Sink{}
	h := streamtest.New(t, func(p *stream.Pipeline) error {
		detect(p, payments.Source(), alerts)
		return nil
	})
	streamtest.Send(h, payments, pay("slow", 50, 0), pay("quick", 50, 2*time.Minute), pay("slow", 50, 5*time.Minute), pay("quick", 50, 5*time.Minute))
	streamtest.Send(h, payments, pay("slow", 900_00, 11*time.Minute), pay("quick", 900_00, 11*time.Minute))
	h.Drain()
	if got := streamtest.Take[alert](h, alerts); len(got) != 1 || got[0].Card != "quick" {
		t.Errorf("got %v", got)
	}
}
