// Package capture finds out when the values that a job's functions capture differ from one
// process to another, or change after an operator was defined. Either gives wrong results,
// since every process builds its own closures and they run later.
//
// It digests (hashes) the variables, and never calls a function. It would rather miss a difference than raise a false alarm, so it leaves
// out handles such as files and locks (types.go), variables that the tasks themselves change, and variables that are too costly to digest.
// Variables that outlive a job are compared as they were at the start of each process (process.go).
package capture

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"sync"
)

const (
	// allowance is the total of steps, about 50 ms, that the digests of one variable may take. Once that is
	// spent, the variable is no longer checked. The first digest may take more.
	allowance = 1_000_000
	// A digest of fewer steps than this is not charged.
	freeSteps = 100
)

// A Tracker watches the variables of one job in one process. The zero value is ready, and it is safe for concurrent use.
type Tracker struct {
	mu sync.Mutex
	// These maps are keyed by a variable's address. If an address is reused, the worst result is that a variable goes unchecked.
	spent map[uintptr]int  // the steps spent on digests; set to allowance to leave a variable out for any other reason
	inUse map[uintptr]bool // the variables that the tasks of a running action may be changing
	// follows is set if the process had run tasks before this job's first operator was defined.
	follows *bool
}

// A Watch is the variables of one operator, as they were when it was defined. It never changes.
type Watch struct {
	operator  fmt.Stringer
	variables []variable
	started   []startValue
	prints    []Print // for each variable, and then for each start value
}

type variable struct {
	value    reflect.Value
	address  uintptr
	function *function // the function that captures it, or nil if it is an argument of the operator
	refersTo []uintptr // if the variable stands for which function was passed: the addresses that the function's code uses
}

// Print describes a variable to another process.
type Print struct {
	Digest uint64 // 0 if it is left out
	// Identity is equal only for the same variable in the same process. In a test, the driver and the workers may share a process.
	Identity uint64
}

var processSalt = rand.Uint64()

// Watch digests an operator's arguments and what its functions capture. It returns nil if there is nothing to watch.
func (t *Tracker) Watch(operator fmt.Stringer, arguments ...any) *Watch {
	variables := variablesOf(arguments...)
	started := startValuesOf(arguments, variables)
	if len(variables)+len(started) == 0 {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.follows == nil {
		t.follows = new(process.ranTasks.Load())
	}
	w := &Watch{operator: operator, variables: variables, started: started}
	for _, v := range variables {
		p := Print{Digest: t.digest(v)}
		if v.address != 0 {
			p.Identity = processSalt ^ uint64(v.address)
		}
		w.prints = append(w.prints, p)
	}
	for _, s := range started {
		w.prints = append(w.prints, Print{Digest: s.digest})
	}
	return w
}

func variablesOf(arguments ...any) (variables []variable) {
	for _, argument := range arguments {
		if !isEngineFunction(argument) {
			variables = appendVariables(variables, reflect.ValueOf(new(argument)).Elem(), nil)
		}
	}
	return variables
}

// isEngineFunction is a short cut for the operators that a stream defines in every batch.
func isEngineFunction(argument any) bool {
	v := reflect.ValueOf(argument)
	if v.Kind() != reflect.Func {
		return false
	}
	known, ok := functions.Load(v.Pointer())
	return ok && known.(*function).internal
}

// appendVariables splits a value into parts that can change separately.
func appendVariables(variables []variable, v reflect.Value, by *function) []variable {
	switch treatment := treatmentOf(v.Type()); {
	case treatment == skipped:
		return variables
	case treatment == byKind && v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			variables = appendVariables(variables, v.Field(i), by)
		}
		return variables
	case v.Kind() == reflect.Interface && !v.IsNil():
		return appendVariables(variables, held(v), by)
	case v.Kind() == reflect.Func && !v.IsNil():
		f, captured := functionOf(v)
		if !f.internal { // Also digest the function's name, since another process may have passed a different function.
			variables = append(variables, variable{value: reflect.ValueOf(&f.name).Elem(), function: by, refersTo: f.addresses})
		}
		for _, value := range captured {
			variables = appendVariables(variables, value, f)
		}
		return variables
	}
	return append(variables, variable{value: v, address: addressOf(v), function: by})
}

