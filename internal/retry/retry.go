// Package retry retries requests to a server that is unavailable, and logs each outage once.
package retry

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"
)

// Passing wraps a transient error, after which another try may succeed.
type Passing struct {
	Err   error
	After time.Duration // the least to wait, if the server has said
	Quiet bool          // do not log or report the wait, since the caller soon gives up with its own error
}

func (p Passing) Error() string { return p.Err.Error() }
func (p Passing) Unwrap() error { return p.Err }

// Retryable lets the task run again, if the error gets that far.
func (Passing) Retryable() bool { return true }

// Server retries the requests to one server, and tracks its outages. It is safe for concurrent use.
type Server struct {
	Name string // for the log, so it holds no secret
	// The pauses between tries double from First, 50 ms by default, to Longest, 10 s by default.
	First, Longest time.Duration

	away atomic.Bool // an outage has been logged and is not over
}

const routineWait = time.Second // a shorter one is not logged

// An Observer is told about a request that has been failing for a while. After each try it gets the server's
// name and the error, and once the wait is over it gets "". It must not block.
type Observer func(waitingFor string)

type observerKey struct{}

// Observe returns a context whose requests report to o.
func Observe(ctx context.Context, o Observer) context.Context {
	return context.WithValue(ctx, observerKey{}, o)
}

func report(ctx context.Context, waitingFor string) {
	if o, ok := ctx.Value(observerKey{}).(Observer); ok {
		o(waitingFor)
	}
}

type pipelineKey struct{}

// ForPipeline returns a context whose requests name a pipeline in the log, unless the name is empty.
func ForPipeline(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, pipelineKey{}, name)
}

// PipelineOf returns the name that a context was given, or "".
func PipelineOf(ctx context.Context) string {
	name, _ := ctx.Value(pipelineKey{}).(string)
	return name
}

func logOf(ctx context.Context) *slog.Logger {
	if name := PipelineOf(ctx); name != "" {
		return slog.With("pipeline", name)
	}
	return slog.Default()
}

// Persist calls try, ever less often, until its error is not Passing or ctx ends.
func (s *Server) Persist(ctx context.Context, try func() error) error {
	start, outage := time.Now(), false
	defer func() {
		if outage {
			report(ctx, "")
		}
	}()
	for pause := cmp.Or(s.First, 50*time.Millisecond); ; pause = min(2*pause, cmp.Or(s.Longest, 10*time.Second)) {
		err := try()
		passing, again := errors.AsType[Passing](err)
		if !again {
			if outage && ctx.Err() == nil && s.away.CompareAndSwap(true, false) {
				logOf(ctx).Info("the server is back", "server", s.Name)
			}
			return err
		}
		wait := max(passing.After, pause/2+rand.N(pause/2))
		if !passing.Quiet && time.Since(start)+wait > routineWait && ctx.Err() == nil {
			outage = true
			report(ctx, s.describe(err))
			if s.away.CompareAndSwap(false, true) {
				logOf(ctx).Warn("waiting for a server", "server", s.Name, "cause", err)
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		}
	}
}

// describe names the server, unless the error does.
func (s *Server) describe(err error) string {
	if strings.Contains(err.Error(), s.Name) {
		return err.Error()
	}
	return s.Name + ": " + err.Error()
}
