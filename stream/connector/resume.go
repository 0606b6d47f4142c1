package connector

import "context"

// A ResumeChecker is a Sink that can say, without changing anything or fencing anyone, whether Open would
// refuse it for holding another pipeline's output or a batch after from.Planned. The pipeline may be running.
type ResumeChecker interface {
	CheckResume(ctx context.Context, out Output, from Resume) error
}
