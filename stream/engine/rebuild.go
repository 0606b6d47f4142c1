package engine

import (
	"context"
	"errors"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/stream/internal/rebuild"
	"github.com/streamd/streamd/stream/ledger"
)

// Rebuild says whether a run begins with a rebuild.
type Rebuild uint8

// The choices.
const (
	NoRebuild Rebuild = iota
	// RebuildFirst rebuilds the state, corrects the sinks, and goes on. It does not rebuild twice for one version of the program.
	RebuildFirst
	// PrepareRebuild returns once the rebuild has nearly caught up, and leaves the pipeline alone. RebuildFirst goes on from there.
	PrepareRebuild
)

// Rebuilding is how far a rebuild has come.
type Rebuilding struct {
	Pass       string // what it does
	Read, Left int64  // records; Left is an estimate
}

// Rewind takes a pipeline's state and its sources' positions back to the last kept checkpoint that early accepts, and returns
// that checkpoint. The next run processes the later input again, under new batch numbers. That corrects a sink that replaces
// rows by key. Any other sink gets those rows a second time, which needs acceptDuplicates. A running driver is fenced off.
func Rewind(ctx context.Context, o Options, early func(ledger.Summary) bool, acceptDuplicates bool) (ledger.Summary, error) {
	options, err := o.withDefaults()
	if err != nil {
		return ledger.Summary{}, err
	}
	return rebuild.Rewind(ctx, options.Checkpoint, early, acceptDuplicates, options.Now())
}

// rebuilder implements rebuild.Engine.
type rebuilder struct {
	rc       *rdd.Context
	program  Program
	options  *Options
	watchdog *watchdog
	passes   int // the number of passes begun so far
}

func (r *rebuilder) driver() *rebuild.Driver {
	o := r.options
	return &rebuild.Driver{
		Engine: r, Text: r.program.Text, Store: o.Checkpoint, Now: o.Now, Log: o.Log, WaitFor: r.watchdog.waitFor,
		AcceptChanges: o.AcceptChanges, ShareSink: o.ShareSink,
	}
}

// rebuildIfAsked runs in every process, and goes by the driver's options. It reports whether the run goes on.
func (r *rebuilder) rebuildIfAsked(ctx context.Context) (goOn bool, err error) {
	if r.rc.Driver() == nil {
		return r.follow(ctx)
	}
	switch r.options.Rebuild {
	case RebuildFirst:
		err = r.driver().Rebuild(ctx)
	case PrepareRebuild:
		err = r.driver().Prepare(ctx)
	}
	return r.endPasses(err == nil && r.options.Rebuild != PrepareRebuild, err)
}

// claimAndFinishRewind runs in every process, and reports whether the run goes on. The driver claims the
// checkpoint folder. If the folder's history ends in a rewind, it also prepares the corrections of the sinks.
func (r *rebuilder) claimAndFinishRewind(ctx context.Context) (f *folder, goOn bool, err error) {
	if r.rc.Driver() == nil {
		goOn, err = r.follow(ctx)
		return nil, goOn, err
	}
	r.watchdog.waitFor(checkpointFolder)
	f, err = claimFolder(ctx, r.options.Checkpoint)
	if err == nil && rebuild.AwaitsCorrection(f.History) {
		err = r.driver().FinishRewind(ctx, f.Ledger, f.History)
		if err == nil { // it may have saved a checkpoint, and run tasks under this epoch
			r.watchdog.waitFor(checkpointFolder)
			f, err = claimFolder(ctx, r.options.Checkpoint)
		}
	}
	goOn, err = r.endPasses(err == nil, err)
	return f, goOn, err
}

// endPasses tells the workers that no more passes come, and whether the run goes on. A stop is not a failure.
func (r *rebuilder) endPasses(goOn bool, failure error) (bool, error) {
	if errors.Is(failure, errStopped) {
		failure = nil
	}
	err := errors.Join(failure, r.tell(order{GoOn: goOn}))
	return goOn && err == nil, err
}

// Outline implements rebuild.Engine.
func (r *rebuilder) Outline(text string, c *ledger.Checkpoint) (*rebuild.Program, error) {
	return outlineOf(r.program.recalling(c.Memos), text, r.options, c)
}

// OutlineAfresh implements rebuild.Engine.
func (r *rebuilder) OutlineAfresh(text string, c *ledger.Checkpoint) (*rebuild.Program, error) {
	afresh := *r.options
	afresh.Checkpoint = ledger.Part{Whole: r.options.Checkpoint}
	return outlineOf(r.program, text, &afresh, c)
}

func outlineOf(program Program, text string, options *Options, c *ledger.Checkpoint) (*rebuild.Program, error) {
	p, err := declare(rdd.Local(), program, text, options)
	if err != nil {
		return nil, err
	}
	if err := p.pair(c); err != nil {
		p.close()
		return nil, err
	}
	return p.outline, nil
}

// Claim implements rebuild.Engine.
func (r *rebuilder) Claim(ctx context.Context, version string) (*ledger.Ledger, error) {
	r.watchdog.waitFor(checkpointFolder)
	f, err := claimFolder(ctx, r.options.Checkpoint)
	if err != nil {
		return nil, err
	} else if len(f.Plans) == 0 {
		return f.Ledger, nil
	}
	text, err := f.unfinishedBy(ctx)
	if err != nil || text == nil || *text == "" && f.Checkpoint.Build != version {
		return f.Ledger, err
	}
	return f.Ledger, f.Cause(ctx, r.run(ctx, pass{finishing, rebuild.Pass{Text: *text}}, f, nil))
}
