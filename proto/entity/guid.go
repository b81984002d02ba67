package entity

import (
	"strings"

	"github.com/google/uuid"
)

// ParseGUID reads an Edm.Guid from its hex digits in either case, with or without hyphens and braces.
func ParseGUID(text string) (Value, bool) {
	// Parse alone ignores what stands in place of the braces, and both take a URN.
	if uuid.Validate(text) != nil || strings.Contains(text, ":") {
		return Value{}, false
	}
	id, err := uuid.Parse(text)
	return GUID(id), err == nil
}
