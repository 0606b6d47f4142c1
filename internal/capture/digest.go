package capture

import (
	"reflect"
	"time"
	"unsafe"

	"github.com/zeebo/xxh3"
)

const (
	// A digest is given up beyond these. A cycle of pointers exceeds the depth.
	maxDepth, maxSteps = 1000, 20_000_000
	// bytesPerStep is about as many as are hashed in the time that it takes to visit one value.
	bytesPerStep = 256
)

// digester hashes an addressable value and all that it refers to, alike in every process.
type digester struct {
	excluded     func(address uintptr) bool
	steps, depth int
	failed       bool
}

func (d *digester) digest(v reflect.Value) uint64 {
	d.steps++
	d.failed = d.failed || d.depth > maxDepth || d.steps > maxSteps
	if d.failed {
		return 0
	}
	if v.Kind() == reflect.String {
		return d.bytes(unsafe.Pointer(unsafe.StringData(v.String())), v.Len())
	}
	switch treatmentOf(v.Type()) {
	case skipped:
		return 0
	case asBytes:
		return d.bytes(unsafe.Pointer(v.UnsafeAddr()), int(v.Type().Size()))
	case asInstant:
		t := (*time.Time)(unsafe.Pointer(v.UnsafeAddr()))
		return combine(uint64(t.Unix()), uint64(t.Nanosecond()))
	}
	address := addressOf(v)
	d.failed = address != 0 && d.excluded(address)
	d.depth++
	sum := d.parts(v)
	d.depth--
	return sum
}

func (d *digester) parts(v reflect.Value) (sum uint64) {
	switch kind := v.Kind(); {
	case d.failed:
	case kind == reflect.Struct:
		for i := range v.NumField() {
			sum = combine(sum, d.digest(v.Field(i)))
		}
	case kind == reflect.Slice && treatmentOf(v.Type().Elem()) == asBytes:
		return d.bytes(v.UnsafePointer(), v.Len()*int(v.Type().Elem().Size()))
	case kind == reflect.Slice, kind == reflect.Array:
		for i := range v.Len() {
			sum = combine(sum, d.digest(v.Index(i)))
		}
	case kind == reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		for entries := exported(v).MapRange(); !d.failed && entries.Next(); {
			key.SetIterKey(entries)
			value.SetIterValue(entries)
			sum += combine(d.digest(key), d.digest(value)) // in any order
		}
	case v.IsNil():
	case kind == reflect.Pointer:
		return combine(1, d.digest(v.Elem()))
	case kind == reflect.Interface:
		return combine(xxh3.HashString(v.Elem().Type().String()), d.digest(held(v)))
	case kind == reflect.Func:
		f, captured := functionOf(v)
		sum = xxh3.HashString(string(f.name))
		for _, variable := range captured {
			sum = combine(sum, d.digest(variable))
		}
	}
	return sum
}

func (d *digester) bytes(start unsafe.Pointer, length int) uint64 {
	d.steps += length / bytesPerStep
	return xxh3.Hash(unsafe.Slice((*byte)(start), length))
}

func combine(a, b uint64) uint64 {
	both := [2]uint64{a, b}
	return xxh3.Hash(unsafe.Slice((*byte)(unsafe.Pointer(&both)), unsafe.Sizeof(both)))
}

// exported lifts the limits that package reflect puts on an unexported field.
func exported(v reflect.Value) reflect.Value {
	if v.CanInterface() {
		return v
	}
	return reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem()
}

// held returns an addressable copy of what an interface holds.
func held(v reflect.Value) reflect.Value {
	inner := exported(v).Elem()
	copied := reflect.New(inner.Type()).Elem()
	copied.Set(inner)
	return copied
}

// addressOf returns the memory through which a value can change, or 0 if there is none.
func addressOf(v reflect.Value) uintptr {
	if v.Kind() == reflect.Pointer || v.Kind() == reflect.Map || v.Kind() == reflect.Slice && v.Len() > 0 {
		return v.Pointer()
	}
	return 0
}
