package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// maxDepth bounds the nesting of a type that contains itself.
const maxDepth = 128

var errCut = errors.New("the record ends too soon, or has an impossible length")

// input is the part of a record that is still to be read. After a failure it is empty, and every read returns zero.
type input struct {
	data  []byte
	err   error
	items int64 // how many more items the record's arrays and maps may have
	depth int
}

func (in *input) fail(err error) {
	in.data = nil
	if in.err == nil {
		in.err = err
	}
}

func (in *input) long() int64 {
	if len(in.data) > 0 && in.data[0] < 0x80 {
		c := int64(in.data[0])
		in.data = in.data[1:]
		return c>>1 ^ -(c & 1)
	}
	n, size := binary.Varint(in.data)
	if size <= 0 {
		in.fail(errCut)
		return 0
	}
	in.data = in.data[size:]
	return n
}

// take returns the next n bytes, or nil.
func (in *input) take(n int64) []byte {
	if uint64(n) > uint64(len(in.data)) {
		in.fail(errCut)
		return nil
	}
	b := in.data[:n]
	in.data = in.data[n:]
	return b
}

// choice reads which of n branches or symbols comes.
func (in *input) choice(n int) (int, bool) {
	i := in.long()
	if uint64(i) >= uint64(n) {
		in.fail(fmt.Errorf("it picks number %d of %d choices", i, n))
	}
	return int(i), in.err == nil
}

// block reads the head of a block of an array or a map, and returns how many items it has.
func (in *input) block() int64 {
	count := in.long()
	if count < 0 {
		count = -count
		in.long() // its size in bytes
	}
	in.items -= count
	if count < 0 || in.items < 0 {
		in.fail(errCut)
		return 0
	}
	return count
}

// each calls item for all items of an array or a map.
func (in *input) each(item step) {
	for count := in.block(); count > 0; count = in.block() {
		for ; count > 0 && in.err == nil; count-- {
			item(in)
		}
	}
}

// step reads one value.
type step func(*input)

// skipper returns a step that skips a value.
func (s *Schema) skipper(n *node) step {
	if _, constant := constantOf(n); constant {
		return func(*input) {}
	}
	var parts []step
	for i := range n.Fields {
		parts = append(parts, s.skipper(&n.Fields[i].Type))
	}
	for i := range n.Branches {
		parts = append(parts, s.skipper(&n.Branches[i]))
	}
	if n.Branches != nil {
		return oneOf(parts)
	}
	switch n.Type {
	case "int", "long", "enum":
		return func(in *input) { in.long() }
	case "string", "bytes":
		return func(in *input) { in.take(in.long()) }
	case "null", "boolean", "float", "double", "fixed":
		size := int64(map[string]int{"boolean": 1, "float": 4, "double": 8, "fixed": n.Size}[n.Type])
		return func(in *input) { in.take(size) }
	case "record":
		return inTurn(parts)
	case "array":
		item := s.skipper(n.Items)
		return func(in *input) { in.each(item) }
	case "map":
		entry := inTurn([]step{s.skipper(&node{Type: "string"}), s.skipper(n.Values)})
		return func(in *input) { in.each(entry) }
	}
	var named step // compiled when it is met, since it may contain itself
	return func(in *input) {
		in.depth++
		if in.depth > maxDepth || s.named[n.Type] == nil {
			in.fail(fmt.Errorf("its type %s is unknown, or nested more than %d deep", n.Type, maxDepth))
		}
		if in.err == nil {
			if named == nil {
				named = s.skipper(s.named[n.Type])
			}
			// If each of n types has two fields of the previous type, the last holds 2^n values in no bytes. So such values count as items.
			before := len(in.data)
			named(in)
			if len(in.data) == before {
				in.items--
				if in.items < 0 {
					in.fail(errCut)
				}
			}
		}
		in.depth--
	}
}

func oneOf(branches []step) step {
	return func(in *input) {
		if i, ok := in.choice(len(branches)); ok {
			branches[i](in)
		}
	}
}

func inTurn(steps []step) step {
	return func(in *input) {
		for _, s := range steps {
			s(in)
		}
	}
}
