package capture

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
)

// Some variables belong to the process and outlive a job: package-level variables, and those that main passes to a
// job or to a SQL function. The tasks of other jobs may have changed them, or be changing them now. So they are
// digested once, before any job runs, and processes compare those first digests.

// startValue is a variable of the process, with its digest from before any job ran.
type startValue struct {
	description string
	value       reflect.Value
	digest      uint64
	replaced    *atomic.Bool
}

func newStartValue(description string, value reflect.Value) startValue {
	return startValue{description, value, new(Tracker).digest(variable{value: value}), new(atomic.Bool)}
}

// unchanged reports whether the variable still has its first value. A job may have overwritten it, for example
// with the driver's value, and then a difference between the first values does no harm.
func (s startValue) unchanged() bool {
	if !s.replaced.Load() && new(Tracker).digest(variable{value: s.value}) != s.digest {
		s.replaced.Store(true)
	}
	return !s.replaced.Load()
}

var process struct {
	sync.RWMutex
	globals   []startValue // by address
	residents []*Resident
	shared    map[uintptr]bool // the addresses that job functions capture
	ranTasks  atomic.Bool
}

// A Resident is a function that all the jobs of a process may call. It can be an argument of [Tracker.Watch].
type Resident struct {
	name     string
	function any
	values   []startValue
}

// NewResident registers a function. Call it before [RecordStart], or the function is not checked.
func NewResident(name string, function any) *Resident {
	process.Lock()
	defer process.Unlock()
	r := &Resident{name: name, function: function}
	process.residents = append(process.residents, r)
	return r
}

// Share records the variables that a job function captures. They outlive one run of the job, so an earlier run may have changed them.
func Share[F any](job F) {
	f := reflect.ValueOf(&job).Elem()
	if f.IsNil() {
		return
	}
	process.Lock()
	defer process.Unlock()
	if process.shared == nil {
		process.shared = map[uintptr]bool{}
	}
	_, captured := closureOf(f)
	for _, value := range captured {
		for _, v := range appendVariables(nil, value, nil) {
			process.shared[v.address] = true
		}
	}
}

// NoteTask says that a task is about to run in this process.
func NoteTask() { process.ranTasks.Store(true) }

// isShared reports whether the tasks of other jobs can reach an address.
func isShared(address uintptr) bool {
	process.RLock()
	defer process.RUnlock()
	return process.shared[address] || inExecutable(address)
}

// RecordStart digests the variables of the process. Each process of a cluster calls it before it runs a job.
func RecordStart() {
	process.Lock()
	defer process.Unlock()
	if process.shared == nil && len(process.residents) == 0 { // The binary has no functions of a user's.
		return
	}
	globals := userGlobals()
	guarded := map[string]bool{} // by package
	for _, g := range globals {
		guarded[g.packagePath()] = guarded[g.packagePath()] || isLock(g.value.Type())
	}
	for _, g := range globals {
		// A goroutine that main started may be writing a map under a lock, and reading it then ends the process.
		t := g.value.Type()
		if t.Size() > 0 && treatmentOf(t) != skipped && (!guarded[g.packagePath()] || !holdsMap(t, map[reflect.Type]bool{})) {
			process.globals = append(process.globals, newStartValue("the package-level variable "+g.name, g.value))
		}
	}
	slices.SortFunc(process.globals, func(a, b startValue) int { return cmp.Compare(a.value.UnsafeAddr(), b.value.UnsafeAddr()) })
	for _, r := range process.residents {
		variables := variablesOf(r.function)
		for _, v := range variables {
			r.values = append(r.values, newStartValue(fmt.Sprintf("in %s, %s", r.name, v), v.value))
		}
		r.values = append(r.values, globalsUsedBy(variables)...)
	}
}

// holdsMap reports whether a map may be reached from a value of a type.
func holdsMap(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] || treatmentOf(t) != byKind {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return holdsMap(t.Elem(), seen)
	case reflect.Struct:
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return holdsMap(f.Type, seen) })
	}
	return t.Kind() != reflect.String
}

// startValuesOf returns the variables of the process that an operator uses, in the same order in every process.
func startValuesOf(arguments []any, variables []variable) (all []startValue) {
	process.RLock()
	defer process.RUnlock()
	for _, argument := range arguments {
		r, ok := argument.(*Resident)
		if ok {
			all = append(all, r.values...)
		}
	}
	return append(all, globalsUsedBy(variables)...)
}

func globalsUsedBy(variables []variable) (used []startValue) {
	for _, v := range variables {
		for _, address := range v.refersTo {
			at, found := slices.BinarySearchFunc(process.globals, address, func(g startValue, address uintptr) int {
				if address-g.value.UnsafeAddr() < g.value.Type().Size() {
					return 0
				}
				return cmp.Compare(g.value.UnsafeAddr(), address)
			})
			if found && !slices.ContainsFunc(used, func(s startValue) bool { return s.replaced == process.globals[at].replaced }) {
				used = append(used, process.globals[at])
			}
		}
	}
	return used
}
