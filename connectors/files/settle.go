package files

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"
)

// How long a file must have been left alone before an end that looks unfinished is read.
const (
	settleTime = time.Minute
	// A file that is appended to, or that stops at a round size, is likely to be
	// waiting for its writer's buffer to fill.
	settleTimeOfLog = time.Hour
	// A run that is about to exit waits this long, so that a file just saved is read whole.
	settleTimeAtExit = 2 * time.Second
)

// heldEnd is the end of a file that may still be being written.
type heldEnd struct {
	entry
	from int64
	grew bool
}

func (o *offer) hold(e entry, from int64) {
	if _, before := o.held[e.name]; !before {
		slog.Info("the end of a file looks unfinished, so it waits until it is completed or left alone", "file", o.root.path(e.name))
	}
	o.held[e.name], o.partition.Blocked = heldEnd{e, from, o.grew(e)}, true
}

func (o *offer) grew(e entry) bool {
	held, wasHeld := o.held[e.name]
	read, wasRead := o.read[e.name]
	return wasHeld && (held.grew || held.size != e.size) || wasRead && read.Modified != e.modified.UnixNano()
}

func (o *offer) patience(e entry) time.Duration {
	switch {
	case o.grew(e) || e.size%4096 == 0:
		return settleTimeOfLog
	case o.want.Known:
		return settleTimeAtExit
	default:
		return settleTime
	}
}

func (o *offer) settled(e entry) bool {
	return o.want.Records == 0 || time.Since(e.modified).Abs() >= o.patience(e)
}

// finished reports whether to read a file to its very end, whatever that looks like.
func (o *offer) finished(ctx context.Context, f *file, e entry) (bool, error) {
	if o.settled(e) {
		return true, nil
	}
	if f.gzipped { // which marks its own end
		_, err := io.Copy(io.Discard, f.text(0, f.size))
		if f.damaged(err) {
			return !errors.Is(err, io.ErrUnexpectedEOF), nil
		}
		return true, err
	}
	// Text in another character set is read whole, so even its start has to wait.
	if _, held := o.held[e.name]; f.plain() && (!held || o.patience(e) != settleTimeAtExit) {
		return false, nil
	}
	select {
	case <-ctx.Done():
		return false, ctx.Err()
	case <-time.After(min(settleTimeAtExit, settleTimeAtExit-time.Since(e.modified))):
	}
	now, err := f.Stat()
	return err == nil && now.Size() == e.size, err
}
