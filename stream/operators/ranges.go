package operators

import (
	"iter"
	"slices"
	"sort"
)

// from gives in order the members whose values are not less than one.
func (c *Collection) from(value []byte) iter.Seq[Member] {
	return func(yield func(Member) bool) { c.walk(&c.root, Member{Value: value}, 1, yield) }
}

// below gives the members whose values are less than one, the greatest first.
func (c *Collection) below(value []byte) iter.Seq[Member] {
	return func(yield func(Member) bool) { c.walk(&c.root, Member{Value: value}, -1, yield) }
}

// walk goes from a bound in one direction, which is 1 or -1, and reports whether it came to the page's end.
func (c *Collection) walk(p *page, bound Member, direction int, yield func(Member) bool) bool {
	if p.children != nil {
		i := sort.Search(len(p.members)-1, func(i int) bool { return byValue(p.members[i+1], bound) > 0 })
		for ; 0 <= i && i < len(p.members); i += direction {
			if !c.walk(c.child(p, i), bound, direction, yield) {
				return false
			}
		}
		return true
	}
	i, _ := slices.BinarySearchFunc(p.members, bound, byValue)
	for i += min(direction, 0); 0 <= i && i < len(p.members); i += direction {
		if !yield(p.members[i]) {
			return false
		}
	}
	return true
}
