package client

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Filter is a condition on entities. Its values are quoted and its names checked, so either may come from a user.
// The zero value matches everything.
//
// A value may have any type that a struct's field may. A comparison with a property that is missing, or
// of another type, is false, even for [Ne]. A whole number within 32 bits matches numbers of every type, and so does
// a float32 or a [Decimal], which only a table with extended types takes.
type Filter struct {
	// operator is OData's word: a comparison or function of name and value, or a connective of operands.
	operator string
	name     string
	value    any
	operands []Filter
}

// Eq matches entities whose property equals value.
func Eq(name string, value any) Filter { return Filter{operator: "eq", name: name, value: value} }

// Ne matches entities that have the property, with another value.
func Ne(name string, value any) Filter { return Filter{operator: "ne", name: name, value: value} }

// Lt matches entities whose property is less than value.
func Lt(name string, value any) Filter { return Filter{operator: "lt", name: name, value: value} }

// Le matches entities whose property is at most value.
func Le(name string, value any) Filter { return Filter{operator: "le", name: name, value: value} }

// Gt matches entities whose property is greater than value.
func Gt(name string, value any) Filter { return Filter{operator: "gt", name: name, value: value} }

// Ge matches entities whose property is at least value.
func Ge(name string, value any) Filter { return Filter{operator: "ge", name: name, value: value} }

// And matches what all the filters match, and so everything if there are none.
func And(filters ...Filter) Filter { return Filter{operator: "and", operands: slices.Clone(filters)} }

// Or matches what any of the filters matches, and so nothing if there are none.
func Or(filters ...Filter) Filter { return Filter{operator: "or", operands: slices.Clone(filters)} }

// Not matches what the filter does not.
func Not(filter Filter) Filter { return Filter{operator: "not", operands: []Filter{filter}} }

// In matches entities whose property equals one of the values.
func In[V any](name string, values ...V) Filter {
	equal := make([]Filter, len(values))
	for i, value := range values {
		equal[i] = Eq(name, value)
	}
	return Or(equal...)
}

// HasPrefix matches entities whose property is a string that starts with prefix. On a key, it reads only those.
func HasPrefix(name, prefix string) Filter {
	for runes := []rune(prefix); len(runes) > 0; runes = runes[:len(runes)-1] {
		if last := len(runes) - 1; runes[last] != '\uFFFF' {
			return And(Ge(name, prefix), Lt(name, string(append(runes[:last], nextInKeyOrder(runes[last])))))
		}
	}
	return Ge(name, prefix)
}

// HasSuffix matches entities whose property is a string that ends with suffix. No key or index narrows it.
func HasSuffix(name, suffix string) Filter {
	return Filter{operator: "endswith", name: name, value: suffix}
}

// Contains matches entities whose property is a string with text in it. No key or index narrows it.
func Contains(name, text string) Filter { return Filter{operator: "contains", name: name, value: text} }

// nextInKeyOrder follows UTF-16, in which the runes beyond U+FFFF come between U+D7FF and U+E000.
func nextInKeyOrder(r rune) rune {
	switch r {
	case '\uD7FF':
		return '\U00010000'
	case unicode.MaxRune:
		return '\uE000'
	default:
		return r + 1
	}
}

// Text returns the filter in OData, for [Query] and [TableQuery], or says what is wrong with it.
func (f Filter) Text() (string, error) { return f.text(nil) }

// fitValue checks a property's value for a comparison, and returns the value to use.
type fitValue func(name string, value any) (any, error)

func (f Filter) text(fit fitValue) (string, error) {
	var text strings.Builder
	err := f.write(&text, "", fit)
	return text.String(), err
}

// write puts parentheses only around a connective within another, since servers limit their depth.
func (f Filter) write(text *strings.Builder, within string, fit fitValue) error {
	switch f.operator {
	case "", "and", "or":
		return f.writeJunction(text, within, fit)
	case "not":
		text.WriteString("not (")
		defer text.WriteString(")")
		return f.operands[0].write(text, "", fit)
	}
	value, err := f.literal(fit)
	if err != nil {
		return invalid("InvalidInput", "The filter cannot compare %.80q: %v.", f.name, err)
	}
	if f.operator == "endswith" || f.operator == "contains" {
		text.WriteString(f.operator + "(" + f.name + "," + value + ")")
	} else {
		text.WriteString(f.name + " " + f.operator + " " + value)
	}
	return nil
}

func (f Filter) writeJunction(text *strings.Builder, within string, fit fitValue) error {
	switch {
	case len(f.operands) == 0:
		text.WriteString(strconv.FormatBool(f.operator != "or"))
		return nil
	case len(f.operands) == 1:
		return f.operands[0].write(text, within, fit)
	case within != "" && within != f.operator:
		text.WriteString("(")
		defer text.WriteString(")")
	}
	for i, operand := range f.operands {
		if i > 0 {
			text.WriteString(" " + f.operator + " ")
		}
		if err := operand.write(text, f.operator, fit); err != nil {
			return err
		}
	}
	return nil
}

var filterKeywords = []string{"and", "or", "not", "eq", "ne", "lt", "le", "gt", "ge", "true", "false", "null"}

func (f Filter) literal(fit fitValue) (string, error) {
	if err := checkName(f.name); err != nil {
		return "", err
	}
	if slices.Contains(filterKeywords, f.name) {
		return "", errors.New("the name is one of OData's own words")
	}
	value, err := propertyValue(f.value)
	if err != nil {
		return "", err
	}
	if value == nil {
		return "", errors.New("the value is nil, which no property is")
	}
	_, isString := value.(string)
	instant, isTime := instantOf(value)
	if isTime {
		value = instant // Times compare as instants, and every table takes this form.
	}
	switch {
	case isKeyName(f.name) && !isString, f.name == timestampName && !isTime:
		return "", fmt.Errorf("it never has type %T", f.value)
	case fit != nil && !isSystemName(f.name):
		if value, err = fit(f.name, value); err != nil {
			return "", err
		}
	}
	return literalOf(value)
}

func literalOf(value any) (string, error) {
	switch v := value.(type) {
	case string:
		if !utf8.ValidString(v) {
			return "", errors.New("the value is not valid UTF-8")
		}
		return Quote(v), nil
	case bool, int32:
		return fmt.Sprint(v), nil
	case int:
		return literalOf(int64(v))
	case int64:
		// Only an Int32 literal matches numbers of other types, and a Go constant says nothing of which was meant.
		if v == int64(int32(v)) {
			return literalOf(int32(v))
		}
		return fmt.Sprint(v, "L"), nil
	case float32:
		return floatLiteral(float64(v), 32, "f")
	case float64:
		return floatLiteral(v, 64, "d")
	case Decimal:
		return v.String() + "m", nil
	case time.Time:
		if year := v.UTC().Year(); year < 1 || year > 9999 {
			return "", fmt.Errorf("the year %d is not from 1 to 9999", year)
		}
		return v.UTC().Format("datetime'2006-01-02T15:04:05.9999999Z'"), nil
	case GUID:
		return "guid'" + v.String() + "'", nil
	case []byte:
		return fmt.Sprintf("X'%x'", v), nil
	default:
		return "", fmt.Errorf("OData has no way to write a %T", v)
	}
}

func floatLiteral(f float64, bits int, suffix string) (string, error) {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return "", fmt.Errorf("OData has no way to write %v", f)
	}
	return strconv.FormatFloat(f, 'g', -1, bits) + suffix, nil
}
