// Adclicks is a pipeline in Go: it counts the clicks and the spend of each campaign
// in windows of 15 minutes, from one Kafka topic to another. Its binary has every
// streamd command, and is its own worker.
//
//	go build ./examples/adclicks
//	./adclicks run adclicks --set BROKERS=localhost:9092 --workers 2
//
// It reads campaigns.csv from the working folder. clicks.sql is the same job in SQL.
package main

import (
	"strings"
	"time"

	"github.com/streamd/streamd/cli"
	"github.com/streamd/streamd/connectors/files"
	"github.com/streamd/streamd/connectors/kafka"
	"github.com/streamd/streamd/record/decimal"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/windows"
)

type event struct {
	Ad   string          `json:"ad_id"`
	Type string          `json:"event_type"`
	Cost decimal.Decimal `json:"cost" decimal:"10,2"`
	Time time.Time       `json:"ts"`
}

type ad struct {
	ID       string `json:"ad_id"`
	Campaign string `json:"campaign_id"`
}

type charge struct {
	campaign string
	cost     decimal.Decimal
}

type bill struct {
	Clicks int64           `json:"clicks"`
	Spend  decimal.Decimal `json:"spend" decimal:"20,2"`
}

func (b *bill) add(other bill) {
	b.Clicks += other.Clicks
	b.Spend = b.Spend.Add(other.Spend)
}

type stat struct {
	Start    time.Time `json:"start"`
	Campaign string    `json:"campaign_id"`
	bill
}

func adclicks(p *stream.Pipeline) error {
	brokers := strings.Split(p.Need("BROKERS"), ",")

	events := stream.FromTimed(p, "clicks", kafka.Source(kafka.SourceConfig{Brokers: brokers, Topic: "clicks"}),
		func(e event) time.Time { return e.Time }, 5*time.Second)
	ads := stream.NewTable(p, "campaigns", files.CSVSource(files.SourceConfig{Path: "campaigns.csv"}),
		func(a ad) string { return a.ID })

	clicks := stream.Filter(events, func(e event) bool { return e.Type == "click" })
	charges := stream.Join(clicks, ads,
		func(e event) string { return e.Ad },
		func(e event, a ad) charge { return charge{a.Campaign, e.Cost} })
	billing := stream.NewFolder(
		func(c charge) string { return c.campaign },
		func(b *bill, c charge) { b.add(bill{1, c.cost}) },
		(*bill).add)
	billing.Window = windows.Tumbling{Size: 15 * time.Minute}
	bills := stream.Fold(charges, "bills", billing)

	stats := stream.Map(bills, stream.OfTotal(func(start, _ time.Time, campaign string, b bill) stat { return stat{start, campaign, b} }))
	stream.To(stats, "stats", kafka.Sink(kafka.SinkConfig{Brokers: brokers, Topic: "stats", Key: []string{"campaign_id"}}))
	return nil
}

func main() { cli.Main(cli.Job{Name: "adclicks", Declare: adclicks}) }
