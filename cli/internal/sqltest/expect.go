package sqltest

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/streamd/streamd/stream/ledger"
)

// expect compares what a sink has been given since the last such step.
func (r *run) expect(s *step) error {
	if err := r.start(); err != nil {
		return err
	}
	if strings.EqualFold(s.argument, "rejected") && r.tables.sinks["rejected"] == nil {
		return r.expectRejected(s)
	}
	sink, err := r.sink(s.argument)
	if err == nil {
		r.compare(s, "the rows written to "+s.argument, sink.takeWritten(), sink.normal)
	}
	return err
}

// holds compares all the rows that a sink has.
func (r *run) holds(s *step) error {
	sink, err := r.sink(s.argument)
	if err == nil {
		r.compare(s, "the rows in "+s.argument, sink.contents(), sink.normal)
	}
	return err
}

func (r *run) sink(name string) (*sink, error) {
	if err := r.start(); err != nil {
		return nil, err
	}
	return named(r.tables.sinks, name, "writes")
}

func (r *run) expectRejected(s *step) error {
	rejections, err := r.newRejections()
	var got []string
	for _, rejection := range rejections {
		got = append(got, rejection.Reason+" "+rejection.Record)
	}
	r.compare(s, "the rejected records", got, func(row string) string { return row })
	return err
}

// newRejections returns the records that have been rejected since it was last called.
func (r *run) newRejections() ([]ledger.Rejection, error) {
	all, err := ledger.LatestRejections(r.ctx, r.options.Checkpoint, math.MaxInt)
	if err != nil {
		return nil, err
	}
	fresh := all[:len(all)-r.rejections]
	r.rejections = len(all)
	for i := range fresh {
		fresh[i].Record = rowOfEvent(fresh[i].Record)
	}
	return fresh, nil
}

// compare records any difference between a step's rows and got, in whatever order. normal rewrites an expected row in the spelling that got uses.
func (r *run) compare(s *step, what string, got []string, normal func(row string) string) {
	slices.Sort(got)
	extra := slices.Clone(got)
	var lines []string
	for _, row := range s.rows {
		if at := slices.Index(extra, normal(row)); at >= 0 {
			extra = slices.Delete(extra, at, at+1)
		} else {
			lines = append(lines, "  missing:    "+row)
		}
	}
	for _, row := range extra {
		lines = append(lines, "  unexpected: "+row)
	}
	switch {
	case lines == nil:
	case r.Rewrite:
		s.rewritten = append([]string{}, got...)
	default:
		r.differences = append(r.differences, r.file.errorAt(s.line, "%s differ%s\n%s", what, agreeing(len(got)-len(extra)), strings.Join(lines, "\n")))
	}
}

func agreeing(rows int) string {
	if rows == 0 {
		return ""
	}
	return fmt.Sprintf(", apart from %d", rows)
}
