package function

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
)

const random = volatile | expr.Random

func randomFunctions() []function {
	return []function{
		{"rand random", "[BIGINT] -> DOUBLE", "From 0 up to 1, with an optional seed. With every random function, a task that runs again draws the same values", drawing(drawer.Float64)},
		{"randn", "[BIGINT] -> DOUBLE", "From the standard normal distribution", drawing(drawer.NormFloat64)},
		{"uniform", "number, number, [BIGINT] -> number", "From the first up to the second; rounded toward zero if both are whole", rewritten(uniform)},
		{"randstr", "INT, [BIGINT] -> STRING", "So many letters and digits", rows(randomText).with(expr.Volatile | expr.Random | seesNulls)},
		{"uuid", "-> STRING", "A UUID of version 4", rows(uuid).with(random)},
	}
}

// generatorOf returns the call's generator, which gives a rerun of the task the same numbers. The call may have a seed at a position.
func generatorOf(f *expr.Frame, seedAt int) *rand.Rand {
	if f.State == nil {
		seeds := []uint64{f.Env.Seed, uint64(f.Site), uint64(f.Env.Partition), uint64(f.Env.Batch)}
		if seedAt < len(f.Args) {
			seeds[0], seeds[1] = uint64(f.Args[seedAt].Ints[0]), 0
		}
		var seed [32]byte
		for i, s := range seeds {
			binary.LittleEndian.PutUint64(seed[8*i:], s)
		}
		f.State = rand.New(rand.NewChaCha8(seed))
	}
	return f.State.(*rand.Rand)
}

// A drawer gives random values.
type drawer interface {
	Float64() float64
	NormFloat64() float64
	IntN(n int) int
}

// drawerOf is generatorOf, except that a seed in a batch query gives Spark's values. In a stream those would be the same in every batch.
func drawerOf(f *expr.Frame, seedAt int) drawer {
	switch {
	case f.State != nil:
	case seedAt < len(f.Args) && f.Env.Batch == 0:
		f.State = newXorShift(f.Args[seedAt].Ints[0] + int64(f.Env.Partition))
	default:
		return generatorOf(f, seedAt)
	}
	return f.State.(drawer)
}

// drawing makes rand and its like. A null seed counts as 0.
func drawing(draw func(drawer) float64) impl {
	return rows(func(f *expr.Frame, _ int) error { return putFloat(f, draw(drawerOf(f, 0))) }).with(random | seesNulls)
}

func uniform(args []expr.Expr) (expr.Expr, error) {
	t, err := Common(args[0].Type(), args[1].Type())
	if err != nil {
		return nil, err
	}
	definition := "double(a) + (double(b) - double(a)) * c"
	kinds := []record.Kind{args[0].Type().Kind, args[1].Type().Kind}
	if isInteger(t) {
		definition = "bigint(" + definition + ")"
	} else if slices.Contains(kinds, record.Float) && !slices.Contains(kinds, record.Double) {
		t = record.Type{Kind: record.Float}
	}
	e, err := as(definition).rewrite([]expr.Expr{args[0], args[1], Must("rand", args[2:]...)})
	if err != nil {
		return nil, err
	}
	return Coerce(e, t)
}

func randomText(f *expr.Frame, row int) error {
	const alphabet = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	if f.Args[0].IsNull(row) {
		f.Out.AppendNull()
		return nil
	}
	n, data := int(f.Args[0].Ints[row]), f.Out.Data
	if n < 0 {
		return errors.New("the length cannot be negative")
	}
	if err := f.Room(row, n); err != nil {
		return err
	}
	for range n {
		data = append(data, alphabet[drawerOf(f, 1).IntN(len(alphabet))])
	}
	return putData(f, data)
}

func uuid(f *expr.Frame, _ int) error {
	a, b := generatorOf(f, 0).Uint64(), generatorOf(f, 0).Uint64()
	return putData(f, fmt.Appendf(f.Out.Data, "%08x-%04x-4%03x-%04x-%012x", a>>32, a>>16&0xffff, a&0xfff, b>>50|0x8000, b&(1<<48-1)))
}
