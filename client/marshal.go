package client

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"
	"unicode/utf8"
)

var (
	// ErrMapping means that a struct cannot be mapped to entities, or that a value would not survive the conversion.
	ErrMapping = errors.New("trestle: cannot map")
	// ErrWrongKind means that an entity is not of the kind that a struct's tag names.
	ErrWrongKind = errors.New("trestle: wrong kind of entity")
)

func mappingError(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrMapping, fmt.Errorf(format, args...))
}

// Marshal turns a struct, or a pointer to one, into an entity. Each exported field is a property, and so is each
// of an embedded struct. A nil pointer or slice, and a zero time, is left out. A merge of such an entity is refused,
// since it would keep those properties where [Typed.Update] removes them: use [PatchFrom], or see [Entity.LeftOut].
//
//	type Order struct {
//		_        struct{}  `trestle:"Kind=order"`   // Marks these entities among others.
//		Customer string    `trestle:"PartitionKey"` // The keys and Timestamp are known by name.
//		ID       string    `trestle:"RowKey"`
//		ETag     client.ETag                        // The ETag is known by type.
//		Note     string    `trestle:",omitempty"`   // Left out if it is zero.
//		Draft    bool      `trestle:"-"`            // Never stored.
//		Others   []client.Property                  // Whatever has no field of its own.
//	}
//
// The first of these that fits says how a type is stored. A named type counts as the type beneath it.
//
//   - A [PropertyMarshaler] is what it returns, and a pointer or an interface what it holds.
//   - string, bool, time.Time, []byte and float64 are String, Boolean, DateTime, Binary and Double.
//   - int8, int16, int32, uint8 and uint16 are Int32. The other integers are Int64.
//   - float32, [Decimal] and [DateTimeOffset] need a table with extended types.
//   - [16]byte, such as a uuid.UUID, is Guid.
//   - Any other type with MarshalText and UnmarshalText is String.
//
// A struct that embeds a marshaler beside other fields is not stored by those methods. Embedded, its fields are properties,
// and as a named field it fails with [ErrMapping]. The entity has only what the struct holds, so give that a field of type
// []Property before a [Replace].
func Marshal(value any) (Entity, error) {
	s, v, err := structOf(reflect.ValueOf(value))
	if err != nil {
		return Entity{}, err
	}
	return s.marshal(addressable(v))
}

func (e Entity) checkMergeable() error {
	for _, name := range e.LeftOut {
		if e.index(name) < 0 {
			return mappingError("the struct has no value for %q, and a merge would keep the stored one: "+
				"use PatchFrom to remove it, or clear the entity's LeftOut to keep it", name)
		}
	}
	return nil
}

// Unmarshal fills the struct that into points to. A field whose property is missing becomes zero.
// A number goes into any numeric field that holds it exactly; all other values need a field of their own type.
func Unmarshal(e Entity, into any) error {
	s, v, err := structOf(reflect.ValueOf(into))
	if err != nil {
		return err
	}
	if !v.CanAddr() {
		return mappingError("Unmarshal needs a pointer, not a %T", into)
	}
	return s.unmarshal(e, v)
}

func structOf(v reflect.Value) (*schema, reflect.Value, error) {
	if v = reflect.Indirect(v); !v.IsValid() {
		return nil, v, mappingError("the value is nil")
	}
	s, err := schemaOf(v.Type())
	return s, v, err
}

func (s *schema) marshal(v reflect.Value) (Entity, error) {
	if s.byName[partitionKeyName] == nil || s.byName[rowKeyName] == nil {
		return Entity{}, mappingError("%v needs fields for the PartitionKey and the RowKey", s.typ)
	}
	e := Entity{Properties: make([]Property, 0, len(s.fields))}
	if s.kind.Name != "" {
		e.Properties = append(e.Properties, s.kind)
	}
	for _, f := range s.fields {
		if err := s.marshalField(f, v, &e); err != nil {
			return Entity{}, mappingError("field %s: %w", f.label, err)
		}
	}
	return e, nil
}

