// Package keys defines the layout of a node's store. The format is permanent.
//
// An entity's key is
//
//	prefix (1 byte) · slot (1 byte) · table id (8 bytes) · position
//
// and its position, PartitionKey · RowKey, gives the table's order, whatever the slot.
package keys

import (
	"slices"

	"trestle/proto/keytext"
)

// Position returns an entity's two keys as bytes that sort in the table's order. Both keys must be valid UTF-8.
func Position(partitionKey, rowKey string) []byte {
	position := make([]byte, 0, len(partitionKey)+len(rowKey)+4)
	return keytext.Append(keytext.Append(position, partitionKey), rowKey)
}

// SplitPosition undoes Position.
func SplitPosition(position []byte) (partitionKey, rowKey string, err error) {
	partition, row, err := PeekPosition(position)
	return string(partition), string(row), err
}

// PeekPosition is SplitPosition without the copies: the keys may share the memory of position.
func PeekPosition(position []byte) (partitionKey, rowKey []byte, err error) {
	partitionKey, rest, err := keytext.Cut(position)
	if err != nil {
		return nil, nil, err
	}
	rowKey, _, err = keytext.Cut(rest)
	return partitionKey, rowKey, err
}

// After returns the least bound above a Position, or above every position in a Partition.
func After(encoded []byte) []byte {
	after := slices.Clone(encoded)
	after[len(after)-1]++
	return after
}
