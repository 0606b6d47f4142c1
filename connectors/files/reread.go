package files

import (
	"cmp"
	"context"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/stream/connector"
)

// A debt is the files that were read before a rewind and must be read again. It is held as a source at the position that had been
// reached. A file leaves the debt once it has been read that far again.
type debt struct {
	*source
	found map[string]storage.Entry // the files whose fingerprints have already been checked
	paid  map[string]progress      // the files that have left the debt
}

// Reread notes the files that a rewind has to read again.
func (s *source) Reread(position stdjson.RawMessage, splits []connector.Split) error {
	past := &source{config: s.config, root: s.root, retracing: true} // a file that is gone is for forgive to judge
	if err := errors.Join(past.restore(position), past.Advance(splits)); err != nil {
		return err
	}
	s.debts, s.numbered = append(s.debts, debt{past, map[string]storage.Entry{}, map[string]progress{}}), max(s.numbered, past.numbered)
	return nil
}

// Retrace limits the source to the files that the following call of Reread will name. It fails if a file that was read has been gone
// for so long that the position has forgotten it.
func (s *source) Retrace(reached stdjson.RawMessage) (stdjson.RawMessage, error) {
	past := debt{source: &source{config: s.config}}
	if err := past.restore(reached); err != nil {
		return nil, err
	}
	s.retracing = true
	if forgotten := past.numbered - int64(len(past.read)); forgotten > 0 {
		return nil, past.forgive(slices.Repeat([]string{"(whose name is no longer known)"}, int(forgotten)))
	}
	return nil, nil
}

// limit returns how far a file may be read, and whether it is known to have ended there.
func (s *source) limit(e storage.Entry) (to int64, ended bool) {
	if !s.retracing {
		return e.Size, false
	}
	to = s.read[e.Name].To
	for _, d := range s.debts {
		to = max(to, d.read[e.Name].To)
	}
	return to, to == e.Size
}

// owed returns the progress.Number that a file had before a rewind, or 0 if the file is in no debt.
func (s *source) owed(name string) (number int64) {
	for _, d := range s.debts {
		number = cmp.Or(number, d.read[name].Number)
	}
	return number
}

// checkDebts fails if a file that must be read again is gone. It sorts the other such files to the front of the listing, in the
// order in which they were first read, since the last row of a key may win.
func (s *source) checkDebts(ctx context.Context, listing []storage.Entry, present map[string]bool) error {
	for _, d := range s.debts {
		readTo := map[int64]int64{}
		for _, read := range s.read {
			readTo[read.Number] = read.To
		}
		// Paid files are followed too, so that no other file is taken for one of them.
		maps.Copy(d.read, d.paid)
		clear(d.paid)
		if _, err := d.follow(ctx, listing, present); err != nil {
			return err
		}
		for name, was := range d.read {
			if readTo[was.Number] >= was.To {
				d.paid[name] = was
				delete(d.read, name)
			}
		}
		gone, err := d.gone(ctx, listing)
		if err == nil && len(gone) > 0 {
			err = d.forgive(gone)
		}
		if err != nil {
			return err
		}
		s.takeNames(d.read)
	}
	s.debts = slices.DeleteFunc(s.debts, func(d debt) bool { return len(d.read) == 0 })
	if len(s.debts) > 0 && !s.config.Ordered {
		place := func(e storage.Entry) int64 { return cmp.Or(s.owed(e.Name), math.MaxInt64) }
		slices.SortStableFunc(listing, func(a, b storage.Entry) int { return cmp.Compare(place(a), place(b)) })
	}
	return nil
}

// takeNames renames the files in the position to the names that they have in a later position.
func (s *source) takeNames(later map[string]progress) {
	names, moved := map[int64]string{}, map[string]progress{}
	for name, read := range later {
		names[read.Number] = name
	}
	for name, read := range s.read {
		if now, owed := names[read.Number]; owed {
			if file := later[now]; now != name {
				read.Modified, read.identity, read.packing = file.Modified, file.identity, file.packing
			}
			moved[now] = read
			delete(s.read, name)
		}
	}
	for name := range later {
		s.displace(name)
	}
	maps.Copy(s.read, moved)
}

// gone returns the names of the files that are missing, or no longer hold what was read of them.
func (d debt) gone(ctx context.Context, listing []storage.Entry) ([]string, error) {
	missing := maps.Clone(d.read)
	for _, e := range listing {
		if _, owed := missing[e.Name]; owed && d.found[e.Name] != e {
			if _, same, err := d.heldBy(ctx, e, d.read[e.Name]); err != nil {
				return nil, err
			} else if !same {
				continue
			}
			d.found[e.Name] = e
		}
		delete(missing, e.Name)
	}
	return slices.Sorted(maps.Keys(missing)), nil
}

// forgive drops missing files from the debt under on_data_loss 'continue', and otherwise returns an error.
func (d debt) forgive(gone []string) error {
	first := nameOf(gone[0])
	what := first
	if len(gone) > 1 {
		what += fmt.Sprintf(", like %d more,", len(gone)-1)
	}
	if !d.config.ContinueOnDataLoss {
		return fmt.Errorf("the file %s was read before the rewind or rebuild, and has changed or is not among those of %s now; "+
			"if the results need its records, put it back or rewind to a later batch, and if not, "+
			"set the option on_data_loss 'continue' (ContinueOnDataLoss in Go) until the pipeline has caught up", what, d.config.Path)
	}
	slog.Warn("going on without files that were read before the rewind or rebuild", "path", d.config.Path, "files", len(gone), "first", first)
	for _, name := range gone {
		delete(d.read, name)
	}
	return nil
}
