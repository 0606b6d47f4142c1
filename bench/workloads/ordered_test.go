package workloads

import (
	"fmt"
	"testing"
)

func TestRolling(t *testing.T) {
	type record struct {
		ID    int    `json:"click_id"`
		User  string `json:"user_id"`
		Dwell int64  `json:"dwell_ms"`
		Time  int64  `json:"click_time"`
	}
	spec, byUser := sized(10_000), map[string][]record{}
	for _, text := range generate(clicksInput, spec) {
		c := decode[record](t, text)
		byUser[c.User] = append(byUser[c.User], c)
	}
	var rows, needed []string
	for user, all := range byUser {
		for _, c := range all {
			var sum, count int64
			for _, other := range all {
				if c.Time-300_000 <= other.Time && other.Time <= c.Time {
					sum, count = sum+other.Dwell, count+1
				}
			}
			rows = append(rows, fmt.Sprintf(`{"click_id":%d,"user_id":%q,"mean_dwell":%d}`, c.ID, user, sum/count))
			if !spec.closes(c.ID) {
				needed = append(needed, rows[len(rows)-1])
			}
		}
	}
	answer := solveRolling(spec)
	if err := verdict(answer, rows); err != nil {
		t.Error(err)
	}
	rejects(t, answer, []wrong{{"a lost click", needed[1:], "1 rows are missing"}})
}

func TestAsOf(t *testing.T) {
	type record struct {
		ID           int `json:"event_id"`
		Kind, Symbol string
		Amount       int64
		Time         int64 `json:"event_time"`
	}
	spec := sized(6000)
	var trades, quotes []record
	var times []int64
	for _, text := range generate(marketInput, spec) {
		e := decode[record](t, text)
		times = append(times, e.Time)
		if e.Kind == "trade" {
			trades = append(trades, e)
		} else {
			quotes = append(quotes, e)
		}
	}
	finalWatermark(t, spec, times)
	var rows []string
	for _, trade := range trades {
		var latest record
		for _, quote := range quotes {
			if quote.Symbol == trade.Symbol && latest.Time <= quote.Time && quote.Time <= trade.Time {
				latest = quote
			}
		}
		if latest.Kind != "" {
			rows = append(rows, fmt.Sprintf(`{"event_id":%d,"symbol":%q,"cost":%d}`, trade.ID, trade.Symbol, trade.Amount*latest.Amount))
		}
	}
	answer := solveAsOf(spec)
	if err := verdict(answer, rows); err != nil || len(rows) < 4500 {
		t.Errorf("%d rows, which should be nearly all the trades, give %v", len(rows), err)
	}
	rejects(t, answer, []wrong{{"a lost trade", rows[1:], "1 rows are missing"}})
}
