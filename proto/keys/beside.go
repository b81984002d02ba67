package keys

import (
	"encoding/binary"
	"slices"
)

// beside moves a key or a bound from among the entities to the same place under another prefix.
func beside(prefix byte, key []byte, suffix ...byte) []byte {
	return slices.Concat([]byte{key[0] + prefix - entityPrefix}, key[1:], suffix)
}

// entityBeside undoes beside, for a key without its suffix.
func entityBeside(key []byte) []byte { return slices.Concat([]byte{entityPrefix}, key[1:]) }

func spanBeside(prefix byte, entities Span) Span {
	if entities.Empty() {
		return Span{}
	}
	return Span{beside(prefix, entities.Start), beside(prefix, entities.End)}
}

// WithEntities returns all that goes with the entities in a span. Their versions and they themselves come last.
func WithEntities(entities Span) []Span {
	return []Span{Locks(entities), Decisions(entities), Images(entities), Journal(entities), Versions(entities), entities}
}

// IsEntity reports whether a key of a range is an entity's.
func IsEntity(key []byte) bool { return key[0] == entityPrefix }

// TableID returns the table of an entity's key, or of a Decision's.
func TableID(key []byte) uint64 { return binary.BigEndian.Uint64(key[2:]) }

// SlotOf returns the slot of an entity's key.
func SlotOf(key []byte) byte { return key[1] }

// WithTableID returns the same place in another table with the same seed and slots.
func WithTableID(key []byte, id uint64) []byte {
	return Table{ID: id}.keyIn(SlotOf(key), key[PrefixSize:])
}

// Lock is the key of an attempt's lock on an entity.
func Lock(key []byte, attempt uint64) []byte {
	return binary.BigEndian.AppendUint64(beside(lockPrefix, key), attempt)
}

// Locks spans the locks on the entities in a span.
func Locks(entities Span) Span { return spanBeside(lockPrefix, entities) }

// Decision is the key of what has become of a transaction, as it is recorded with one of its entities.
func Decision(key, token []byte) []byte { return beside(decisionPrefix, key, token...) }

// TokenSize is the length of the hash that stands for a client's token.
const TokenSize = 16

// SplitDecision undoes Decision.
func SplitDecision(decision []byte) (key, token []byte) {
	end := len(decision) - TokenSize
	return entityBeside(decision[:end]), decision[end:]
}

// Decisions spans those that are recorded with the entities in a span.
func Decisions(entities Span) Span { return spanBeside(decisionPrefix, entities) }

// Image is the key of what an entity was before a change, as it is kept for a backup.
func Image(key []byte, at Moment) []byte { return at.Append(beside(imagePrefix, key)) }

// SplitImage undoes Image.
func SplitImage(image []byte) (key []byte, at Moment) {
	before, at := SplitVersion(image)
	return entityBeside(before), at
}

// Images spans those of the entities in a span.
func Images(entities Span) Span { return spanBeside(imagePrefix, entities) }
