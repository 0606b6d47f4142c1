package function

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/expr"
	"github.com/streamd/streamd/sql/keys"
)

// comparison is an operator, given its results for less, equal and greater.
func comparison(less, equal, greater int64) impl {
	results := [3]int64{less, equal, greater}
	return columns(func(f *expr.Frame) {
		out, a, b := f.Ints(), f.Args[0], f.Args[1]
		switch {
		case a.Layout == record.InInts:
			x, y := a.Ints[:len(out)], b.Ints[:len(out)]
			for i := range out {
				out[i] = results[1+bit(x[i] > y[i])-bit(x[i] < y[i])]
			}
		case a.Layout == record.InFloats:
			x, y := a.Floats[:len(out)], b.Floats[:len(out)]
			for i := range out {
				order := bit(x[i] > y[i]) - bit(x[i] < y[i])
				if order == 0 {
					order = int64(keys.CompareFloats(x[i], y[i]))
				}
				out[i] = results[1+order]
			}
		case a.Layout == record.InBytes && less == greater:
			for i := range out {
				out[i] = results[bit(bytes.Equal(a.Bytes(i), b.Bytes(i)))]
			}
		default:
			for i := range out {
				out[i] = results[1+keys.Compare(a, i, b, i)]
			}
		}
	}).with(expr.Total)
}

func same(f *expr.Frame) {
	for i := range f.Ints() {
		f.Out.Ints[i] = bit(keys.Compare(f.Args[0], i, f.Args[1], i) == 0)
	}
}

func isNull(f *expr.Frame) {
	for i := range f.Ints() {
		f.Out.Ints[i] = bit(f.Args[0].IsNull(i))
	}
}

func flipBits(mask int64) impl {
	return columns(func(f *expr.Frame) {
		for i := range f.Ints() {
			f.Out.Ints[i] = f.Args[0].Ints[i] ^ mask
		}
	}).with(expr.Total)
}

func is(v *record.Vector, row int, value int64) bool { return v.Ints[row] == value && !v.IsNull(row) }

// connective makes AND, which a 0 decides, and OR, which a 1 decides.
func connective(decisive int64) impl {
	return columns(func(f *expr.Frame) {
		out, a, b := f.Ints(), f.Args[0], f.Args[1]
		for i := range out {
			out[i] = (a.Ints[i]^decisive)&(b.Ints[i]^decisive) ^ decisive
		}
		for i := range max(len(a.Nulls), len(b.Nulls)) {
			if !a.IsNull(i) && !b.IsNull(i) {
				continue
			}
			if out[i] = decisive; !is(a, i, decisive) && !is(b, i, decisive) {
				f.Out.SetNull(i)
			}
		}
	}).needing(func(f *expr.Frame, arg, row int) bool { return arg == 0 || !is(f.Args[0], row, decisive) })
}

// bindIn looks constants up in a set, and compares with the rest in turn.
func bindIn(c *expr.Call) error {
	set, setHasNull := map[string]bool{}, false
	var others []int
	for i, arg := range c.Args[1:] {
		if l, err := expr.Constant(arg); err != nil {
			others = append(others, 1+i)
		} else {
			set[string(keys.Append(nil, l.Value, 0))] = true
			setHasNull = setHasNull || l.Value.IsNull(0)
		}
	}
	c.Kernel = func(f *expr.Frame) {
		key, x := expr.State[[]byte](f), f.Args[0]
		for row := range f.Ints() {
			*key = keys.Append((*key)[:0], x, row)
			found, unknown := set[string(*key)], setHasNull
			for _, i := range others {
				found, unknown = found || keys.Compare(x, row, f.Args[i], row) == 0, unknown || f.Args[i].IsNull(row)
			}
			if f.Out.Ints[row] = bit(found); x.IsNull(row) || unknown && !found {
				f.Out.SetNull(row)
			}
		}
	}
	return nil
}

func between(args []expr.Expr) (expr.Expr, error) {
	low, err := Apply(">=", args[0], args[1])
	if err != nil {
		return nil, err
	}
	high, err := Apply("<=", args[0], args[2])
	if err != nil {
		return nil, err
	}
	return And(low, high), nil
}

// choosing is a function whose result is one of its arguments.
func choosing(choose func(f *expr.Frame, row int) int) impl {
	return columns(func(f *expr.Frame) {
		for row := range f.N {
			switch from := f.Args[choose(f, row)]; {
			case from.IsNull(row):
				f.Out.AppendNull()
			case from.Layout == record.InInts:
				f.Out.Ints = append(f.Out.Ints, from.Ints[row])
			case from.Layout == record.InBytes:
				f.Out.AppendBytes(from.Bytes(row))
			default:
				f.Out.AppendRange(from, row, row+1)
			}
		}
	}).with(expr.SeesNulls | expr.Total)
}

func chosenCase(f *expr.Frame, row int) int {
	last := len(f.Args) - 1
	for i := 0; i < last; i += 2 {
		if is(f.Args[i], row, 1) {
			return i + 1
		}
	}
	return last
}

func caseNeeds(f *expr.Frame, arg, row int) bool {
	chosen := chosenCase(f, row)
	return arg == chosen || arg < chosen && arg%2 == 0
}

func bindCase(c *expr.Call) (err error) {
	last := len(c.Args) - 1
	for _, condition := range places(c.Args[:last], 0, 2) {
		if *condition, err = Condition(*condition); err != nil {
			return err
		}
	}
	c.T, err = unify(append(places(c.Args[:last], 1, 2), &c.Args[last]))
	return err
}

// Condition checks that e can decide which rows to take.
func Condition(e expr.Expr) (expr.Expr, error) {
	if kind := e.Type().Kind; kind != record.Boolean && kind != record.Null {
		return nil, fmt.Errorf("a condition must be BOOLEAN, but %.80s is %s", e, e.Type())
	}
	return Coerce(e, boolean)
}

func firstNotNull(f *expr.Frame, row int) int {
	last := len(f.Args) - 1
	if i := slices.IndexFunc(f.Args[:last], func(v *record.Vector) bool { return !v.IsNull(row) }); i >= 0 {
		return i
	}
	return last
}

// extreme makes least, with order -1, and greatest, with 1.
func extreme(order int) impl {
	return choosing(func(f *expr.Frame, row int) int {
		best := firstNotNull(f, row)
		for i, v := range f.Args {
			if !v.IsNull(row) && keys.Compare(v, row, f.Args[best], row) == order {
				best = i
			}
		}
		return best
	})
}

func nullIf(args []expr.Expr) (expr.Expr, error) {
	equal, err := Apply("=", args...)
	if err != nil {
		return nil, err
	}
	return Apply("case", equal, expr.Null(args[0].Type()), args[0])
}
