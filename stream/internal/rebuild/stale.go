package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/stream/ledger"
)

// staleFinder plans the passes of a rebuild that record what earlier programs have left in the sinks.
type staleFinder struct {
	*survey
	outputs   []*Output       // the edited program's outputs whose sinks are to be corrected
	covered   map[string]bool // by an output's name and digest, whether some pass records its keys
	unchanged map[string]bool // the answers of isUnchanged, by table
	last      *Program        // the program of the checkpoint
}

func (s *survey) findStale(ctx context.Context) error {
	f := &staleFinder{survey: s, covered: map[string]bool{}, unchanged: map[string]bool{}}
	for _, o := range s.program.Outputs {
		if s.holding[o.Name] && !slices.Contains(s.silent, o.Name) {
			f.outputs, f.covered[o.Name+o.Meaning.Digest] = append(f.outputs, o), !o.CanRefill
		}
	}
	if !slices.ContainsFunc(s.program.Outputs, func(o *Output) bool { return s.holding[o.Name] }) {
		return nil
	}
	all, err := ledger.Programs(ctx, s.Store)
	if err != nil {
		return err
	}
	last := []string{s.checkpoint.Program}
	for _, digest := range slices.Concat(last, sets.Without(all, slices.Concat(last, s.checkpoint.Settled))) {
		whose := s.Store.Path(ledger.ProgramName(digest))
		if err := f.doubt(whose, f.addProgram(ctx, digest)); err != nil {
			return err
		}
	}
	return f.doubt("the earlier programs", f.addEnvelopes(ctx))
}

var errOtherKey = errors.New("empty it, or write to a new table or topic")

// doubt turns a failure to plan an earlier program's passes into a risk that the user can accept. A changed key stays an error.
func (f *staleFinder) doubt(whose string, failure error) error {
	if failure == nil || errors.Is(failure, errOtherKey) {
		return failure
	}
	if len(f.outputs) > 0 {
		f.effects.Add(true, "the rows that %s wrote cannot be found, and may stay in the sinks (%v)", whose, failure)
	}
	return nil
}

// addProgram plans the passes of the earlier program with a digest.
func (f *staleFinder) addProgram(ctx context.Context, digest string) error {
	starts, err := ledger.LateStarts(ctx, f.Store, digest)
	if err != nil {
		return err
	}
	earlier, err := f.stored(ctx, digest, f.checkpoint)
	if err != nil {
		return err
	}
	f.noteDroppedSources(earlier)
	err = f.addWholeInput(ctx, earlier)
	for i := 0; i < len(starts) && err == nil; i++ {
		err = f.addLateStart(earlier, starts[i])
	}
	return err
}

// noteDroppedSources adds a risk if a result would lose the input of a source that an earlier edit removed while keeping the
// state, such as the archive of a backfill. It must be called with the checkpoint's program first.
func (f *staleFinder) noteDroppedSources(earlier *Program) {
	if earlier.Digest == f.checkpoint.Program {
		f.last = earlier
	}
	for _, o := range f.program.Outputs {
		was, last := o.formerly(earlier), o.formerly(cmp.Or(f.last, earlier))
		if was == nil || last == nil || !f.holding[o.Name] || !o.Stateful && slices.Contains(f.silent, o.Name) {
			continue
		}
		dropped := sets.Without(was.Sources, slices.Concat(last.Sources, o.Sources))
		if len(dropped) > 0 && len(sets.Without(last.Sources, was.Sources)) == 0 && was.KeepsResult {
			f.effects.Add(true, "the result in the sink %q loses all that came from the source %q, which an earlier edit took out; "+
				"put that source back to keep it", o.Name, dropped[0])
		}
	}
}

