package sql

import (
	"encoding/hex"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/streamd/streamd/record"
	"github.com/streamd/streamd/record/decimal"
	"github.com/streamd/streamd/sql/syntax"
)

func (s *Session) fragment(text string, values []any) syntax.Fragment {
	f := syntax.Fragment{Text: text, Lookup: s.catalog.Lookup}
	for _, value := range values {
		f.Values = append(f.Values, func(at syntax.Pos) syntax.Expr { return constantOf(at, value) })
	}
	return f
}

// constantOf returns a Go value as a constant, which the parser never sees.
func constantOf(at syntax.Pos, value any) syntax.Expr {
	literal := func(kind record.Kind, text string) syntax.Expr {
		return &syntax.Literal{Pos: at, Kind: kind, Text: text}
	}
	switch value := value.(type) {
	case nil:
		return literal(record.Null, "")
	case []byte:
		return literal(record.Binary, hex.EncodeToString(value))
	case time.Time:
		return literal(record.Timestamp, string(record.AppendTimestamp(nil, value.UnixMicro())))
	case time.Duration:
		return literal(record.Interval, fmt.Sprint(value.Microseconds(), " microseconds"))
	case decimal.Decimal:
		return literal(record.Decimal, value.String()+"BD")
	}
	switch v := reflect.ValueOf(value); {
	case v.Kind() == reflect.String:
		return literal(record.String, v.String())
	case v.Kind() == reflect.Bool:
		return literal(record.Boolean, strconv.FormatBool(v.Bool()))
	case v.CanInt():
		return literal(record.BigInt, strconv.FormatInt(v.Int(), 10))
	case v.CanUint():
		return literal(record.Decimal, strconv.FormatUint(v.Uint(), 10)+"BD")
	case v.CanFloat():
		return literal(record.Double, strconv.FormatFloat(v.Float(), 'g', -1, 64))
	case v.Kind() == reflect.Pointer && v.IsNil():
		return literal(record.Null, "")
	case v.Kind() == reflect.Pointer:
		return constantOf(at, v.Elem().Interface())
	case v.Kind() == reflect.Slice:
		array := &syntax.Call{Pos: at, Name: "array"}
		for _, element := range v.Seq2() {
			array.Args = append(array.Args, constantOf(at, element.Interface()))
		}
		return array
	}
	syntax.Failf(at, "a %T cannot be a value in SQL", value)
	return nil
}
