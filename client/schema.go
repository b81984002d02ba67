package client

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// The names of what every entity has.
const (
	partitionKeyName = "PartitionKey"
	rowKeyName       = "RowKey"
	timestampName    = "Timestamp"
)

// These stand for the fields that are known by their types. No property can have such a name.
const (
	etagName   = "<ETag>"
	othersName = "<other properties>"
)

const maxNameLength = 255

// schema is how one struct type maps to entities.
type schema struct {
	typ reflect.Type
	// fields are in the order of their declaration, and byName has the same ones.
	fields []*field
	byName map[string]*field
	// kind marks the struct's entities, if its Name is set.
	kind      Property
	kindDepth int
}

type field struct {
	// name is the property's, and label says where in Go the field is.
	name, label string
	index       []int
	omitEmpty   bool
	// converter is nil for the ETag and the other properties.
	*converter
}

// schemas holds a *schema for each reflect.Type that has been used.
var schemas sync.Map

func schemaOf(t reflect.Type) (*schema, error) {
	if known, ok := schemas.Load(t); ok {
		return known.(*schema), nil
	}
	if t.Kind() != reflect.Struct {
		return nil, mappingError("%v is not a struct", t)
	}
	s := &schema{typ: t, byName: map[string]*field{}}
	if err := s.collect(t, nil, cmp.Or(t.Name(), "struct"), nil); err != nil {
		return nil, err
	}
	if err := s.resolveNames(); err != nil {
		return nil, err
	}
	schemas.Store(t, s)
	return s, nil
}

// collect adds the fields of t, which is at index within the outer structs.
func (s *schema) collect(t reflect.Type, index []int, label string, outer []reflect.Type) error {
	if slices.Contains(outer, t) {
		return mappingError("field %s: %v embeds itself", label, t)
	}
	for i := range t.NumField() {
		declared := t.Field(i)
		f := &field{label: label + "." + declared.Name, index: append(slices.Clone(index), i)}
		var err error
		switch tag, inner := declared.Tag.Get("trestle"), embeddedStruct(declared); {
		case tag == "-", !declared.IsExported() && tag == "" && inner == nil:
		case declared.Name == "_":
			err = s.markKind(tag, len(index))
		case inner != nil && tag == "" && (declared.IsExported() || declared.Type == inner):
			if err := s.collect(inner, f.index, f.label, append(outer, t)); err != nil {
				return err
			}
		case !declared.IsExported():
			err = errors.New("it is not exported, so it cannot be set")
		default:
			err = f.configure(declared, tag)
		}
		if err != nil {
			return mappingError("field %s: %w", f.label, err)
		}
		if f.name != "" {
			s.fields = append(s.fields, f)
		}
	}
	return nil
}

// embeddedStruct returns the struct whose fields count as the outer one's, if the field embeds one.
func embeddedStruct(declared reflect.StructField) reflect.Type {
	t := declared.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if !declared.Anonymous || t.Kind() != reflect.Struct || converterOf(t) != nil {
		return nil
	}
	return t
}

// markKind reads a tag such as "Kind=order". A struct's own kind overrides that of one which it embeds.
func (s *schema) markKind(tag string, depth int) error {
	name, value, ok := strings.Cut(tag, "=")
	switch {
	case !ok || isSystemName(name):
		return fmt.Errorf(`the tag %q must give a property and the kind, as "Kind=order" does`, tag)
	case s.kind.Name != "" && depth == s.kindDepth:
		return errors.New("the struct has a kind already")
	case s.kind.Name == "" || depth < s.kindDepth:
		s.kind, s.kindDepth = Property{name, value}, depth
	}
	return checkName(name)
}

func (f *field) configure(declared reflect.StructField, tag string) error {
	name, option, _ := strings.Cut(tag, ",")
	f.name, f.omitEmpty = cmp.Or(name, declared.Name), option == "omitempty"
	if special, ok := namesByType[declared.Type]; ok {
		if f.name = special; tag != "" {
			return fmt.Errorf("a %v takes no tag", declared.Type)
		}
		return nil
	}
	f.converter = converterOf(declared.Type)
	switch {
	case option != "" && !f.omitEmpty:
		return fmt.Errorf("the tag's option %q is unknown; the only one is omitempty", option)
	case f.converter == nil && (embedsBesideFields[PropertyMarshaler](declared.Type) || embedsBesideFields[textMarshaler](declared.Type)):
		return fmt.Errorf("a %v embeds a marshaler, which would leave out its other fields; embed it in turn, or give that field a name", declared.Type)
	case f.converter == nil:
		return fmt.Errorf(`a %v cannot be stored; implement client.PropertyMarshaler, or skip it with the tag "-"`, declared.Type)
	case f.name == "ETag" && name == "":
		return errors.New(`give it the type client.ETag, or the tag "ETag" if it is an ordinary property`)
	case f.name == timestampName && f.stored != timeType:
		return errors.New("the Timestamp must be a time.Time")
	case isKeyName(f.name) && (f.omitEmpty || f.stored != nil && f.stored.Kind() != reflect.String):
		return fmt.Errorf("the %s must be stored as a string, and cannot be omitted", f.name)
	}
	return checkName(f.name)
}

var namesByType = map[reflect.Type]string{reflect.TypeFor[ETag](): etagName, reflect.TypeFor[[]Property](): othersName}

// resolveNames lets a field hide deeper ones of the same name, as Go does.
func (s *schema) resolveNames() error {
	byDepth := slices.SortedStableFunc(slices.Values(s.fields), func(a, b *field) int { return len(a.index) - len(b.index) })
	for _, f := range byDepth {
		switch first := s.byName[f.name]; {
		case f.name == s.kind.Name:
			return mappingError("field %s: the property %s marks the struct's kind", f.label, f.name)
		case first == nil:
			s.byName[f.name] = f
		case len(first.index) == len(f.index):
			return mappingError("fields %s and %s both hold %s", first.label, f.label, f.name)
		}
	}
	s.fields = slices.DeleteFunc(s.fields, func(f *field) bool { return s.byName[f.name] != f })
	return nil
}

// knows reports whether a property has a field of its own in the struct.
func (s *schema) knows(name string) bool { return s.byName[name] != nil || name == s.kind.Name }

// knowsIn is knows for a property of an entity whose table may ignore case.
func (s *schema) knowsIn(e Entity, name string) bool {
	return s.knows(name) ||
		e.IgnoreCase && (e.sameName(name, s.kind.Name) || slices.ContainsFunc(s.fields, func(f *field) bool { return e.sameName(name, f.name) }))
}

func isKeyName(name string) bool    { return name == partitionKeyName || name == rowKeyName }
func isSystemName(name string) bool { return isKeyName(name) || name == timestampName }

// checkName applies the server's rule for a property's name, which is C#'s for an identifier.
func checkName(name string) error {
	if name == "" || utf16Length(name) > maxNameLength {
		return fmt.Errorf("the name %.80q must have 1 to %d characters", name, maxNameLength)
	}
	for i, r := range name {
		starts := r == '_' || unicode.In(r, unicode.L, unicode.Nl)
		if !starts && (i == 0 || !unicode.In(r, unicode.Nd, unicode.Pc, unicode.Mn, unicode.Mc, unicode.Cf)) {
			return fmt.Errorf("the name %q cannot have %q there: use letters, digits and _, and start with a letter or _", name, r)
		}
	}
	return nil
}
