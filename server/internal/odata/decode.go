package odata

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"trestle/proto/entity"
	"trestle/proto/errcode"
)

const maxValues = entity.MaxProperties + 2 // With the keys.

// member is a JSON member that is neither null nor metadata.
type member struct {
	Member
	typ entity.Type // From an annotation, or 0.
}

// bodyReader reads the one object in the body of a request.
type bodyReader struct {
	Reader
	values, annotations []member
}

var readers = sync.Pool{New: func() any { return new(bodyReader) }}

func (r *bodyReader) release() {
	clear(r.values)
	clear(r.annotations)
	r.values, r.annotations = r.values[:0], r.annotations[:0]
	r.Reset(nil)
	readers.Put(r)
}

// HasRule reports whether the request's table has the one rule that is set in its argument.
// The decoder calls it only when the meaning of the body depends on that rule.
type HasRule func(entity.Rules) (bool, error)

func noRules(entity.Rules) (bool, error) { return false, nil }

// DecodeEntity reads the body of an insert, which must have both keys.
func DecodeEntity(body []byte, has HasRule) (entity.Entity, error) {
	return decodeEntity(body, has, true)
}

// DecodeProperties reads the body of an update, whose keys are ignored since the path has them.
func DecodeProperties(body []byte, has HasRule) ([]entity.Property, error) {
	e, err := decodeEntity(body, has, false)
	return e.Properties, err
}

func decodeEntity(body []byte, has HasRule, withKeys bool) (e entity.Entity, err error) {
	r := readers.Get().(*bodyReader)
	defer r.release()
	if err := r.read(body, has); err != nil {
		return e, err
	}
	if err := r.respellKeys(has); err != nil {
		return e, err
	}
	if withKeys {
		if e.PartitionKey, err = r.requiredString(entity.PartitionKey); err != nil {
			return e, err
		}
		if e.RowKey, err = r.requiredString(entity.RowKey); err != nil {
			return e, err
		}
	}
	e.Properties = make([]entity.Property, 0, len(r.values))
	for i := range r.values {
		m := &r.values[i]
		if m.Name == entity.PartitionKey || m.Name == entity.RowKey {
			continue
		}
		value, err := m.value()
		if err != nil {
			return e, err
		}
		e.Properties = append(e.Properties, entity.Property{Name: m.Name, Value: value})
	}
	return e, nil
}

// DecodeTableName reads the body of Create Table.
func DecodeTableName(body []byte) (string, error) {
	r := readers.Get().(*bodyReader)
	defer r.release()
	if err := r.read(body, noRules); err != nil {
		return "", err
	}
	return r.requiredString("TableName")
}

func (r *bodyReader) requiredString(name string) (string, error) {
	for _, m := range r.values {
		if m.Name != name {
			continue
		}
		if m.Kind != '"' || m.typ != 0 && m.typ != entity.TypeString {
			return "", errcode.New(errcode.InvalidInput, "The %s must be a string.", name)
		}
		return m.Text, nil
	}
	return "", errcode.New(errcode.PropertiesNeedValue, "The body has no %s.", name)
}

func (r *bodyReader) read(body []byte, has HasRule) error {
	r.Reset(bytes.TrimPrefix(body, []byte("\ufeff")))
	if r.expect('{') != nil {
		return errcode.New(errcode.InvalidInput, "The body must be a JSON object.")
	}
	var refusal error
	err := r.readMembers(func(m Member) error {
		refusal = r.add(&m, has)
		return refusal
	})
	if err != nil {
		return cmp.Or(refusal, syntaxError(err))
	}
	if _, err := r.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return errcode.New(errcode.InvalidInput, "The body goes on after its JSON object.")
	}
	return r.annotate(has)
}

func (r *bodyReader) add(m *Member, has HasRule) error {
	switch name, isAnnotation := strings.CutSuffix(m.Name, TypeSuffix); {
	case m.Kind == 'n' || name == entity.Timestamp || strings.HasPrefix(name, MetadataPrefix):
	case isAnnotation:
		typ, err := parseAnnotation(name, m.Text, has)
		if err != nil {
			return err
		}
		r.annotations = append(r.annotations, member{Member{Name: name}, typ})
	case len(r.values) == maxValues:
		return errcode.New(errcode.TooManyProperties,
			"The entity has more than %d properties besides its keys and Timestamp, which is the limit.", entity.MaxProperties)
	default:
		r.values = append(r.values, member{Member: *m})
	}
	return nil
}

