package rebuild

import (
	"context"
	"maps"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/ledger"
)

// A sink of envelopes cannot overwrite a wrong row by its key, so a rebuild must find exactly the rows that the sink was given.
// Unless the state holds those rows, the programs that wrote them run again. If the query has no state, each program runs on
// its own stint of the input. Otherwise the last program runs on all the input.

// A stint is a stretch of the input, and the program that ran on it.
type stint struct {
	ledger.Stint
	program     *Program
	from, until Positions
}

// stints returns the stints since the last rebuild that ran at least one batch, oldest first.
func (f *staleFinder) stints(ctx context.Context) (all []stint, err error) {
	c, last := f.checkpoint, stint{}
	for i, stored := range append(slices.Clip(c.Stints), ledger.Stint{Program: c.Program, Build: c.Build, Batch: f.planned}) {
		next := stint{Stint: stored, from: last.until, until: c.Positions}
		if i < len(c.Stints) {
			next.until, err = stored.End(ctx, f.Store)
			if err != nil {
				return nil, err
			}
		}
		if next.Batch > last.Batch {
			next.program, err = f.stored(ctx, stored.Program, c)
			if err != nil {
				return nil, err
			}
			all = append(all, next)
		}
		last = next
	}
	return all, nil
}

// envelopesIn returns the output by which a stint wrote envelopes to the sink of this one, or nil.
func (o *Output) envelopesIn(s stint) *Output {
	if was := o.formerly(s.program); was != nil && was.Meaning.Envelope {
		return was
	}
	return nil
}

// addEnvelopes plans to record the rows of the sinks of envelopes whose results the state does not hold.
func (f *staleFinder) addEnvelopes(ctx context.Context) error {
	outputs := slices.DeleteFunc(slices.Clone(f.outputs), func(o *Output) bool { return !o.Meaning.Envelope || f.held.Tables[o.Name] != nil })
	if len(outputs) == 0 {
		return nil
	}
	stints, err := f.stints(ctx)
	if err != nil {
		return err
	}
	whole, byStint := tables{}, make([]tables, len(stints))
	for i := range byStint {
		byStint[i] = tables{}
	}
	for _, o := range outputs {
		hasState := slices.ContainsFunc(stints, func(s stint) bool { return o.envelopesIn(s) != nil && o.envelopesIn(s).Stateful })
		if doubt := f.doubtAbout(ctx, o, stints, hasState); doubt != "" {
			f.effects.Add(true, "the sink %q may get envelopes that do not follow from those it has, since %s; "+
				"an empty sink would get the right ones", o.Name, doubt)
		}
		for i, s := range stints {
			switch {
			case o.envelopesIn(s) == nil:
			case !hasState:
				byStint[i][o.Name] = o.Table()
			case i == len(stints)-1 && !o.envelopesIn(s).CanRefill:
				whole[o.Name] = o.Table()
			}
		}
	}
	for i, s := range stints {
		if err := f.addRerun(s.program, byStint[i], s.from, s.until); err != nil {
			return err
		}
	}
	return f.addRerun(stints[len(stints)-1].program, whole, nil, f.checkpoint.Positions)
}

// doubtAbout returns why running the stints again may give other rows than the output's sink was given, or "".
func (f *staleFinder) doubtAbout(ctx context.Context, o *Output, stints []stint, hasState bool) string {
	queries := map[string]bool{} // by digest, which is empty for a stint that did not write the sink
	for _, s := range stints {
		was := o.envelopesIn(s)
		if was == nil {
			queries[""] = true
			continue
		}
		if doubt := f.doubtAboutRerun(ctx, s.program, was); doubt != "" {
			return doubt
		}
		queries[was.Meaning.Digest] = true
	}
	switch {
	case slices.Equal(slices.Collect(maps.Keys(queries)), []string{""}):
		return "the program that wrote those is no longer known"
	case hasState && (len(queries) > 1 || o.envelopesIn(stints[len(stints)-1]).CanRefill):
		return "those are not what any one query gives for all the input"
	case !hasState && len(stints) > 1 && f.checkpoint.Totals.Retried > 0:
		return "a later program has retried records that an earlier one rejected"
	case hasState && f.checkpoint.Totals.Rejected[record.Late] > 0:
		return "records that were late for those may be on time now"
	}
	return ""
}
