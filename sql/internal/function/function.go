// Package function holds SQL's operators and functions, in one table, and the
// rules by which their arguments change type. They follow Spark in ANSI mode.
package function

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/aggregate"
	"github.com/streamd/streamd/sql/internal/expr"
)

// Class says where a function may stand, and what computes it.
type Class uint8

// The classes.
const (
	Scalar    Class = iota // a value from each row
	Aggregate              // a value from a group of rows
	Analytic               // a value from a row's place in its window; it needs OVER
	Generator              // rows from each row
	Grouping               // the window of time that a row belongs to
	Record                 // struct, whose fields take their names from the query
)

// A function is one row of the table. Rows that share a name are overloads.
type function struct {
	names     string // the first is the one that plans use
	signature string
	doc       string
	impl
}

// impl says how a call is completed once its arguments fit the signature.
type impl struct {
	class  Class
	traits expr.Traits
	kernel func(*expr.Frame)
	needs  func(f *expr.Frame, arg, row int) bool
	// bind fills in what depends on the arguments: the kernel, the type, more casts.
	bind func(*expr.Call) error
	// rewrite defines the function in terms of others.
	rewrite func(args []expr.Expr) (expr.Expr, error)
	// accumulate implements an aggregate.
	accumulate func(*expr.Call) aggregate.Accumulator
	ordered    orderedBinder
	// parameters lets arguments be passed by name. Each is "name" or "name = default".
	parameters []string
}

type rowFunc = func(f *expr.Frame, row int) error

func eachRow(value rowFunc) func(*expr.Frame) { return func(f *expr.Frame) { f.EachRow(value) } }

func rows(value rowFunc) impl                { return impl{kernel: eachRow(value)} }
func columns(kernel func(*expr.Frame)) impl  { return impl{kernel: kernel} }
func bound(bind func(*expr.Call) error) impl { return impl{bind: bind} }

func rewritten(rewrite func([]expr.Expr) (expr.Expr, error)) impl { return impl{rewrite: rewrite} }

func (i impl) with(traits expr.Traits) impl {
	i.traits |= traits
	return i
}

func (i impl) after(bind func(*expr.Call) error) impl {
	i.bind = bind
	return i
}

func (i impl) named(parameters ...string) impl {
	i.parameters = parameters
	return i
}

func (i impl) needing(needs func(f *expr.Frame, arg, row int) bool) impl {
	i.needs = needs
	return i.with(expr.SeesNulls | expr.Total)
}

type overload struct {
	function
	name  string
	types signature
}

var (
	indexOnce sync.Once
	index     map[string][]overload
)

func builtIn(name string) []overload {
	indexOnce.Do(func() {
		index = map[string][]overload{}
		for _, section := range table() {
			for _, f := range section.functions {
				names := strings.Fields(f.names)
				for _, name := range names {
					index[name] = append(index[name], overload{f, names[0], parseSignature(f.signature)})
				}
			}
		}
	})
	return index[name]
}

// ClassOf returns the class of a function, or says that there is none of that name.
func ClassOf(name string) (Class, error) {
	if found := overloads(name); found != nil {
		return found[0].class, nil
	}
	return 0, fmt.Errorf("unknown function %q%s", name, suggest.Hint(name, Names()))
}

// Parameters returns the names by which a function's arguments can be passed, if any, and the SQL of each one's default or "".
func Parameters(function string) (names, defaults []string) {
	for _, p := range overloads(function)[0].parameters {
		name, value, _ := strings.Cut(p, " = ")
		names, defaults = append(names, name), append(defaults, value)
	}
	return names, defaults
}

// Names lists the functions, without the operators.
func Names() []string {
	builtIn("") // builds the index
	defined.RLock()
	defer defined.RUnlock()
	names := slices.AppendSeq(slices.Collect(maps.Keys(index)), maps.Keys(defined.byName))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !unicode.IsLetter(rune(name[0])) })
}

// Apply binds a function or operator to its arguments. For any class but Scalar
// the result is a *expr.Call with no kernel.
func Apply(name string, args ...expr.Expr) (expr.Expr, error) {
	if _, err := ClassOf(name); err != nil {
		return nil, err
	}
	args = typeOperands(name, args)
	return applyOneOf(name, overloads(name), args)
}

func applyOneOf(name string, choices []overload, args []expr.Expr) (expr.Expr, error) {
	for _, exact := range []bool{true, false} {
		for _, o := range choices {
			if o.types.accepts(args, exact) {
				e, err := o.apply(args)
				return e, expr.Redact(err, args...)
			}
		}
	}
	var wanted []string
	for _, o := range choices {
		wanted = append(wanted, "("+o.types.written+")")
	}
	return nil, fmt.Errorf("%s takes %s, not (%s)", name, strings.Join(wanted, " or "), typesOf(args, ", "))
}

