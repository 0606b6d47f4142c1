// Fraud is a pipeline in Go with keyed state and timers. A thief tries a stolen card with a few
// tiny payments before a large one. This finds that pattern in a Kafka topic, and posts an
// alert over HTTP.
//
//	go build ./examples/fraud
//	./fraud run fraud --set BROKERS=localhost:9092 --set ALERTS=http://localhost:8080/alerts
package main

import (
	"strings"
	"time"

	"github.com/streamd/streamd/cli"
	"github.com/streamd/streamd/connectors/http"
	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/stream/connector"
)

type payment struct {
	Card  string    `json:"card"`
	Cents int64     `json:"cents"`
	Time  time.Time `json:"ts"`
}

type alert struct {
	payment
	Probes int `json:"probes"`
}

const (
	tiny, large = 1_00, 500_00 // cents
	leastProbes = 2
	memory      = 10 * time.Minute // how long a tiny payment counts
	disorder    = 30 * time.Second
)

// turn names the types of the key, the state and the results. A card's state is the times of its recent tiny payments, oldest
// first.
type turn = stream.Turn[string, []time.Time, alert]

func onPayment(t *turn, p payment) {
	switch {
	case p.Cents <= tiny:
		t.State = append(t.State, p.Time)
		t.SetTimer(p.Time.Add(memory))
	case p.Cents >= large && len(t.State) >= leastProbes:
		t.Emit(alert{p, len(t.State)})
		t.Clear()
	}
}

func onTimer(t *turn, timer stream.Timer) {
	for len(t.State) > 0 && timer.Time.Sub(t.State[0]) >= memory {
		t.State = t.State[1:]
	}
	if len(t.State) == 0 {
		t.Clear()
	}
}

// detect declares the pipeline between a source and a sink, so that the test can supply its own.
func detect(p *stream.Pipeline, from connector.Source, to connector.Sink) {
	payments := stream.FromTimed(p, "payments", from, func(p payment) time.Time { return p.Time }, disorder)
	byCard := stream.NewProcessor(func(p payment) string { return p.Card }, onPayment)
	byCard.OnTimer, byCard.InOrder = onTimer, true
	stream.To(stream.Process(payments, "probes", byCard), "alerts", to)
}

func fraud(p *stream.Pipeline) error {
	payments := kafka.Source(kafka.SourceConfig{Brokers: strings.Split(p.Need("BROKERS"), ","), Topic: "payments"})
	detect(p, payments, http.Sink(http.Config{URL: p.Need("ALERTS")}))
	return nil
}

func main() { cli.Main(cli.Job{Name: "fraud", Declare: fraud}) }
