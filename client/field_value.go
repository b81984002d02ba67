package client

import (
	"bytes"
	"encoding"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"
)

// PropertyMarshaler is a type that chooses how it is stored. A field's type needs both methods.
type PropertyMarshaler interface {
	// MarshalProperty returns a value for [Property], or nil to leave the property out.
	MarshalProperty() (any, error)
	// UnmarshalProperty is not called for a property that is missing.
	UnmarshalProperty(value any) error
}

type textMarshaler interface {
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

// converter turns values of one Go type into those of a [Property], and back.
type converter struct {
	// stored is the type that encode returns, or nil if that varies.
	stored reflect.Type
	// encode takes an addressable value, and returns nil if there is nothing to store.
	encode func(reflect.Value) (any, error)
	decode func(value any, into reflect.Value) error
}

var (
	timeType    = reflect.TypeFor[time.Time]()
	offsetType  = reflect.TypeFor[DateTimeOffset]()
	decimalType = reflect.TypeFor[Decimal]()
	singleType  = reflect.TypeFor[float32]()
)

// converterOf is the one place that says how each Go type is stored. It returns nil for a type that cannot be.
func converterOf(t reflect.Type) *converter {
	switch kind := t.Kind(); {
	case implements[PropertyMarshaler](t) && !embedsBesideFields[PropertyMarshaler](t):
		return &converter{
			encode: func(v reflect.Value) (any, error) { return v.Addr().Interface().(PropertyMarshaler).MarshalProperty() },
			decode: func(value any, into reflect.Value) error {
				return into.Addr().Interface().(PropertyMarshaler).UnmarshalProperty(value)
			},
		}
	case implements[interface{ MarshalProperty() (any, error) }](t), implements[interface{ UnmarshalProperty(any) error }](t):
		return nil // With only one of the two methods, a value would not read back as it was written.
	case kind == reflect.Pointer && t.Elem().Kind() != reflect.Pointer:
		return optional(converterOf(t.Elem()))
	case kind == reflect.Interface && t.NumMethod() == 0:
		return &converter{encode: func(v reflect.Value) (any, error) { return propertyValue(v.Interface()) }, decode: decodeAny}
	case kind == reflect.String:
		return convertedTo[string]()
	case kind == reflect.Bool:
		return convertedTo[bool]()
	case kind == reflect.Int8, kind == reflect.Int16, kind == reflect.Int32, kind == reflect.Uint8, kind == reflect.Uint16:
		return number[int32]()
	case kind == reflect.Int, kind == reflect.Int64, kind == reflect.Uint, kind == reflect.Uint32, kind == reflect.Uint64:
		return number[int64]()
	case kind == reflect.Float32:
		return number[float32]()
	case kind == reflect.Float64:
		return number[float64]()
	case kind == reflect.Struct && t.ConvertibleTo(decimalType):
		return decimal()
	case t == offsetType: // Many structs that only wrap a time would convert to it.
		return convertedTo[DateTimeOffset]()
	case kind == reflect.Struct && t.ConvertibleTo(timeType):
		return convertedTo[time.Time]()
	case kind == reflect.Array && t.ConvertibleTo(reflect.TypeFor[GUID]()):
		return convertedTo[GUID]()
	case kind == reflect.Slice && t.Elem() == reflect.TypeFor[byte]():
		return convertedTo[[]byte]()
	case implements[textMarshaler](t) && !embedsBesideFields[encoding.TextMarshaler](t):
		return &converter{stored: reflect.TypeFor[string](), encode: encodeText, decode: decodeText}
	default:
		return nil
	}
}

func implements[Interface any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[Interface]())
}

// embedsBesideFields reports whether a struct may have an interface's methods from an embedded field,
// which knows nothing of the struct's other fields. Reflection cannot tell if the struct overrides them.
func embedsBesideFields[Interface any](t reflect.Type, outer ...reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || slices.Contains(outer, t) {
		return false
	}
	embeds, fields := false, 0
	for i := range t.NumField() {
		f := t.Field(i)
		if f.Anonymous && (implements[Interface](f.Type) || f.Type.Implements(reflect.TypeFor[Interface]())) {
			if embedsBesideFields[Interface](f.Type, append(outer, t)...) {
				return true
			}
			embeds = true
			fields++
		} else if (f.IsExported() || f.Anonymous) && f.Tag.Get("trestle") != "-" {
			fields++
		}
	}
	return embeds && fields > 1
}

