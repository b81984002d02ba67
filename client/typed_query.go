package client

import (
	"fmt"
	"reflect"
	"slices"
)

// Where starts a query for the entities of T's kinds that match all the filters. It fetches only the properties
// that T can hold. A filter must name such a property, and compare it with a value that its field could match.
func (t *Typed[T]) Where(filters ...Filter) Selection[T] {
	s := Selection[T]{table: t.table, decode: t.decode, fit: t.fit, kindName: t.kinds[0].kind.Name, selected: t.knownNames()}
	if s.kindName != "" {
		kinds := make([]any, len(t.kinds))
		for i, k := range t.kinds {
			kinds[i] = k.kind.Value
		}
		s = s.Where(In(s.kindName, kinds...))
	}
	return s.Where(filters...)
}

// knownNames returns the properties to fetch, or nil for all.
func (t *Typed[T]) knownNames() []string {
	names := []string{rowKeyName}
	for _, k := range t.kinds {
		for _, f := range k.fields {
			if f.name == othersName || len(names) > MaxProperties {
				return nil
			}
			if f.name != etagName && !slices.Contains(names, f.name) {
				names = append(names, f.name)
			}
		}
	}
	return names
}

// fit is a [fitValue] that accepts what any of the kinds does. With a nil value it checks only the name.
func (t *Typed[T]) fit(name string, value any) (any, error) {
	err := fmt.Errorf("%v has no such property", reflect.TypeFor[T]())
	for _, k := range t.kinds {
		if f := k.byName[name]; f != nil {
			var fitted any
			if fitted, err = f.fit(value); err == nil {
				return fitted, nil
			}
		} else if name == k.kind.Name || k.byName[othersName] != nil {
			return value, nil
		}
	}
	return nil, err
}

// fit gives a number the field's type, and refuses a value that could match nothing which the field stores.
func (f *field) fit(value any) (any, error) {
	if value == nil || f.stored == nil || f.stored == reflect.TypeOf(value) {
		return value, nil
	}
	holdsNumber := isNumber(reflect.Zero(f.stored).Interface())
	switch given := reflect.TypeOf(value); {
	case f.stored == singleType && given.Kind() == reflect.Float64:
		// The field's 0.1 is the float32 nearest to the constant, and so must the literal be.
		return float32(value.(float64)), nil
	case f.stored == offsetType && given == timeType, f.stored == decimalType && isNumber(value), holdsNumber && given == decimalType:
		return value, nil
	case holdsNumber && isNumber(value):
		// Such a literal matches every type of number, as the field reads every type.
		if small, err := convertExactly(reflect.ValueOf(value), reflect.TypeFor[int32]()); err == nil {
			return small.Interface(), nil
		}
		converted, err := convertExactly(reflect.ValueOf(value), f.stored)
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", f.label, err)
		}
		return converted.Interface(), nil
	default:
		return nil, fmt.Errorf("field %s is stored as %v, not %T", f.label, f.stored, value)
	}
}
