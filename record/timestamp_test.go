package record_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/streamd/streamd/record"
)

func TestTimestampWriterAgreesWithTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var w record.TimestampWriter
	for second := int64(-90_000); second < 90_000; second++ {
		micros := second*1e6 + random.Int64N(2)*random.Int64N(1e6)
		got, want := w.Append(nil, micros), time.UnixMicro(micros).UTC().Format(time.RFC3339Nano)
		if string(got) != want {
			t.Fatalf("%d is written as %s, not %s", micros, got, want)
		}
	}
}