// propertyValue converts a value as it would be in a field of its type.
func propertyValue(value any) (any, error) {
	if value == nil {
		return nil, nil
	}
	c := converterOf(reflect.TypeOf(value))
	if c == nil {
		return nil, fmt.Errorf("a %T cannot be stored", value)
	}
	return c.encode(addressable(reflect.ValueOf(value)))
}

func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}

func optional(c *converter) *converter {
	if c == nil {
		return nil
	}
	return &converter{
		stored: c.stored,
		encode: func(v reflect.Value) (any, error) {
			if v.IsNil() {
				return nil, nil
			}
			return c.encode(v.Elem())
		},
		decode: func(value any, into reflect.Value) error {
			into.Set(reflect.New(into.Type().Elem()))
			return c.decode(value, into.Elem())
		},
	}
}

func convertedTo[Stored any]() *converter {
	stored := reflect.TypeFor[Stored]()
	return &converter{
		stored: stored,
		encode: func(v reflect.Value) (any, error) { return v.Convert(stored).Interface(), nil },
		decode: func(value any, into reflect.Value) error {
			if _, ok := value.(Stored); !ok {
				return wrongType(value, into.Type())
			}
			into.Set(reflect.ValueOf(unshared(value)).Convert(into.Type()))
			return nil
		},
	}
}

func number[Stored int32 | int64 | float32 | float64]() *converter {
	stored := reflect.TypeFor[Stored]()
	return &converter{
		stored: stored,
		encode: func(v reflect.Value) (any, error) {
			converted, err := convertExactly(v, stored)
			return converted.Interface(), err
		},
		// Other SDKs choose a number's type by its value, so any type will do that holds this one.
		decode: func(value any, into reflect.Value) error {
			if !isNumber(value) {
				return wrongType(value, into.Type())
			}
			converted, err := convertExactly(reflect.ValueOf(value), into.Type())
			if err == nil {
				into.Set(converted)
			}
			return err
		},
	}
}

// decimal reads whole numbers too, but no float, which is seldom the decimal that it prints as.
func decimal() *converter {
	c := convertedTo[Decimal]()
	decode := c.decode
	c.decode = func(value any, into reflect.Value) error {
		if whole := reflect.ValueOf(value); whole.CanInt() {
			value = NewDecimal(whole.Int(), 0)
		}
		return decode(value, into)
	}
	return c
}

func isNumber(value any) bool {
	switch value.(type) {
	case int, int32, int64, float32, float64:
		return true
	default:
		return false
	}
}

// convertExactly converts a number to another numeric type, and fails unless it is still the same number.
func convertExactly(v reflect.Value, t reflect.Type) (reflect.Value, error) {
	converted := v.Convert(t)
	// Converting back shows a loss of digits. It can hide a wrapped sign or a saturated float, so those are checked apart.
	before, after := nearestFloat(v), nearestFloat(converted)
	same := before == after && converted.Convert(v.Type()).Equal(v) && !saturates(v, converted) && !saturates(converted, v)
	if !same && (!math.IsNaN(before) || !math.IsNaN(after)) {
		return converted, fmt.Errorf("%v cannot hold %v exactly", t, v)
	}
	return converted, nil
}

func nearestFloat(v reflect.Value) float64 { return v.Convert(reflect.TypeFor[float64]()).Float() }

// saturates reports whether a float is beyond an integer's type, where processors differ in what they make of it.
func saturates(float, integer reflect.Value) bool {
	return float.CanFloat() && (integer.CanInt() && float.Float() >= 1<<63 || integer.CanUint() && float.Float() >= 1<<64)
}

func decodeAny(value any, into reflect.Value) error {
	into.Set(reflect.ValueOf(unshared(value)))
	return nil
}

func encodeText(v reflect.Value) (any, error) {
	text, err := v.Addr().Interface().(textMarshaler).MarshalText()
	return string(text), err
}

func decodeText(value any, into reflect.Value) error {
	text, ok := value.(string)
	if !ok {
		return wrongType(value, into.Type())
	}
	return into.Addr().Interface().(textMarshaler).UnmarshalText([]byte(text))
}

// unshared keeps a change to a struct from reaching the entity that it was read from.
func unshared(value any) any {
	if data, ok := value.([]byte); ok {
		return bytes.Clone(data)
	}
	return value
}

func wrongType(value any, t reflect.Type) error {
	return fmt.Errorf("%v cannot hold a value of type %T", t, value)
}
