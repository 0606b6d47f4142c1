package operators

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// someMembers have values that often agree in their first eight bytes, end in zero bytes, or have other bytes after their ends.
func someMembers(r *rand.Rand, n int) (members []Member) {
	for range n {
		value := make([]byte, 1+r.IntN(12))
		for i := range value {
			value[i] = []byte{0, 0, 0, 0, 0, 1, 0xff}[r.IntN(7)]
		}
		members = append(members, Member{Value: value[:r.IntN(len(value)+1)], Count: r.Int64N(200) - 100, Note: r.Int64N(100)})
	}
	return members
}

func TestMembersAreSortedAndFoundByTheirBytes(t *testing.T) {
	r, sameValue := rand.New(rand.NewPCG(5, 6)), func(a, b Member) bool { return byValue(a, b) == 0 }
	for range 2000 {
		members := someMembers(r, r.IntN(2*fewMembers))
		want := slices.SortedFunc(slices.Values(members), byValue)
		sortByValue(members)
		if !slices.EqualFunc(members, want, sameValue) {
			t.Fatalf("sorted as %v, want %v", members, want)
		}
		members = slices.CompactFunc(members, sameValue)
		for _, change := range someMembers(r, 10) {
			at, found := search(members, change)
			wantAt, wantFound := slices.BinarySearchFunc(members, change, byValue)
			if at != wantAt || found != wantFound {
				t.Fatalf("%v is at %d (%t) of %v, want %d (%t)", change, at, found, members, wantAt, wantFound)
			}
		}
	}
}

func TestMembersDecodeAsTheyWereEncoded(t *testing.T) {
	members := append(someMembers(rand.New(rand.NewPCG(7, 8)), 500), Member{Value: make([]byte, 300), Count: 1})
	var encoded []byte
	for _, m := range members {
		encoded = AppendMember(encoded, m)
	}
	same := func(a, b Member) bool { return byValue(a, b) == 0 && a.Count == b.Count && a.Note == b.Note }
	decoded := DecodeMembers(nil, encoded)
	if !slices.EqualFunc(decoded, members, same) {
		t.Fatalf("got %v, want %v", decoded, members)
	}
}
