package stream_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/engine"
	"github.com/streamd/streamd/stream/streamtest"
)

type order struct {
	ID       int       `json:"id"`
	Currency string    `json:"currency"`
	Amount   float64   `json:"amount"`
	Time     time.Time `json:"ts"`
}

type rate struct {
	Currency string    `json:"currency"`
	Euros    float64   `json:"euros"`
	Time     time.Time `json:"ts"`
}

type converted struct {
	ID    int     `json:"id"`
	Euros float64 `json:"euros"`
}

// The key is a currency, and its state is the currency's latest rate.
type turn = stream.Turn[string, float64, converted]

func orderCurrency(o order) string { return o.Currency }
func rateCurrency(r rate) string   { return r.Currency }
func onOrder(t *turn, o order)     { t.Emit(converted{o.ID, o.Amount * t.State}) }
func onRate(t *turn, r rate)       { t.State = r.Euros }

// convert converts each order at the rate that was valid at the order's time.
func convert(p *stream.Pipeline, orderSource, rateSource connector.Source, sink connector.Sink) {
	orders := stream.FromTimed(p, "orders", orderSource, func(o order) time.Time { return o.Time }, time.Minute)
	rates := stream.FromTimed(p, "rates", rateSource, func(r rate) time.Time { return r.Time }, time.Minute)

	converting := stream.NewCoProcessor(orderCurrency, onOrder, rateCurrency, onRate)
	converting.InOrder = true
	stream.To(stream.CoProcess(orders, rates, "converted", converting), "out", sink)
}

func ExampleCoProcess() {
	orders, rates, sink := streamtest.NewTopic(1), streamtest.NewTopic(1), &streamtest.Sink{}
	orders.Append(0, `{"id":1,"currency":"USD","amount":100,"ts":"2026-01-05T09:30:00Z"}`)
	orders.Append(0, `{"id":2,"currency":"USD","amount":100,"ts":"2026-01-05T10:00:00Z"}`)
	rates.Append(0, `{"currency":"USD","euros":0.5,"ts":"2026-01-05T09:00:00Z"}`)
	rates.Append(0, `{"currency":"USD","euros":0.75,"ts":"2026-01-05T10:00:00Z"}`)

	if err := drain(func(p *stream.Pipeline) { convert(p, orders.Source(), rates.Source(), sink) }); err != nil {
		log.Fatal(err)
	}
	for _, row := range sink.Rows() {
		fmt.Println(row)
	}
	// Output:
	// {"id":1,"euros":50.0}
	// {"id":2,"euros":75.0}
}

// drain runs a pipeline to the end of its input. A real program passes its job to cli.Main instead.
func drain(declare func(*stream.Pipeline)) error {
	folder, err := os.MkdirTemp("", "checkpoint")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	checkpoint, err := engine.OpenStore(folder)
	if err != nil {
		return err
	}
	rc := rdd.Local()
	defer rc.Close()
	program := engine.Program{Declare: func(p *stream.Pipeline, _ string) error {
		declare(p)
		return nil
	}}
	options := engine.Options{Checkpoint: checkpoint, Until: engine.Drained, Log: slog.New(slog.DiscardHandler)}
	return engine.Run(context.Background(), rc, program, options)
}
