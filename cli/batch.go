package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/streamd/streamd/rdd"
)

// batchJob returns the batch job of this name, or nil.
func (a *app) batchJob(name string) *Job {
	if at := slices.Index(a.jobNames(), name); at >= 0 && a.jobs[at].Run != nil {
		return &a.jobs[at]
	}
	return nil
}

// impliedRun puts "run JOB" before the arguments, if they name no command and the binary's only job is a batch job.
func (a *app) impliedRun(args []string) []string {
	onlyFlags := len(args) == 0 || strings.HasPrefix(args[0], "-") && !slices.Contains([]string{"-h", "--help", "--version"}, args[0])
	if onlyFlags && len(a.jobs) == 1 && a.jobs[0].Run != nil {
		return append([]string{"run", a.jobs[0].Name}, args...)
	}
	return args
}

// runBatch is the job function of a batch job: the driver and every worker call it.
func (a *app) runBatch(ctx context.Context, rc *rdd.Context, s spec) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(400) // collect less often: a batch job has the memory to itself, and the memory limit still holds
	}
	out := a.stdout
	if rc.Driver() == nil {
		out = io.Discard
	}
	if err := a.batchJob(s.Job).Run(ctx, rc, out, s.Settings); err != nil {
		return fmt.Errorf("%s: %w", s.Job, err)
	}
	return nil
}
