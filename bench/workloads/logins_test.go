package workloads

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"testing"
)

func TestPattern(t *testing.T) {
	type record struct {
		ID      int    `json:"login_id"`
		User    string `json:"user_id"`
		Outcome string `json:"outcome"`
		Time    int64  `json:"login_time"`
	}
	spec, byUser := sized(20_000), map[string][]record{}
	var times []int64
	for _, text := range generate(loginsInput, spec) {
		l := decode[record](t, text)
		byUser[l.User], times = append(byUser[l.User], l), append(times, l.Time)
	}
	finalWatermark(t, spec, times)
	var rows []string
	pattern := regexp.MustCompile("fffs")
	for user, all := range byUser {
		slices.SortFunc(all, func(a, b record) int { return cmp.Or(cmp.Compare(a.Time, b.Time), a.ID-b.ID) })
		var outcomes []byte
		for _, l := range all {
			outcomes = append(outcomes, l.Outcome[0])
		}
		for _, match := range pattern.FindAllIndex(outcomes, -1) {
			first, last := all[match[0]], all[match[1]-1]
			if last.Time-first.Time < 60_000 {
				rows = append(rows, fmt.Sprintf(`{"user_id":%q,"first_failure":%d,"login_id":%d,"ended":%q}`, user, first.ID, last.ID, rfc3339(last.Time)))
			}
		}
	}
	answer := solvePattern(spec)
	err := verdict(answer, rows)
	if err != nil || len(rows) < 350 || len(rows) > 550 {
		t.Errorf("%d rows, which should be about a fiftieth, give %v", len(rows), err)
	}
	rejects(t, answer, []wrong{{"a lost match", rows[1:], "1 rows are missing"}})
}
