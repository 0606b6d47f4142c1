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

// declared is the program that declared a pipeline.
type declared struct {
	text    string
	digest  string // of the text
	version string // changes with anything that may change the results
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
	rebuilds := &rebuilder{rc: rc, program: program, options: options, watchdog: dog}
	if goOn, err := rebuilds.rebuildIfAsked(ctx); !goOn {
		return err
	}
	dog.waitFor("the tables whose columns are inferred")
	// A mistake in the program must not fence off a driver that is doing well.
	current, err := declare(rc, program, program.Text, options)
	if err != nil {
		return err
	}

	f, goOn, err := rebuilds.claimAndFinishRewind(ctx) // f is nil on a worker
	if !goOn {
		return err
	}
	unedited, err := rdd.Outside(rc, func() (*string, error) {
		f.announce(options)
		return f.unfinished(ctx, program.Text)
	})
	if err == nil && unedited != nil {
		err = runUnedited(ctx, rc, f, dog, Program{Text: *unedited, Build: program.Build, Declare: program.Declare}, options)
	}
	if err == nil {
		err = current.lead(ctx, f, dog, (*loop).serve)
	}
	if f == nil {
		return err
	}
	if err != nil && f.Passed != nil {
		err = fmt.Errorf("%w, and going on from an earlier checkpoint failed: %w", f.Passed, err)
	}
	return f.Cause(ctx, err)
}

// runUnedited has the program from before an edit finish the batches that it planned. On a worker f is nil.
func runUnedited(ctx context.Context, rc *rdd.Context, f *folder, dog *watchdog, program Program, options *Options) error {
	old, err := declare(rc.Scope("before the edit"), program, program.Text, options)
	if err == nil {
		err = old.lead(ctx, f, dog, (*loop).finishEdited)
		if f == nil {
			return err // a worker that fell out would take the remaining steps for the edited program's
		}
	}
	if f == nil || err == nil && len(f.Plans) == 0 {
		return nil
	}
	if err != nil && !options.AcceptChanges {
		return fmt.Errorf("finishing the batches that were planned before the edit: %w; if the earlier program can no longer run, "+
			"--accept-changes has the edited one run them", err)
	}
	// Tasks of the earlier program may still be running, and its state files must not pass for the edited one's.
	if err := f.Renew(ctx); err != nil {
		return err
	}
	f.History, err = ledger.ReadHistory(ctx, f.Store)
	return err
}

func declare(rc *rdd.Context, program Program, text string, options *Options) (*Pipeline, error) {
	p := &Pipeline{rc: rc, options: options}
	if err := program.Declare(p, text); err != nil {
		return nil, err
	}
	p.Fail(rc.CheckWatched())
	p.keepOutputs(options.only)
	p.prepareSubscribers()
	p.noteFunctions(program.Build, text)
	p.program = declared{text, ledger.Digest(text), ledger.Digest(text + program.Build + p.settings)}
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

// lead has the driver do its work on the pipeline, and the workers follow.
func (p *Pipeline) lead(ctx context.Context, f *folder, dog *watchdog, work func(*loop, context.Context) error) error {
	defer p.close()
	p.home = state.NewHome(p.rc.Memory())
	defer p.home.Close()
	if f == nil {
		return (&graph{Pipeline: p}).follow(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	l := newLoop(p, f, dog)
	err := work(l, ctx)
	cancel()
	l.checkpointer.background.Wait()
	l.graph.end(ctx)
	return err
}