// digest returns 0 for a variable that is left out.
func (t *Tracker) digest(v variable) uint64 {
	d := digester{excluded: t.excludes}
	sum := d.digest(v.value)
	if d.failed {
		t.charge(v, allowance)
		return 0
	}
	if d.steps >= freeSteps {
		t.charge(v, d.steps)
	}
	return sum | 1
}

func (t *Tracker) excludes(address uintptr) bool {
	return t.spent[address] >= allowance || t.inUse[address] || t.follows != nil && *t.follows && isShared(address)
}

func (t *Tracker) charge(v variable, steps int) {
	if t.spent == nil {
		t.spent = map[uintptr]int{}
	}
	if v.address != 0 {
		t.spent[v.address] = min(allowance, t.spent[v.address]+steps)
	}
}

// current is a variable that can change, with its digest at one moment.
type current struct {
	variable
	digest uint64
}

// recheck digests the variables that can change, and returns an error for the first that has.
func (t *Tracker) recheck(watches []*Watch) (all []current, err error) {
	for _, w := range watches {
		for i, v := range w.variables {
			if v.address == 0 {
				continue
			}
			digest, defined := t.digest(v), w.prints[i].Digest
			if err == nil && digest != 0 && defined != 0 && digest != defined {
				err = fmt.Errorf("%s: %s has changed since the operator was defined, which would change its rows; "+
					"give it a copy, such as rdd.Broadcast makes, or define it again after the change", w.operator, v)
			}
			all = append(all, current{v, digest})
		}
	}
	return all, err
}

// Begin is called before the tasks of some operators run, and returns an error if one of their variables has
// changed. Call end once the tasks have ended, even if Begin returned an error. A variable that changed while the
// tasks ran is taken to be their own counter or cache, and is no longer checked.
func (t *Tracker) Begin(watches []*Watch) (end func(), err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before, err := t.recheck(watches)
	if t.inUse == nil {
		t.inUse = map[uintptr]bool{}
	}
	for _, v := range before {
		t.inUse[v.address] = true
	}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, v := range before {
			delete(t.inUse, v.address)
		}
		for _, v := range before {
			if t.digest(v.variable) != v.digest {
				t.charge(v.variable, allowance)
			}
		}
	}, err
}

// Release is Begin for tasks whose end the caller will not see. Their variables are left out from now on.
func (t *Tracker) Release(watches []*Watch) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	all, err := t.recheck(watches)
	for _, v := range all {
		t.charge(v.variable, allowance)
	}
	return err
}

// Prints returns what another process needs for [Watch.Compare].
func (w *Watch) Prints() []Print { return w.prints }

// Compare returns an error if a worker's variables differ from the driver's.
func (w *Watch) Compare(driver []Print) error {
	for i, own := range w.prints[:min(len(w.prints), len(driver))] {
		shared := own.Identity != 0 && own.Identity == driver[i].Identity
		if own.Digest == 0 || driver[i].Digest == 0 || own.Digest == driver[i].Digest || shared {
			continue
		}
		const outside = "the clock, the environment, random numbers or the order of a map"
		if i < len(w.variables) {
			return fmt.Errorf("%s: %s differs between the driver and a worker; every process runs the job function, so take what "+
				"comes from %s through rdd.Outside or rdd.Broadcast", w.operator, w.variables[i], outside)
		}
		s := w.started[i-len(w.variables)]
		if s.unchanged() {
			return fmt.Errorf("%s: %s differs between the driver and a worker; every process initialises it, so it must not come from %s. "+
				"A job can take such a value through rdd.Outside or rdd.Broadcast", w.operator, s.description, outside)
		}
	}
	return nil
}

func (v variable) String() string {
	t := v.value.Type()
	if t.Kind() == reflect.Pointer { // which is how a closure holds a variable that is assigned to
		t = t.Elem()
	}
	if t == reflect.TypeFor[functionName]() {
		return "the choice of the function " + v.value.String()
	}
	if v.function == nil {
		return fmt.Sprintf("its argument of type %s", t)
	}
	return fmt.Sprintf("a variable of type %s that the function %s captures", t, v.function.position)
}
