package capture

import (
	"debug/dwarf"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"
	"unsafe"
)

// The attributes that Go's linker adds to a type.
const goKind, goElem, goRuntimeType dwarf.Attr = 0x2900, 0x2902, 0x2904

// libraryTypes are those of Go's library that have a treatment of their own.
var libraryTypes = map[string]reflect.Type{
	"sync.Mutex": reflect.TypeFor[sync.Mutex](), "sync.RWMutex": reflect.TypeFor[sync.RWMutex](), "sync.Once": reflect.TypeFor[sync.Once](),
	"time.Time": reflect.TypeFor[time.Time](),
}

func attribute[T any](e *dwarf.Entry, name dwarf.Attr) T {
	value, _ := e.Val(name).(T)
	return value
}

// debugTypes finds the types that debug information describes.
type debugTypes struct {
	data        *dwarf.Data
	descriptors unsafe.Pointer // the base address of the offsets in goRuntimeType
	known       map[dwarf.Offset]reflect.Type
}

// newDebugTypes needs the offset of one entry whose type t is known, from which it finds the base address of all type descriptors.
func newDebugTypes(data *dwarf.Data, offset dwarf.Offset, t reflect.Type) *debugTypes {
	d := &debugTypes{data: data, known: map[dwarf.Offset]reflect.Type{}}
	e, _ := d.entry(offset)
	d.descriptors = unsafe.Add(reflect.ValueOf(t).UnsafePointer(), -attribute[uint64](e, goRuntimeType))
	return d
}

// entry returns the entry at an offset, and a reader at its children. The entry is empty if it cannot be read.
func (d *debugTypes) entry(offset dwarf.Offset) (*dwarf.Entry, *dwarf.Reader) {
	reader := d.data.Reader()
	reader.Seek(offset)
	e, _ := reader.Next()
	if e == nil {
		e = &dwarf.Entry{}
	}
	return e, reader
}

// at returns the type that the entry at an offset describes, or a type with the same layout. It returns nil if it can do neither.
func (d *debugTypes) at(offset dwarf.Offset) reflect.Type {
	t, seen := d.known[offset]
	if !seen {
		d.known[offset] = nil // for a type that refers to itself
		t = d.find(d.entry(offset))
		d.known[offset] = t
	}
	return t
}

// find returns an entry's type. The linker drops the descriptor of a type that is never allocated or put
// in an interface, so for such a type find builds one with the same layout.
func (d *debugTypes) find(e *dwarf.Entry, children *dwarf.Reader) reflect.Type {
	descriptor := attribute[uint64](e, goRuntimeType)
	if descriptor != 0 {
		return typeAt(unsafe.Add(d.descriptors, descriptor))
	}
	name, size := attribute[string](e, dwarf.AttrName), uintptr(attribute[int64](e, dwarf.AttrByteSize))
	kind := reflect.Kind(attribute[int64](e, goKind))
	switch {
	case libraryTypes[name] != nil:
		return libraryTypes[name]
	case e.Tag == dwarf.TagBaseType && kind != reflect.Uintptr:
		return map[uintptr]reflect.Type{
			1: reflect.TypeFor[int8](), 2: reflect.TypeFor[int16](), 4: reflect.TypeFor[int32](), 8: reflect.TypeFor[int64](),
		}[size]
	case kind == reflect.String:
		return reflect.TypeFor[string]()
	case kind == reflect.Struct && (isUserName(name) || strings.HasPrefix(name, "struct {")):
		return d.structOf(children, size)
	case kind == reflect.Slice:
		return derive(d.at(attribute[dwarf.Offset](e, goElem)), reflect.SliceOf)
	case e.Tag == dwarf.TagPointerType && strings.HasPrefix(name, "*"):
		return derive(d.at(attribute[dwarf.Offset](e, dwarf.AttrType)), reflect.PointerTo)
	case kind == reflect.Array && size > 0:
		return derive(d.at(attribute[dwarf.Offset](e, dwarf.AttrType)), func(t reflect.Type) reflect.Type { return reflect.ArrayOf(int(size/t.Size()), t) })
	case e.Tag == dwarf.TagTypedef && kind == reflect.Invalid: // another name for the entry
		return d.at(attribute[dwarf.Offset](e, dwarf.AttrType))
	}
	return nil
}

func derive(element reflect.Type, with func(reflect.Type) reflect.Type) reflect.Type {
	if element == nil {
		return nil
	}
	return with(element)
}

// structOf returns nil unless every field is known.
func (d *debugTypes) structOf(members *dwarf.Reader, size uintptr) reflect.Type {
	var fields []reflect.StructField
	for e, _ := members.Next(); size > 0 && e != nil && e.Tag == dwarf.TagMember; e, _ = members.Next() {
		t := d.at(attribute[dwarf.Offset](e, dwarf.AttrType))
		if t == nil {
			return nil
		}
		fields = append(fields, reflect.StructField{Name: fmt.Sprint("F", len(fields)), Type: t})
	}
	t := reflect.StructOf(fields)
	if t.Size() != size {
		return nil
	}
	return t
}
