package entity

import (
	"encoding/binary"
	"math"
	"strings"
	"unsafe"
)

// Value is a typed, immutable property value. Values can be compared with ==.
// Each accessor is meaningful only for the types that it names.
type Value struct {
	typ    Type
	number int64
	bytes  string
}

// String returns an Edm.String.
func String(s string) Value { return Value{typ: TypeString, bytes: s} }

// Boolean returns an Edm.Boolean.
func Boolean(b bool) Value {
	if b {
		return Value{typ: TypeBoolean, number: 1}
	}
	return Value{typ: TypeBoolean}
}

// Int32 returns an Edm.Int32.
func Int32(n int32) Value { return Value{typ: TypeInt32, number: int64(n)} }

// Int64 returns an Edm.Int64.
func Int64(n int64) Value { return Value{typ: TypeInt64, number: n} }

// Double returns an Edm.Double. As on Azure, negative zero becomes zero.
func Double(f float64) Value {
	if f == 0 {
		return Value{typ: TypeDouble}
	}
	return Value{typ: TypeDouble, number: int64(math.Float64bits(f))}
}

// DateTime returns an Edm.DateTime.
func DateTime(t Ticks) Value { return Value{typ: TypeDateTime, number: int64(t)} }

// GUID returns an Edm.Guid, whose bytes are in the order in which they are written as text.
func GUID(id [guidSize]byte) Value { return Value{typ: TypeGUID, bytes: string(id[:])} }

// Binary returns an Edm.Binary.
func Binary(b []byte) Value { return Value{typ: TypeBinary, bytes: string(b)} }

const guidSize = 16

// Clone returns a value that shares no memory with a Row.
func (v Value) Clone() Value { return Value{v.typ, v.number, strings.Clone(v.bytes)} }

// Type returns the value's type.
func (v Value) Type() Type { return v.typ }

// Text returns, without a copy, the bytes of a value whose type is stored as bytes.
func (v Value) Text() string { return v.bytes }

// Bytes returns a Binary or Guid without copying it. The caller must not change it.
func (v Value) Bytes() []byte { return unsafe.Slice(unsafe.StringData(v.bytes), len(v.bytes)) }

// Bool returns a Boolean.
func (v Value) Bool() bool { return v.number != 0 }

// Int returns an Int32 or Int64.
func (v Value) Int() int64 { return v.number }

// Float returns a Double or Single.
func (v Value) Float() float64 { return math.Float64frombits(uint64(v.number)) }

// IsFiniteFloat reports whether the value is a Double or Single other than NaN and the infinities.
func (v Value) IsFiniteFloat() bool {
	return v.typ.IsFloat() && !math.IsNaN(v.Float()) && !math.IsInf(v.Float(), 0)
}

// Ticks returns the instant of a DateTime or DateTimeOffset.
func (v Value) Ticks() Ticks {
	if v.typ == TypeDateTimeOffset {
		return Ticks(binary.BigEndian.Uint64(v.Bytes()))
	}
	return Ticks(v.number)
}
