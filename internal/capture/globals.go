package capture

import (
	"debug/dwarf"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"reflect"
	"strings"
	"unsafe"
)

// global is a package-level variable.
type global struct {
	name  string // with its package's path
	value reflect.Value
}

func (g global) packagePath() string { return g.name[:strings.LastIndex(g.name, ".")] }

// debugVariable is a package-level variable as the debug information has it.
type debugVariable struct {
	address uint64 // before the executable was loaded
	typ     dwarf.Offset
}

// userGlobals returns the package-level variables of the user's module. Only an executable's debug information
// has their types, so there are none if that was left out, as go run does, or if the format is not ELF.
func userGlobals() (all []global) {
	data := readDebugInformation()
	if data == nil {
		return nil
	}
	// One variable whose address and type are known shows where the others were loaded.
	known := modulePath + "internal/capture.zeroed"
	variables := readVariables(data, func(unit string) bool { return isUserName(unit+".") || strings.HasPrefix(known, unit+".") })
	base, found := variables[known]
	if !found {
		return nil
	}
	types := newDebugTypes(data, base.typ, reflect.TypeOf(zeroed))
	for name, v := range variables {
		t := types.at(v.typ)
		if t != nil && isUserName(name) {
			all = append(all, global{name, reflect.NewAt(t, unsafe.Add(unsafe.Pointer(&zeroed), v.address-base.address)).Elem()})
		}
	}
	return all
}

// readVariables returns the variables of the wanted packages by their full names.
func readVariables(data *dwarf.Data, wanted func(packagePath string) bool) map[string]debugVariable {
	const fixedAddress = 0x03 // DW_OP_addr
	all, entries := map[string]debugVariable{}, data.Reader()
	for e, _ := entries.Next(); e != nil; e, _ = entries.Next() {
		name := attribute[string](e, dwarf.AttrName)
		if e.Tag == dwarf.TagCompileUnit && wanted(name) {
			continue
		}
		entries.SkipChildren()
		location := attribute[[]byte](e, dwarf.AttrLocation)
		if e.Tag == dwarf.TagVariable && len(location) == 9 && location[0] == fixedAddress {
			all[name] = debugVariable{binary.LittleEndian.Uint64(location[1:]), attribute[dwarf.Offset](e, dwarf.AttrType)}
		}
	}
	return all
}

// readDebugInformation returns nil if there is none. It leaves out the large sections that describe code.
func readDebugInformation() *dwarf.Data {
	executable, err := os.Open("/proc/self/exe") // still the running binary, even if a new build has replaced its file
	if err != nil {
		return nil
	}
	defer executable.Close()
	file, err := elf.NewFile(executable)
	if err != nil {
		return nil
	}
	// A section that is missing or cannot be read fails below, or hides its entries.
	read := func(name string) []byte {
		section := file.Section(name)
		if section == nil {
			return nil
		}
		// Section.Data would grow its buffer step by step, to three times the size of a section that has tens of megabytes.
		content := make([]byte, section.Size)
		n, _ := io.ReadFull(section.Open(), content)
		return content[:n]
	}
	data, err := dwarf.New(read(".debug_abbrev"), nil, nil, read(".debug_info"), nil, nil, nil, read(".debug_str"))
	if err != nil || data.AddSection(".debug_addr", read(".debug_addr")) != nil {
		return nil
	}
	return data
}
