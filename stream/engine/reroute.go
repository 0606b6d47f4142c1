package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/internal/sets"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/stream/ledger"
	"github.com/streamd/streamd/stream/operators"
)

// A router decides on which of the program's routes a record is retried, given the routes on which an earlier program rejected
// it. It uses only stored data, so the driver, each task and each replay make the same decision.
type router struct {
	tables  map[string]*routeTable // by source
	choice  ledger.RetryChoice
	drained bool

	// These cache the last decision, which usually applies to the next record too.
	last           *ledger.KeptRecord
	lastOfOperator bool
	decided        *routing
}

// routing is where a record is to go.
type routing struct {
	feed    []int    // the routes that get it
	left    []unsent // the misses that remain
	refusal string   // why the first of them remains
}

// unsent is what remains of one of a record's misses.
type unsent struct {
	miss    int
	routes  string
	missed  []int
	outputs []string
}

func newRouter(tables map[string]*routeTable, in ledger.RetryInput) *router {
	return &router{tables: tables, choice: in.Request.RetryChoice, drained: in.Drained}
}

// remaining returns the misses that a record has after it is sent, unless it is rejected again.
func (r *routing) remaining(k *ledger.KeptRecord) (misses []ledger.Miss) {
	for _, u := range r.left {
		m := k.Misses[u.miss]
		m.Routes, m.Missed, m.Outputs = u.routes, u.missed, u.outputs
		misses = append(misses, m)
	}
	return misses
}

const (
	byRebuild = "--rebuild computes the results again from all the input"

	isResult  = "they are results of %s, and not records of a source; " + byRebuild
	isPast    = "the pipeline no longer reads %s"
	isOld     = "an earlier release stored them, and did not note which outputs lack them; name those with --to"
	isPart    = "each became several rows, of which %s may have got some; " + byRebuild
	inDoubt   = "two versions of the program each published a part of their batch, so %s may have them; " + byRebuild
	isGone    = "the output %s, which lacks them, is gone; if it has a new name, give that with --to"
	isUnsure  = "%s also gets the source by another query, which may have used them and has been edited since; " + byRebuild
	isShared  = "they can no longer reach %s but by a state or a stream that has had them, or that feeds an output which has; " + byRebuild
	isClosed  = "they are late for %s, whose watermark never goes back; lengthen the watermark's delay, and " + byRebuild
	isRebuilt = "a rebuild has since read them into all state, and %s cannot take back the rows that lack them"
	isDrained = "the pipeline was drained, so %s takes no more records; " + byRebuild
	isOlder   = "%s keeps the last record of each key, so they could replace newer values; --overwrite lets them, or " + byRebuild
)

// route decides where one record goes. The map old has the routes that the record's misses refer to, by digest.
func (r *router) route(k *ledger.KeptRecord, old map[string][]ledger.Route) *routing {
	isOfOperator := len(k.Misses) > 0 && k.Misses[0].Routes == "" && strings.HasPrefix(k.Position, resultPosition)
	if r.last == nil || r.lastOfOperator != isOfOperator || r.last.Source != k.Source || !slices.EqualFunc(r.last.Misses, k.Misses, missedAlike) {
		r.last, r.lastOfOperator = &ledger.KeptRecord{Source: k.Source, Misses: k.Misses}, isOfOperator
		r.decided = r.decide(k, old, isOfOperator)
	}
	return r.decided
}

// missedAlike reports whether two misses are equal apart from their messages.
func missedAlike(a, b ledger.Miss) bool {
	return a.Routes == b.Routes && slices.Equal(a.Missed, b.Missed) && slices.Equal(a.Outputs, b.Outputs) && a.Reason == b.Reason &&
		a.Partial == b.Partial && a.BeforeRebuild == b.BeforeRebuild && a.Doubtful == b.Doubtful
}

