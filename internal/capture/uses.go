package capture

import (
	"encoding/binary"
	"iter"
	"runtime"
	"slices"
	"sort"
	"strings"
	"unsafe"
)

// uses describes the machine code of a function, and of the user's functions that it refers to, directly or not.
type uses struct {
	addresses []uintptr // the addresses of the static data that it refers to
	locks     bool      // it takes a mutex
}

// lockFunctions start the names of the functions that taking a mutex calls, also where that is inlined.
var lockFunctions = []string{"sync.(*Mutex).", "internal/sync.(*Mutex).", "sync.(*RWMutex)."}

func usesOf(entry uintptr) (u uses) {
	entries := []uintptr{entry}
	for i := 0; i < len(entries); i++ {
		for address := range references(codeOf(entries[i])) {
			target := runtime.FuncForPC(address)
			switch {
			case target == nil && inExecutable(address):
				u.addresses = append(u.addresses, address)
			case target == nil || target.Entry() != address:
			case slices.ContainsFunc(lockFunctions, func(prefix string) bool { return strings.HasPrefix(target.Name(), prefix) }):
				u.locks = true
			case isUserName(target.Name()) && !slices.Contains(entries, address):
				entries = append(entries, address)
			}
		}
	}
	slices.Sort(u.addresses)
	u.addresses = slices.Compact(u.addresses)
	return u
}

// codeOf returns the machine code of the function that starts at entry.
func codeOf(entry uintptr) []byte {
	all := text()
	offset := entry - uintptr(unsafe.Pointer(&all[0]))
	if offset >= uintptr(len(all)) { // It is in a plugin.
		return nil
	}
	rest := all[offset:]
	return rest[:sort.Search(len(rest), func(n int) bool {
		f := runtime.FuncForPC(entry + uintptr(n))
		return f == nil || f.Entry() != entry
	})]
}

// references gives the addresses that amd64 code calls, reads, writes or loads. It tries to decode an instruction at every byte, so it
// also gives some false addresses. Those are too few to be likely to hit a function's entry or a variable.
func references(code []byte) iter.Seq[uintptr] {
	const call, jump = 0xe8, 0xe9
	start := uintptr(unsafe.Pointer(unsafe.SliceData(code)))
	return func(yield func(uintptr) bool) {
		for i := 1; i+4 <= len(code) && runtime.GOARCH == "amd64"; i++ {
			// An offset counts from the end of its instruction.
			address := start + uintptr(i) + 4 + uintptr(int32(binary.LittleEndian.Uint32(code[i:])))
			switch before := code[i-1]; {
			case before&0xc7 == 0x05: // the operand offset(IP)
				address += immediateBytes(code[max(0, i-3)], code[max(0, i-2)])
			case before != call && before != jump:
				continue
			}
			if !yield(address) {
				return
			}
		}
	}
}

// immediateBytes returns the size of the constant that ends an instruction, such as CMPQ offset(IP), $1.
func immediateBytes(prefix, opcode byte) uintptr {
	const escape, word = 0x0f, 0x66
	switch {
	case prefix == escape:
	case slices.Contains([]byte{0x6b, 0x80, 0x83, 0xc0, 0xc1, 0xc6, 0xf6}, opcode):
		return 1
	case slices.Contains([]byte{0x69, 0x81, 0xc7, 0xf7}, opcode):
		if prefix == word {
			return 2
		}
		return 4
	}
	return 0
}
