package rddtest

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/streamd/streamd/rdd"
)

// Output runs a batch job, such as a cli.Job's Run, locally and then on two workers. It returns
// what the driver printed, and fails the test if the job fails or the two runs differ.
func Output[S any](t testing.TB, job func(context.Context, *rdd.Context, io.Writer, S) error, settings S) string {
	t.Helper()
	var printed [2]strings.Builder
	for i := range printed {
		c := &Cluster{Workers: 2 * i, Partitions: 3, Checkpoints: t.TempDir()}
		if err := c.Run(t.Context(), func(ctx context.Context, rc *rdd.Context) error {
			if rc.Driver() == nil {
				return job(ctx, rc, io.Discard, settings)
			}
			return job(ctx, rc, &printed[i], settings)
		}); err != nil {
			t.Fatal(err)
		}
	}
	if printed[0].String() != printed[1].String() {
		t.Fatalf("locally the job printed\n%s\nand on workers\n%s", &printed[0], &printed[1])
	}
	return printed[0].String()
}
