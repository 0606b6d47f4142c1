package function

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
)

func conditionFunctions() []function {
	caseWhen := choosing(chosenCase).needing(caseNeeds).after(bindCase)
	return []function{
		{"=", "T, T -> BOOLEAN", "Equal; also `==`. NaN equals itself, and is above every other number", comparison(0, 1, 0)},
		{"<>", "T, T -> BOOLEAN", "Not equal; also `!=`", comparison(1, 0, 1)},
		{"<", "T, T -> BOOLEAN", "Less. Strings compare by their bytes", comparison(1, 0, 0)},
		{"<=", "T, T -> BOOLEAN", "Less or equal", comparison(1, 1, 0)},
		{">", "T, T -> BOOLEAN", "Greater", comparison(0, 0, 1)},
		{">=", "T, T -> BOOLEAN", "Greater or equal", comparison(0, 1, 1)},
		{"<=> equal_null", "T, T -> BOOLEAN", "Equal, or both null; also `IS NOT DISTINCT FROM`", columns(same).with(total | seesNulls)},
		{"and", "BOOLEAN, BOOLEAN -> BOOLEAN", "Logical and. Where the first argument is false, an error in the second is ignored", connective(0)},
		{"or", "BOOLEAN, BOOLEAN -> BOOLEAN", "Logical or. Where the first argument is true, an error in the second is ignored", connective(1)},
		{"not", "BOOLEAN -> BOOLEAN", "Negation; also `!`", flipBits(1)},
		{"isnull", "any -> BOOLEAN", "`x IS NULL`", columns(isNull).with(total | seesNulls)},
		{"isnotnull", "any -> BOOLEAN", "`x IS NOT NULL`", via("not", "isnull")},
		{"in", "T, T... -> BOOLEAN", "`x IN (a, b)`; null if x is not found and the list has a null", bound(bindIn).with(total | seesNulls)},
		{"between", "any, any, any -> BOOLEAN", "`x BETWEEN a AND b`, with both ends", rewritten(between)},
		{"case", "any, any, any... -> T", "`CASE [x] WHEN a THEN b ... [ELSE c] END`; a branch not taken cannot fail", caseWhen},
		{"if", "BOOLEAN, T, T -> T", "The second if the first is true, or else the third", caseWhen},
		{"coalesce nvl ifnull", "T... -> T", "The first that is not null", choosing(firstNotNull).needing(func(f *expr.Frame, arg, row int) bool { return arg <= firstNotNull(f, row) })},
		{"raise_error", "STRING -> VOID", "Fails with this message, which rejects a stream's record", rows(raiseError)},
		{"assert_true", "BOOLEAN, [STRING] -> VOID", "Null if it is true; otherwise it fails, with this message", rewritten(assertTrue)},
		{"nvl2", "any, T, T -> T", "The second if the first is not null, or else the third", rewritten(nvl2)},
		{"nullif", "any, any -> the first's", "Null if they are equal, or else the first", rewritten(nullIf)},
		{"nullifzero", "any -> the first's", "Null for 0", as("nullif(a, 0)")},
		{"zeroifnull", "any -> number", "0 for null", as("coalesce(a, 0)")},
		{"decode", "any, any, any, [any...] -> T", "`decode(x, a, b, ... [, c])`: as `CASE x WHEN a THEN b ... ELSE c END`, but a null matches a null", rewritten(decodeCases)},
		{"elt", "INT, STRING... -> STRING", "`elt(n, a, b, ...)`: the nth of the arguments after `n`, counted from 1", rows(elt).with(seesNulls)},
		{"elt", "INT, BINARY... -> BINARY", "The same", rows(elt).with(seesNulls)},
		{"greatest", "T, T... -> T", "The greatest that is not null", extreme(1)},
		{"least", "T, T... -> T", "The least that is not null", extreme(-1)},
	}
}

// comparison is an operator, given its results for less, equal and greater.
func comparison(less, equal, greater int64) impl {
	return columns(func(f *expr.Frame) { compare(f, 1, f.Ints(), [3]int64{less, equal, greater}) }).with(expr.Total)
}