func (o overload) apply(args []expr.Expr) (expr.Expr, error) {
	c := &expr.Call{Name: o.name, Args: slices.Clone(args), Traits: o.traits, Kernel: o.kernel, Needs: o.needs}
	if err := o.types.coerce(c); err != nil {
		return nil, err
	}
	if o.rewrite != nil {
		return o.rewrite(c.Args)
	}
	if o.bind != nil {
		if err := o.bind(c); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Must is Apply for arguments that are known to fit.
func Must(name string, args ...expr.Expr) expr.Expr {
	e, err := Apply(name, args...)
	if err != nil {
		panic(err)
	}
	return e
}

// And returns the conjunction of conditions, in order: TRUE if there are none.
func And(conditions ...expr.Expr) expr.Expr {
	conditions = slices.DeleteFunc(slices.Clone(conditions), func(e expr.Expr) bool { return expr.Equal(e, expr.True) })
	if len(conditions) == 0 {
		return expr.True
	}
	all := conditions[0]
	for _, next := range conditions[1:] {
		all = Must("and", all, next)
	}
	return all
}

// NewAccumulator returns an empty accumulator for a call of an aggregate.
func NewAccumulator(c *expr.Call) aggregate.Accumulator { return overloads(c.Name)[0].accumulate(c) }

// Reference returns the table as the sections of a Markdown page.
func Reference() string {
	var page strings.Builder
	cell := strings.NewReplacer("|", `\|`).Replace
	for _, section := range table() {
		fmt.Fprintf(&page, "\n## %s\n\n| Name | Arguments | Result | Meaning |\n|---|---|---|---|\n", section.title)
		for _, f := range section.functions {
			args, result, _ := strings.Cut(f.signature, "->")
			fmt.Fprintf(&page, "| `%s` | %s | %s | %s |\n", cell(strings.ReplaceAll(f.names, " ", "`, `")),
				strings.TrimSpace(args), strings.TrimSpace(result), cell(f.doc))
		}
	}
	return page.String()
}

func typesOf(args []expr.Expr, separator string) string {
	names := make([]string, len(args))
	for i, arg := range args {
		names[i] = arg.Type().String()
		if isLambda(arg) {
			names[i] = arg.String()
		}
	}
	return strings.Join(names, separator)
}

// constant returns an argument that must be known before any row is.
func constant(c *expr.Call, arg int) (*expr.Literal, error) {
	l, err := expr.Constant(c.Args[arg])
	if err != nil || l.Value.IsNull(0) {
		return nil, fmt.Errorf("argument %d of %s must be a constant, and not null", arg+1, c.Name)
	}
	return l, nil
}

// compiling makes a kernel for a function that has a pattern among its
// arguments. A constant one is compiled, and so checked, before the query runs;
// any other is compiled when it differs from the row before.
func compiling[T any](arg int, compile func(string) (T, error), value func(compiled T, f *expr.Frame, row int) error) func(*expr.Call) error {
	type last struct {
		text     string
		compiled T
		valid    bool
	}
	return func(c *expr.Call) error {
		var first last
		if l, err := constant(c, arg); err == nil {
			first = last{text: string(l.Value.Bytes(0)), valid: true}
			first.compiled, err = compile(first.text)
			if err != nil {
				return err
			}
		}
		c.Kernel = eachRow(func(f *expr.Frame, row int) error {
			if first.valid {
				return value(first.compiled, f, row)
			}
			cached := expr.Pattern[last](f)
			if text := f.Args[arg].Bytes(row); !cached.valid || cached.text != string(text) {
				compiled, err := compile(string(text))
				if err != nil {
					return err
				}
				*cached = last{string(text), compiled, true}
			}
			return value(cached.compiled, f, row)
		})
		return nil
	}
}

// defaults returns a binder that supplies value for the argument at a position, if that was left out, and then calls bind.
func defaults(at int, value expr.Expr, bind func(*expr.Call) error) func(*expr.Call) error {
	return optional(bind, at, value)
}

// optional is defaults for all the arguments from a position on.
func optional(bind func(*expr.Call) error, first int, values ...expr.Expr) func(*expr.Call) error {
	return func(c *expr.Call) error {
		c.Args = append(c.Args, values[min(len(c.Args)-first, len(values)):]...)
		return bind(c)
	}
}

func textArg(f *expr.Frame, arg, row int, absent string) []byte {
	if arg >= len(f.Args) {
		return []byte(absent)
	}
	return f.Args[arg].Bytes(row)
}

// roomFor checks the size of a row that is being built. data is Out.Data with the row's bytes so far appended.
func roomFor(f *expr.Frame, row int, data []byte) error {
	return f.Room(row, len(data)-len(f.Out.Data))
}

func intArg(f *expr.Frame, arg, row int, absent int64) int64 {
	if arg >= len(f.Args) {
		return absent
	}
	return f.Args[arg].Ints[row]
}

func putInt(f *expr.Frame, x int64) error {
	f.Out.Ints = append(f.Out.Ints, x)
	return nil
}

func putBytes(f *expr.Frame, b []byte) error {
	f.Out.AppendBytes(b)
	return nil
}

// putData ends a row. data is Out.Data with the row's bytes appended.
func putData(f *expr.Frame, data []byte) error {
	f.Out.Data = data
	f.Out.EndBytes()
	return nil
}

func putNull(f *expr.Frame) error {
	f.Out.AppendNull()
	return nil
}

func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// KeepsApart reports whether a call is one that keys are built with, and whose result is taken to identify its
// arguments. A concat of two columns does not count, since one null makes the whole result null.
func KeepsApart(c *expr.Call) bool {
	switch c.Name {
	case "array", "named_struct", "to_json", "md5", "sha2", "not null":
		return true
	case "concat", "concat_ws", "coalesce":
		// concat_ws may join a window's bounds to one other column, since the separator keeps them apart.
		varies := func(column *expr.Column) bool { return c.Name != "concat_ws" || !isWindow(column.T) }
		varying := 0
		for _, arg := range c.Args {
			if slices.ContainsFunc(expr.Columns(arg), varies) {
				varying++
			}
		}
		return varying <= 1
	case "cast":
		from := c.Args[0].Type()
		wider, _ := common(from, c.T)
		return wider.Equal(c.T) && from.Kind != record.String || c.T.Layout() == record.InBytes || isInteger(c.T) && isInteger(from)
	}
	return false
}
