package filter

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"trestle/proto/entity"
	"trestle/proto/errcode"
)

type tokenKind uint8

const (
	tokenEnd tokenKind = iota
	tokenOpen
	tokenClose
	tokenComma
	tokenWord // A property's name or a keyword.
	tokenLiteral
)

type token struct {
	kind   tokenKind
	offset int
	text   string
	value  entity.Value // Of a literal.
}

func (t token) is(word string) bool { return t.kind == tokenWord && t.text == word }

func (t token) isBoolean() bool { return t.value.Type() == entity.TypeBoolean }

func (t token) String() string {
	if t.kind == tokenEnd {
		return "the end"
	}
	return fmt.Sprintf("%.40q", t.text)
}

// scanner holds one token of a filter at a time.
type scanner struct {
	text  string
	rules entity.Rules
	token token
	needs Needs
	// checked is set for text that has been parsed before, perhaps with a later version of Unicode.
	checked bool
}

func (s *scanner) startsName(r rune) bool {
	return entity.IsNameStart(r) || s.checked && r >= utf8.RuneSelf && !unicode.IsSpace(r)
}

func (s *scanner) continuesName(r rune) bool { return entity.IsNamePart(r) || s.startsName(r) }

func (s *scanner) errorAt(offset int, format string, args ...any) error {
	return errcode.New(errcode.InvalidInput, "The filter is invalid at character %d: %s.",
		utf8.RuneCountInString(s.text[:offset])+1, fmt.Sprintf(format, args...))
}

func (s *scanner) advance() error {
	rest := strings.TrimLeftFunc(s.text[s.token.offset+len(s.token.text):], unicode.IsSpace)
	next, err := s.scanToken(rest)
	next.offset = len(s.text) - len(rest)
	if err != nil {
		return s.errorAt(next.offset, "%v", err)
	}
	if typ := next.value.Type(); typ.Extended() {
		if !s.rules.ExtendedTypes {
			return s.errorAt(next.offset, "%v is an %v, which only a table that was made with extended types has", next, typ)
		}
		s.needs.ExtendedTypes = true
	}
	s.token = next
	return nil
}

func (s *scanner) scanToken(text string) (token, error) {
	switch first, _ := utf8.DecodeRuneInString(text); {
	case text == "":
		return token{kind: tokenEnd}, nil
	case first == '(':
		return token{kind: tokenOpen, text: "("}, nil
	case first == ')':
		return token{kind: tokenClose, text: ")"}, nil
	case first == ',':
		return token{kind: tokenComma, text: ","}, nil
	case first == '\'':
		return scanQuoted(text, "")
	case first == '-' || '0' <= first && first <= '9':
		number := leading(text, func(r rune) bool { return entity.IsNamePart(r) || strings.ContainsRune("+-.", r) })
		value, err := parseNumber(number)
		return token{kind: tokenLiteral, text: number, value: value}, err
	case s.startsName(first):
		return s.scanWord(text)
	case first == '"':
		return token{}, errors.New("strings take single quotes")
	default:
		return token{}, fmt.Errorf("%q is unexpected", first)
	}
}

func leading(text string, belongs func(rune) bool) string {
	return text[:len(text)-len(strings.TrimLeftFunc(text, belongs))]
}

func (s *scanner) scanWord(text string) (token, error) {
	word := leading(text, s.continuesName)
	switch {
	case word == "true" || word == "false":
		return token{kind: tokenLiteral, text: word, value: entity.Boolean(word == "true")}, nil
	case word == "null":
		return token{}, errors.New("null is not supported, since a property is either present or missing")
	case strings.HasPrefix(text[len(word):], "'") && !isKeyword(word):
		return scanQuoted(text, word)
	default:
		return token{kind: tokenWord, text: word}, nil
	}
}

func isKeyword(word string) bool {
	return word == "and" || word == "or" || word == "not" || operators[word] != 0
}

