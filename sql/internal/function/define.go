package function

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/streamd/streamd/internal/capture"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
)

// defined holds a program's own functions.
var defined = struct {
	sync.RWMutex
	byName    map[string][]overload
	residents map[string]*capture.Resident
}{byName: map[string][]overload{}, residents: map[string]*capture.Resident{}}

var plainName = regexp.MustCompile(`^[A-Za-z]\w*$`)

// grammar lists the functions that SQL also writes in other ways, as in x IS NULL, and those that planning looks for.
var grammar = strings.Fields(`and or not in between like ilike rlike case if isnull isnotnull coalesce div negative positive cast try_cast
	array struct named_struct concat extract position trim ltrim rtrim rand current_date current_timestamp count window`)

// Define adds a scalar function to this process. In queries it hides a built-in one of the same name, so
// that a release may add functions without breaking a program. Its kernel sees the nulls among its arguments, and
// calls the user's function, whose variables [Residents] lets a cluster compare.
func Define(name string, params record.Schema, result record.Type, kernel func(*expr.Frame), users any) error {
	if !plainName.MatchString(name) {
		return fmt.Errorf("%q is not a letter followed by letters, digits and underscores", name)
	}
	name = strings.ToLower(name)
	s := signature{required: len(params), result: "result", types: map[string]record.Type{"result": result}}
	var written []string
	for i, p := range params {
		key := fmt.Sprint(i)
		s.params, s.types[key], written = append(s.params, key), p.Type, append(written, p.Type.String())
	}
	s.written = strings.Join(written, ", ")

	defined.Lock()
	defer defined.Unlock()
	if slices.Contains(grammar, name) || defined.byName[name] != nil {
		return fmt.Errorf("there is a function named %s already", name)
	}
	defined.byName[name] = []overload{{function{impl: columns(kernel).with(expr.SeesNulls)}, name, s}}
	defined.residents[name] = capture.NewResident(name+"()", users)
	return nil
}

// Residents returns the user's Go functions that some expressions call, so that a cluster can compare their captured variables.
func Residents(exprs []expr.Expr) (called []any) {
	defined.RLock()
	defer defined.RUnlock()
	for _, e := range exprs {
		expr.Any(e, func(e expr.Expr) bool {
			c, ok := e.(*expr.Call)
			if ok && defined.residents[c.Name] != nil {
				called = append(called, defined.residents[c.Name])
			}
			return false
		})
	}
	return called
}

// IsDefined reports whether the program has a function of this name.
func IsDefined(name string) bool { return definedAs(name) != nil }

// ApplyDefined is Apply for a function of the program, which may have the name of a built-in one.
func ApplyDefined(name string, args []expr.Expr) (expr.Expr, error) {
	return applyOneOf(name, definedAs(name), args)
}

func overloads(name string) []overload {
	if found := builtIn(name); found != nil {
		return found
	}
	return definedAs(name)
}

func definedAs(name string) []overload {
	defined.RLock()
	defer defined.RUnlock()
	return defined.byName[name]
}
