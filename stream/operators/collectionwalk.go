package operators

import (
	"iter"
	"slices"
	"sort"
)

// from yields, in order, the members whose values are at least value.
func (c *Collection) from(value []byte) iter.Seq[Member] {
	return func(yield func(Member) bool) { c.walk(&c.root, Member{Value: value}, 1, yield) }
}

// below yields the members whose values are less than value, the greatest first.
func (c *Collection) below(value []byte) iter.Seq[Member] {
	return func(yield func(Member) bool) { c.walk(&c.root, Member{Value: value}, -1, yield) }
}

// walk yields a page's members from a bound, forwards if direction is 1 and backwards if it is -1. It returns false if yield did.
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
