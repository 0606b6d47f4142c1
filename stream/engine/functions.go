package engine

import (
	"cmp"
	"fmt"

	"github.com/streamd/streamd/internal/executable"
	"github.com/streamd/streamd/stream/ledger"
)

// A row is retracted by running the same functions on it again, so a changed Go function would retract other rows than were added.
// Nothing shows whether one function has changed, so any change to the executable counts, unless the job gives its functions a version.

const functionsMemo = "Go functions over changing rows"

// RetractsThroughGo says that the pipeline runs the user's Go functions on rows that may be retracted.
func (p *Pipeline) RetractsThroughGo() { p.retractsThroughGo = true }

// FunctionVersion names the version of the job's functions over changing tables. A new executable with the same version then
// goes on from the checkpoint without asking. Change the version whenever such a function may give another result for some value.
func (p *Pipeline) FunctionVersion(version string) { p.functionVersion = version }

// noteFunctions stores the version of the functions in the checkpoint, and makes it a part of the program's version.
func (p *Pipeline) noteFunctions(build, text string) {
	if !p.retractsThroughGo {
		return
	}
	version := cmp.Or(p.functionVersion, build)
	if version == "" {
		hash, err := executable.Hash()
		p.Fail(err)
		version = fmt.Sprintf("%016x", hash)
	}
	if text == "" { // the variables of SQL are in its plans, which are compared on their own
		version += " " + p.settings
	}
	p.Remember(functionsMemo, ledger.Digest(version))
	p.DependOn(version)
}

// functionsChanged reports whether the checkpoint's changing rows may have been computed by other Go functions than the pipeline has.
func (p *Pipeline) functionsChanged(c *ledger.Checkpoint) bool {
	stored := c.Memos[functionsMemo]
	return p.retractsThroughGo && stored != "" && stored != p.memos[functionsMemo]
}

// changedFunctionsRisk explains to the user what functionsChanged has found.
func (p *Pipeline) changedFunctionsRisk() string {
	changed := "the executable has changed"
	switch {
	case p.functionVersion != "":
		changed = "the job's FunctionVersion or a value that it depends on has changed"
	case p.program.text == "":
		changed = "the executable or a value that it depends on has changed, and the job sets no FunctionVersion"
	}
	return changed + ", so the Go functions over changing rows may retract other rows than they added; " +
		"accept this only if they still give the same results"
}
