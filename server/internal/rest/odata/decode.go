package odata

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"trestle/proto/entity"
	"trestle/proto/errcode"
)

const (
	typeSuffix     = "@odata.type"
	metadataPrefix = "odata."

	// maxMembers bounds a JSON object, counting nulls and annotations, which are not properties.
	maxMembers = 4096
	maxValues  = entity.MaxProperties + 2 // With the keys.
)

// member is a JSON member that is neither null nor metadata.
type member struct {
	name string
	kind jsontext.Kind
	text string      // Without quotes or escapes.
	typ  entity.Type // From an annotation, or 0.
}

// objectReader reads one flat object. Unless they have escapes, its strings are slices of one copy of the body.
type objectReader struct {
	input               bytes.Buffer // The decoder reads a Buffer in place.
	decoder             jsontext.Decoder
	body                string
	values, annotations []member
}

var readers = sync.Pool{New: func() any { return new(objectReader) }}

func (r *objectReader) release() {
	clear(r.values)
	clear(r.annotations)
	r.input, r.body, r.values, r.annotations = bytes.Buffer{}, "", r.values[:0], r.annotations[:0]
	r.decoder.Reset(&r.input)
	readers.Put(r)
}

// HasRule reports whether a body's table has the one rule that is set in its argument.
// It is asked only about a body whose meaning depends on that.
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
	r := readers.Get().(*objectReader)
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
	for _, m := range r.values {
		if m.name == entity.PartitionKey || m.name == entity.RowKey {
			continue
		}
		value, err := m.value()
		if err != nil {
			return e, err
		}
		e.Properties = append(e.Properties, entity.Property{Name: m.name, Value: value})
	}
	return e, nil
}

// DecodeTableName reads the body of Create Table.
func DecodeTableName(body []byte) (string, error) {
	r := readers.Get().(*objectReader)
	defer r.release()
	if err := r.read(body, noRules); err != nil {
		return "", err
	}
	return r.requiredString("TableName")
}

func (r *objectReader) requiredString(name string) (string, error) {
	for _, m := range r.values {
		if m.name != name {
			continue
		}
		if m.kind != '"' || m.typ != 0 && m.typ != entity.TypeString {
			return "", errcode.New(errcode.InvalidInput, "The %s must be a string.", name)
		}
		return m.text, nil
	}
	return "", errcode.New(errcode.PropertiesNeedValue, "The body has no %s.", name)
}

func (r *objectReader) read(body []byte, has HasRule) error {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	r.input, r.body = *bytes.NewBuffer(body), string(body)
	r.decoder.Reset(&r.input)
	if opening, err := r.decoder.ReadToken(); err != nil || opening.Kind() != '{' {
		return errcode.New(errcode.InvalidInput, "The body must be a JSON object.")
	}
	for count := 0; r.decoder.PeekKind() != '}'; count++ {
		if count == maxMembers {
			return errcode.New(errcode.TooManyProperties, "The body has more than %d members, with nulls and annotations.", maxMembers)
		}
		if err := r.readMember(has); err != nil {
			return err
		}
	}
	if _, err := r.decoder.ReadToken(); err != nil {
		return syntaxError(err)
	}
	if _, err := r.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return errcode.New(errcode.InvalidInput, "The body goes on after its JSON object.")
	}
	return r.annotate(has)
}

func (r *objectReader) readMember(has HasRule) error {
	_, name, err := r.readValue()
	if err != nil {
		return err
	}
	kind, text, err := r.readValue()
	if err != nil {
		return err
	}
	switch name, isAnnotation := strings.CutSuffix(name, typeSuffix); {
	case kind == 'n' || name == entity.Timestamp || strings.HasPrefix(name, metadataPrefix):
	case isAnnotation:
		typ, err := parseAnnotation(name, text, has)
		if err != nil {
			return err
		}
		r.annotations = append(r.annotations, member{name: name, typ: typ})
	case len(r.values) == maxValues:
		return errcode.New(errcode.TooManyProperties,
			"The entity has more than %d properties besides its keys and Timestamp, which is the limit.", entity.MaxProperties)
	default:
		r.values = append(r.values, member{name: name, kind: kind, text: text})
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
func (r *objectReader) respellKeys(has HasRule) error {
	anyCase := entity.Rules{IgnoreCase: true}
	for i := range r.values {
		key := anyCase.Canonical(r.values[i].name)
		if key == r.values[i].name || key == entity.Timestamp {
			continue
		}
		if ignored, err := has(anyCase); !ignored {
			return err
		}
		if slices.ContainsFunc(r.values, func(m member) bool { return m.name == key }) {
			return errcode.New(errcode.DuplicatePropertiesSpecified, "This table ignores case, so the %s is given more than once.", key)
		}
		r.values[i].name = key
	}
	return nil
}

func (r *objectReader) readValue() (jsontext.Kind, string, error) {
	raw, err := r.decoder.ReadValue()
	if err != nil {
		return 0, "", syntaxError(err)
	}
	end := int(r.decoder.InputOffset())
	switch kind, text := raw.Kind(), r.body[end-len(raw):end]; {
	case kind != '"':
		return kind, text, nil
	case !strings.Contains(text, `\`):
		return kind, text[1 : len(text)-1], nil
	}
	unquoted, err := jsontext.AppendUnquote(nil, raw)
	if err != nil {
		return 0, "", syntaxError(err)
	}
	return '"', string(unquoted), nil
}

// annotate gives each value its declared type. A search starts where the last one ended,
// since annotations nearly always come in the order of their values.
func (r *objectReader) annotate(has HasRule) error {
	next, anyCase := 0, entity.Rules{IgnoreCase: true}
	find := func(name string, rules entity.Rules) *member {
		for range r.values {
			m := &r.values[next]
			if next = (next + 1) % len(r.values); rules.SameName(m.name, name) {
				return m
			}
		}
		return nil
	}
	for _, annotation := range r.annotations {
		if m := find(annotation.name, entity.Rules{}); m != nil {
			m.typ = annotation.typ
		} else if m := find(annotation.name, anyCase); m != nil {
			if ignored, err := has(anyCase); err != nil {
				return err
			} else if ignored {
				m.typ = annotation.typ
			}
		}
	}
	return nil
}

func syntaxError(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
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
