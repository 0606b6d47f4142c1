package main

import (
	"testing"

	"github.com/streamd/streamd/rdd/rddtest"
)

// The answer follows from the multiples of 7, and of 77, below 77,000.
func TestMinesTheMadeUpLog(t *testing.T) {
	const want = "5500 errors in api\n5500 errors in db\n1000 mention timeout, first at [00:00:00 00:01:17 00:02:34]\n"
	if got := rddtest.Output(t, run, nil); got != want {
		t.Errorf("got\n%s", got)
	}
}
