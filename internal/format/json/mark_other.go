//go:build !amd64 || purego

package json

func mark(marks, text []byte) { markPortable(marks, text) }
