package entity

import "strings"

// Type is a property's type. The numbers are part of the disk format.
type Type uint8

// The property types.
const (
	TypeString Type = iota + 1
	TypeBoolean
	TypeInt32
	TypeInt64
	TypeDouble
	TypeDateTime
	TypeGUID
	TypeBinary
	// These are Extended.
	TypeSingle
	TypeDecimal
	TypeDateTimeOffset
)

// types defines each property type. Storage, indexes, REST, the console, import, export and copy all read this table.
// A new type also needs its gRPC form (tablepb, rpc and client), its Go type in sdkvalue, and a literal in filter.
var types = [...]struct {
	name string
	// size is what Azure's formula counts for a value, besides the contents of a String or Binary.
	size int
	// isBytes says that a value is stored as bytes, and not as a number.
	isBytes bool
	// class is the first byte of the sort key. A number that is stored as bytes must be stored as its digits.
	class      byte
	json       JSONForm
	parse      func(text string) (Value, bool)
	appendText func(dst []byte, v Value) []byte
}{
	TypeString:         {"Edm.String", 4, true, classString, Quoted | OnlyQuoted, parseString, appendStored},
	TypeBoolean:        {"Edm.Boolean", 1, false, classBoolean, 0, parseBoolean, appendBoolean},
	TypeInt32:          {"Edm.Int32", 4, false, classNumber, 0, parseInt32, appendInt},
	TypeInt64:          {"Edm.Int64", 8, false, classNumber, Annotated | Quoted, parseInt64, appendInt},
	TypeDouble:         {"Edm.Double", 8, false, classNumber, Annotated, parseDouble, appendFloat},
	TypeDateTime:       {"Edm.DateTime", 8, false, classTime, Annotated | Quoted, parseDateTime, appendDateTime},
	TypeGUID:           {"Edm.Guid", 16, true, classGUID, Annotated | Quoted | OnlyQuoted, ParseGUID, appendGUID},
	TypeBinary:         {"Edm.Binary", 4, true, classBinary, Annotated | Quoted | OnlyQuoted, parseBinary, appendBinary},
	TypeSingle:         {"Edm.Single", 4, false, classNumber, Annotated, parseSingle, appendFloat},
	TypeDecimal:        {"Edm.Decimal", 16, true, classNumber, Annotated | Quoted, ParseDecimal, appendStored},
	TypeDateTimeOffset: {"Edm.DateTimeOffset", 10, true, classTime, Annotated | Quoted, ParseDateTimeOffset, appendDateTimeOffset},
}

// JSONForm is a set of facts about how OData JSON carries a type.
type JSONForm uint8

const (
	// Annotated means that a value's JSON does not show its type for certain.
	Annotated JSONForm = 1 << iota
	// Quoted means that a value is written as a string.
	Quoted
	// OnlyQuoted means that a value must also be read from a string.
	OnlyQuoted
)

// Types yields every type, in order.
func Types(yield func(Type) bool) {
	for t := TypeString; int(t) < len(types); t++ {
		if !yield(t) {
			return
		}
	}
}

// ParseType returns the type with the given OData name.
func ParseType(name string) (Type, bool) {
	for t := range Types {
		if types[t].name == name {
			return t, true
		}
	}
	return 0, false
}

// String returns the type's OData name, such as "Edm.Int64".
func (t Type) String() string { return types[t].name }

// Name returns the type's name without "Edm.".
func (t Type) Name() string { return strings.TrimPrefix(types[t].name, "Edm.") }

// Is reports whether the type's JSON has the given form.
func (t Type) Is(form JSONForm) bool { return types[t].json&form == form }

// Extended reports whether the type is one that Azure lacks, and that only some tables take.
func (t Type) Extended() bool { return t > TypeBinary }

// IsNumber reports whether values of the type compare as numbers.
func (t Type) IsNumber() bool { return types[t].class == classNumber }

// IsWhole reports whether the type is Int32 or Int64.
func (t Type) IsWhole() bool { return t == TypeInt32 || t == TypeInt64 }

// IsFloat reports whether the type is Double or Single.
func (t Type) IsFloat() bool { return t == TypeDouble || t == TypeSingle }

// Bits returns the width of a float type.
func (t Type) Bits() int {
	if t == TypeSingle {
		return 32
	}
	return 64
}

// IsTime reports whether values of the type are instants.
func (t Type) IsTime() bool { return types[t].class == classTime }

// Parse reads a value of the type from the text that the protocol allows for it, without quotes.
func (t Type) Parse(text string) (Value, bool) { return types[t].parse(text) }

// AppendTo appends the value as text that [Type.Parse] reads back.
func (v Value) AppendTo(dst []byte) []byte { return types[v.typ].appendText(dst, v) }
