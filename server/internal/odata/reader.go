package odata

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"trestle/proto/entity"
)

const (
	// TypeSuffix ends the name of an annotation, which gives the type of the member whose name it starts with.
	TypeSuffix = "@odata.type"
	// MetadataPrefix starts the name of a member that is not a property.
	MetadataPrefix = "odata."
	ETagName       = MetadataPrefix + "etag"

	// MaxMembers bounds an untrusted object. It counts nulls and annotations, which are not properties.
	MaxMembers = 4096
)

var (
	ErrTooManyMembers = fmt.Errorf("the object has more than %d members", MaxMembers)
	ErrBadUnicode     = errors.New("its text is not valid Unicode")
)

// Member is a name in a JSON object, and its value.
type Member struct {
	Name string
	// Text is a string without its quotes and escapes, or any other value as it was written.
	Text string
	Kind jsontext.Kind
	// BadEscape marks a string that could not be unescaped exactly. Only a lenient Reader lets one through.
	BadEscape bool
}

// Unquote returns the [Member.Text] of a value whose JSON has been checked, and whether it has a bad escape.
func Unquote(raw string) (text string, badEscape bool) {
	switch {
	case raw[0] != '"':
		return raw, false
	case !strings.Contains(raw, `\`):
		return raw[1 : len(raw)-1], false
	}
	unquoted, err := jsontext.AppendUnquote(nil, raw)
	return string(unquoted), err != nil
}

// IsNested reports whether the value is an object or an array, which no property can be.
func (m Member) IsNested() bool { return m.Kind == '{' || m.Kind == '[' }

// ImpliedType returns the type that the protocol gives a value with no annotation.
func (m Member) ImpliedType() entity.Type {
	switch m.Kind {
	case '"':
		return entity.TypeString
	case 't', 'f':
		return entity.TypeBoolean
	}
	if !strings.ContainsAny(m.Text, ".eE") {
		if _, err := strconv.ParseInt(m.Text, 10, 32); err == nil {
			return entity.TypeInt32
		}
	}
	return entity.TypeDouble
}

// Reader reads flat objects. Unless they have escapes, the strings that it returns are slices of one copy of its input.
type Reader struct {
	// Lenient lets through invalid Unicode, repeated names and any number of members, for the caller to judge.
	Lenient bool

	input   bytes.Buffer // The decoder reads a Buffer without copying it.
	decoder jsontext.Decoder
	text    string
}

// Reset makes the Reader read data, which must not change meanwhile.
func (r *Reader) Reset(data []byte) {
	r.input, r.text = *bytes.NewBuffer(data), string(data)
	if r.Lenient {
		r.decoder.Reset(&r.input, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	} else {
		r.decoder.Reset(&r.input)
	}
}

// ReadObject calls visit with each member of the next object.
func (r *Reader) ReadObject(visit func(Member) error) error {
	if err := r.expect('{'); err != nil {
		return err
	}
	return r.readMembers(visit)
}

func (r *Reader) readMembers(visit func(Member) error) error {
	for count := 0; r.decoder.PeekKind() != '}'; count++ {
		if count == MaxMembers && !r.Lenient {
			return ErrTooManyMembers
		}
		_, name, badName, err := r.readValue()
		if err != nil {
			return err
		} else if badName {
			return ErrBadUnicode
		}
		kind, text, badEscape, err := r.readValue()
		if err != nil {
			return err
		}
		if err := visit(Member{name, text, kind, badEscape}); err != nil {
			return err
		}
	}
	return r.expect('}')
}

// OpenPage moves to the first entity in the answer to a query.
func (r *Reader) OpenPage() error {
	err := r.expect('{')
	for err == nil {
		var name string
		if _, name, _, err = r.readValue(); err == nil && name == "value" {
			return r.expect('[')
		} else if err == nil {
			err = r.decoder.SkipValue()
		}
	}
	return err
}

// More reports whether the page goes on. So does a malformed one, for ReadObject to refuse.
func (r *Reader) More() bool { return r.decoder.PeekKind() != ']' }

func (r *Reader) expect(kind jsontext.Kind) error {
	token, err := r.decoder.ReadToken()
	if err == nil && token.Kind() != kind {
		return fmt.Errorf("want %v at byte %d", kind, r.decoder.InputOffset())
	}
	return err
}

func (r *Reader) readValue() (kind jsontext.Kind, text string, badEscape bool, err error) {
	raw, err := r.decoder.ReadValue()
	if err != nil {
		return 0, "", false, err
	}
	end := int(r.decoder.InputOffset())
	text, badEscape = Unquote(r.text[end-len(raw) : end])
	return raw.Kind(), text, badEscape, nil
}
