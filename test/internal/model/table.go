// Package model is a table kept in a map, and a source of random requests to put to it and to a real one.
// It shares no code with the server, so that the two do not share mistakes.
package model

import (
	"cmp"
	"maps"
	"slices"
	"unicode/utf16"

	"trestle/client"
	"trestle/test/driver"
)

type key struct{ partition, row string }

func keyOf(e client.Entity) key { return key{e.PartitionKey, e.RowKey} }

// Table holds entities as Azure's documentation says that a table does.
type Table map[key]client.Entity

// Get returns an entity, if the table has it.
func (t Table) Get(partitionKey, rowKey string) (client.Entity, bool) {
	e, ok := t[key{partitionKey, rowKey}]
	return e, ok
}

// Check returns the code with which a write must be refused, and the operation at fault. The code is "" if it must succeed.
func (t Table) Check(ops []driver.Op) (code string, culprit int) {
	for i, op := range ops {
		if op.Entity.PartitionKey != ops[0].Entity.PartitionKey {
			return "CommandsInBatchActOnDifferentPartitions", i
		}
		if slices.ContainsFunc(ops[:i], func(earlier driver.Op) bool { return earlier.Entity.RowKey == op.Entity.RowKey }) {
			return "InvalidDuplicateRow", i
		}
	}
	for i, op := range ops {
		switch stored, exists := t[keyOf(op.Entity)]; {
		case op.Kind == driver.Insert && exists:
			return "EntityAlreadyExists", i
		case op.Kind.Conditional() && !exists:
			return "ResourceNotFound", i
		case op.Kind.Conditional() && op.IfMatch != client.AnyETag && op.IfMatch != stored.ETag:
			return "UpdateConditionNotSatisfied", i
		}
	}
	return "", client.NoOperation
}

// Apply makes a write that has passed Check, with the version that the real table gave it.
func (t Table) Apply(ops []driver.Op, version client.Version) {
	for _, op := range ops {
		k := keyOf(op.Entity)
		if op.Kind == driver.Delete {
			delete(t, k)
			continue
		}
		written := client.Entity{PartitionKey: k.partition, RowKey: k.row, Timestamp: version.Timestamp, ETag: version.ETag}
		if op.Kind == driver.Merge || op.Kind == driver.InsertOrMerge {
			written.Properties = slices.Clone(t[k].Properties)
		}
		for _, p := range op.Entity.Properties {
			written.Set(p.Name, p.Value)
		}
		t[k] = written
	}
}

// Query returns the entities that match, in order, with only the selected properties if any are.
func (t Table) Query(f Filter, selected []string) []client.Entity {
	entities := slices.DeleteFunc(slices.Collect(maps.Values(t)), func(e client.Entity) bool { return !f.Match(e) })
	slices.SortFunc(entities, func(a, b client.Entity) int {
		return cmp.Or(compareUTF16(a.PartitionKey, b.PartitionKey), compareUTF16(a.RowKey, b.RowKey))
	})
	if len(selected) > 0 {
		for i, e := range entities {
			entities[i].Properties = slices.DeleteFunc(slices.Clone(e.Properties), func(p client.Property) bool {
				return !slices.Contains(selected, p.Name)
			})
		}
	}
	return entities
}

func compareUTF16(a, b string) int {
	return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b)))
}
