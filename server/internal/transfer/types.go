package transfer

import (
	"errors"
	"fmt"
	"strings"

	"trestle/client"
	"trestle/proto/entity"
	"trestle/server/internal/sdkvalue"
)

// TypeNames lists the types, for help and messages.
func TypeNames() string {
	var names []string
	for t := range entity.Types {
		names = append(names, t.Name())
	}
	return strings.Join(names, ", ")
}

// ParseType reads a type's name in any case, with or without "Edm.".
func ParseType(name string) (entity.Type, error) {
	bare := strings.TrimSpace(name)
	if prefix, rest, _ := strings.Cut(bare, "."); strings.EqualFold(prefix, "Edm") {
		bare = rest
	}
	for t := range entity.Types {
		if strings.EqualFold(bare, t.Name()) {
			return t, nil
		}
	}
	return 0, fmt.Errorf("%.40q is not one of the types %s", name, TypeNames())
}

// Text returns a property's value as a file would have it.
func Text(p client.Property) (string, error) {
	value, err := sdkvalue.Stored(p)
	if err != nil {
		return "", err
	}
	return string(value.AppendTo(nil)), nil
}

// ParseValue reads the value of a [client.Property], as [Text] writes it or a person types it.
func ParseValue(typ entity.Type, text string) (any, error) {
	return typedByHand.readForSDK(typ, text)
}

var typedByHand = spelling{likelyPoint: true}

// readForSDK is for commands that have no flags to choose a spelling.
func (s spelling) readForSDK(typ entity.Type, text string) (any, error) {
	value, err := s.read(typ, text)
	if _, ambiguous := errors.AsType[ambiguityError](err); ambiguous {
		err = fmt.Errorf("%.40q can be read in two ways: write numbers as 1234.5, and dates as 2024-05-17", text)
	}
	return sdkvalue.Of(value), err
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

func (s spelling) read(typ entity.Type, text string) (entity.Value, error) {
	if typ != entity.TypeString {
		text = strings.TrimSpace(text)
	}
	value, err := s.parse(typ, text)
	if errors.Is(err, errMalformed) {
		return value, fmt.Errorf("%.40q is not a valid %s", text, typ.Name())
	} else if err != nil {
		return value, fmt.Errorf("%.40q %w", text, err)
	}
	return value, nil
}

// parse takes the ways in which people and spreadsheets write a type. Any other type has only the protocol's form.
func (s spelling) parse(typ entity.Type, text string) (entity.Value, error) {
	switch typ {
	case entity.TypeBoolean:
		switch strings.ToLower(text) {
		case "true", "yes", "1":
			return entity.Boolean(true), nil
		case "false", "no", "0":
			return entity.Boolean(false), nil
		}
		return entity.Value{}, errMalformed
	case entity.TypeInt32, entity.TypeInt64:
		return s.parseInteger(typ, text)
	case entity.TypeDouble, entity.TypeSingle:
		return s.parseFloat(typ, text)
	case entity.TypeDecimal:
		return s.parseDecimal(text)
	case entity.TypeDateTime:
		t, err := parseDateTime(text, s.order)
		return entity.DateTime(entity.TicksOf(t)), err
	case entity.TypeDateTimeOffset:
		return parseOffsetTime(text, s.order)
	}
	switch value, ok := typ.Parse(text); {
	case ok:
		return value, nil
	case typ == entity.TypeBinary:
		return value, errors.New("is not base64, as a Binary must be")
	default:
		return value, errMalformed
	}
}

func (s spelling) parseDecimal(text string) (value entity.Value, err error) {
	n, err := s.number(text)
	if err != nil {
		return value, err
	}
	if n.exponent != "" {
		return value, errors.New("has an exponent, as when a spreadsheet has rounded a long number")
	}
	value, ok := entity.ParseDecimal(strings.TrimSuffix(n.sign+"0"+n.whole+"."+n.fraction, "."))
	if !ok {
		return value, fmt.Errorf("has more than the %d digits of a Decimal", entity.MaxDecimalDigits)
	}
	return value, nil
}
