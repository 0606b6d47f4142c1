package rowpattern

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/streamd/streamd/internal/wire"
	"github.com/streamd/streamd/sql/syntax"
	"github.com/streamd/streamd/windows"
)

// MaxPartialMatches is how many one partition may have at once. Each of them costs time at every row.
const MaxPartialMatches = 10_000

// Search is a pattern with all that decides which matches it gives.
type Search struct {
	*Automaton
	Skip   syntax.Skip
	SkipTo int // the variable of syntax.ToFirst and syntax.ToLast
	// Within, unless it is 0, bounds a match: its last row must be less than Within after its first.
	Within time.Duration
}

// Condition is the part of a variable's condition that looks beyond the row itself. It is given the summaries of
// some partial matches, in each of which the variable has just taken a row, and clears met for those that fail.
type Condition func(summaries [][]byte, met []bool) error

// Matcher finds matches in one partition at a time. It belongs to one task.
type Matcher struct {
	Search
	// Tested and Measured are the slots of the conditions, and those of the measures.
	Tested, Measured []Slot
	Conditions       []Condition // by variable; nil if Row.Fits decides the whole condition
	// Emit takes the summary of each match's measured slots, in the order of their first rows.
	Emit func(summary []byte)

	summariser
	lookback    int  // how far back PREV reaches
	looksBefore bool // it may reach past the first row of a match

	// threads are in the order of preference, and so by their first rows.
	threads, spare []thread
	// Only the few partial matches that succeed need their measures, so those are computed late. A thread has a summary of its earlier
	// rows, and a trail of the steps that it has taken since. Threads share the steps that they have in common.
	trails []trailStep
	// Each row makes a new summary for the conditions of every thread, in the buffer that is not in use.
	tested, spareTested     []byte
	measured, spareMeasured []byte

	seen      duplicates
	steps     []step
	summaries [][]byte
	met       []bool
}

// A thread is a partial match, or else a complete match that waits for the preferred ones to fail.
type thread struct {
	position int32 // that took its last row, or complete
	trail    int32 // its last step, or noStep
	start    int64 // its first row, as an index in rows, which is negative once that has gone
	resume   int64 // the row that AFTER MATCH SKIP TO names, or noRow
	deadline int64 // with WITHIN, the first event time that is too late for its next row
	tested   wire.Extent
	measured wire.Extent
}

const (
	complete = -1
	failed   = -2
	noStep   = -1
	noRow    = -1 << 62
)

type trailStep struct {
	step
	before int32
}

// Prepare must be called once the exported fields are set.
func (m *Matcher) Prepare() {
	for _, slot := range slices.Concat(m.Tested, m.Measured) {
		m.lookback = max(m.lookback, slot.Back)
		for variable := range m.Variables {
			m.looksBefore = m.looksBefore || slot.Back > 0 && slot.Of.Has(variable) && slot.Back > m.Earliest(variable)
		}
	}
	m.seen.positions = make([]visit, len(m.positions))
}

// Add takes the partition's next row, whose values must stay as they are until [Matcher.Save].
func (m *Matcher) Add(row Row) error {
	m.rows = append(m.rows, row.Values)
	if len(m.threads) == 0 && row.Fits == 0 {
		return nil
	}
	candidates := m.advance(row)
	if len(m.Tested) > 0 {
		err := m.test(candidates)
		if err != nil {
			return err
		}
	}
	m.keep(candidates)
	err := m.emitDecided()
	if err == nil && len(m.trails) > shortTrails+8*len(m.threads) {
		m.foldTrails()
		err = m.err
	}
	return err
}

// shortTrails is how many steps may always wait to be summarised.
const shortTrails = 8192

// advance returns every way in which a thread, or a new match, can take the row.
func (m *Matcher) advance(row Row) []thread {
	candidates, at := m.spare[:0], int32(len(m.rows)-1)
	take := func(t *thread, next []int32) {
		for _, to := range next {
			variable := m.positions[to].variable
			if !row.Fits.Has(variable) {
				continue
			}
			m.trails = append(m.trails, trailStep{step{at, int32(variable)}, t.trail})
			candidates = append(candidates, *t)
			c := &candidates[len(candidates)-1]
			c.position, c.trail = to, int32(len(m.trails)-1)
			if variable == m.SkipTo && (m.Skip == syntax.ToLast || m.Skip == syntax.ToFirst && c.resume == noRow) {
				c.resume = int64(at)
			}
		}
	}
	for i := range m.threads {
		switch t := &m.threads[i]; {
		case t.position == complete:
			candidates = append(candidates, *t)
		case m.Within == 0 || row.Time < t.deadline:
			take(t, m.positions[t.position].next)
		}
	}
	start := thread{trail: noStep, start: int64(at), resume: noRow}
	if m.Within > 0 {
		start.deadline = windows.Add(row.Time, m.Within)
	}
	take(&start, m.first)
	m.spare = candidates
	return candidates
}

// test adds the row to the candidates' summaries, and marks those that fail their conditions. It tests all of a variable's at once.
func (m *Matcher) test(candidates []thread) error {
	before, after := m.tested, m.spareTested[:0]
	var pending Set
	for i := range candidates {
		c := &candidates[i]
		if c.position == complete {
			continue
		}
		from := len(after)
		m.steps = append(m.steps[:0], m.trails[c.trail].step)
		after = m.extend(after, m.Tested, c.tested.In(before), m.steps)
		c.tested = extent(from, after)
		pending |= Only(m.positions[c.position].variable)
	}
	m.tested, m.spareTested = after, before
	for variable, condition := range m.Conditions {
		if condition != nil && pending.Has(variable) && m.err == nil {
			m.err = m.testVariable(candidates, variable)
		}
	}
	return m.err
}

