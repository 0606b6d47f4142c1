package rebuild

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/stream/connector"
	"github.com/streamd/streamd/stream/ledger"
)

// A survey is the plan of a rebuild, based on where the pipeline stands and what its sinks hold. Making a survey changes
// nothing.
//
// An empty sink gets all past results. A sink that has rows and can take them back is corrected. Its rows are read from the
// pipeline's state if the state has the whole result, and are otherwise found by running the earlier programs again. Any other
// sink is called silent, and gets no past results.
type survey struct {
	*Driver
	checkpoint *ledger.Checkpoint
	planned    int64                // the last batch in the log
	lookups    ledger.LookupHistory // up to that batch
	program    *Program             // the edited program

	holding map[string]bool // the outputs whose sinks may have rows of this pipeline
	exact   map[string]bool // the outputs whose sinks hold exactly the state's result, with the same columns
	silent  []string
	effects ledger.Effects

	part    ledger.Part // of the whole rebuild
	edited  Retrace
	earlier []Retrace
	held    Pass
}

const sinksWait = "the sinks, to see what they hold"

// survey returns nil if there is nothing to rebuild.
func (d *Driver) survey(ctx context.Context) (*survey, error) {
	d.WaitFor(sinksWait)
	h, err := ledger.ReadHistory(ctx, d.Store)
	if err != nil || h.Checkpoint == nil || h.Planned() == 0 {
		return nil, err
	}
	p, err := d.Engine.OutlineAfresh(d.Text, h.Checkpoint)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	if h.Checkpoint.Rebuilt == p.Version {
		d.Log.Info("this program has been rebuilt already; change a comment in it to rebuild it again")
		return nil, nil
	}
	s := &survey{
		Driver: d, checkpoint: h.Checkpoint, planned: h.Planned(), lookups: h.Checkpoint.Lookups.With(h.Plans...), program: p,
		holding: map[string]bool{}, exact: map[string]bool{},
	}
	err = s.checkPipeline()
	if err == nil {
		err = s.askSinks(ctx)
	}
	if err == nil {
		err = s.planPasses(ctx)
	}
	if err == nil {
		err = s.trySources(ctx)
	}
	if err != nil {
		return nil, unchanged(err)
	}
	return s, nil
}

func (s *survey) refusal() error {
	if risks := s.effects.Risks(); risks != "" {
		return fmt.Errorf("a rebuild may leave wrong rows: %s. Pass both --rebuild and --accept-changes to go on like that", risks)
	}
	return nil
}

func (s *survey) checkPipeline() error {
	c := s.checkpoint
	switch steps := StepsAfterRewind(c, s.Text); {
	case c.Handover.IsRebuild():
		return fmt.Errorf("the last rebuild has yet to finish correcting the sinks; "+
			"run the program that it rebuilt until it has, or rewind to batch %d", batchBeforeRebuild(c))
	case steps != "":
		return fmt.Errorf("the pipeline has yet to catch up after a rewind; %s. "+
			"If a sink refuses that, first rewind to the last batch, which undoes the rewind", steps)
	}
	return s.program.checkRetraceable(c)
}

// StepsAfterRewind says how to rebuild the program with this text on a checkpoint that has yet to catch up after a rewind.
// It returns "" for any other checkpoint.
func StepsAfterRewind(c *ledger.Checkpoint, text string) string {
	earlier := "the program that last ran"
	switch {
	case c.Rewound == nil && c.Reached.Input == nil:
		return ""
	case text != "" && c.Program == ledger.Digest(text):
		earlier = "this program"
	case c.Rewound != nil:
		earlier = fmt.Sprintf("the program as it was at batch %d,", c.Rewound.To)
	}
	return fmt.Sprintf("first run %s with --once and without --rebuild, and then run this program with --rebuild", earlier)
}

// askSinks finds out which sinks hold rows, and checks that all of them can be written.
func (s *survey) askSinks(ctx context.Context) (err error) {
	for _, o := range s.program.Outputs {
		// A sink that cannot be asked is assumed to have rows only if the pipeline has had its name. Any other sink is always
		// asked, since it may have been removed by one edit and added again by another.
		if o.Sink.CheckResume != nil || slices.Contains(s.checkpoint.SinksSoFar(), o.Name) {
			s.holding[o.Name], err = o.holdsAfter(ctx, s.checkpoint, o.Name, 0)
			if err != nil {
				return err
			}
		}
		if err := s.trySink(ctx, o); err != nil {
			return fmt.Errorf("sink %s: %w", o.Name, err)
		}
		if table := o.Table(); o.Deletes && !table.Keyed && !o.CanRefill {
			return fmt.Errorf("the sink %q does not say which columns are its key", o.Name)
		}
		if s.holding[o.Name] && !o.Sink.Upserts && !o.Meaning.Envelope {
			s.silent = append(s.silent, o.Name)
		}
		if err := s.checkRenamed(ctx, o); err != nil {
			return err
		}
		s.addDoubts(o)
	}
	s.silent = append(s.silent, s.program.Actions...)
	return nil
}

// markersLast is how long every sink is taken to remember what a stopped pipeline wrote. Kafka does for a week by default.
const markersLast = 6 * 24 * time.Hour

