package protobuf

import (
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/streamd/streamd/record"
)

// A message's fields may come in any order, be left out, or come twice, while each column takes
// exactly one value. So a message is read in two passes. The first, in this file, notes in a slot for each
// field where its value is. The second goes through the columns.

// message reads the messages of one type, at one position in the table's nested columns.
type message struct {
	of       Message
	slots    []slot  // in the order of the fields' declarations
	byNumber []*slot // of the fields with small numbers
	sparse   map[uint64]*slot
	columns  []column
	turn     uint64 // counts the messages scanned, so that no slot needs clearing
	room     *int   // how many more bytes the lists of the record may take
}

// slot is what the last scan found of one field.
type slot struct {
	plainTag uint64 // the field's tag, if scan only has to record where its first value is; otherwise 0
	turn     uint64 // the field is present if this is the message's turn
	x        uint64 // its numeric value, or the length of its bytes
	from     int    // where its bytes start, or inMerged

	field  field
	wire   protowire.Type
	merges bool   // it is a message that is not repeated, so several occurrences are merged
	merged []byte // its occurrences joined, if there are several
	chosen **slot // if it is in a oneof, where that oneof's latest member is recorded

	// For a repeated field that a column holds, add appends each element to the column as it is scanned.
	add  put
	cost int // the bytes that an element may take beyond its own

	extra *record.InferredRead // set if no inferred column holds the field
}

const (
	inMerged     = -1
	smallNumbers = 256
)

func (c *compiler) newMessage(of Message) *message {
	fields := of.Fields()
	m := &message{of: of, slots: make([]slot, fields.Len()), sparse: map[uint64]*slot{}, room: c.room}
	chosen := make([]*slot, of.Oneofs().Len())
	for i := range m.slots {
		f, s := fields.Get(i), &m.slots[i]
		*s = slot{field: f, wire: kinds[f.Kind()].wire, merges: f.Message() != nil && !isRepeated(f)}
		if oneof := f.ContainingOneof(); oneof != nil && oneof.Fields().Len() > 1 {
			s.chosen = &chosen[oneof.Index()]
		} else {
			s.plainTag = protowire.EncodeTag(f.Number(), s.wire)
		}
		if number := int(f.Number()); number < smallNumbers {
			m.byNumber = append(m.byNumber, make([]*slot, max(0, number+1-len(m.byNumber)))...)
			m.byNumber[number] = s
		} else {
			m.sparse[uint64(number)] = s
		}
	}
	return m
}

func (m *message) slotNamed(name protoreflect.Name) *slot {
	return &m.slots[m.of.Fields().ByName(name).Index()]
}

// number returns the numeric value in a slot, or 0 if the field is absent.
func (m *message) number(s *slot) uint64 {
	if s.turn != m.turn {
		return 0
	}
	return s.x
}

// bytes returns the bytes of a field that is present in the scanned data.
func (s *slot) bytes(data []byte) []byte {
	if s.from == inMerged {
		return s.merged
	}
	return data[s.from : s.from+int(s.x)]
}

var (
	errCut    = errors.New("the message ends too soon, or has an impossible length")
	errBadTag = errors.New("it has a tag that Protobuf does not allow, so it is damaged or in another format")
)

// scan fills the slots from a message.
func (m *message) scan(data []byte) error {
	m.turn++
	turn, byNumber := m.turn, m.byNumber
	for at := 0; uint(at) < uint(len(data)); {
		tag := uint64(data[at])
		at++
		if tag >= 0x80 {
			tag, at = varint(data, at-1)
		}
		if uint(at) >= uint(len(data)) {
			return errCut
		}
		x, from := uint64(data[at]), at
		switch protowire.Type(tag & 7) {
		case protowire.VarintType:
			at++
			if x >= 0x80 {
				x, at = varint(data, from)
			}
		case protowire.BytesType:
			at++
			if x >= 0x80 {
				x, at = varint(data, from)
				x = min(x, uint64(len(data)))
			}
			from, at = at, at+int(x)
		case protowire.Fixed64Type:
			at += 8
			if at <= len(data) {
				x = binary.LittleEndian.Uint64(data[from:])
			}
		case protowire.Fixed32Type:
			at += 4
			if at <= len(data) {
				x = uint64(binary.LittleEndian.Uint32(data[from:]))
			}
		case protowire.StartGroupType:
			group, size := protowire.ConsumeGroup(protowire.Number(tag>>3), data[at:])
			if size < 0 {
				return errBadTag
			}
			x, at = uint64(len(group)), at+size
		default:
			return errBadTag
		}
		if at > len(data) {
			return errCut
		}
		if number := tag >> 3; number < uint64(len(byNumber)) {
			if s := byNumber[number]; s != nil && s.plainTag == tag && s.turn != turn {
				s.turn, s.x, s.from = turn, x, from
				continue
			}
		}
		if err := m.take(tag, x, data, from); err != nil {
			return err
		}
	}
	return nil
}

