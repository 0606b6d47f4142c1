package kafka

import "testing"

func TestTheLimitsOnTimestamps(t *testing.T) {
	const now, difference = 1_000_000, "message.timestamp.difference.max.ms"
	for _, c := range []struct {
		configs           map[string]string
		admitted, refused []int64
	}{
		{nil, []int64{0, 1 << 60}, nil},
		{map[string]string{beforeConfig: "1000", afterConfig: "10"}, []int64{-1, now - 900, now + 10}, []int64{now - 901, now + 11}},
		{map[string]string{afterConfig: "9223372036854775807", difference: "10"}, []int64{now + 10}, []int64{0, now + 11}},
	} {
		var r rules
		if err := r.adopt(c.configs); err != nil {
			t.Fatal(err)
		}
		for i, millis := range append(c.admitted, c.refused...) {
			if err := r.admit(&recordShape{millis: millis}, now); (err == nil) != (i < len(c.admitted)) {
				t.Errorf("%d under %v: %v", millis, c.configs, err)
			}
		}
	}
}
