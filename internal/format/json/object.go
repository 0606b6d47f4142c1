package json

import (
	"bytes"
	"errors"
	"math"
	"slices"

	"github.com/streamd/streamd/record"
)

// object decodes the top level of a record, or a struct.
type object struct {
	fields  []field
	unread  []field // the fields of a struct that the query does not read; fillUnread gives them nulls
	holds   contents
	depth   int
	visit   int // counts the objects decoded, so that each field's filled and otherCase need no clearing
	start   member
	members map[string]*member // by text
	spare   member             // used for a member when there is no room to remember another
}

// contents says which part of a table an object holds. That decides whether a member which is not read is unknown to an inferred table.
type contents uint8

const (
	structFields contents = iota // the fields of one column, all of which are read
	tableColumns                 // the table's columns, of which some are read
	otherFields                  // nothing that was inferred
)

// isExtra reports whether a member that is not read is also unknown to an inferred table.
func (o *object) isExtra(name []byte, inferred *record.InferredRead) bool {
	if slices.ContainsFunc(o.unread, func(f field) bool { return bytes.EqualFold(name, []byte(f.name)) }) {
		return false
	}
	return o.holds == structFields || o.holds == tableColumns && inferred.Columns.Index(string(name)) < 0
}

type field struct {
	column
	name   string
	filled int // the last visit that gave it a value

	// A name in another letter case counts only if the exact name is absent, so its value is decoded when the object ends.
	otherCase     int // the last visit that had such a name
	otherName     string
	otherCaseFrom int // where its value starts; failed if there were several
}

// member is the text from the end of one value to the start of the next, such as
// `, "id": `, or to the end of the object.
type member struct {
	words, masks [2]uint64 // the first 16 bytes of text
	text         string
	next         *member // the member that followed it last time
	field        *field  // nil if the value is skipped
	action       action
	steady       bool // its value is skipped, and has not been seen to change its shape often
	name         string
	earlier      [3]*member // other members that have followed it
	inside       *object    // guesses the members of its value, if that is a skipped object
	stretch      stretch    // the stretch that starts with its value, if its action is skipStretch
}

type action uint8

const (
	skipValue   action = iota
	skipStretch        // skip this value and the next ones together, if they have their usual shape
	decodeValue
	deferValue
	extraValue // the value of a field that the inferred columns lack
	endObject
)

// An object remembers at most maxMembers members, each of at most maxMemberText bytes.
const (
	maxMembers    = 2048
	maxMemberText = 256
)

// unmatched is a member that no text matches. It is the first guess after a new member.
var unmatched = &member{words: [2]uint64{1}}

func newObject(schema record.Schema, vectors []*record.Vector, depth int) *object {
	o := &object{depth: depth, start: member{next: unmatched}, members: map[string]*member{}}
	for i, f := range schema {
		if f.Type.Unread {
			o.unread = append(o.unread, field{column: column{Vector: vectors[i]}, name: f.Name})
		} else {
			o.fields = append(o.fields, field{column: newColumn(vectors[i], depth), name: f.Name})
		}
	}
	return o
}

// fillUnread gives the unread fields of the structs within an object their nulls, for all the rows so far at once.
func (o *object) fillUnread() {
	for i := range o.fields {
		f := &o.fields[i]
		if f.Type.Kind != record.Struct || f.object == nil {
			continue
		}
		for j := range f.object.unread {
			unread := &f.object.unread[j]
			unread.AppendNulls(f.Len() - unread.Len())
		}
		f.object.fillUnread()
	}
}

var errTwice = errors.New("the record has it twice")

// object decodes the object that opens at p, and adds one row to each field.
func (d *decoder) object(o *object, p int) int {
	o.visit++
	missing := len(o.fields)
	for previous := &o.start; ; {
		m := previous.next
		if d.starts(p, m) && (len(m.text) <= 16 || d.has(p, m.text)) {
			p += len(m.text)
		} else if m, p = d.member(o, previous, p); p == failed {
			return failed
		}
	value:
		previous = m
		if m.action == decodeValue { // the commonest, which the switch would take longer to reach
			f := m.field
			if f.filled == o.visit {
				d.err = errTwice
				return d.within(f.name)
			}
			f.filled = o.visit
			missing--
			p = f.decode(d, &f.column, p)
			if p == failed {
				return d.within(f.name)
			}
			continue
		}
		switch m.action {
		case skipStretch:
			m, p = d.passStretch(o, m, p)
			if m.action != skipStretch {
				goto value
			}
			previous = m
			fallthrough
		case skipValue:
			if d.at(p) == '"' {
				if end := d.nextMark(p + 1); d.at(end) == '"' {
					p = end + 1
					continue
				}
			} else if d.at(p)-'1' < 9 {
				end := p + 1 + leadingDigits(d.word(p+1))
				if d.at(end) == '.' && d.at(end+1)-'0' <= 9 {
					end += 2 + leadingDigits(d.word(end+2))
				}
				if !goesOn[d.at(end)] {
					p = end
					continue
				}
			}
			p = d.skipValueOf(o, m, p)
		case deferValue:
			f := m.field
			f.otherCaseFrom = p
			if f.otherCase == o.visit {
				f.otherCaseFrom = failed
			}
			f.otherCase, f.otherName = o.visit, m.name
			missing += len(o.fields) // so that fillMissing looks at it
			p = d.skip(p, o.depth)
		case extraValue:
			if !d.allowsExtra(m.name, p) {
				return failed
			}
			p = d.skip(p, o.depth)
		case endObject:
			if missing > 0 {
				return d.fillMissing(o, p)
			}
			return p
		}
		if p == failed {
			return failed
		}
	}
}

