package operators

import "github.com/streamd/streamd/state"

// leaderReducer is for a Ranking that keeps one row of each key, of rows that are never retracted, such as each order's
// latest status. It compares each row with the best so far as it comes, and so neither gathers nor sorts a key's rows.
type leaderReducer struct {
	*rankTurn
	inbox
	leaders []leader // by the number of their key
	roots   rootWarmer
}

// A leader is the best row of a key so far, as an encoded member, with headOf its value.
type leader struct {
	encoded []byte
	head    uint64
}

func (r *leaderReducer) group(stored *state.Group, frames [][]byte, w *state.Writer) error {
	if len(frames) == 0 {
		return nil
	}
	r.keys.Reset()
	r.leaders = r.leaders[:0]
	for _, frame := range ahead(frames) {
		r.numbers = r.number(r.numbers[:0], frame)
		for i, id := range r.numbers {
			r.consider(int(id), r.frame.Values.At(i))
		}
	}
	stored.Sweep(frames...)
	for id := range int32(len(r.leaders)) {
		r.roots.before(id, &r.keys, stored, 0)
		r.rows.open(stored, r.keys.Key(id), 0)
		r.replace(r.leaders[id].encoded, w)
	}
	return r.out.results.cancelled()
}

func (r *leaderReducer) consider(id int, encoded []byte) {
	var row, best Member
	row.take(encoded)
	candidate := leader{encoded, headOf(row.Value)}
	switch {
	case id == len(r.leaders):
		r.leaders = append(r.leaders, candidate)
	case candidate.head < r.leaders[id].head:
		r.leaders[id] = candidate
	case candidate.head == r.leaders[id].head:
		best.take(r.leaders[id].encoded)
		if byValue(row, best) < 0 {
			r.leaders[id] = candidate
		}
	}
}

// replace makes a row the only member of the open collection, if it comes before the one that is there.
func (r *leaderReducer) replace(encoded []byte, w *state.Writer) {
	root := &r.rows.root
	root.members = DecodeMembers(root.members, encoded)
	old, row := &root.members[0], &root.members[len(root.members)-1]
	switch {
	case old == row:
		r.emitRow(row, Place{1, 1, 1}, 1)
	case byValue(*row, *old) >= 0:
		return
	case string(row.Value[row.Note:]) != string(old.Value[old.Note:]):
		r.emitRow(old, Place{1, 1, 1}, -1)
		r.emitRow(row, Place{1, 1, 1}, 1)
	}
	*old = *row
	root.members, root.changed = root.members[:1], true
	r.rows.save(w)
}

func (*leaderReducer) finish() outcome { return outcome{alarm: Never} }
