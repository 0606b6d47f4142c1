package exec

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/stream/engine"
)

const seamsMemo = "seams"

// sinkSeams has, for each sink, the seams of each INSERT into it.
type sinkSeams map[string][][]plan.Seam

// mendSeams lets an edit remove a stream from a union and keep the state above it. It gives the outputs' columns the meanings that they
// had before such an edit, and stores the unions' seams (see plan.Seam) in the checkpoint for the next edit.
func mendSeams(p *engine.Pipeline, outputs []Output) []Output {
	var before sinkSeams
	if text, ok := p.Recall(seamsMemo); ok {
		p.Fail(json.Unmarshal([]byte(text), &before))
	}
	plans := map[string][]plan.Node{}
	for _, o := range outputs {
		plans[o.Name] = append(plans[o.Name], o.Plan)
	}
	outputs, after, some := slices.Clone(outputs), sinkSeams{}, false
	for i := range outputs {
		o := &outputs[i]
		seams := slices.DeleteFunc(before.of(o.Name, len(after[o.Name]), plans), func(s plan.Seam) bool {
			return slices.ContainsFunc(plans[o.Name], s.StillReads)
		})
		o.Plan = plan.Mend(o.Plan, seams)
		seams = append(seams, plan.SeamsOf(o.Plan)...)
		after[o.Name], some = append(after[o.Name], seams), some || len(seams) > 0
	}
	if some {
		text, _ := json.Marshal(after) // never fails
		p.Remember(seamsMemo, string(text))
	}
	return outputs
}

// of returns a copy of the seams of one INSERT into a sink. A new sink gets those of the sinks that are gone, since it may be one of them renamed.
func (all sinkSeams) of(sink string, insert int, now map[string][]plan.Node) (seams []plan.Seam) {
	_, known := all[sink]
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if (name == sink || !known && now[name] == nil) && insert < len(all[name]) {
			seams = append(seams, all[name][insert]...)
		}
	}
	return seams
}