func parseAnnotation(name, text string, has HasRule) (entity.Type, error) {
	const unknown = "The property %.80q has the unknown type %.40q."
	typ, ok := entity.ParseType(text)
	if !ok {
		return 0, errcode.New(errcode.InvalidInput, unknown, name, text)
	}
	if !typ.Extended() {
		return typ, nil
	}
	ok, err := has(entity.Rules{ExtendedTypes: true})
	if !ok && err == nil {
		err = errcode.New(errcode.InvalidInput, unknown+" Only a table that was made with extended types takes it.", name, text)
	}
	return typ, err
}

// respellKeys finds the keys in any case, if the table ignores it. A "timestamp" is left for the table to refuse:
// taking it for the Timestamp would drop what is more likely the application's own.
func (r *bodyReader) respellKeys(has HasRule) error {
	anyCase := entity.Rules{IgnoreCase: true}
	for i := range r.values {
		key := anyCase.Canonical(r.values[i].Name)
		if key == r.values[i].Name || key == entity.Timestamp {
			continue
		}
		if ignored, err := has(anyCase); !ignored {
			return err
		}
		if slices.ContainsFunc(r.values, func(m member) bool { return m.Name == key }) {
			return errcode.New(errcode.DuplicatePropertiesSpecified, "This table ignores case, so the %s is given more than once.", key)
		}
		r.values[i].Name = key
	}
	return nil
}

// annotate gives each value its declared type. A search starts where the last one ended,
// since annotations nearly always come in the order of their values.
func (r *bodyReader) annotate(has HasRule) error {
	next, anyCase := 0, entity.Rules{IgnoreCase: true}
	find := func(name string, rules entity.Rules) *member {
		for range r.values {
			m := &r.values[next]
			if next = (next + 1) % len(r.values); rules.SameName(m.Name, name) {
				return m
			}
		}
		return nil
	}
	for _, annotation := range r.annotations {
		if m := find(annotation.Name, entity.Rules{}); m != nil {
			m.typ = annotation.typ
		} else if m := find(annotation.Name, anyCase); m != nil {
			if ignored, err := has(anyCase); err != nil {
				return err
			} else if ignored {
				m.typ = annotation.typ
			}
		}
	}
	return nil
}

func (m *member) value() (entity.Value, error) {
	if m.IsNested() {
		return entity.Value{}, errcode.New(errcode.InvalidInput, "The property %.80q is an array or an object; entities are flat.", m.Name)
	}
	typ := m.typ
	if typ == 0 {
		if typ = m.ImpliedType(); typ == entity.TypeDouble && entity.DoubleAltersDigits(m.Text) {
			return entity.Value{}, errcode.New(errcode.InvalidInput,
				"The property %.80q has %.40s and no type, so it would be rounded to an Edm.Double. Send it as an Edm.Int64 to keep its digits.", m.Name, m.Text)
		}
	}
	value, ok := typ.Parse(m.Text)
	if !ok || m.Kind != '"' && typ.Is(entity.OnlyQuoted) {
		return value, errcode.New(errcode.InvalidInput, "The property %.80q has %.40q, which is not a valid %v.", m.Name, m.Text, typ)
	}
	return value, nil
}

func syntaxError(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, ErrTooManyMembers):
		return errcode.New(errcode.TooManyProperties, "The body has more than %d members, with nulls and annotations.", MaxMembers)
	case !ok:
		return errcode.New(errcode.InvalidInput, "The body is not valid JSON: %v.", err)
	case errors.Is(err, jsontext.ErrDuplicateName):
		return errcode.New(errcode.DuplicatePropertiesSpecified,
			"The property %.80q is given more than once.", syntax.JSONPointer.LastToken())
	case syntax.JSONPointer == "":
		return errcode.New(errcode.InvalidInput, "The body is not valid JSON at byte %d: %v.", syntax.ByteOffset, syntax.Err)
	}
	return errcode.New(errcode.InvalidInput, "The body is not valid JSON at byte %d, near the property %.80q: %v.",
		syntax.ByteOffset, syntax.JSONPointer.LastToken(), syntax.Err)
}
