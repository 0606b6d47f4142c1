package main

import (
	"fmt"
	"math"
	"testing"

	"github.com/streamd/streamd/rdd/rddtest"
)

// The standard error of each weight is about 0.015.
func TestFindsTheWeightsThatMadeTheLabels(t *testing.T) {
	var got vector
	printed := rddtest.Output(t, run, nil)
	if _, err := fmt.Sscanf(printed, "weights [%f %f %f %f]", &got[0], &got[1], &got[2], &got[3]); err != nil {
		t.Fatal(printed, err)
	}
	for i, want := range truth {
		if math.Abs(got[i]-want) > 0.05 {
			t.Errorf("got %v, want about %v", got, truth)
		}
	}
}
