package function

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
)

// A call of a generator has one argument once it is bound: the array or map whose entries become rows.
func generatorFunctions() []function {
	explode, inline := impl{class: Generator}.named("collection"), impl{class: Generator, bind: bindInline}.named("input")
	return []function{
		{"explode", "any -> rows", "A row for each element of an array (`col`) or entry of a map (`key`, `value`)", explode},
		{"explode_outer", "any -> rows", "The same, and a row of nulls where there is none", explode},
		{"posexplode", "any -> rows", "As `explode`, with a first column `pos` that counts from 0", explode},
		{"posexplode_outer", "any -> rows", "As `explode_outer`, with a first column `pos`", explode},
		{"inline", "array -> rows", "A row for each struct of an array, with a column for each field", inline},
		{"inline_outer", "array -> rows", "The same, and a row of nulls where there is none", inline},
		{"stack", "INT, any... -> rows", "`stack(n, ...)`: the values arranged in `n` rows (`col0`, `col1`, ...), with nulls to fill the last", impl{class: Generator, rewrite: stack}},
		{"json_tuple", "STRING, STRING... -> rows", "One row of these members of a JSON object, as text (`c0`, `c1`, ...)", impl{class: Generator, rewrite: jsonTuple}},
	}
}

func bindInline(c *expr.Call) error {
	if element := partType(c.Args[0], 0); element.Kind != record.Struct || len(element.Fields) == 0 {
		return fmt.Errorf("%s takes an array of structs, not %s", c.Name, c.Args[0].Type())
	}
	return nil
}

func stack(args []expr.Expr) (expr.Expr, error) {
	count, err := expr.Constant(args[0])
	if err != nil || count.Value.IsNull(0) || count.Value.Ints[0] < 1 || count.Value.Ints[0] > record.BatchRows {
		return nil, errors.New("stack takes a constant number of rows, from 1 to 1,024")
	}
	n, values := int(count.Value.Ints[0]), args[1:]
	width := (len(values) + n - 1) / n
	structs := make([]expr.Expr, n)
	for row := range structs {
		var fields []expr.Expr
		for k := range width {
			var value expr.Expr = expr.Null(record.Type{})
			if i := row*width + k; i < len(values) {
				value = values[i]
			}
			fields = append(fields, expr.Text("col"+strconv.Itoa(k)), value)
		}
		structs[row] = Must("named_struct", fields...)
	}
	list, err := Apply("array", structs...)
	if err != nil {
		return nil, err
	}
	return Apply("inline", list)
}

func jsonTuple(args []expr.Expr) (expr.Expr, error) {
	members := &expr.Call{Name: "json_members", Args: args, T: record.StructOf(nil), Traits: total | seesNulls, Kernel: eachRow(jsonMembers)}
	for k := range args[1:] {
		members.T.Fields = append(members.T.Fields, record.Field{Name: "c" + strconv.Itoa(k), Type: text})
	}
	return Apply("inline", Must("array", members))
}
