package filter

import (
	"strings"

	"trestle/proto/entity"
)

// Shape returns a filter with a question mark for each constant, so that it can be logged without anyone's data.
// It returns "" for an invalid filter, in which a value that lacks its quotes could pass for a name.
func Shape(text string) string {
	anyType := entity.Rules{ExtendedTypes: true}
	if _, err := ParseFor(text, anyType); err != nil {
		return ""
	}
	var shape strings.Builder
	s, previous := scanner{text: text, rules: anyType}, tokenOpen
	afterFunction := false
	for ; s.advance() == nil && s.token.kind != tokenEnd; previous = s.token.kind {
		if previous != tokenOpen && s.token.kind != tokenClose && s.token.kind != tokenComma && (s.token.kind != tokenOpen || !afterFunction) {
			shape.WriteByte(' ')
		}
		afterFunction = functions[s.token.text] != nil
		if s.token.kind == tokenLiteral {
			shape.WriteByte('?')
		} else {
			shape.WriteString(s.token.text)
		}
	}
	return shape.String()
}
