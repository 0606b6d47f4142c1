package files

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/textfile"
	"github.com/streamd/streamd/stream/connector"
)

// debt is the files that were read before a rewind, as a source at the position that was reached.
// A file leaves it once it has been read that far again.
type debt struct {
	*source
	found map[string]storage.Entry // those that have been seen to hold what they did
}

// Reread implements connector.Rereader.
func (s *source) Reread(position stdjson.RawMessage, splits []connector.Split) error {
	past := &source{config: s.config, root: s.root}
	if err := errors.Join(past.restore(position), past.Advance(splits)); err != nil {
		return err
	}
	// A file may have been renamed since the position that the rewind went to.
	type version struct {
		to, modified int64
		sum          uint32
	}
	had := map[version]bool{}
	for _, read := range s.read {
		had[version{read.To, read.Modified, read.Sum}] = true
	}
	maps.DeleteFunc(past.read, func(_ string, was progress) bool {
		return was.Turn <= s.turns && had[version{was.To, was.Modified, was.Sum}]
	})
	s.debts = append(s.debts, debt{past, map[string]storage.Entry{}})
	return nil
}

// covers reports whether all that was read of a file is among what has been.
func (p progress) covers(was progress) bool {
	return p.To == was.To && p.Sum == was.Sum || p.To > was.To && p.Modified >= was.Modified
}

// checkDebts fails if a file that has yet to be read again is gone. It puts the others first in
// the listing, in the order in which they came, since the last row of a key may win.
func (s *source) checkDebts(ctx context.Context, listing []storage.Entry, present map[string]bool) error {
	for _, d := range s.debts {
		if _, err := d.followRenames(ctx, listing, present); err != nil {
			return err
		}
		maps.DeleteFunc(d.read, func(name string, was progress) bool { return s.read[name].covers(was) })
		gone, err := d.gone(ctx, listing)
		if err == nil && len(gone) > 0 {
			err = d.forgive(gone)
		}
		if err != nil {
			return err
		}
		if !s.config.Ordered {
			turn := func(e storage.Entry) int64 { return cmp.Or(d.read[e.Name].Turn, math.MaxInt64) }
			slices.SortStableFunc(listing, func(a, b storage.Entry) int { return cmp.Compare(turn(a), turn(b)) })
		}
	}
	s.debts = slices.DeleteFunc(s.debts, func(d debt) bool { return len(d.read) == 0 })
	return nil
}

// gone returns the names of the files that are missing, or no longer hold what was read of them.
func (d debt) gone(ctx context.Context, listing []storage.Entry) ([]string, error) {
	missing := maps.Clone(d.read)
	for _, e := range listing {
		was, owed := missing[e.Name]
		if owed && d.found[e.Name] != e {
			if same, err := d.holds(ctx, e, was); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, fmt.Errorf("%s: %w", d.root.Tree.Path(e.Name), err)
			} else if !same {
				continue
			}
			d.found[e.Name] = e
		}
		delete(missing, e.Name)
	}
	return slices.Sorted(maps.Keys(missing)), nil
}

func (d debt) holds(ctx context.Context, e storage.Entry, was progress) (bool, error) {
	f, err := textfile.Open(ctx, d.root.Tree, e.Name, e.Size, d.config.Encoding)
	if err != nil {
		return false, err
	}
	defer f.Close()
	return f.Holds(was.To, was.Sum)
}

// forgive goes on without some files, if the user has said to.
func (d debt) forgive(gone []string) error {
	first, _, _ := strings.Cut(gone[0], displaced)
	what := d.root.Tree.Path(first)
	if len(gone) > 1 {
		what += fmt.Sprintf(", like %d more,", len(gone)-1)
	}
	if !d.config.ContinueOnDataLoss {
		return fmt.Errorf("%s was read before the rewind and is now gone or changed, so the results would lack its records; put it back, rewind to a later batch, "+
			"or set the option on_data_loss 'continue' (ContinueOnDataLoss in Go) until the pipeline has caught up", what)
	}
	slog.Warn("going on without files that were read before the rewind", "files", len(gone), "first", d.root.Tree.Path(first))
	for _, name := range gone {
		delete(d.read, name)
	}
	return nil
}
