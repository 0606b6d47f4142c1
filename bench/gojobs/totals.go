package main

import "github.com/streamd/streamd/stream"

type order struct {
	User   string `json:"user_id"`
	Amount int64  `json:"amount"`
}

type total struct {
	Orders  int64 `json:"orders"`
	Spent   int64 `json:"spent"`
	Largest int64 `json:"largest"`
}

func (t *total) add(other total) {
	*t = total{t.Orders + other.Orders, t.Spent + other.Spent, max(t.Largest, other.Largest)}
}

type userTotal struct {
	User string `json:"user_id"`
	total
}

func totals(p *stream.Pipeline, at places) {
	sums := stream.Fold(stream.From[order](p, "orders", at.source()), "totals", stream.Folder[order, string, total]{
		Key:   func(o order) string { return o.User },
		Add:   func(t *total, o order) { t.add(total{1, o.Amount, o.Amount}) },
		Merge: (*total).add,
	})
	rows := stream.Map(sums, func(t stream.Total[string, total]) userTotal { return userTotal{t.Key, t.Value} })
	stream.To(rows, "results", at.sink("user_id"))
}
