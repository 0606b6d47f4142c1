package main

import (
	"path/filepath"
	"time"

	"github.com/streamd/streamd/connectors/files"
	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/windows"
)

type event struct {
	Ad   string `json:"ad_id"`
	Type string `json:"event_type"`
	Time int64  `json:"event_time"`
}

type ad struct {
	ID       string `json:"ad_id"`
	Campaign string `json:"campaign_id"`
}

type campaignViews struct {
	Start    time.Time `json:"window_start"`
	Campaign string    `json:"campaign_id"`
	Views    int64     `json:"views"`
}

func ysb(p *stream.Pipeline, at places) {
	events := stream.FromTimed(p, "events", at.source(), func(e event) time.Time { return time.UnixMilli(e.Time) }, 5*time.Second)
	ads := stream.NewTable(p, "ads", files.CSVSource(files.SourceConfig{Path: filepath.Join(at.tables, "ads.csv")}),
		func(a ad) string { return a.ID })

	views := stream.Filter(events, func(e event) bool { return e.Type == "view" })
	campaigns := stream.Join(views, ads, func(e event) string { return e.Ad }, func(_ event, a ad) string { return a.Campaign })
	counts := stream.Fold(campaigns, "views", stream.Folder[string, string, int64]{
		Window: windows.Tumbling{Size: 10 * time.Second},
		Key:    func(campaign string) string { return campaign },
		Add:    func(n *int64, _ string) { *n++ },
		Merge:  func(n *int64, other int64) { *n += other },
	})

	rows := stream.Map(counts, func(t stream.Total[string, int64]) campaignViews { return campaignViews{t.Start, t.Key, t.Value} })
	stream.To(rows, "results", at.sink("campaign_id"))
}
