package capture

import (
	"fmt"
	"path"
	"reflect"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"time"
)

// treatment is how the values of a type are digested.
type treatment uint8

const (
	byKind    treatment = iota
	asBytes             // it has no pointers and no padding
	asInstant           // it is a time.Time
	skipped             // it is a handle, such as a file, a logger or a lock, and is rightly different in each process
)

var treatments sync.Map // reflect.Type to treatment

func treatmentOf(t reflect.Type) treatment {
	known, ok := treatments.Load(t)
	if !ok {
		known = choose(t)
		treatments.Store(t, known)
	}
	return known.(treatment)
}

func choose(t reflect.Type) treatment {
	if t == reflect.TypeFor[time.Time]() {
		return asInstant
	}
	isScalar := t.Kind() <= reflect.Complex128 || t.Kind() == reflect.String
	if t.PkgPath() == "go.shape" && !isScalar { // It stands for a type parameter, and may have another type's pointers.
		return skipped
	}
	switch t.Kind() {
	case reflect.Uintptr, reflect.UnsafePointer, reflect.Chan:
		return skipped
	case reflect.Interface:
		if t == reflect.TypeFor[error]() || isStandard(t.PkgPath()) || isEngineName(t.PkgPath()) && !strings.HasPrefix(t.Name(), "Partitioner") {
			return skipped
		}
		return byKind
	case reflect.Pointer, reflect.Slice:
		if t.Elem().Kind() == reflect.Struct && isHandle(t.Elem()) {
			return skipped
		}
		return byKind
	case reflect.Array:
		if treatmentOf(t.Elem()) == asBytes {
			return asBytes
		}
		return byKind
	case reflect.Struct:
		return chooseForStruct(t)
	case reflect.Map, reflect.String, reflect.Func:
		return byKind
	}
	return asBytes
}

func chooseForStruct(t reflect.Type) treatment {
	if isHandle(t) {
		return skipped
	}
	var plainBytes uintptr
	for f := range t.Fields() {
		if f.Name != "_" && treatmentOf(f.Type) == asBytes {
			plainBytes += f.Type.Size()
		}
	}
	if plainBytes == t.Size() {
		return asBytes
	}
	return byKind
}

// isHandle reports whether goroutines share a struct, or it is the private state of Go's library or the engine.
func isHandle(t reflect.Type) bool {
	isValue := t == reflect.TypeFor[time.Time]() || t.PkgPath() == "math/big"
	foreign := !isValue && (isStandard(t.PkgPath()) || isEngineName(t.PkgPath()))
	for f := range t.Fields() {
		if f.Type.Kind() == reflect.Chan || foreign && !f.IsExported() {
			return true
		}
	}
	return hasLock(t)
}

// hasLock reports whether a struct has a lock, also inside a struct of the user's that it embeds.
func hasLock(t reflect.Type) bool {
	for f := range t.Fields() {
		if isLock(f.Type) || f.Anonymous && f.Type.Kind() == reflect.Struct && !isStandard(f.Type.PkgPath()) && hasLock(f.Type) {
			return true
		}
	}
	return false
}

func isLock(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch t {
	case reflect.TypeFor[sync.Mutex](), reflect.TypeFor[sync.RWMutex](), reflect.TypeFor[sync.Once](),
		reflect.TypeFor[sync.Locker](), reflect.TypeFor[sync.Cond]():
		return true
	}
	return false
}

// mainModule may be named without a dot, like a package of Go's library.
var mainModule = sync.OnceValue(func() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	return info.Main.Path
})

// isUserName reports whether the full name of a function or a variable is in the user's own module.
func isUserName(name string) bool {
	inModule := strings.HasPrefix(name, mainModule()+".") || strings.HasPrefix(name, mainModule()+"/")
	return strings.HasPrefix(name, "main.") || inModule && !isEngineName(name)
}

func isStandard(packagePath string) bool {
	first, _, _ := strings.Cut(strings.TrimSuffix(packagePath, "_test"), "/")
	isUsers := first == "main" || first == "command-line-arguments" || strings.HasPrefix(mainModule()+"/", first+"/")
	return !strings.Contains(first, ".") && first != "" && !isUsers
}

// The engine's own closures are not watched: they hold per-process state, and are built from a plan that the driver sent. The libraries on top
// of the engine, and the adapters of package stream, hold users' functions, and so are watched like users' code.
var (
	enginePart = regexp.MustCompile(`^(cli|connectors|internal|rdd|scheduler|service|shuffle|sql|state|stream)([./]|$)`)
	userPart   = regexp.MustCompile(`^stream/adapters\.go$|^rdd/(pregel|haloop)|^[^[]*_test\b`)

	modulePath   = strings.TrimSuffix(reflect.TypeFor[Watch]().PkgPath(), "internal/capture")
	moduleFolder = sync.OnceValue(func() string {
		_, file, _, _ := runtime.Caller(0)
		return strings.TrimSuffix(path.Dir(file), "internal/capture")
	})
)

// isEngineName takes the full name of a package or a function.
func isEngineName(name string) bool { return isEngine(strings.CutPrefix(name, modulePath)) }
func isEngineFile(file string) bool { return isEngine(strings.CutPrefix(file, moduleFolder())) }

func isEngine(relative string, inModule bool) bool {
	return inModule && enginePart.MatchString(relative) && !userPart.MatchString(relative)
}

// Caller returns the file and line from which a user's code called into the engine.
func Caller() string {
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for {
		f, more := frames.Next()
		if !more || !isEngineFile(f.File) {
			return fmt.Sprintf("%s:%d", path.Base(f.File), f.Line)
		}
	}
}
