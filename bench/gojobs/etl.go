package main

import "github.com/streamd/streamd/stream"

type visit struct {
	Click int64  `json:"click_id"`
	User  string `json:"user_id"`
	Page  string `json:"page_id"`
	Dwell int64  `json:"dwell_ms"`
	Time  int64  `json:"click_time"`
}

type deviceVisit struct {
	visit
	Device string `json:"device"`
}

func etl(p *stream.Pipeline, at places) {
	mobile := stream.Filter(stream.From[deviceVisit](p, "clicks", at.source()), func(c deviceVisit) bool { return c.Device == "mobile" })
	stream.To(stream.Map(mobile, func(c deviceVisit) visit { return c.visit }), "results", at.sink("user_id"))
}
