// Package entity defines entities, the writes that change them, their limits and their stored form.
package entity

import (
	"slices"
	"strings"
)

// The names of the three system properties.
const (
	PartitionKey = "PartitionKey"
	RowKey       = "RowKey"
	Timestamp    = "Timestamp"
)

// Property is a named value.
type Property struct {
	Name  string
	Value Value
}

// Entity is one row of a table.
type Entity struct {
	PartitionKey string
	RowKey       string
	// Timestamp is the time of the last write, and so the entity's version.
	Timestamp Ticks
	// Properties leaves out the system properties.
	Properties []Property
}

// Lookup returns the named property, which may be a system property.
func (e *Entity) Lookup(name string) (Value, bool) {
	switch name {
	case PartitionKey:
		return String(e.PartitionKey), true
	case RowKey:
		return String(e.RowKey), true
	case Timestamp:
		return DateTime(e.Timestamp), true
	}
	for _, p := range e.Properties {
		if p.Name == name {
			return p.Value, true
		}
	}
	return Value{}, false
}

func byName(a, b Property) int { return strings.Compare(a.Name, b.Name) }

// SortedByName returns a sorted copy of properties, which is how Azure keeps them after an update.
func SortedByName(properties []Property) []Property {
	return slices.SortedFunc(slices.Values(properties), byName)
}

// Merged returns stored with changes laid over it, sorted by name.
func Merged(stored, changes []Property) []Property {
	// The sort is stable and compaction keeps the first of a name, so a change wins.
	merged := slices.Concat(changes, stored)
	slices.SortStableFunc(merged, byName)
	return slices.CompactFunc(merged, func(a, b Property) bool { return a.Name == b.Name })
}
