package filter

import "strings"

// Shape returns a filter with a question mark for each constant, so that it can be logged without anyone's data.
// It returns "" for an invalid filter, in which a value that lacks its quotes could pass for a name.
func Shape(text string) string {
	if _, err := Parse(text); err != nil {
		return ""
	}
	var shape strings.Builder
	s, previous := scanner{text: text}, tokenOpen
	for ; s.advance() == nil && s.token.kind != tokenEnd; previous = s.token.kind {
		if previous != tokenOpen && s.token.kind != tokenClose {
			shape.WriteByte(' ')
		}
		if s.token.kind == tokenLiteral {
			shape.WriteByte('?')
		} else {
			shape.WriteString(s.token.text)
		}
	}
	return shape.String()
}