// scanQuoted reads a literal in quotes, after a prefix that gives its type.
func scanQuoted(text, prefix string) (token, error) {
	end := len(prefix)
	// A doubled quote reads as two quoted runs side by side.
	for strings.HasPrefix(text[end:], "'") {
		length := strings.IndexByte(text[end+1:], '\'')
		if length < 0 {
			return token{}, errors.New("the quote is never closed")
		}
		end += length + len("''")
	}
	value, err := parseQuoted(prefix, strings.ReplaceAll(text[len(prefix)+1:end-1], "''", "'"))
	return token{kind: tokenLiteral, text: text[:end], value: value}, err
}

func parseQuoted(prefix, text string) (entity.Value, error) {
	switch strings.ToLower(prefix) {
	case "":
		return entity.String(text), nil
	case "datetime":
		if ticks, ok := entity.ParseTicks(text); ok {
			return entity.DateTime(ticks), nil
		}
		return entity.Value{}, fmt.Errorf("%.40q is not a time such as 2024-05-17T09:30:00Z", text)
	case "datetimeoffset":
		if value, ok := entity.ParseDateTimeOffset(text); ok {
			return value, nil
		}
		return entity.Value{}, fmt.Errorf("%.40q is not a time with an offset, such as 2024-05-17T09:30:00+02:00", text)
	case "guid":
		if value, ok := entity.ParseGUID(text); ok {
			return value, nil
		}
		return entity.Value{}, fmt.Errorf("%.40q is not a GUID", text)
	case "x", "binary":
		if data, err := hex.DecodeString(text); err == nil {
			return entity.Binary(data), nil
		}
		return entity.Value{}, fmt.Errorf("%.40q is not pairs of hex digits", text)
	default:
		return entity.Value{}, fmt.Errorf("%.40q is not a type of literal; the types are datetime, datetimeoffset, guid, X and binary", prefix)
	}
}

func parseNumber(text string) (entity.Value, error) {
	digits := leading(text, func(r rune) bool { return strings.ContainsRune("0123456789+-.eE", r) })
	var value entity.Value
	err := strconv.ErrSyntax
	switch suffix := strings.ToLower(text[len(digits):]); {
	case suffix == "l":
		var n int64
		n, err = strconv.ParseInt(digits, 10, 64)
		value = entity.Int64(n)
	case suffix == "d" || suffix == "" && strings.ContainsAny(digits, ".eE"):
		var f float64
		f, err = strconv.ParseFloat(digits, 64)
		value = entity.Double(f)
	case suffix == "f":
		var f float64
		f, err = strconv.ParseFloat(digits, 32)
		value = entity.Single(float32(f))
	case suffix == "m":
		if decimal, ok := entity.ParseDecimal(digits); ok {
			return decimal, nil
		}
		return value, fmt.Errorf("%.40q is not an Edm.Decimal, which has up to %d digits and no exponent", text, entity.MaxDecimalDigits)
	case suffix == "":
		var n int64
		if n, err = strconv.ParseInt(digits, 10, 32); errors.Is(err, strconv.ErrRange) {
			return value, tooLargeForInt32(text)
		}
		value = entity.Int32(int32(n))
	}
	switch {
	case errors.Is(err, strconv.ErrRange):
		return value, fmt.Errorf("%.40s does not fit an %v", text, value.Type())
	case err != nil:
		return value, fmt.Errorf("%.40q is not a number", text)
	}
	return value, nil
}

// tooLargeForInt32 names both types, since a number that was stored without one is a Double, which no Int64 matches.
func tooLargeForInt32(digits string) error {
	if _, err := strconv.ParseInt(digits, 10, 64); err != nil {
		return fmt.Errorf("%.40s does not fit an Edm.Int32, nor with L an Edm.Int64; end it with .0 for an Edm.Double", digits)
	}
	return fmt.Errorf("%.40s does not fit an Edm.Int32; end it with L to match an Edm.Int64, or with .0 to match an Edm.Double, "+
		"which is how such a number is stored if it is sent without a type", digits)
}
