package entity

import (
	"slices"
	"strings"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
)

// MaxIndexProperties is the most properties that one index may have.
const MaxIndexProperties = 4

// ParseIndexName checks an index's properties, which have commas between them, and returns them without spaces.
func ParseIndexName(text string) (string, error) {
	if count := 1 + strings.Count(text, clusterpb.IndexSeparator); count > MaxIndexProperties {
		return "", errcode.New(errcode.InvalidInput, "The index %.80q has %d properties; the limit is %d.", text, count, MaxIndexProperties)
	}
	properties := strings.Split(text, clusterpb.IndexSeparator)
	for i := range properties {
		if properties[i] = strings.TrimSpace(properties[i]); properties[i] == "" && len(properties) > 1 {
			return "", errcode.New(errcode.PropertyNameInvalid, "Property %d of the index %.80q is empty. Each comma must be between two names.", i+1, text)
		}
		if err := CheckName(properties[i]); err != nil {
			return "", err
		}
	}
	return strings.Join(properties, clusterpb.IndexSeparator), nil
}

// CheckIndex returns the name under which a table keeps an index that has passed ParseIndexName, unless it would be of no use.
func (r Rules) CheckIndex(name string) (string, *errcode.Error) {
	properties := strings.Split(name, clusterpb.IndexSeparator)
	for i, property := range properties {
		if slices.ContainsFunc(properties[:i], func(earlier string) bool { return r.SameName(earlier, property) }) {
			return "", errcode.New(errcode.InvalidInput, "The index %q has the property %q twice.", name, property)
		}
		properties[i] = r.Canonical(property)
	}
	switch at := slices.Index(properties, PartitionKey); {
	case at == 0 && len(properties) == 1:
		return "", errcode.New(errcode.InvalidInput, "PartitionKey needs no index, since the table is sorted by it.")
	case at == 0 && properties[1] == RowKey:
		return "", errcode.New(errcode.InvalidInput, "PartitionKey and RowKey need no index, since the table is sorted by them.")
	case at == len(properties)-1:
		return "", errcode.New(errcode.InvalidInput, "An index need not end with PartitionKey, since its equal entries are sorted by their keys. Leave it out.")
	}
	return strings.Join(properties, clusterpb.IndexSeparator), nil
}
