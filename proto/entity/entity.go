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
	// Rules are those of the table that the entity was read from.
	Rules Rules
}

// Lookup returns the named property, which may be a system property.
func (e *Entity) Lookup(name string) (Value, bool) {
	p, ok := e.Find(name)
	return p.Value, ok
}

// Find is Lookup that also gives the name as it is stored.
func (e *Entity) Find(name string) (Property, bool) {
	switch name = e.Rules.Canonical(name); name {
	case PartitionKey:
		return Property{name, String(e.PartitionKey)}, true
	case RowKey:
		return Property{name, String(e.RowKey)}, true
	case Timestamp:
		return Property{name, DateTime(e.Timestamp)}, true
	}
	for _, p := range e.Properties {
		if e.Rules.SameName(p.Name, name) {
			return p, true
		}
	}
	return Property{}, false
}

func byName(a, b Property) int { return strings.Compare(a.Name, b.Name) }

// SortedByName returns a sorted copy of properties, which is how Azure keeps them after an update.
func SortedByName(properties []Property) []Property {
	return slices.SortedFunc(slices.Values(properties), byName)
}
