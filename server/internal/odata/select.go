package odata

import (
	"slices"
	"strings"
	"unicode/utf8"

	"trestle/proto/entity"
	"trestle/proto/errcode"
)

const maxSelected = entity.MaxProperties + 3 // With the system properties.

// Selection is a request's $select. The zero Selection is that of a request without one.
type Selection struct {
	suffix  string // Of odata.metadata.
	partial bool
	names   []string
	// caseless is names without those that repeat one in another case. It is made when it is first needed.
	caseless []string
}

// ParseSelect reads the value of $select.
func ParseSelect(text string) (Selection, error) {
	if count := strings.Count(text, ",") + 1; count > maxSelected {
		return Selection{}, errcode.New(errcode.InvalidInput, "$select names %d properties; the limit is %d.", count, maxSelected)
	}
	s := Selection{suffix: "&$select=" + text}
	all := false
	for name := range strings.SplitSeq(text, ",") {
		name = strings.TrimSpace(name)
		s.partial = s.partial || name != ""
		switch {
		case name == "":
		case name == "*":
			all = true
		case !isIdentifier(strings.TrimPrefix(name, MetadataPrefix)):
			return Selection{}, errcode.New(errcode.InvalidInput, "$select has %.80q, which is not a property's name.", name)
		case strings.HasPrefix(name, MetadataPrefix):
			// Metadata follows the level alone. As a missing property, odata.etag would come twice.
		case !slices.Contains(s.names, name):
			s.names = append(s.names, name)
		}
	}
	s.partial = s.partial && !all
	return s, nil
}

func isIdentifier(name string) bool {
	first, _ := utf8.DecodeRuneInString(name)
	return entity.IsNameStart(first) && !strings.ContainsFunc(name, func(r rune) bool { return !entity.IsNamePart(r) })
}

// distinct returns a name for each property that is selected from a table with some rules.
func (s *Selection) distinct(rules entity.Rules) []string {
	if !rules.IgnoreCase {
		return s.names
	}
	if s.caseless == nil {
		for _, name := range s.names {
			if !slices.ContainsFunc(s.caseless, func(earlier string) bool { return rules.SameName(earlier, name) }) {
				s.caseless = append(s.caseless, name)
			}
		}
	}
	return s.caseless
}

// Names returns the properties to fetch, or nil for all.
func (s *Selection) Names() []string {
	switch {
	case !s.partial:
		return nil
	case len(s.names) == 0:
		return []string{entity.RowKey}
	}
	return s.names
}