func extent(from int, buffer []byte) wire.Extent {
	return wire.Extent{From: uint32(from), To: uint32(len(buffer))}
}

func (m *Matcher) testVariable(candidates []thread, variable int) error {
	takes := func(c *thread) bool { return c.position >= 0 && m.positions[c.position].variable == variable }
	m.summaries, m.met = m.summaries[:0], m.met[:0]
	for i := range candidates {
		if takes(&candidates[i]) {
			m.summaries, m.met = append(m.summaries, candidates[i].tested.In(m.tested)), append(m.met, true)
		}
	}
	err := m.Conditions[variable](m.summaries, m.met)
	met := m.met
	for i := range candidates {
		if !takes(&candidates[i]) {
			continue
		}
		if !met[0] {
			candidates[i].position = failed
		}
		met = met[1:]
	}
	return err
}

// keep makes threads of the candidates that can still give a result.
func (m *Matcher) keep(candidates []thread) {
	kept, beaten := m.threads[:0], int64(noRow)
	m.seen.forget()
	for i := range candidates {
		c := &candidates[i]
		if i > 0 && !m.sameFate(&candidates[i-1], c) {
			m.seen.forget()
		}
		switch {
		case c.position == failed || c.start == beaten:
			continue
		case c.position == complete:
			kept = append(kept, *c)
			continue
		case m.seen.repeats(c.position, c.tested.In(m.tested)):
			continue
		}
		p := &m.positions[c.position]
		if len(p.next) > 0 {
			kept = append(kept, *c)
		}
		if !p.final {
			continue
		}
		kept = append(kept, *c)
		kept[len(kept)-1].position, beaten = complete, c.start
		if m.Skip == syntax.PastLastRow {
			break // this match, or a preferred one, has the first rows of all the others
		}
	}
	m.threads = kept
}

// sameFate reports whether the later thread can be dropped if both have the same position and summary. The two would
// then succeed or fail together, and the earlier one's match would rule out the later one's.
func (m *Matcher) sameFate(earlier, later *thread) bool {
	return earlier.start == later.start || m.Skip == syntax.PastLastRow && earlier.deadline == later.deadline
}

// Expire drops the partial matches that no row at or after a time can continue. At [windows.End] that is all of them.
func (m *Matcher) Expire(now int64) error {
	if now == windows.End || m.Within > 0 && len(m.threads) > 0 && now >= m.threads[0].deadline {
		m.threads = slices.DeleteFunc(m.threads, func(t thread) bool { return t.position != complete && now >= t.deadline })
	}
	return m.emitDecided()
}

// emitDecided gives the matches that no preferred thread is ahead of.
func (m *Matcher) emitDecided() error {
	rest := m.threads
	for len(rest) > 0 && rest[0].position == complete {
		t := &rest[0]
		m.spareMeasured = m.appendMeasured(m.spareMeasured[:0], t)
		err := m.checkSkip(t)
		if err != nil {
			return err
		}
		m.Emit(m.spareMeasured)
		for rest = rest[1:]; len(rest) > 0 && rest[0].start < t.resume; {
			rest = rest[1:]
		}
	}
	if len(rest) < len(m.threads) {
		m.threads = append(m.threads[:0], rest...)
	}
	return m.err
}

func (m *Matcher) checkSkip(t *thread) error {
	if m.Skip != syntax.ToFirst && m.Skip != syntax.ToLast || t.resume > t.start {
		return nil
	}
	problem := "that is the first row of a match, which would be found again for ever"
	if t.resume == noRow {
		problem = "a match has no such row"
	}
	return fmt.Errorf("AFTER MATCH SKIP %s %s cannot go on, since %s; skip to a variable that always takes a row after the first",
		m.Skip, m.Variables[m.SkipTo], problem)
}

// appendMeasured appends the summary of all of a thread's rows.
func (m *Matcher) appendMeasured(dst []byte, t *thread) []byte {
	if t.trail == noStep || len(m.Measured) == 0 {
		return append(dst, t.measured.In(m.measured)...)
	}
	m.steps = m.steps[:0]
	for at := t.trail; at != noStep; at = m.trails[at].before {
		m.steps = append(m.steps, m.trails[at].step)
	}
	slices.Reverse(m.steps)
	return m.extend(dst, m.Measured, t.measured.In(m.measured), m.steps)
}

// foldTrails adds each thread's trail to its summary.
func (m *Matcher) foldTrails() {
	folded := m.spareMeasured[:0]
	for i := range m.threads {
		t, from := &m.threads[i], len(folded)
		folded = m.appendMeasured(folded, t)
		t.measured, t.trail = extent(from, folded), noStep
	}
	m.measured, m.spareMeasured, m.trails = folded, m.measured, m.trails[:0]
}

// duplicates finds the threads that agree in their positions and summaries.
type duplicates struct {
	round     uint64
	positions []visit // the first thread at each, which is usually the only one
	others    map[string]struct{}
	key       []byte
}

type visit struct {
	round   uint64
	summary []byte
}

func (d *duplicates) forget() {
	d.round++
	d.others = nil
}

func (d *duplicates) repeats(position int32, summary []byte) bool {
	first := &d.positions[position]
	if first.round != d.round {
		*first = visit{d.round, summary}
		return false
	}
	if bytes.Equal(first.summary, summary) {
		return true
	}
	d.key = append(wire.AppendUint(d.key[:0], uint64(position)), summary...)
	_, repeated := d.others[string(d.key)]
	if d.others == nil {
		d.others = map[string]struct{}{}
	}
	if !repeated {
		d.others[string(d.key)] = struct{}{}
	}
	return repeated
}