// addDoubts adds the risks that a sink ends up with wrong rows. It needs the sink's entry in s.holding.
func (s *survey) addDoubts(o *Output) {
	_, known := s.checkpoint.Sinks[o.Name]
	switch age := s.Now().Sub(time.UnixMicro(s.checkpoint.Time)); {
	case o.OnlyChanges && slices.Contains(s.silent, o.Name):
		s.effects.Add(true, "the sink %q gets changes, but cannot be given those from the old result to the new one unless it is empty", o.Name)
	case known && !s.holding[o.Name] && o.Sink.KeepsReplaced && age > markersLast:
		s.effects.Add(true, "the sink %q is taken to be empty, but may just have forgotten what the pipeline wrote %d days ago", o.Name, age/(24*time.Hour))
	}
}

func (s *survey) trySink(ctx context.Context, o *Output) error {
	out, sink := OfNextDriver(o.Output, s.checkpoint), o.Sink
	if sink.Check != nil {
		if err := sink.Check(ctx, out); err != nil {
			return err
		}
	}
	if s.holding[o.Name] || sink.CheckResume == nil {
		return nil
	}
	err := sink.CheckResume(ctx, out, connector.Resume{Done: s.planned, Planned: s.planned, Share: s.ShareSink})
	if errors.Is(err, connector.ErrSinkAhead) { // a driver that is running has just written to it
		return nil
	}
	return err
}

// checkRenamed looks in a sink for rows that were written under the name of a removed output. It refuses a renamed sink that
// would get all those rows again.
func (s *survey) checkRenamed(ctx context.Context, o *Output) error {
	c, asks := s.checkpoint, o.Sink.CheckResume != nil
	names := slices.Sorted(maps.Keys(c.Sinks))
	switch {
	case s.holding[o.Name] && (!asks || slices.Contains(s.silent, o.Name)):
		return nil
	case s.holding[o.Name]: // the last rebuild has already checked the names from before it
		for _, stint := range c.Stints {
			names = append(names, stint.Sinks...)
		}
	case asks:
		names = c.SinksSoFar()
	}
	for _, gone := range sets.Without(slices.Compact(slices.Sorted(slices.Values(names))), s.program.sinkNames()) {
		holds, err := o.holdsAfter(ctx, s.checkpoint, gone, 0)
		switch {
		case err != nil:
			return err
		case !holds:
		case !asks:
			s.effects.Add(true, "the sink %q may be %q under a new name, and gets all the rows of the past", o.Name, gone)
		case s.holding[o.Name]:
			s.effects.Add(true, "the sink %q also has rows that were written as %q, which may not be taken back", o.Name, gone)
		default:
			return fmt.Errorf("the sink %q has rows that were written as %q; give it that name again, or empty it", o.Name, gone)
		}
	}
	return nil
}

// checkUnfinished fails unless the edited program can run the unfinished batch together with the corrections. With a subscriber
// that batch is skipped (see withState), so not even a silent sink may have rows of it.
func (s *survey) checkUnfinished(ctx context.Context) error {
	if s.planned == s.checkpoint.Batch {
		return nil
	}
	leftOut := slices.ContainsFunc(s.program.Sources, Source.subscribes)
	for _, o := range s.program.Outputs {
		published, err := o.holdsAfter(ctx, s.checkpoint, o.Name, s.checkpoint.Batch)
		if err != nil {
			return err
		}
		if s.planned > s.checkpoint.Batch+1 || published && o.Sink.CheckResume != nil && (leftOut || !slices.Contains(s.silent, o.Name)) {
			return fmt.Errorf("cannot finish the rebuild while batch %d is unfinished. Run the earlier program once and stop it cleanly, with --keep-going "+
				"if bad records stop it; the rebuild then goes on from where it is", s.planned)
		}
	}
	return nil
}

// planPasses works out which programs have to run, and names their parts.
func (s *survey) planPasses(ctx context.Context) (err error) {
	p, id := s.program, s.program.Version
	for _, o := range p.Outputs {
		id += o.digest()
	}
	s.part, err = ledger.RebuildPart(ctx, s.Store, id+strings.Join(s.silent, " "))
	if err != nil {
		return err
	}
	if err := s.findStale(ctx); err != nil {
		return err
	}
	recorded := tables{}
	for _, o := range p.Outputs {
		switch {
		case slices.Contains(s.silent, o.Name):
			s.effects.Add(false, "the sink %q cannot take rows back, so it gets nothing for the past", o.Name)
			continue
		case s.holding[o.Name]:
			s.effects.Add(false, "the sink %q is corrected", o.Name)
		default:
			s.effects.Add(false, "the sink %q is empty, and gets all the rows of the past", o.Name)
		}
		if !o.CanRefill {
			recorded[o.Name] = o.Table()
		}
	}
	s.edited = Retrace{
		Pass: p.pass(recorded, s.part.Sub("edited")), Doing: "computing the new state",
		Until: s.checkpoint.Positions, Goals: p.goals(s.checkpoint, s.silent), Drain: s.checkpoint.Drained,
	}
	if !s.AcceptChanges {
		s.edited.NoAlarms = s.silent
	}
	return nil
}
