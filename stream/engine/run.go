package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/state"
	"github.com/streamd/streamd/stream/ledger"
)

// Program is what declares a pipeline.
type Program struct {
	// Text is the program's source code, if it has any. It is stored, so that after an edit the earlier program can finish the
	// batches that it planned.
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
	// The program is declared before the folder is claimed, so that a mistake in it does not fence off a healthy driver.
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
	err = f.Cause(ctx, err)
	if errors.Is(err, ledger.ErrFenced) {
		return fmt.Errorf("%w, so this one has stopped; that is expected after a rebuild, or when a new run takes over", err)
	}
	return err
}

// runUnedited has the program from before an edit finish the batches that it planned. On a worker f is nil.
func runUnedited(ctx context.Context, rc *rdd.Context, f *folder, dog *watchdog, program Program, options *Options) error {
	old, err := declare(rc.Scope("before the edit"), program, program.Text, options)
	if err == nil {
		err = old.lead(ctx, f, dog, (*loop).finishEdited)
		if f == nil {
			return err // a worker that went on after a failure would apply the remaining steps to the edited program
		}
	}
	if f == nil || err == nil && len(f.Plans) == 0 {
		return nil
	}
	if err != nil && !options.AcceptChanges {
		return fmt.Errorf("finishing the batches that were planned before the edit: %w; if the earlier program can no longer run, "+
			"--accept-changes has the edited one run them", err)
	}
	// Tasks of the earlier program may still be running. A new epoch keeps their state files apart from the edited program's.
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

// lead calls work on the driver. On a worker, where f is nil, it follows the driver's steps.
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
