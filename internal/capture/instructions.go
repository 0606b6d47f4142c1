package capture

import (
	"encoding/binary"
	"iter"
	"runtime"
	"unsafe"
)

// addressLoads gives, in order, the addresses that some machine code loads into registers.
func addressLoads(code []byte) iter.Seq[uintptr] {
	start := uintptr(unsafe.Pointer(unsafe.SliceData(code)))
	return func(yield func(uintptr) bool) {
		for i := 0; i+8 <= len(code); i++ {
			address, loads := addressLoad(binary.LittleEndian.Uint64(code[i:]), start+uintptr(i))
			if loads && !yield(address) {
				return
			}
		}
	}
}

// addressLoad decodes the eight bytes at pc.
func addressLoad(bits uint64, pc uintptr) (address uintptr, loads bool) {
	switch runtime.GOARCH {
	case "amd64": // LEAQ offset(IP), register
		const length = 7
		return pc + length + uintptr(int32(bits>>24)), bits&0xc7fffb == 0x058d48
	case "arm64": // ADRP page, register; ADD $offset, register
		adrp, add := uint32(bits), uint32(bits>>32)
		pages := int32(adrp>>5<<13|adrp>>29&3<<11) >> 11
		return pc&^0xfff + uintptr(pages)<<12 + uintptr(add>>10&0xfff),
			pc%4 == 0 && adrp&0x9f000000 == 0x90000000 && add&0xffc00000 == 0x91000000 && add>>5&31 == adrp&31
	}
	return 0, false
}
