//go:build !purego

package json

import "golang.org/x/sys/cpu"

func mark(marks, text []byte) {
	if cpu.X86.HasAVX2 {
		markAVX2(marks[:len(text)/8], text)
	} else {
		markPortable(marks, text)
	}
}

func (s *shape) matched(text []byte) int {
	if cpu.X86.HasAVX2 {
		return matchedAVX2(&s.low[0], &s.high[0], &text[0], len(s.low))
	}
	return matchedPortable(s.low, s.high, text)
}

//go:noescape
func matchedAVX2(low, high, text *byte, size int) int

//go:noescape
func markAVX2(marks, text []byte)