func (r *router) decide(k *ledger.KeptRecord, old map[string][]ledger.Route, isOfOperator bool) *routing {
	decided, table := &routing{}, r.tables[k.Source]
	refuseAll := func(format string, args ...any) *routing {
		decided.feed, decided.left, decided.refusal = nil, nil, fmt.Sprintf(format, args...)
		for i, m := range k.Misses {
			decided.left = append(decided.left, unsent{i, m.Routes, m.Missed, m.Outputs})
		}
		return decided
	}
	switch {
	case isOfOperator:
		return refuseAll(isResult, k.Source)
	case table == nil:
		return refuseAll(isPast, k.Source)
	}
	misses := slices.Clone(k.Misses)
	for i := range misses {
		if misses[i].Routes == "" && !r.assume(&misses[i], table) {
			return refuseAll(isOld)
		}
	}
	for i, m := range misses {
		before := old[m.Routes]
		if m.Routes == table.digest {
			before = table.stored
		}
		c := newComparison(r, table, before, misses, m)
		left := unsent{miss: i, routes: m.Routes}
		for _, missed := range m.Missed {
			feed, unreached, refusal := c.send(missed)
			decided.feed, decided.refusal = append(decided.feed, feed...), cmp.Or(decided.refusal, refusal)
			if len(unreached) > 0 {
				left.missed, left.outputs = append(left.missed, missed), sets.Union(left.outputs, unreached)
			}
		}
		if left.missed != nil {
			decided.left = append(decided.left, left)
		}
	}
	decided.feed = slices.Compact(slices.Sorted(slices.Values(decided.feed)))
	for _, fed := range decided.feed {
		way := table.routes[fed]
		for i, other := range table.routes {
			if way.tied && other.reader == way.reader && !slices.Contains(decided.feed, i) {
				decided.refusal = cmp.Or(decided.refusal, fmt.Sprintf(isShared, listed(way.Outputs)))
				return refuseAll("%s", decided.refusal)
			}
		}
	}
	return decided
}

// assume fills in a miss of format 1, which names no outputs, from the user's --to. It reports whether any route leads to those
// outputs.
func (r *router) assume(m *ledger.Miss, table *routeTable) bool {
	m.Routes, m.Outputs = table.digest, r.choice.To
	m.Missed = where(table.stored, func(way ledger.Route) bool { return sets.Overlap(way.Outputs, r.choice.To) })
	return m.Missed != nil
}

// A comparison relates the routes on which a record was once sent to those of the program.
type comparison struct {
	*router
	now    *routeTable
	before []ledger.Route
	// For each earlier route, these have the outputs that lack the record and the rejections. Both are nil if the route did not
	// reject the record.
	lacking [][]string
	misses  [][]ledger.Miss

	had    map[int]bool // the program's routes that are known to have had the record
	unsure []string     // the outputs that may have had it by a route that is no longer found
}

// newComparison uses only those of a record's misses that come from the same program as the miss like.
func newComparison(r *router, now *routeTable, before []ledger.Route, all []ledger.Miss, like ledger.Miss) *comparison {
	c := &comparison{router: r, now: now, before: before, had: map[int]bool{}}
	c.lacking, c.misses = make([][]string, len(before)), make([][]ledger.Miss, len(before))
	for _, m := range all {
		for _, i := range m.Missed {
			if m.Routes == like.Routes && m.BeforeRebuild == like.BeforeRebuild && sets.Overlap(before[i].Outputs, m.Outputs) {
				c.lacking[i], c.misses[i] = sets.Union(c.lacking[i], sets.Common(before[i].Outputs, m.Outputs)), append(c.misses[i], m)
			}
		}
	}
	for i, was := range before {
		if c.lacking[i] != nil {
			continue
		}
		same := sameEnd
		if slices.ContainsFunc(c.siblings(i), func(other int) bool { return c.lacking[other] != nil }) {
			same = sameRoute
		}
		found := where(now.stored, func(is ledger.Route) bool { return same(was, is) })
		for _, at := range found {
			c.had[at] = true
		}
		if found == nil {
			c.unsure = sets.Union(c.unsure, was.Outputs)
		}
	}
	return c
}

// siblings returns the earlier routes that have the same end as route i, including i.
func (c *comparison) siblings(i int) []int {
	return where(c.before, func(other ledger.Route) bool { return sameEnd(c.before[i], other) })
}

// send returns the current routes that replace an earlier route, the outputs that will still lack the record, and the reason
// for that.
func (c *comparison) send(missed int) (feed []int, unreached []string, refusal string) {
	lacking := c.lacking[missed]
	if lacking == nil {
		return nil, nil, ""
	}
	feed, unreached, refusal = c.successors(missed)
	for _, at := range feed {
		if why := cmp.Or(c.checkMisses(missed, at), c.checkRoute(c.now.routes[at])); why != "" {
			return nil, lacking, why
		}
	}
	return feed, unreached, refusal
}