// varint returns the number at data[at] and where it ends, which is past the end of data if there is none.
func varint(data []byte, at int) (x uint64, end int) {
	for shift := uint(0); shift < 64 && uint(at) < uint(len(data)); shift += 7 {
		c := data[at]
		at++
		x |= uint64(c&0x7f) << shift
		if c < 0x80 {
			return x, at
		}
	}
	return 0, len(data) + 1
}

// take handles a value that the fast path of scan cannot. It skips a field that the schema lacks.
func (m *message) take(tag, x uint64, data []byte, from int) error {
	number, wire := tag>>3, protowire.Type(tag&7)
	var s *slot
	switch {
	case number == 0 || number > uint64(protowire.MaxValidNumber):
		return errBadTag
	case number < uint64(len(m.byNumber)):
		s = m.byNumber[number]
	default:
		s = m.sparse[number]
	}
	if s == nil {
		return nil
	}
	var value []byte
	if wire == protowire.BytesType || wire == protowire.StartGroupType {
		value = data[from : from+int(x)]
	}
	var err error
	switch {
	case s.extra != nil:
		return s.extra.Extra(string(s.field.Name()))
	case wire == s.wire && s.add != nil:
		err = m.addElement(s, x, value)
	case wire == s.wire:
		m.note(s, x, data, from)
	case wire == protowire.BytesType && isRepeated(s.field) && s.wire != protowire.StartGroupType:
		err = m.unpack(s, value)
	case checkDefined(s.field) == nil:
		// Protobuf's own parsers would skip the value, and so give a default where the data has something else.
		err = fmt.Errorf("it is not encoded as %s, so the record was written with another schema", spell(s.field))
	}
	if err != nil {
		return s.blame(err)
	}
	return nil
}

func (s *slot) blame(err error) error {
	return &record.FieldError{Field: string(s.field.Name()), Err: err}
}

// note records a value of a field that is not repeated. It replaces any earlier value, and any other
// member of the field's oneof, except that messages are merged.
func (m *message) note(s *slot, x uint64, data []byte, from int) {
	if s.chosen != nil {
		if other := *s.chosen; other != nil && other != s {
			other.turn = 0
		}
		*s.chosen = s
	}
	if s.turn != m.turn || !s.merges {
		s.turn, s.x, s.from = m.turn, x, from
		return
	}
	if s.from != inMerged {
		s.merged = append(s.merged[:0], s.bytes(data)...)
	}
	s.merged, s.from = append(s.merged, data[from:from+int(x)]...), inMerged
}

// mostListBytes bounds the memory of one record's lists. An empty message is two bytes, and may fill hundreds of columns.
const mostListBytes = 256 << 20

var errLongLists = fmt.Errorf("the record's lists would take over %d MiB as columns", mostListBytes>>20)

func (m *message) addElement(s *slot, x uint64, value []byte) error {
	*m.room -= s.cost
	if *m.room < 0 {
		return errLongLists
	}
	return s.add(x, value)
}

// unpack adds the numbers of a packed field.
func (m *message) unpack(s *slot, packed []byte) error {
	for at := 0; at < len(packed) && s.add != nil; {
		var x uint64
		switch rest := packed[at:]; {
		case s.wire == protowire.VarintType:
			x, at = varint(packed, at)
		case s.wire == protowire.Fixed64Type && len(rest) >= 8:
			x, at = binary.LittleEndian.Uint64(rest), at+8
		case s.wire == protowire.Fixed32Type && len(rest) >= 4:
			x, at = uint64(binary.LittleEndian.Uint32(rest)), at+4
		default:
			return errCut
		}
		if at > len(packed) {
			return errCut
		}
		if err := m.addElement(s, x, nil); err != nil {
			return err
		}
	}
	return nil
}
