package main

import (
	"time"

	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/windows"
)

type pageClick struct {
	Page string `json:"page_id"`
	Time int64  `json:"click_time"`
}

type pageClicks struct {
	Start  time.Time `json:"window_start"`
	Page   string    `json:"page_id"`
	Clicks int64     `json:"clicks"`
}

func sliding(p *stream.Pipeline, at places) {
	clicks := stream.FromTimed(p, "clicks", at.source(), func(c pageClick) time.Time { return time.UnixMilli(c.Time) }, 5*time.Second)
	counts := stream.Fold(clicks, "counts", stream.Folder[pageClick, string, int64]{
		Window: windows.Sliding{Size: 10 * time.Second, Slide: 2 * time.Second},
		Key:    func(c pageClick) string { return c.Page },
		Add:    func(n *int64, _ pageClick) { *n++ },
		Merge:  func(n *int64, other int64) { *n += other },
	})
	rows := stream.Map(counts, func(t stream.Total[string, int64]) pageClicks { return pageClicks{t.Start, t.Key, t.Value} })
	stream.To(rows, "results", at.sink("page_id"))
}
