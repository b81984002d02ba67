package keys

import (
	"bytes"
	"slices"
)

// Bound is where one range ends and the next begins, in the terms that people use.
type Bound struct {
	// Slot is 256 at the end of all entities.
	Slot int
	// Table is nil at the start of a slot, and PartitionKey at the start of a table too.
	Table        *uint64
	PartitionKey *string
	// After is set if it is at the partition's end, not its start.
	After bool
}

// ReadBound takes the start or the end of a range other than the catalog.
func ReadBound(key []byte) (b Bound) {
	if bytes.Compare(key, AllEntities().End) >= 0 {
		return Bound{Slot: allSlots}
	}
	if len(key) > 1 {
		b.Slot = int(key[1])
	}
	if IsEvenCut(key) {
		return b
	}
	table, partitionKey, err := NamePartition(key)
	if b.Table = &table; err != nil && len(key) > PrefixSize {
		start := slices.Clone(key)
		start[len(start)-1]--
		_, partitionKey, err = NamePartition(start)
		b.After = err == nil
	}
	if err == nil {
		b.PartitionKey = &partitionKey
	}
	return b
}
