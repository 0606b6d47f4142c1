package radix

import "encoding/binary"

// The digit of a text is its next seven bytes, and then one byte for its remaining length. A length of
// moreText means that more than seven remain.
const textDigitBytes, moreText = 7, 8

// SortText is [Sort] by the bytes that a function gives for each row. It overwrites the digits.
func SortText[S string | []byte](ranks, spare []Rank, text func(row int) S) {
	sortText(ranks, spare, text, 0)
}

func sortText[S string | []byte](ranks, spare []Rank, text func(row int) S, sorted int) {
	for i := range ranks {
		ranks[i].Digit = textDigit(text(ranks[i].Row)[sorted:])
	}
	Sort(ranks, spare)
	for len(ranks) > 0 {
		tied := 1
		for tied < len(ranks) && ranks[tied].Digit == ranks[0].Digit {
			tied++
		}
		if tied > 1 && uint8(ranks[0].Digit) == moreText {
			sortText(ranks[:tied], spare, text, sorted+textDigitBytes)
		}
		ranks = ranks[tied:]
	}
}

func textDigit[S string | []byte](s S) uint64 {
	if len(s) >= moreText {
		return binary.BigEndian.Uint64([]byte(s[:8]))&^0xff | moreText
	}
	var word [8]byte
	copy(word[:], s)
	return binary.BigEndian.Uint64(word[:]) | uint64(len(s))
}
