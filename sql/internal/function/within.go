package function

import (
	"errors"
	"fmt"

	"github.com/streamd/streamd/internal/keys"
	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/aggregate"
	"github.com/streamd/streamd/sql/internal/expr"
)

// SortKey is one key of WITHIN GROUP (ORDER BY ...).
type SortKey struct {
	Value expr.Expr
	keys.Direction
}

// An orderedBinder binds an aggregate that has WITHIN GROUP.
type orderedBinder func(name string, args []expr.Expr, order []SortKey) (*expr.Call, error)

func (i impl) within(bind orderedBinder) impl {
	i.ordered = bind
	return i
}

// ApplyWithin is Apply for an aggregate that has WITHIN GROUP.
func ApplyWithin(name string, args []expr.Expr, order []SortKey) (*expr.Call, error) {
	o := overloads(name)[0]
	if o.ordered == nil {
		return nil, fmt.Errorf("%s takes no WITHIN GROUP; listagg, mode, percentile_cont and percentile_disc do", name)
	}
	c, err := o.ordered(o.name, args, order)
	return c, expr.Redact(err, args...)
}

func needsWithin(c *expr.Call) error {
	return fmt.Errorf("%s needs WITHIN GROUP (ORDER BY ...)", c.Name)
}

// maxSeparatorBytes is small because every row of a batch gets a copy of the separator.
const maxSeparatorBytes = 4 << 10

// bindListagg completes listagg to (value, separator). WITHIN GROUP adds a third argument, the key that the values are sorted by.
func bindListagg(c *expr.Call) error {
	separator := expr.Text("")
	if len(c.Args) > 1 {
		l, err := expr.Constant(c.Args[1])
		if err != nil {
			return errors.New("the separator must be a constant")
		}
		if !l.Value.IsNull(0) {
			separator = l
		}
		if len(separator.Value.Bytes(0)) > maxSeparatorBytes {
			return fmt.Errorf("the separator is longer than the limit of %d KiB", maxSeparatorBytes>>10)
		}
	}
	c.Args = append(c.Args[:1], separator)
	return nil
}

func listaggWithin(name string, args []expr.Expr, order []SortKey) (*expr.Call, error) {
	e, err := Apply(name, args...)
	if err != nil {
		return nil, err
	}
	key := &expr.Call{Name: "sort_key", T: record.Type{Kind: record.Binary}, Traits: total | seesNulls}
	for _, k := range order { // the directions are arguments so that they tell calls apart
		key.Args = append(key.Args, k.Value, expr.Int(record.Boolean, bit(k.Descending)), expr.Int(record.Boolean, bit(k.NullsFirst)))
	}
	key.Kernel = eachRow(func(f *expr.Frame, row int) error {
		data := f.Out.Data
		for i, k := range order {
			data = k.Append(data, f.Args[3*i], row)
		}
		return putData(f, data)
	})
	c := e.(*expr.Call)
	c.Args = append(c.Args, key)
	return c, nil
}

func listagg(c *expr.Call) aggregate.Accumulator {
	joined := aggregate.Joined(setting(c, 1).Bytes(0))
	if len(c.Args) == 2 {
		return joined
	}
	return aggregate.Sorted(joined, record.Schema{{Type: c.T}, {Type: c.Args[1].Type()}, {Type: c.Args[2].Type()}}, 2)
}
