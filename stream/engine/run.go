package engine

import (
	"context"
	"fmt"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/ledger"
)

// Program is what declares a pipeline.
type Program struct {
	// Text is the program's source, if it has one. It is stored, so that the batches
	// that it planned can be finished by it after an edit.
	Text string
	// Build tells apart the versions of a program that has no text.
	Build string
	// Declare declares on p the pipeline that text describes.
	Declare func(p *Pipeline, text string) error
}

// Run runs a program from where its checkpoint left off. Every process calls it.
func Run(ctx context.Context, rc *rdd.Context, program Program, o Options) error {
	options, err := o.withDefaults()
	if err != nil {
		return err
	}
	if rc.Partitions() > state.Groups {
		return fmt.Errorf("there can be %d partitions at most", state.Groups)
	}
	var dog *watchdog
	if rc.Driver() != nil {
		var stop func()
		ctx, dog, stop = watch(ctx, options, rc.Driver())
		defer stop()
	}
	dog.waitFor("the tables whose columns are inferred")
	// A mistake in the program must not fence off a driver that is doing well.
	current, err := declare(rc, program, program.Text, options)
	if err != nil {
		return err
	}

	var d *driver
	unedited, err := rdd.Outside(rc, func() (*string, error) {
		if d, err = newDriver(ctx, options, dog); err != nil {
			return nil, err
		}
		return d.unfinished(ctx, program.Text)
	})
	if err == nil && unedited != nil {
		err = d.runUnedited(ctx, rc, Program{Text: *unedited, Build: program.Build, Declare: program.Declare}, options)
	}
	if err == nil {
		err = current.lead(ctx, d, program, (*loop).serve)
	}
	if d == nil {
		return err
	}
	if err != nil && d.Passed != nil {
		err = fmt.Errorf("%w, and going on from an earlier checkpoint failed: %w", d.Passed, err)
	}
	return d.Cause(ctx, err)
}

// runUnedited has the program from before an edit finish the batches that it planned. On a worker d is nil.
func (d *driver) runUnedited(ctx context.Context, rc *rdd.Context, program Program, options *Options) error {
	old, err := declare(rc.Scope("before the edit"), program, program.Text, options)
	if err == nil {
		if err = old.lead(ctx, d, program, (*loop).finishEdited); d == nil {
			return err // a worker that fell out would take the remaining steps for the edited program's
		}
	}
	if d == nil || err == nil && len(d.Plans) == 0 {
		return nil
	}
	if err != nil && !options.AcceptChanges {
		return fmt.Errorf("finishing the batches that were planned before the edit: %w; if the earlier program can no longer run, "+
			"--accept-changes has the edited one run them", err)
	}
	// Tasks of the earlier program may still be running, and its state files must not pass for the edited one's.
	if err := d.Renew(ctx); err != nil {
		return err
	}
	d.History, err = ledger.ReadHistory(ctx, d.Store)
	return err
}

func declare(rc *rdd.Context, program Program, text string, options *Options) (*Pipeline, error) {
	p := &Pipeline{rc: rc, options: options}
	if err := program.Declare(p, text); err != nil {
		return nil, err
	}
	p.Fail(rc.CheckWatched())
	p.settle()
	return p, p.check()
}

// declareStored declares, in this process alone, the program that wrote the last checkpoint that can be read.
func declareStored(ctx context.Context, program Program, options *Options) (*Pipeline, *ledger.Checkpoint, error) {
	last, _, err := ledger.Choose(ctx, options.Checkpoint, func(ledger.Summary) bool { return true })
	if err != nil {
		return nil, nil, err
	}
	c, err := ledger.ReadCheckpoint(ctx, options.Checkpoint, last.Name)
	if err != nil {
		return nil, nil, err
	}
	text, err := storage.Get(ctx, options.Checkpoint, ledger.ProgramName(c.Program))
	if err != nil {
		return nil, nil, err
	}
	p, err := declare(rdd.Local(), program, string(text), options)
	if err != nil {
		return nil, nil, err
	}
	return p, c, p.identify(c)
}

// version changes with anything that may change the results.
func (p *Pipeline) version(program Program) string {
	return ledger.Digest(program.Text + program.Build + p.settings)
}

// lead has the driver do its work on the pipeline, and the workers follow.
func (p *Pipeline) lead(ctx context.Context, d *driver, program Program, work func(*loop, context.Context) error) error {
	defer p.close()
	p.home = state.NewHome(p.rc.Memory())
	defer p.home.Close()
	g := &graph{Pipeline: p}
	if d == nil {
		return g.follow(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	l := &loop{driver: d, graph: g, scheduler: p.rc.Driver(), text: program.Text, program: ledger.Digest(program.Text), version: p.version(program)}
	l.planner = &planner{Pipeline: p, progress: &l.progress, watchdog: d.watchdog, slots: l.scheduler.Slots}
	l.journal = l.scheduler.Published()
	err := work(l, ctx)
	cancel()
	l.background.Wait()
	if l.step(ctx, step{}); !l.scheduler.Local() {
		l.scheduler.Abridge(l.journal, l.scheduler.Published(), steps.Encode(step{}))
	}
	return err
}

// driver is what outlasts one version of the program.
type driver struct {
	*ledger.Ledger
	ledger.History                  // as it is on disk
	kept           []ledger.Summary // oldest first
	watchdog       *watchdog
}

func newDriver(ctx context.Context, options *Options, dog *watchdog) (*driver, error) {
	dog.waitFor(checkpointFolder)
	l, err := ledger.Claim(ctx, options.Checkpoint)
	if err != nil {
		return nil, err
	}
	h, err := ledger.ReadHistory(ctx, options.Checkpoint)
	if h.Checkpoint != nil && err == nil {
		options.Log.Info("resuming", "checkpoint", l.Store.Path(""), "batch", h.Checkpoint.Batch, "replay", len(h.Plans))
	} else if err == nil {
		options.Log.Info("starting afresh", "checkpoint", l.Store.Path(""))
	}
	d := &driver{Ledger: l, History: h, watchdog: dog}
	if err == nil && len(h.Plans) > 0 {
		// The driver before may have died between writing the last plan and syncing it.
		err = l.Store.Sync(ctx, "log")
	}
	if err == nil {
		d.kept, err = ledger.Summaries(ctx, l.Store)
	}
	return d, err
}

// unfinished returns the program that last had the batches after the checkpoint, if
// that is not the one with this text.
func (d *driver) unfinished(ctx context.Context, text string) (*string, error) {
	if len(d.Plans) == 0 || d.Checkpoint.Program == ledger.Digest(text) {
		return nil, nil
	}
	// A batch that was given up may never end, and the edit may be what mends that.
	if givenUp, err := d.RaisedAfter(ctx, ledger.GivenUp, d.Checkpoint.Batch); err != nil || givenUp && len(d.Plans) == 1 {
		return nil, err
	}
	old, err := storage.Get(ctx, d.Store, ledger.ProgramName(d.Checkpoint.Program))
	return new(string(old)), err
}
