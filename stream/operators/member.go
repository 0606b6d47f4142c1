package operators

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/streamd/streamd/internal/wire"
)

// A Member is one value of a [Collection], or a change to how many times the collection has it.
type Member struct {
	Value []byte
	Count int64
	// Note is a number that the operator keeps with the value, such as the length of its sort key or its count of matches.
	Note int64
}

func byValue(a, b Member) int { return bytes.Compare(a.Value, b.Value) }

// headOf returns the first eight bytes of a value as a number. If two heads differ, they order their
// values, so most comparisons need nothing more.
func headOf(value []byte) uint64 {
	if cap(value) >= 8 {
		return binary.BigEndian.Uint64(value[:8]) &^ (^uint64(0) >> uint(8*len(value)))
	}
	var padded [8]byte
	copy(padded[:], value)
	return binary.BigEndian.Uint64(padded[:])
}

// Up to fewMembers are sorted by insertion, and searched from the start.
const fewMembers = 48

func sortByValue(members []Member) {
	if len(members) > fewMembers {
		slices.SortFunc(members, byValue)
		return
	}
	var heads [fewMembers]uint64
	for i, m := range members {
		head := headOf(m.Value)
		for ; i > 0 && (heads[i-1] > head || heads[i-1] == head && byValue(members[i-1], m) > 0); i-- {
			heads[i], members[i] = heads[i-1], members[i-1]
		}
		heads[i], members[i] = head, m
	}
}

// search returns where a change belongs among sorted members, and whether its value is there.
func search(members []Member, change Member) (at int, found bool) {
	head := headOf(change.Value)
	for step := len(members) / 2; step > fewMembers/8; step /= 2 {
		if at+step < len(members) && headOf(members[at+step].Value) < head {
			at += step
		}
	}
	for at < len(members) && headOf(members[at].Value) < head {
		at++
	}
	if at == len(members) || headOf(members[at].Value) > head {
		return at, false
	}
	if string(members[at].Value) == string(change.Value) {
		return at, true
	}
	further, found := slices.BinarySearchFunc(members[at:], change, byValue)
	return at + further, found
}

// Consolidate sorts changes by value, adds up those of equal values, and drops those that cancel.
func Consolidate(changes []Member) []Member {
	if len(changes) < 2 {
		return changes
	}
	sortByValue(changes)
	net := changes[:0]
	for _, c := range changes {
		last := len(net) - 1
		if last < 0 || headOf(net[last].Value) != headOf(c.Value) || string(net[last].Value) != string(c.Value) {
			net = append(net, c)
			continue
		}
		net[last].Count += c.Count
		if net[last].Count == 0 {
			net = net[:last]
		}
	}
	return net
}

// AppendMember encodes a member as its count, its note and the length of its value, which are varints, and then the value.
// It may overwrite dst's spare capacity.
func AppendMember(dst []byte, m Member) []byte { return appendMember(dst, m.Value, m.Count, m.Note) }

func appendMember(dst, value []byte, count, note int64) []byte {
	first, second, at := wire.Unsigned(count), wire.Unsigned(note), len(dst)
	if first|second|uint64(len(value)) >= 0x80 || cap(dst)-at < 3+len(value)+wire.Padding {
		return wire.AppendBytes(binary.AppendUvarint(binary.AppendUvarint(dst, first), second), value)
	}
	dst = dst[:at+3+len(value)]
	dst[at], dst[at+1], dst[at+2] = byte(first), byte(second), byte(len(value))
	wire.CopyPadded(dst[at+3:], value)
	return dst
}

// take decodes the first member of some bytes into m, and returns the rest. The bytes must be intact, and m.Value points into them.
// It fills m in place, since the processor is slow to copy a struct whose fields it has just written.
func (m *Member) take(encoded []byte) (rest []byte) {
	if encoded[0]|encoded[1]|encoded[2] < 0x80 {
		end := 3 + int(encoded[2])
		m.Value, m.Count, m.Note = encoded[3:end], wire.Signed(uint64(encoded[0])), wire.Signed(uint64(encoded[1]))
		return encoded[end:]
	}
	m.Count, rest, _ = wire.Int(encoded)
	m.Note, rest, _ = wire.Int(rest)
	m.Value, rest, _ = wire.Bytes(rest)
	return rest
}

// DecodeMembers appends the members that were encoded one after the other. Their values are part of encoded.
func DecodeMembers(members []Member, encoded []byte) []Member {
	for len(encoded) > 0 {
		members = append(members, Member{})
		encoded = members[len(members)-1].take(encoded) // state and shuffles have checksums
	}
	return members
}