// starts reports whether the text at p starts as a member's does.
func (s *scanner) starts(p int, m *member) bool {
	return s.word(p)&m.masks[0] == m.words[0] && s.word(p+8)&m.masks[1] == m.words[1]
}

// A decoder guesses the members of at most mostSkippedObjects skipped objects. It stops guessing in one that has
// had mostSkippedMembers different members, as a map with ever new keys soon has.
const mostSkippedObjects, mostSkippedMembers = 64, 128

// skipValueOf skips the value of a member. It treats an object as a struct with no fields, so that the object's members are guessed too.
func (d *decoder) skipValueOf(o *object, m *member, p int) int {
	if d.at(p) != '{' {
		return d.skip(p, o.depth)
	}
	if m.inside == nil && m != &o.spare && o.depth < maxDepth && d.skippedObjects < mostSkippedObjects {
		m.inside = newObject(nil, nil, o.depth+1)
		m.inside.holds = otherFields
		d.skippedObjects++
	}
	if m.inside == nil || len(m.inside.members) >= mostSkippedMembers {
		return d.skip(p, o.depth)
	}
	return d.object(m.inside, p)
}

// allowsExtra reports whether the record may have the value at p in a field that no inferred column
// holds. A null is always allowed, since dropping it loses nothing.
func (d *decoder) allowsExtra(name string, p int) bool {
	if p != failed && d.at(p) == 'n' {
		return true
	}
	d.err = d.inferred.Extra(name)
	return d.err == nil
}

func (s *scanner) has(p int, text string) bool {
	return p+len(text) <= s.end && string(s.text[p:p+len(text)]) == text
}

func (d *decoder) fillMissing(o *object, end int) int {
	for i := range o.fields {
		switch f := &o.fields[i]; {
		case f.filled == o.visit:
			if f.otherCase == o.visit && d.inferred != nil && !d.allowsExtra(f.otherName, f.otherCaseFrom) {
				return failed
			}
		case f.otherCase != o.visit:
			f.AppendNull()
		case f.otherCaseFrom == failed:
			d.err = errTwice
			return d.within(f.name)
		case f.decode(d, &f.column, f.otherCaseFrom) == failed:
			return d.within(f.name)
		}
	}
	return end
}

// member finds the member at p, after a wrong guess, and makes it the next guess. Optional fields and other orders
// of keys give a member a few usual successors, so it tries those before it parses.
func (d *decoder) member(o *object, previous *member, p int) (*member, int) {
	for i, m := range previous.earlier {
		// A stretch needs all the space before a value to be in its member.
		if m != nil && d.starts(p, m) && (len(m.text) <= 16 || d.has(p, m.text)) && !isSpace(d.at(p+len(m.text))) {
			previous.next, previous.earlier[i] = m, previous.next
			return m, p + len(m.text)
		}
	}
	var (
		end  int
		more bool
		name []byte
	)
	if previous == &o.start {
		end, more = d.first(p)
	} else {
		end, more = d.following(p, '{')
	}
	if more {
		name, end = d.key(end)
	}
	if end == failed {
		return nil, failed
	}
	text := d.text[p:end]
	m := o.members[string(text)]
	if m == nil {
		o.spare = member{next: unmatched, action: endObject}
		if more {
			o.spare.field, o.spare.action = o.find(name)
		}
		if o.spare.action == skipValue && d.inferred != nil && o.isExtra(name, d.inferred) {
			o.spare.action = extraValue
		}
		if len(o.members) == maxMembers || len(text) > maxMemberText {
			if d.inferred != nil {
				o.spare.name = string(name)
			}
			return &o.spare, end
		}
		m = o.learn(o.spare, string(text), string(name))
	}
	if m != previous.next {
		copy(previous.earlier[1:], previous.earlier[:])
		previous.next, previous.earlier[0] = m, previous.next
	}
	return m, end
}

func (o *object) learn(m member, text, name string) *member {
	m.text, m.name, m.steady = text, name, m.action == skipValue
	if m.steady {
		m.action = skipStretch
	}
	for i := range min(len(text), 16) {
		m.words[i/8] |= uint64(text[i]) << (i % 8 * 8)
		m.masks[i/8] |= math.MaxUint8 << (i % 8 * 8)
	}
	o.members[text] = &m
	return &m
}

func (o *object) find(name []byte) (*field, action) {
	for i := range o.fields {
		if string(name) == o.fields[i].name {
			return &o.fields[i], decodeValue
		}
	}
	if slices.ContainsFunc(o.unread, func(f field) bool { return string(name) == f.name }) {
		return nil, skipValue
	}
	for i := range o.fields {
		if bytes.EqualFold(name, []byte(o.fields[i].name)) {
			return &o.fields[i], deferValue
		}
	}
	return nil, skipValue
}