// compare puts in out the result of comparing a call's first argument with another.
func compare(f *expr.Frame, arg int, out []int64, results [3]int64) {
	a, b := f.Args[0], f.Args[arg]
	_, constant := f.Call.Args[arg].(*expr.Literal)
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
				order = int64(record.CompareFloats(x[i], y[i]))
			}
			out[i] = results[1+order]
		}
	case a.Layout == record.InBytes && results[0] == results[2] && constant && len(out) > 0:
		equalsText(out, a, b.Bytes(0), results[0])
	case a.Layout == record.InBytes && results[0] == results[2]:
		for i := range out {
			out[i] = results[bit(bytes.Equal(a.Bytes(i), b.Bytes(i)))]
		}
	default:
		for i := range out {
			out[i] = results[1+record.Compare(a, i, b, i)]
		}
	}
}

// equalsText compares strings with a constant, which is the commonest filter of all. It decides most rows
// by their length and first eight bytes, without a branch that depends on the row.
func equalsText(out []int64, v *record.Vector, text []byte, flip int64) {
	var head [8]byte
	mask := uint64(1)<<(8*copy(head[:], text)) - 1
	word, data, offsets := binary.LittleEndian.Uint64(head[:]), v.Data, v.Offsets[:len(out)+1]
	for i := range out {
		from, to := int(offsets[i]), int(offsets[i+1])
		if from+len(head) > len(data) {
			out[i] = bit(bytes.Equal(data[from:to], text)) ^ flip
			continue
		}
		differs := (binary.LittleEndian.Uint64(data[from:])^word)&mask | uint64(to-from-len(text))
		if len(text) > len(head) && differs == 0 {
			differs = uint64(bit(!bytes.Equal(data[from:to], text)))
		}
		out[i] = bit(differs == 0) ^ flip
	}
}

func same(f *expr.Frame) {
	for i := range f.Ints() {
		f.Out.Ints[i] = bit(record.Compare(f.Args[0], i, f.Args[1], i) == 0)
	}
}

func isNull(f *expr.Frame) {
	out := f.Ints()
	clear(out)
	for i, null := range f.Args[0].Nulls {
		out[i] = bit(null)
	}
}

func flipBits(mask int64) impl {
	return columns(func(f *expr.Frame) {
		out := f.Ints()
		for i, x := range f.Args[0].Ints[:len(out)] {
			out[i] = x ^ mask
		}
	}).with(expr.Total)
}

func is(v *record.Vector, row int, value int64) bool { return v.Ints[row] == value && !v.IsNull(row) }

// connective makes AND, with decisive 0, and OR, with decisive 1. An operand with that value decides the result.
func connective(decisive int64) impl {
	return columns(func(f *expr.Frame) {
		out, a, b := f.Ints(), f.Args[0], f.Args[1]
		x, y := a.Ints[:len(out)], b.Ints[:len(out)]
		for i := range out {
			out[i] = (x[i]^decisive)&(y[i]^decisive) ^ decisive
		}
		for i := range max(len(a.Nulls), len(b.Nulls)) {
			if !a.IsNull(i) && !b.IsNull(i) {
				continue
			}
			out[i] = decisive
			if !is(a, i, decisive) && !is(b, i, decisive) {
				f.Out.SetNull(i)
			}
		}
	}).needing(func(f *expr.Frame, arg, row int) bool { return arg == 0 || !is(f.Args[0], row, decisive) })
}

