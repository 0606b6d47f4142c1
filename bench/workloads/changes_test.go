package workloads

import (
	"encoding/json"
	"testing"
)

// Flink retracts the row in before, so that must be the row that the key's last event left.
func TestEachEventFollowsTheLastOfItsKey(t *testing.T) {
	type event struct {
		Before, After json.RawMessage
		Op            string
	}
	for _, in := range []*Input{shopInput, tpchInput} {
		rows, partitions, ops, messages := map[string]string{}, map[string]int{}, map[string]int{}, 0
		in.Messages(sized(5001), func(m Message) {
			messages++
			key := m.Table + string(m.Key)
			if _, seen := rows[key]; !seen {
				rows[key], partitions[key] = "null", m.Partition
			}
			e := event{Before: []byte("null"), After: []byte("null"), Op: "tombstone"}
			if m.Value != nil {
				e = decode[event](t, string(m.Value))
			}
			if string(e.Before) != rows[key] || partitions[key] != m.Partition {
				t.Fatalf("%s in partition %d follows the row %s in partition %d", m.Value, m.Partition, rows[key], partitions[key])
			}
			rows[key] = string(e.After)
			ops[e.Op]++
		})
		if messages != 5001 || len(ops) != 5 {
			t.Errorf("%s has %d messages, of the kinds %v", in.Name, messages, ops)
		}
	}
}

func TestTheCheckAppliesDeletes(t *testing.T) {
	const one, two, deleted = `{"n":1}`, `{"n":2}`, ""
	answer := newKeyedAnswer()
	answer.add(number("n", 1))
	for name, c := range map[string]struct {
		messages [][2]string
		right    bool
	}{
		"replaced":           {[][2]string{{"a", two}, {"a", one}}, true},
		"another deleted":    {[][2]string{{"b", two}, {"a", one}, {"b", deleted}}, true},
		"deleted and back":   {[][2]string{{"a", one}, {"a", deleted}, {"a", one}}, true},
		"a delete is lost":   {[][2]string{{"b", two}, {"a", one}}, false},
		"a delete too many":  {[][2]string{{"a", one}, {"a", deleted}}, false},
		"a stale row":        {[][2]string{{"a", one}, {"a", two}}, false},
		"a row has two keys": {[][2]string{{"a", one}, {"b", one}}, false},
	} {
		check := answer.NewCheck()
		for _, m := range c.messages {
			var row []byte
			if m[1] != deleted {
				row = []byte(m[1])
			}
			if err := check.AddMessage([]byte(m[0]), row); err != nil {
				t.Fatal(err)
			}
		}
		if err := check.Done(); (err == nil) != c.right {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
