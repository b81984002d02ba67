package clusterpb

import "strings"

// IndexSeparator comes between the properties in an index's name. No property's name can have it.
const IndexSeparator = ","

// Properties returns those that the index is sorted by, in that order.
func (i *Index) Properties() []string { return strings.Split(i.Property, IndexSeparator) }

// IsCompound reports whether the index is on several properties.
func (i *Index) IsCompound() bool { return isCompound(i.Property) }

func isCompound(indexName string) bool { return strings.Contains(indexName, IndexSeparator) }