// successors finds the current routes that end in the same state or output as an earlier route. If that end is gone, it returns
// the new routes to the outputs that lack the record.
func (c *comparison) successors(missed int) (feed []int, unreached []string, refusal string) {
	was, lacking := c.before[missed], c.lacking[missed]
	feed = where(c.now.stored, func(is ledger.Route) bool { return sameEnd(was, is) })
	if feed != nil {
		feed = slices.DeleteFunc(feed, func(at int) bool { return c.had[at] })
		wholly := !slices.ContainsFunc(c.siblings(missed), func(i int) bool { return c.lacking[i] == nil })
		if len(feed) == 0 || sets.Overlap(c.unsure, was.Outputs) && (was.State == "" || !wholly) {
			return nil, lacking, fmt.Sprintf(isUnsure, listed(lacking))
		}
		if c.mayHave(sets.Without(c.now.stored[feed[0]].Outputs, was.Outputs)) { // an edit has moved those outputs behind this state
			return nil, lacking, fmt.Sprintf(isShared, listed(lacking))
		}
		return feed, nil, ""
	}
	for _, name := range lacking {
		names := c.namesNow(name)
		found := where(c.now.stored, func(is ledger.Route) bool {
			return sets.Overlap(is.Outputs, names) && !slices.ContainsFunc(c.before, func(other ledger.Route) bool { return sameEnd(other, is) })
		})
		switch {
		case names == nil:
			unreached, refusal = append(unreached, name), fmt.Sprintf(isGone, name)
		case found == nil || slices.ContainsFunc(found, func(at int) bool { return c.mayHave(c.now.stored[at].Outputs) }):
			return nil, lacking, fmt.Sprintf(isShared, name)
		}
		feed = append(feed, found...)
	}
	return feed, unreached, refusal
}

// namesNow returns an output's name if the source still feeds it, and otherwise those of the new outputs that the user has named.
func (c *comparison) namesNow(name string) (names []string) {
	if feeds(c.now.stored, name) {
		return []string{name}
	}
	for _, renamed := range c.choice.To {
		if feeds(c.now.stored, renamed) && !feeds(c.before, renamed) {
			names = append(names, renamed)
		}
	}
	return names
}

func feeds(routes []ledger.Route, output string) bool {
	return slices.ContainsFunc(routes, func(r ledger.Route) bool { return slices.Contains(r.Outputs, output) })
}

// mayHave reports whether any of some outputs has had the record, or may have.
func (c *comparison) mayHave(outputs []string) bool {
	for i, was := range c.before {
		had := sets.Without(was.Outputs, c.lacking[i])
		if slices.ContainsFunc(c.misses[i], func(m ledger.Miss) bool { return m.Partial }) {
			had = was.Outputs
		}
		if sets.Overlap(had, outputs) {
			return true
		}
	}
	return false
}

// checkMisses returns why a record's earlier rejections forbid sending it on the route at, or "".
func (c *comparison) checkMisses(missed, at int) string {
	way, lacking := c.now.routes[at], listed(c.lacking[missed])
	for _, i := range c.siblings(missed) {
		for _, m := range c.misses[i] {
			switch {
			case m.Partial:
				return fmt.Sprintf(isPart, lacking)
			case m.Doubtful:
				return fmt.Sprintf(inDoubt, lacking)
			case m.BeforeRebuild && way.op != nil:
				return fmt.Sprintf(isRebuilt, lacking)
			case m.Reason == record.Late && way.op != nil && way.State == c.before[i].State:
				return fmt.Sprintf(isClosed, way.op.name)
			}
		}
	}
	return ""
}

// checkRoute says why a route cannot take records out of their order, or "".
func (r *router) checkRoute(way route) string {
	var after []*operator // the route's operator, and the operators that take its results
	for _, o := range way.outputs {
		for _, op := range o.operators {
			if op == way.op || slices.Contains(op.input.operators, way.op) {
				after = append(after, op)
			}
		}
	}
	for _, op := range after {
		if r.drained && (op.Closed != nil || op.Withholds || op.Kind == operators.KindProcess) {
			return fmt.Sprintf(isDrained, op.name)
		}
	}
	if r.choice.Overwrite {
		return ""
	}
	if op := way.op; op != nil && (way.reader.lastWins || op.Kind == operators.KindTable || op.Kind == operators.KindProcess && !op.Waits) {
		return fmt.Sprintf(isOlder, op.name)
	}
	for _, o := range way.outputs {
		// An aggregate or a changing result always gives a key's current row, so an old record cannot overwrite a newer value.
		current := func(op *operator) bool {
			return slices.Contains(o.operators, op) && (op.Kind == operators.KindAggregate || op.Retracts)
		}
		if o.properties.Upserts && !slices.ContainsFunc(after, current) {
			return fmt.Sprintf(isOlder, o.name)
		}
	}
	return ""
}
