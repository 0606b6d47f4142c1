package plan

import "slices"

// A Seam lets an edit remove streams from a union, such as the files of a backfill, and keep the state above the union.
// State is identified by the meanings of its columns, so the branches that stay must take on the meanings that the whole
// union had. A Seam records those for one possible removal. Checkpoints store it as JSON.
type Seam struct {
	Staying []string `json:"staying"` // the streams that the edit would leave
	Leaving []string `json:"leaving"`
	// Meanings maps the meaning that each column would have after the edit to the meaning that it has in the union now.
	Meanings map[string]string `json:"meanings"`
}

// SeamsOf returns a seam for the removal of each stream from each union in n, and for the removal of all streams but one.
func SeamsOf(n Node) []Seam { return appendSeams(nil, n, nil) }

// appendSeams appends the seams of the unions in n. above lists the projections above n, the lowest first.
func appendSeams(seams []Seam, n Node, above []*Project) []Seam {
	switch n := n.(type) {
	case *Project:
		above = slices.Concat([]*Project{n}, above)
	case *Union:
		streams := streamsRead(n)
		for _, one := range streams {
			others := slices.DeleteFunc(slices.Clone(streams), func(name string) bool { return name == one })
			seams = appendSeam(seams, n, []string{one}, above)
			if len(others) > 1 {
				seams = appendSeam(seams, n, others, above)
			}
		}
	}
	for _, input := range Inputs(n) {
		seams = appendSeams(seams, input, above)
	}
	return seams
}

func appendSeam(seams []Seam, u *Union, staying []string, above []*Project) []Seam {
	leaves := func(name string) bool { return !slices.Contains(staying, name) }
	rest := &Union{Out: u.Out, Parts: slices.DeleteFunc(slices.Clone(u.Parts), func(part Node) bool { return slices.ContainsFunc(streamsRead(part), leaves) })}
	if len(rest.Parts) == len(u.Parts) || !slices.Equal(streamsRead(rest), staying) {
		return seams
	}
	s := Seam{Staying: staying, Meanings: map[string]string{}}
	for _, name := range TablesOf(u, true) {
		if leaves(name) {
			s.Leaving = append(s.Leaving, name)
		}
	}
	before, after, columns := MeaningsOf(u), OwnMeaningsOf(rest), slices.Clone(u.Out)
	for _, c := range u.Out {
		s.Meanings[after[c]] = before[c]
	}
	for _, p := range above {
		for i, c := range p.Out {
			before[c], after[c], columns = before.Of(p.Exprs[i]), after.Of(p.Exprs[i]), append(columns, c)
		}
	}
	// Two columns may differ only in the streams that leave. After the edit, nothing would show which state is whose, so there is no seam.
	for _, c := range columns {
		if meaning, ok := s.Meanings[after[c]]; ok && meaning != before[c] {
			return seams
		}
	}
	return append(seams, s)
}

// StillReads reports whether n reads one of the streams that would leave.
func (s Seam) StillReads(n Node) bool {
	return slices.ContainsFunc(streamsRead(n), func(name string) bool { return slices.Contains(s.Leaving, name) })
}

// Mend returns n with the meanings that it had before the streams of some seams left.
func Mend(n Node, seams []Seam) Node {
	if len(seams) == 0 {
		return n
	}
	return Rewrite(n, func(n Node) Node {
		f, own := Former{Meanings: Meanings{}}, OwnMeaningsOf(n)
		for _, s := range seams {
			if !slices.Equal(streamsRead(n), s.Staying) {
				continue
			}
			f.Streams = append(f.Streams, s.Leaving...)
			for _, c := range n.Columns() {
				if meaning, ok := s.Meanings[own[c]]; ok {
					f.Meanings[c] = meaning
				}
			}
		}
		return withFormer(n, f)
	})
}

// Former is what [Mend] puts on a node: the streams that an edit removed from beside it, and the meanings that its columns had before.
type Former struct {
	Streams  []string
	Meanings Meanings
}

func formerOf(n Node) Former {
	switch n := n.(type) {
	case *Scan:
		return n.Former
	case *Project:
		return n.Former
	case *Union:
		return n.Former
	}
	return Former{}
}

// withFormer returns a copy of a Scan, Project or Union with its Former set to f. It returns any other node unchanged.
func withFormer(n Node, f Former) Node {
	switch n := n.(type) {
	case *Scan:
		n = clone(n)
		n.Former = f
		return n
	case *Project:
		n = clone(n)
		n.Former = f
		return n
	case *Union:
		n = clone(n)
		n.Former = f
		return n
	}
	return n
}

// streamsRead names the tables that n now reads as streams, sorted.
func streamsRead(n Node) []string { return tablesRead(n, true) }
