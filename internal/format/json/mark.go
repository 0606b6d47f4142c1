package json

import "encoding/binary"

// markBlock is how many bytes mark takes at a time.
const markBlock = 64

const (
	ones  = 0x0101010101010101
	highs = 0x80 * ones
)

// markPortable sets one bit of marks for each byte of text, lowest first, if a
// string cannot just run on over that byte: a quote, a backslash, a control
// character, or anything beyond ASCII. The length of text is a multiple of markBlock.
func markPortable(marks, text []byte) {
	for i := range len(text) / 8 {
		const gather = 0x0002040810204081 // moves the top bit of each byte into the top byte
		marks[i] = byte(special(binary.LittleEndian.Uint64(text[8*i:])) * gather >> 56)
	}
}

// special returns the top bit of each byte of w that mark would mark.
func special(w uint64) uint64 {
	low := w &^ highs
	plain := (low + 0x60*ones) & (low ^ '"'*ones + 0x7f*ones) & (low ^ '\\'*ones + 0x7f*ones)
	return (^plain | w) & highs
}
