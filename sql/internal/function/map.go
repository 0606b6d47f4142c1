package function

import (
	"errors"
	"fmt"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/sql/internal/expr"
)

func mapFunctions() []function {
	lookUp := rows(valueAt).after(bindSearch).with(total)
	return []function{
		{"map", "[any...] -> map", "A map of keys and values in turn. In every map, a null or repeated key is an error", rows(makeMap).after(bindMap).with(seesNulls)},
		{"map_from_arrays", "array, array -> map", "A map of these keys and these values", rows(mapFromArrays).after(bindMapFromArrays)},
		{"map_from_entries", "array -> map", "A map of structs that hold a key and a value", rows(mapFromEntries).after(bindMapFromEntries)},
		{"str_to_map", "STRING, [STRING], [STRING] -> MAP<STRING,STRING>", "Text cut into entries, and each into key and value, at regular expressions: `,` and `:` by default", bound(optional(bindStrToMap, 1, expr.Text(","), expr.Text(":")))},
		{"map_concat", "[map...] -> map", "The entries of all", rows(mapConcat).after(bindMapConcat)},
		{"[]", "map, any -> value", "`m[key]`, or null", lookUp},
		{"element_at", "map, any -> value", "The value of a key, or null", lookUp},
		{"try_element_at", "map, any -> value", "The value of a key, or null", lookUp},
		{"map_contains_key", "map, any -> BOOLEAN", "Whether it has this key", as("array_contains(map_keys(a), b)")},
		{"size cardinality", "map -> INT", "The number of keys", rows(size).with(total)},
		{"map_keys", "map -> array", "Its keys", mapPart(0)},
		{"map_values", "map -> array", "Its values", mapPart(1)},
		{"map_entries", "map -> array", "A struct of `key` and `value` for each entry", rows(mapEntryStructs).after(bindMapEntries).with(total)},
		{"named_struct", "[any...] -> struct", "A struct of names and values in turn", columns(makeStruct).after(bindNamedStruct).with(total | seesNulls)},
		{"struct", "any... -> struct", "A struct of these; also `(a, b)`", impl{class: Record}},
		{"[]", "struct, STRING -> field", "`s['name']`, as `s.name`", rewritten(fieldByName)},
	}
}

// endMap ends the map whose entries were appended to Out's children. It fails if a key is null or repeated.
func endMap(f *expr.Frame) error {
	names := f.Out.Children[0]
	if err := expr.State[valueSet](f).checkKeys(names, int(f.Out.Offsets[f.Out.Len()]), names.Len()); err != nil {
		return err
	}
	return endList(f)
}

func bindMap(c *expr.Call) error {
	if len(c.Args)%2 != 0 {
		return errors.New("map takes a value after each key")
	}
	key, err := unify(places(c.Args, 0, 2))
	if err != nil {
		return err
	}
	value, err := unify(places(c.Args, min(1, len(c.Args)), 2))
	c.T = record.MapOf(key, value)
	return err
}

func makeMap(f *expr.Frame, row int) error {
	for i, v := range f.Args {
		f.Out.Children[i%2].AppendRange(v, row, row+1)
	}
	return endMap(f)
}

func bindMapFromArrays(c *expr.Call) error {
	c.T = record.MapOf(partType(c.Args[0], 0), partType(c.Args[1], 0))
	return nil
}

func mapFromArrays(f *expr.Frame, row int) error {
	n, values := entryCount(f.Args[0], row), entryCount(f.Args[1], row)
	if n != values {
		return fmt.Errorf("there are %d keys and %d values", n, values)
	}
	for k, list := range f.Args {
		appendPadded(f.Out.Children[k], list, row, n)
	}
	return endMap(f)
}

func bindMapFromEntries(c *expr.Call) error {
	entry := partType(c.Args[0], 0)
	if entry.Kind != record.Struct || len(entry.Fields) != 2 {
		return fmt.Errorf("map_from_entries takes an array of structs with two fields, not %s", c.T)
	}
	c.T = record.MapOf(entry.Fields[0].Type, entry.Fields[1].Type)
	return nil
}

func mapFromEntries(f *expr.Frame, row int) error {
	if hasNull(f.Args[0], row) {
		return putNull(f)
	}
	from, to := f.Args[0].Span(row)
	for k, part := range f.Args[0].Children[0].Children {
		f.Out.Children[k].AppendRange(part, from, to)
	}
	return endMap(f)
}

// bindStrToMap completes str_to_map. It first cuts the text into entries with split.
func bindStrToMap(c *expr.Call) (err error) {
	c.Args[0], err = Apply("split", c.Args[0], c.Args[1])
	if err != nil {
		return err
	}
	c.Args, c.T = []expr.Expr{c.Args[0], c.Args[2]}, record.MapOf(text, text)
	return compiling(1, compileFinder, func(re finder, f *expr.Frame, row int) error {
		names, values := f.Out.Children[0], f.Out.Children[1]
		for i, end := f.Args[0].Span(row); i < end; i++ {
			out := names
			for part := range re.split(f.Args[0].Children[0].Bytes(i), 2) {
				out.AppendBytes(part)
				out = values
			}
			appendNulls(values, names.Len()-values.Len())
		}
		return endMap(f)
	})(c)
}

func bindMapConcat(c *expr.Call) error {
	if len(c.Args) == 0 {
		c.T = record.MapOf(text, text)
		return nil
	}
	return unifyAll(c)
}

func mapConcat(f *expr.Frame, row int) error {
	for _, m := range f.Args {
		appendEntries(f.Out, m, row)
	}
	return endMap(f)
}

func valueAt(f *expr.Frame, row int) error {
	if i, _ := search(f, row); i >= 0 {
		return putElement(f, 1, i)
	}
	return putNull(f)
}

// mapPart makes map_keys, with child 0, and map_values, with 1.
func mapPart(child int) impl {
	return rows(func(f *expr.Frame, row int) error {
		from, to := f.Args[0].Span(row)
		f.Out.Children[0].AppendRange(f.Args[0].Children[child], from, to)
		return endList(f)
	}).after(func(c *expr.Call) error {
		c.T = record.ArrayOf(c.T.Fields[child].Type)
		return nil
	})
}

func bindMapEntries(c *expr.Call) error {
	c.T = record.ArrayOf(record.StructOf(c.T.Fields))
	return nil
}

func mapEntryStructs(f *expr.Frame, row int) error {
	appendEntries(f.Out.Children[0], f.Args[0], row)
	f.Out.Children[0].EndStructs(entryCount(f.Args[0], row))
	return endList(f)
}
