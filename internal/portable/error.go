// Package portable carries an error to another process, where errors.Is and errors.As still work on it.
package portable

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"reflect"
	"slices"

	"github.com/streamd/streamd/internal/codec"
)

// Error holds an error that is not nil. Within a process it is the original.
type Error struct{ Err error }

// described is the first byte of an encoded description. It tells one from a bare message, which the
// logs of batch jobs may hold, since no UTF-8 text starts with it.
const described = "\xff"

var descriptions = codec.Must[description]()

// MarshalBinary describes the error and all that it wraps.
func (e Error) MarshalBinary() ([]byte, error) {
	return descriptions.Append([]byte(described), describe(e.Err)), nil
}

// UnmarshalBinary gives Err an error that stands for the original.
func (e *Error) UnmarshalBinary(data []byte) error {
	encoded, isDescribed := bytes.CutPrefix(data, []byte(described))
	if !isDescribed {
		e.Err = errors.New(string(data))
		return nil
	}
	d, err := descriptions.Decode(encoded)
	e.Err = &d
	return err
}

// description stands for an error from another process. A sentinel error's address means nothing in
// this process, so errors.Is matches it by its type and its message.
type description struct {
	typeName, message string
	fields            [][]byte // each is empty if it cannot be encoded
	causes            []*description
}

// matchedByMethod are the sentinels that errors of Go's library match with an Is method, without wrapping them.
var matchedByMethod = []error{
	fs.ErrNotExist, fs.ErrExist, fs.ErrPermission, errors.ErrUnsupported, os.ErrDeadlineExceeded, context.DeadlineExceeded, context.Canceled,
}

func describe(err error) *description {
	already, ok := err.(*description) //nolint:errorlint // each link of the chain is described in turn
	if ok {
		return already
	}
	d := &description{typeName: nameOf(reflect.TypeOf(err)), message: err.Error()}
	value := reflect.New(reflect.TypeOf(err)).Elem()
	value.Set(reflect.ValueOf(err))
	for _, field := range fieldsOf(value) {
		d.fields = append(d.fields, codec.EncodeValue(field))
	}
	var causes []error
	switch wrapper := err.(type) { //nolint:errorlint // as above
	case interface{ Unwrap() error }:
		causes = append(causes, wrapper.Unwrap())
	case interface{ Unwrap() []error }:
		causes = append(causes, wrapper.Unwrap()...)
	}
	matcher, hasMethod := err.(interface{ Is(error) bool })
	for _, sentinel := range matchedByMethod {
		if hasMethod && nameOf(reflect.TypeOf(sentinel)) != d.typeName && matcher.Is(sentinel) {
			causes = append(causes, sentinel)
		}
	}
	for _, cause := range slices.DeleteFunc(causes, func(cause error) bool { return cause == nil }) {
		d.causes = append(d.causes, describe(cause))
	}
	return d
}

func nameOf(t reflect.Type) string {
	if t.Kind() == reflect.Pointer {
		return "*" + nameOf(t.Elem())
	}
	return t.PkgPath() + " " + t.String()
}

// fieldsOf returns the fields of an addressable struct or of one that a value points to, or else the value itself.
func fieldsOf(v reflect.Value) (fields []reflect.Value) {
	if v.Kind() == reflect.Pointer && !v.IsNil() {
		v = v.Elem()
	}
	if v.Kind() != reflect.Struct {
		return []reflect.Value{v}
	}
	for _, field := range v.Fields() {
		fields = append(fields, reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem())
	}
	return fields
}

func (d *description) Error() string { return d.message }

func (d *description) Unwrap() (causes []error) {
	for _, cause := range d.causes {
		causes = append(causes, cause)
	}
	return causes
}

func (d *description) Is(target error) bool {
	return nameOf(reflect.TypeOf(target)) == d.typeName && target.Error() == d.message
}

// As builds the original again from the fields that could be encoded. A field of type error gets the first cause.
func (d *description) As(target any) bool {
	result := reflect.ValueOf(target).Elem()
	if nameOf(result.Type()) != d.typeName {
		return false
	}
	value := reflect.New(result.Type()).Elem()
	if value.Kind() == reflect.Pointer {
		value.Set(reflect.New(value.Type().Elem()))
	}
	fields := fieldsOf(value)
	if len(fields) != len(d.fields) {
		return false
	}
	for i, field := range fields {
		if field.Type() == reflect.TypeFor[error]() && len(d.causes) > 0 {
			field.Set(reflect.ValueOf(d.causes[0]))
		} else if len(d.fields[i]) > 0 && codec.DecodeValue(d.fields[i], field) != nil {
			return false
		}
	}
	result.Set(value)
	return true
}