// addWholeInput plans to record an earlier program's results for all the input. They come from the state if it holds them, and
// otherwise from running the program.
func (f *staleFinder) addWholeInput(ctx context.Context, earlier *Program) error {
	c, isSQL := f.checkpoint, earlier.Text != ""
	isLast := earlier.Digest == c.Program
	held, rerun := tables{}, tables{}
	for _, o := range f.outputs {
		switch was := o.formerly(earlier); {
		case was == nil && isLast && earlier.output(o.Name) != nil:
			f.effects.Add(true, "the sink %q was %s, and is now %s, which also has rows of this pipeline; "+
				"those that are not written again may stay, so if both are the same, spell it as before",
				o.Name, earlier.output(o.Name).Meaning.Place, o.Meaning.Place)
		case was == nil, !was.Table().Keyed && !was.Meaning.Envelope && !o.Meaning.Envelope: // its rows have no key to delete them by
		case !o.canTakeBack(was) && isLast:
			return fmt.Errorf("the key or the envelope of the sink %q has changed, so the rows that it has cannot be taken back; %w", o.Name, errOtherKey)
		case !o.canTakeBack(was), !isLast && f.held.Tables[o.Name] != nil:
		case isLast && was.isHeld() && isSQL && earlier.FunctionsChanged: // the query may call them after its last operator
			held[o.Name] = o.Table()
			f.effects.Add(true, "the sink %q may keep rows whose keys or envelopes the earlier Go functions computed, since that code cannot be run", o.Name)
		case isLast && was.isHeld():
			held[o.Name], f.exact[o.Name] = o.Table(), isSQL && was.Schema.Equal(o.Schema)
		case o.Meaning.Envelope: // see addEnvelopes
		case !isSQL:
			f.effects.Add(true, "the sink %q keeps any rows whose keys are not written again, since the earlier code of a Go job cannot be run", o.Name)
		case isLast && was.CanRefill:
			f.effects.Add(true, "the sink %q may keep rows of the earlier program, whose state does not fit its variables as they are now", o.Name)
		default:
			if doubt := f.doubtAboutRerun(ctx, earlier, was); doubt != "" {
				f.effects.Add(true, "the sink %q may keep rows whose keys cannot be computed again, since %s", o.Name, doubt)
			}
			if !f.covered[o.Name+was.Meaning.Digest] {
				rerun[o.Name], f.covered[o.Name+was.Meaning.Digest] = o.Table(), true
			}
		}
	}
	if isLast {
		f.held = earlier.earlierPass(held, f.part.Sub(fmt.Sprint("held", c.Batch)), c)
	}
	return f.addRerun(earlier, rerun, nil, c.Positions)
}

// doubtAboutRerun returns why running an earlier program again may give other rows for one of its outputs than it wrote, or "".
func (f *staleFinder) doubtAboutRerun(ctx context.Context, earlier *Program, o *Output) string {
	c, ranOtherwise, before := f.checkpoint, false, int64(0)
	for _, s := range append(slices.Clip(c.Stints), ledger.Stint{Program: c.Program, Build: c.Build, Batch: f.planned}) {
		ranOtherwise = ranOtherwise || s.Batch > before && s.Program == earlier.Digest && s.Build != "" && s.Build != earlier.Version
		before = s.Batch
	}
	switch {
	case ranOtherwise:
		return "the variables had other values when its rows were written"
	case o.Meaning.Volatile:
		return "its rows depend on the clock or on chance"
	case slices.ContainsFunc(o.Lookups, func(l Lookup) bool { return !f.isUnchanged(ctx, l) }):
		return "a lookup table may have changed after its rows were written"
	}
	return ""
}

// isUnchanged reports whether every batch is known to have seen the contents that a lookup table has now.
func (f *staleFinder) isUnchanged(ctx context.Context, l Lookup) bool {
	unchanged, known := f.unchanged[l.Name]
	if !known {
		f.WaitFor("a lookup table, to see whether it has changed")
		contents, err := l.Read(ctx)
		unchanged = err == nil && f.lookups.AlwaysHad(l.Name, contents)
		f.unchanged[l.Name] = unchanged
	}
	return unchanged
}

// addLateStart plans to record the keys that an earlier program gave only because some of its operators started empty.
func (f *staleFinder) addLateStart(earlier *Program, start ledger.LateStart) error {
	rerun := tables{}
	for _, o := range f.outputs {
		was := o.formerly(earlier)
		if was != nil && slices.Contains(start.Outputs, o.Name) && o.Table().Keyed && o.canTakeBack(was) && f.held.Tables[o.Name] == nil {
			rerun[o.Name] = o.Table()
		}
	}
	return f.addRerun(earlier, rerun, start.Positions, f.checkpoint.Positions)
}

// addRerun plans to run an earlier program for some outputs, on the input between two sets of positions. From is nil for the beginning.
func (f *staleFinder) addRerun(earlier *Program, outputs tables, from, until Positions) error {
	if len(outputs) == 0 {
		return nil
	}
	names := slices.Sorted(maps.Keys(outputs))
	earlier = earlier.only(names)
	if err := cmp.Or(earlier.checkUnsubscribed(), earlier.checkRetraceable(f.checkpoint)); err != nil {
		return err
	}
	// Two stints of a program start at the same positions if the first read nothing, so the pass's number is in the name too.
	part := f.part.Sub(ledger.Digest(fmt.Sprint(earlier.Digest, names, from, len(f.earlier))))
	// For a sink of envelopes, the pass must give exactly the rows that were written.
	exact := slices.DeleteFunc(names, func(name string) bool { return !outputs[name].Envelope })
	f.earlier = append(f.earlier, Retrace{
		Pass: earlier.earlierPass(outputs, part, f.checkpoint), Doing: "finding the rows of an earlier program",
		From: from, Until: until, Goals: earlier.goals(f.checkpoint, exact), Drain: f.checkpoint.Drained,
	})
	return nil
}
