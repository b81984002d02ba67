package filter

import (
	"fmt"
	"math"
	"strings"

	"trestle/proto/entity"
)

var anyType = entity.Rules{ExtendedTypes: true}

// IsValid reports whether some table would accept a filter.
func IsValid(text string) bool {
	_, err := ParseFor(text, anyType)
	return err == nil
}

// Shape returns a filter with a question mark for each constant, so that it can be logged without anyone's data.
// It returns "" for an invalid filter, in which a value that lacks its quotes could pass for a name.
func Shape(text string) string {
	if !IsValid(text) {
		return ""
	}
	shape, _ := AppendShape(nil, text, math.MaxInt)
	return string(shape)
}

// AppendShape is Shape without the parsing, so its result must not be kept unless the filter IsValid.
// It stops once dst has limit bytes, and reports whether all that it read was made of a filter's tokens.
func AppendShape(dst []byte, text string, limit int) (_ []byte, scanned bool) {
	s, afterFunction := scanner{text: text, rules: anyType}, false
	for previous := tokenOpen; len(dst) < limit; previous = s.token.kind {
		if err := s.advance(); err != nil || s.token.kind == tokenEnd {
			return dst, err == nil
		}
		if previous != tokenOpen && s.token.kind != tokenClose && s.token.kind != tokenComma && (s.token.kind != tokenOpen || !afterFunction) {
			dst = append(dst, ' ')
		}
		afterFunction = functions[s.token.text] != nil
		word := s.token.text
		if s.token.kind == tokenLiteral {
			word = "?"
		}
		dst = append(dst, word[:min(len(word), limit-len(dst))]...)
	}
	return dst, true
}

// ParseShape returns a filter that has a shape, with a different string for each constant.
// It fails for a shape that compares a condition with true or false, since that no longer says which.
func ParseShape(shape string, rules entity.Rules) (*Filter, error) {
	var text strings.Builder
	parts := strings.Split(shape, "?")
	for i, part := range parts {
		if i > 0 {
			fmt.Fprintf(&text, "'%c%05d'", rankBetween(parts[i-1], part), i)
		}
		text.WriteString(part)
	}
	return ParseFor(text.String(), rules)
}

// rankBetween begins a constant's string. Lower bounds are low and upper bounds high, so that no range comes out empty.
func rankBetween(before, after string) rune {
	beside := func(onLeft, onRight string) bool {
		return strings.HasSuffix(before, " "+onLeft+" ") || strings.HasPrefix(after, " "+onRight+" ")
	}
	switch {
	case beside("gt", "lt") || beside("ge", "le"):
		return 'a'
	case beside("lt", "gt") || beside("le", "ge"):
		return 'z'
	default:
		return 'm'
	}
}
