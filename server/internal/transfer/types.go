package transfer

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"trestle/client"
	"trestle/proto/entity"
)

// Type is a property type, with all that files need to know of it.
type Type struct {
	name   string
	json   jsonForm
	holds  func(value any) bool
	parse  func(text string, s spelling) (any, error)
	append func(dst []byte, value any) []byte
	// stored converts a value so that the server's own limits can be checked.
	stored func(value any) entity.Value
}

// jsonForm is how JSON carries a type.
type jsonForm struct{ quoted, annotated bool }

var (
	typeString   = define("String", jsonForm{quoted: true}, parseString, appendString, entity.String)
	typeBoolean  = define("Boolean", jsonForm{}, parseBoolean, strconv.AppendBool, entity.Boolean)
	typeInt32    = define("Int32", jsonForm{}, parseInteger[int32], appendInteger[int32], entity.Int32)
	typeInt64    = define("Int64", jsonForm{quoted: true, annotated: true}, parseInteger[int64], appendInteger[int64], entity.Int64)
	typeDouble   = define("Double", jsonForm{annotated: true}, parseFloat[float64], appendFloat[float64], entity.Double)
	typeDateTime = define("DateTime", jsonForm{quoted: true, annotated: true}, parseDateTime, appendDateTime, storedDateTime)
	typeGUID     = define("Guid", jsonForm{quoted: true, annotated: true}, parseGUID, appendText[client.GUID], storedGUID)
	typeBinary   = define("Binary", jsonForm{quoted: true, annotated: true}, parseBinary, base64.StdEncoding.AppendEncode, entity.Binary)

	// These need a table with extended types, and so are never guessed.
	typeSingle  = define("Single", jsonForm{annotated: true}, parseFloat[float32], appendFloat[float32], entity.Single)
	typeDecimal = define("Decimal", jsonForm{quoted: true, annotated: true}, parseDecimal, appendText[client.Decimal], storedDecimal)
	typeOffset  = define("DateTimeOffset", jsonForm{quoted: true, annotated: true}, parseOffsetTime, appendText[client.DateTimeOffset], storedOffsetTime)

	types = []*Type{typeString, typeBoolean, typeInt32, typeInt64, typeDouble, typeDateTime, typeGUID, typeBinary, typeSingle, typeDecimal, typeOffset}
)

func define[T any](name string, form jsonForm, parse func(string, spelling) (T, error), write func([]byte, T) []byte, stored func(T) entity.Value) *Type {
	return &Type{
		name:   name,
		json:   form,
		holds:  func(value any) bool { _, ok := value.(T); return ok },
		parse:  func(text string, s spelling) (any, error) { return parse(text, s) },
		append: func(dst []byte, value any) []byte { return write(dst, value.(T)) },
		stored: func(value any) entity.Value { return stored(value.(T)) },
	}
}

func (t *Type) String() string { return t.name }

// TypeNames lists the types, for help and messages.
func TypeNames() string {
	names := make([]string, len(types))
	for i, t := range types {
		names[i] = t.name
	}
	return strings.Join(names, ", ")
}

// ParseType reads a type's name in any case, with or without "Edm.".
func ParseType(name string) (*Type, error) {
	bare := strings.TrimSpace(name)
	if prefix, rest, _ := strings.Cut(bare, "."); strings.EqualFold(prefix, "Edm") {
		bare = rest
	}
	for _, t := range types {
		if strings.EqualFold(bare, t.name) {
			return t, nil
		}
	}
	return nil, fmt.Errorf("%.40q is not one of the types %s", name, TypeNames())
}

func typeOf(p client.Property) (*Type, error) {
	for _, t := range types {
		if t.holds(p.Value) {
			return t, nil
		}
	}
	return nil, fmt.Errorf("the property %q has the type %T, which no format can hold", p.Name, p.Value)
}

// Text returns a property's value as a file would have it.
func Text(p client.Property) (string, error) {
	t, err := typeOf(p)
	if err != nil {
		return "", err
	}
	return string(t.append(nil, p.Value)), nil
}

// Parse reads a value of the type, as [Text] writes it.
func (t *Type) Parse(text string) (any, error) {
	value, err := t.read(text, spelling{likelyPoint: true})
	if _, ambiguous := errors.AsType[ambiguityError](err); ambiguous {
		err = fmt.Errorf("%.40q can be read in two ways: write numbers as 1234.5, and dates as 2024-05-17", text)
	}
	return value, err
}

// errMalformed is a parser's failure that needs no more words than the text and the type.
var errMalformed = errors.New("malformed")

// ambiguityError is text with two readings. It says which flag chooses.
type ambiguityError string

func (e ambiguityError) Error() string { return string(e) }

// spelling is how a file writes numbers and dates. Where it does not say, a value must be unambiguous by itself.
type spelling struct {
	decimal byte
	// likelyPoint reads 1.234 as a fraction, as in JSON or between commas.
	likelyPoint bool
	order       DateOrder
}

func (t *Type) read(text string, s spelling) (any, error) {
	if t != typeString {
		text = strings.TrimSpace(text)
	}
	value, err := t.parse(text, s)
	if errors.Is(err, errMalformed) {
		return nil, fmt.Errorf("%.40q is not a valid %s", text, t)
	} else if err != nil {
		return nil, fmt.Errorf("%.40q %w", text, err)
	}
	return value, nil
}

func parseString(text string, _ spelling) (string, error) { return text, nil }

func appendString(dst []byte, text string) []byte { return append(dst, text...) }

func appendText[T fmt.Stringer](dst []byte, value T) []byte { return append(dst, value.String()...) }

func parseBoolean(text string, _ spelling) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "1":
		return true, nil
	case "false", "no", "0":
		return false, nil
	}
	return false, errMalformed
}

func appendDateTime(dst []byte, t time.Time) []byte {
	return t.UTC().AppendFormat(dst, time.RFC3339Nano)
}

func storedDateTime(t time.Time) entity.Value { return entity.DateTime(entity.TicksOf(t)) }

func storedOffsetTime(t client.DateTimeOffset) entity.Value {
	value, _ := entity.DateTimeOffset(t.Time) // parseOffsetTime has checked it.
	return value
}

func storedDecimal(d client.Decimal) entity.Value {
	value, _ := entity.ParseDecimal(d.String()) // The SDK has the server's rule.
	return value
}

func parseGUID(text string, _ spelling) (client.GUID, error) {
	id, ok := entity.ParseGUID(text)
	if !ok {
		return client.GUID{}, errMalformed
	}
	return client.GUID(id.Bytes()), nil
}

func storedGUID(id client.GUID) entity.Value { return entity.GUID(id) }

func parseBinary(text string, _ spelling) ([]byte, error) {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, errors.New("is not base64, as a Binary must be")
	}
	return data, nil
}