func (s *schema) marshalField(f *field, outer reflect.Value, e *Entity) error {
	value, err := f.valueIn(outer)
	switch {
	case err != nil:
		return err
	case isKeyName(f.name):
		key, ok := value.(string)
		if !ok {
			return fmt.Errorf("the %s must be a string, not %T", f.name, value)
		}
		if f.name == partitionKeyName {
			e.PartitionKey = key
		} else {
			e.RowKey = key
		}
	case value == nil:
		if f.name != timestampName && f.name != etagName && f.name != othersName {
			e.LeftOut = append(e.LeftOut, f.name)
		}
	case f.name == timestampName:
		e.Timestamp = value.(time.Time)
	case f.name == etagName:
		e.ETag = value.(ETag)
	case f.name == othersName:
		others := value.([]Property)
		if i := slices.IndexFunc(others, func(p Property) bool { return s.knows(p.Name) }); i >= 0 {
			return fmt.Errorf("it holds %q, which has a place of its own", others[i].Name)
		}
		e.Properties = append(e.Properties, others...)
	default:
		e.Properties = append(e.Properties, Property{f.name, value})
	}
	return nil
}

// valueIn returns what to store for the field, or nil for nothing.
func (f *field) valueIn(outer reflect.Value) (any, error) {
	v, behindNilPointer := outer.FieldByIndexErr(f.index)
	if behindNilPointer != nil || f.omitEmpty && v.IsZero() {
		return nil, nil
	}
	if f.converter == nil {
		return v.Interface(), nil
	}
	value, err := f.encode(v)
	if err != nil {
		return nil, err
	}
	switch value := value.(type) {
	case string:
		if !utf8.ValidString(value) {
			return nil, errors.New("it is not valid UTF-8; store it as a []byte")
		}
	case []byte:
		if value == nil {
			return nil, nil
		}
	}
	if t, isTime := instantOf(value); isTime {
		// The zero time cannot be stored, but is what a missing property reads as.
		if t.IsZero() && v.Kind() == reflect.Struct {
			return nil, nil
		}
		if year := t.UTC().Year(); year < 1601 || year > 9999 {
			return nil, fmt.Errorf("the year %d is not from 1601 to 9999", year)
		}
	}
	return value, nil
}

func (s *schema) isKindOf(e Entity) bool {
	return s.kind.Name == "" || e.Get(s.kind.Name) == s.kind.Value
}

func (s *schema) unmarshal(e Entity, v reflect.Value) error {
	if !s.isKindOf(e) {
		return fmt.Errorf("%w: %s has %s %#v, and %v is for %q",
			ErrWrongKind, nameEntity(e.PartitionKey, e.RowKey), s.kind.Name, e.Get(s.kind.Name), s.typ, s.kind.Value)
	}
	for _, f := range s.fields {
		if err := f.set(v, s.valueFor(f, e)); err != nil {
			return mappingError("%s: field %s: %w", nameEntity(e.PartitionKey, e.RowKey), f.label, err)
		}
	}
	return nil
}

// valueFor returns what the entity has for a field, or nil.
func (s *schema) valueFor(f *field, e Entity) any {
	switch f.name {
	case partitionKeyName:
		return e.PartitionKey
	case rowKeyName:
		return e.RowKey
	case timestampName:
		if e.Timestamp.IsZero() {
			return nil
		}
		return e.Timestamp
	case etagName:
		return e.ETag
	case othersName:
		var others []Property
		for _, p := range e.Properties {
			if !s.knowsIn(e, p.Name) {
				others = append(others, Property{p.Name, unshared(p.Value)})
			}
		}
		if others == nil {
			return nil
		}
		return others
	default:
		return e.Get(f.name)
	}
}

// set makes embedded structs on the way to the field only if it has a value to put there.
func (f *field) set(v reflect.Value, value any) error {
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer && v.IsNil() {
			if value == nil {
				return nil
			}
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = reflect.Indirect(v).Field(i)
	}
	v.SetZero()
	switch {
	case value == nil:
		return nil
	case f.converter == nil:
		return decodeAny(value, v)
	default:
		return f.decode(value, v)
	}
}
