package files_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/streamd/streamd/connectors/files"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream/connector"
)

// unanswered is a folder on a server that stops answering when a file is to be published.
type unanswered struct {
	storage.Tree
	asked chan struct{}
}

func (u unanswered) Move(ctx context.Context, _, _ string) error {
	close(u.asked)
	<-ctx.Done()
	return ctx.Err()
}

func TestTheDriverCanLeaveATimedRollThatIsStuck(t *testing.T) {
	for name, call := range map[string]func(context.Context, connector.Sink) error{
		"commit": func(ctx context.Context, s connector.Sink) error { return s.Commit(ctx, 2, nil) },
		"poll":   func(ctx context.Context, s connector.Sink) error { return s.Properties(nil).Poll(ctx) },
	} {
		store := unanswered{storage.Dir(t.TempDir()), make(chan struct{})}
		s := open(t, files.SinkConfig{Store: store, RollAge: time.Millisecond}, output(1), connector.Resume{})
		must(t, write(t, s, output(1), 1))
		<-store.asked
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := call(ctx, s); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
