package capture

import (
	"fmt"
	"path"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"sort"
	"strings"
	"sync"
	"unsafe"

	"github.com/streamd/streamd/internal/codec"
)

// A func value points to a struct: the address of its code, in a field named F, and then the variables
// that it captures. The compiler emits the type of that struct for the allocator, even in a stripped
// binary, but only the instructions that make the closure refer to it:
//
//	load the address of the type
//	call the allocator
//	load the address of the code, and store it in F
//
// So the type is found by searching the program's text for the last of these. If the search fails, as on
// an architecture that addressLoads does not know, the closure is taken to capture nothing.

// function describes the code of a func value.
type function struct {
	name     functionName
	position string       // its file and line, or its name if it has none
	layout   reflect.Type // nil if what it captures is not watched
	internal bool         // it is part of the engine
	uses
}

type functionName string

var functions sync.Map // the address of the code to *function

// closureOf describes an addressable func that is not nil, and returns its captured variables.
func closureOf(f reflect.Value) (*function, []reflect.Value) {
	closure := *(*unsafe.Pointer)(f.Addr().UnsafePointer())
	code := *(*unsafe.Pointer)(closure)
	known, ok := functions.Load(uintptr(code))
	if !ok {
		known = describe(code, closure)
		functions.Store(uintptr(code), known)
	}
	described := known.(*function)
	if described.layout == nil {
		return described, nil
	}
	fields := reflect.NewAt(described.layout, closure).Elem()
	var captured []reflect.Value
	for i := 1; i < fields.NumField(); i++ {
		captured = append(captured, fields.Field(i))
	}
	return described, captured
}

// functionOf is like closureOf. But if the closure captures a lock or takes one, it leaves out the captured
// pointers, slices and maps, since other goroutines may be changing what they refer to.
func functionOf(f reflect.Value) (*function, []reflect.Value) {
	described, captured := closureOf(f)
	if described.layout != nil && (described.locks || hasLock(described.layout)) {
		captured = slices.DeleteFunc(captured, func(v reflect.Value) bool { return codec.SharesMemory(v.Type()) })
	}
	return described, captured
}

func describe(code, closure unsafe.Pointer) *function {
	symbol := runtime.FuncForPC(uintptr(code))
	file, line := symbol.FileLine(uintptr(code))
	f := &function{name: functionName(symbol.Name()), position: fmt.Sprintf("at %s:%d", path.Base(file), line), internal: isEngineFile(file)}
	method, isMethodValue := strings.CutSuffix(symbol.Name(), "-fm")
	if isMethodValue {
		f.position, f.internal = path.Base(method), isEngineName(method)
	}
	if !f.internal {
		f.uses = usesOf(uintptr(code))
	}
	if !f.internal && !inExecutable(uintptr(closure)) { // a closure that captures nothing is static, and so lies in the executable
		f.layout = findLayout(code)
	}
	return f
}

// zeroed lies in the last part of the executable's memory, as variables without pointers or an initial value do.
var zeroed byte

// inExecutable reports whether an address is in the executable's code or static data. It allows 16 MiB
// for the variables that follow zeroed. The heap is much further away.
func inExecutable(address uintptr) bool {
	const following = 16 << 20
	return uintptr(unsafe.Pointer(unsafe.SliceData(text()))) <= address && address <= uintptr(unsafe.Pointer(&zeroed))+following
}

// text returns the program's machine code.
var text = sync.OnceValue(func() []byte {
	inside := reflect.ValueOf(strings.Repeat).UnsafePointer()
	extent := func(direction int) int {
		return sort.Search(1<<30, func(n int) bool { return runtime.FuncForPC(uintptr(inside)+uintptr(direction*n)) == nil })
	}
	before := extent(-1) - 1
	return unsafe.Slice((*byte)(unsafe.Add(inside, -before)), before+extent(1))
})

// findLayout searches ever further from a closure's code, which is usually near the code that makes it.
func findLayout(code unsafe.Pointer) reflect.Type {
	all := text()
	middle := int(uintptr(code) - uintptr(unsafe.Pointer(&all[0])))
	for radius := 16 << 10; radius < 8*len(all); radius *= 8 {
		var previous uintptr
		for address := range addressLoads(all[max(0, middle-radius):min(len(all), middle+radius)]) {
			if address == uintptr(code) && inExecutable(previous) {
				layout := layoutAt(unsafe.Add(code, previous-address))
				if layout != nil {
					return layout
				}
			}
			previous = address
		}
	}
	return nil
}

// layoutAt returns the type at an address, or nil if that is not a closure's type. The address may point at anything, because
// a method value can be made without an allocation, and then no type is loaded before its code.
func layoutAt(address unsafe.Pointer) (layout reflect.Type) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }()
	t := typeAt(address)
	if t.Size() < 1<<16 && t.Kind() == reflect.Struct && t.Field(0).Name == "F" && t.Field(0).Type.Kind() == reflect.Uintptr {
		return t
	}
	return nil
}

func typeAt(descriptor unsafe.Pointer) reflect.Type {
	empty := struct{ descriptor, value unsafe.Pointer }{descriptor: descriptor}
	return reflect.TypeOf(*(*any)(unsafe.Pointer(&empty)))
}
