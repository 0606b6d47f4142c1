package files

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/textfile"
)

// How long a file must have been left alone before an end that looks unfinished is read anyway.
const (
	quietTime = time.Minute
	// A file that is appended to, or that stops at a round size, is likely to be
	// waiting for its writer's buffer to fill.
	quietTimeOfLog = time.Hour
	// A run that is about to exit waits this long, so that a file just saved is read whole.
	quietTimeAtExit = 2 * time.Second
)

// heldEnd is the end of a file that may still be being written.
type heldEnd struct {
	storage.Entry
	from int64
	grew bool
}

func (o *offer) hold(e storage.Entry, from int64) {
	if _, before := o.held[e.Name]; !before {
		slog.Info("the end of a file looks unfinished, so it waits until it is completed or left alone", "file", o.root.Tree.Path(e.Name))
	}
	o.held[e.Name], o.partition.Blocked = heldEnd{e, from, o.grew(e)}, true
}

func (o *offer) grew(e storage.Entry) bool {
	held, wasHeld := o.held[e.Name]
	read, wasRead := o.read[e.Name]
	return wasHeld && (held.grew || held.Size != e.Size) || wasRead && read.Modified != e.Modified.UnixNano()
}

func (o *offer) patience(e storage.Entry) time.Duration {
	switch {
	case o.grew(e) || e.Size%4096 == 0:
		return quietTimeOfLog
	case o.want.Known:
		return quietTimeAtExit
	default:
		return quietTime
	}
}

// leftAlone reports whether a file counts as complete, because it has not changed for long enough. For a batch query or on S3, every
// file does.
func (o *offer) leftAlone(e storage.Entry) bool {
	return o.want.Records == 0 || storage.IsS3(o.config.Path) || time.Since(e.Modified).Abs() >= o.patience(e)
}

// finished reports whether to read a file to its very end, whatever that looks like.
func (o *offer) finished(ctx context.Context, f *textfile.File, e storage.Entry) (bool, error) {
	if o.leftAlone(e) {
		return true, nil
	}
	if f.Compressed() { // a compressed stream marks its own end
		_, err := io.Copy(io.Discard, f.Text(0, f.Size))
		if textfile.Damaged(err) {
			return !errors.Is(err, io.ErrUnexpectedEOF), nil
		}
		return true, err
	}
	// Text in another character set is read whole, so even its start has to wait.
	if _, held := o.held[e.Name]; f.Plain() && (!held || o.patience(e) != quietTimeAtExit) {
		return false, nil
	}
	select {
	case <-ctx.Done():
		return false, ctx.Err()
	case <-time.After(min(quietTimeAtExit, quietTimeAtExit-time.Since(e.Modified))):
	}
	now, err := o.root.Tree.Stat(ctx, e.Name)
	return err == nil && now.Size == e.Size, err
}

// touched handles a file whose size and fingerprint are unchanged, but whose modification time may have changed.
func (o *offer) touched(e storage.Entry, read progress) error {
	mayDiffer := e.Size > 2*textfile.SampleBytes && e.Modified.UnixNano() != read.Modified // the fingerprint covers all of a smaller file
	if mayDiffer && !o.config.IgnoreTouched {
		if time.Since(e.Modified).Abs() < quietTimeAtExit && !o.want.Known { // a write sets the time before the size
			o.partition.Blocked = true
			return nil
		}
		return errors.New("it was modified after it was read, and only its size, start and end can be compared, which are the same; " +
			"give it a wholly new name to have all of it read again or, if it was only copied or touched, set the option touched to 'ignore' for one run")
	}
	if mayDiffer {
		slog.Warn("a file has another time than when it was read; its size, start and end are the same, so it is not read again",
			"file", o.root.Tree.Path(e.Name))
	}
	read.Modified = e.Modified.UnixNano()
	o.read[e.Name] = read
	return nil
}