// bindIn looks a long list's constants up in a set, and compares with the rest in turn.
func bindIn(c *expr.Call) error {
	const shortList = 8
	set := map[string]bool{}
	var others []int
	for i := 1; i < len(c.Args); i++ {
		if l, err := expr.Constant(c.Args[i]); err == nil && !l.Value.IsNull(0) && len(c.Args) > shortList {
			set[string(keys.Append(nil, l.Value, 0))] = true
		} else {
			others = append(others, i)
		}
	}
	type scratch struct {
		key   []byte
		equal []int64
	}
	c.Kernel = func(f *expr.Frame) {
		s, found := expr.State[scratch](f), f.Ints()
		clear(found)
		for row := 0; row < f.N && len(set) > 0; row++ {
			s.key = keys.Append(s.key[:0], f.Args[0], row)
			found[row] = bit(set[string(s.key)])
		}
		s.equal = slices.Grow(s.equal[:0], f.N)[:f.N]
		for _, i := range others {
			compare(f, i, s.equal, [3]int64{0, 1, 0})
			for row, equal := range s.equal {
				found[row] |= equal &^ bit(f.Args[i].IsNull(row))
			}
		}
		for _, i := range others {
			for row, null := range f.Args[i].Nulls {
				if null && found[row] == 0 {
					f.Out.SetNull(row)
				}
			}
		}
		for row, null := range f.Args[0].Nulls {
			if null {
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
			appendRow(f.Out, f.Args[choose(f, row)], row)
		}
	}).with(expr.SeesNulls | expr.Total)
}

// appendRow is faster than AppendRange for one row.
func appendRow(out, from *record.Vector, row int) {
	switch {
	case from.IsNull(row):
		out.AppendNull()
	case from.Layout == record.InInts:
		out.Ints = append(out.Ints, from.Ints[row])
	case from.Layout == record.InFloats:
		out.Floats = append(out.Floats, from.Floats[row])
	case from.Layout == record.InBytes:
		out.AppendBytes(from.Bytes(row))
	default:
		out.AppendRange(from, row, row+1)
	}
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
		*condition, err = Condition(*condition)
		if err != nil {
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
			if !v.IsNull(row) && record.Compare(v, row, f.Args[best], row) == order {
				best = i
			}
		}
		return best
	})
}

func nvl2(args []expr.Expr) (expr.Expr, error) {
	return Apply("if", Must("isnull", args[0]), args[2], args[1])
}

func nullIf(args []expr.Expr) (expr.Expr, error) {
	equal, err := Apply("=", args...)
	if err != nil {
		return nil, err
	}
	return Apply("case", equal, expr.Null(args[0].Type()), args[0])
}

func raiseError(f *expr.Frame, row int) error { return errors.New(string(f.Args[0].Bytes(row))) }

// NotNull returns an expression that has the value of e, and fails where that is null. No query can name it.
func NotNull(e expr.Expr, column string) expr.Expr {
	errNull := fmt.Errorf("column %q is NOT NULL, but its value is null", column)
	return &expr.Call{Name: "not null", Args: []expr.Expr{e}, T: e.Type(), Traits: seesNulls | expr.Constraint, Kernel: func(f *expr.Frame) {
		f.Out.AppendRange(f.Args[0], 0, f.N)
		for row, isNull := range f.Args[0].Nulls {
			if isNull {
				f.Fail(row, errNull)
			}
		}
	}}
}

// WithoutNotNull returns what [NotNull] was given, or any other expression as it is.
func WithoutNotNull(e expr.Expr) expr.Expr {
	if c, ok := e.(*expr.Call); ok && c.Name == "not null" {
		return c.Args[0]
	}
	return e
}

func assertTrue(args []expr.Expr) (expr.Expr, error) {
	return as("if(a, NULL, raise_error(b))").rewrite(append(args, expr.Text("the assertion is not true")))
}

func decodeCases(args []expr.Expr) (expr.Expr, error) {
	cases := slices.Clone(args[1:])
	if len(cases)%2 == 0 {
		cases = append(cases, expr.Null(record.Type{}))
	}
	for _, value := range places(cases[:len(cases)-1], 0, 2) {
		var err error
		*value, err = Apply("<=>", args[0], *value)
		if err != nil {
			return nil, err
		}
	}
	return Apply("case", cases...)
}

func elt(f *expr.Frame, row int) error {
	switch n := f.Args[0].Ints[row]; {
	case f.Args[0].IsNull(row):
		return putNull(f)
	case n < 1 || n >= int64(len(f.Args)):
		return fmt.Errorf("there is no value %d among %d", n, len(f.Args)-1)
	default:
		appendRow(f.Out, f.Args[n], row)
		return nil
	}
}
