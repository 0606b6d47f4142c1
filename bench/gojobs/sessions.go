package main

import (
	"time"

	"github.com/streamd/streamd/stream"
	"github.com/streamd/streamd/windows"
)

type userClick struct {
	User string `json:"user_id"`
	Time int64  `json:"click_time"`
}

type session struct {
	User   string    `json:"user_id"`
	Start  time.Time `json:"session_start"`
	End    time.Time `json:"session_end"`
	Clicks int64     `json:"clicks"`
}

func sessions(p *stream.Pipeline, at places) {
	clicks := stream.FromTimed(p, "clicks", at.source(), func(c userClick) time.Time { return time.UnixMilli(c.Time) }, 5*time.Second)
	counts := stream.Fold(clicks, "sessions", stream.Folder[userClick, string, int64]{
		Window: windows.Sessions{Gap: 10 * time.Second},
		Key:    func(c userClick) string { return c.User },
		Add:    func(n *int64, _ userClick) { *n++ },
		Merge:  func(n *int64, other int64) { *n += other },
	})
	rows := stream.Map(counts, func(t stream.Total[string, int64]) session { return session{t.Key, t.Start, t.End, t.Value} })
	stream.To(rows, "results", at.sink("user_id"))
}
