package syntax

import "slices"

// MaxGroupingSets is the most that one GROUP BY may have, once ROLLUP and CUBE are written out.
const MaxGroupingSets = 4096

// groupingSets are lists of positions in a Select's GroupBy.
type groupingSets = [][]int

// groupBy reads what follows GROUP BY.
func (p *parser) groupBy(s *Select) {
	if !p.ahead(1).is(",") && !p.ahead(1).is(".") && p.accept("ALL") {
		s.GroupByAll = true
		return
	}
	at, plain := p.pos(), true
	if p.sees("(", ")") && !p.ahead(2).is(",") {
		p.accept("(", ")")
		s.GroupingSets = groupingSets{}
		return
	}
	var elements []groupingSets
	for more := true; more; more = p.accept(",") {
		sets := p.groupingConstruct(s)
		switch {
		case sets != nil:
			plain = false
		case p.accept("(", ")"):
			sets, plain = groupingSets{nil}, false
		default:
			sets = groupingSets{{p.groupKey(s)}}
		}
		elements = append(elements, sets)
	}
	switch {
	case plain && p.accept("WITH", "ROLLUP"):
		s.GroupingSets = rollup(slices.Concat(elements...))
	case plain && p.accept("WITH", "CUBE"):
		s.GroupingSets = cube(at, slices.Concat(elements...))
	case plain && p.sees("GROUPING", "SETS"):
		s.GroupingSets = p.groupingConstruct(s)
	case !plain:
		s.GroupingSets = product(at, elements)
	}
}

func (p *parser) groupKey(s *Select) int {
	s.GroupBy = append(s.GroupBy, p.expr())
	return len(s.GroupBy) - 1
}

// groupingConstruct reads ROLLUP, CUBE or GROUPING SETS. It returns nil if none of them is next.
func (p *parser) groupingConstruct(s *Select) groupingSets {
	at, set := p.pos(), func() []int { return p.groupingSet(s) }
	switch {
	case p.sees("ROLLUP", "("):
		p.next()
		return rollup(enclosed(p, set))
	case p.sees("CUBE", "("):
		p.next()
		return cube(at, enclosed(p, set))
	case p.accept("GROUPING", "SETS"):
		defer p.restore(p.depth)
		p.descend()
		return product(at, []groupingSets{slices.Concat(enclosed(p, func() groupingSets {
			if sets := p.groupingConstruct(s); sets != nil {
				return sets
			}
			return groupingSets{set()}
		})...)})
	}
	return nil
}

// groupingSet reads one key, or any number of them in parentheses.
func (p *parser) groupingSet(s *Select) []int {
	if p.accept("(", ")") {
		return []int{}
	}
	if after := p.tokens[p.afterGroup[p.at]]; p.sees("(") && !p.seesSubquery() && (after.is(",") || after.is(")")) {
		return enclosed(p, func() int { return p.groupKey(s) })
	}
	return []int{p.groupKey(s)}
}

func rollup(parts groupingSets) (sets groupingSets) {
	for n := len(parts); n >= 0; n-- {
		sets = append(sets, slices.Concat(parts[:n]...))
	}
	return sets
}

func cube(at Pos, parts groupingSets) groupingSets {
	var choices []groupingSets
	for _, part := range parts {
		choices = append(choices, groupingSets{part, nil})
	}
	return product(at, choices)
}

// product returns the cross product of the elements: each way to combine one grouping set from every element.
func product(at Pos, elements []groupingSets) groupingSets {
	sets := groupingSets{nil}
	for _, element := range elements {
		if len(sets)*len(element) > MaxGroupingSets {
			Failf(at, "this GROUP BY has more than the limit of %d grouping sets", MaxGroupingSets)
		}
		var longer groupingSets
		for _, set := range sets {
			for _, more := range element {
				longer = append(longer, slices.Concat(set, more))
			}
		}
		sets = longer
	}
	return sets
}
