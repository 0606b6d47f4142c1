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

//go:noescape
func markAVX2(marks, text []byte)
