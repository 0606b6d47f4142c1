package cli

import (
	"strconv"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/internal/service"
)

// defineTuning defines the flags that tune a pipeline, which `run`, `submit` and `update` share. For `serve`, they set its pipelines' defaults.
func defineTuning(flags *pflag.FlagSet, s *service.Settings) {
	flags.StringVar(&s.Interval, "interval", "", "the `time` between batches, from 10ms to 15m (default 1s)")
	flags.Func("batch-records", "about the most `records` that a batch reads from a source (default 3000000 for each core)", setNumber(&s.BatchRecords))
	flags.StringVar(&s.Idle, "idle", "", "the `time` for which a quiet partition holds the watermark back (default 30s)")
	flags.BoolFunc("follow-clock", "let the clock close windows while the whole input is quiet", setSwitch(&s.FollowClock))
	flags.StringVar(&s.MaxFuture, "max-future", "", "the `time` by which an event time may be past the clock (default 1h)")
	flags.StringVar(&s.History, "history", "", "the `time` for which earlier checkpoints are kept, for rewind and replay (default 24h)")
	flags.StringVar(&s.RejectedLimit, "rejected-limit", "", "the `size` at which rejected records stop the pipeline (default 10GiB)")
	flags.BoolFunc("drop-rejected", "at that limit, remove the oldest rejected records and go on", setSwitch(&s.DropRejected))
}

func setNumber(setting **int64) func(string) error {
	return func(text string) error {
		n, err := strconv.ParseInt(text, 0, 64)
		*setting = &n
		return err
	}
}

func setSwitch(setting **bool) func(string) error {
	return func(text string) error {
		on, err := strconv.ParseBool(text)
		*setting = &on
		return err
	}
}
