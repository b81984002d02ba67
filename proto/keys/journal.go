package keys

import (
	"encoding/binary"

	"trestle/proto/clusterpb"
)

// A range appends to its journal in a section that lies at its own first key. An entry's key is
//
//	prefix (1 byte) · the rest of the range's start · padding · the change's order key · the length of all before that (2 bytes)
//
// The padding sorts below anything that a later bound could have there. So a split leaves a section whole with the
// parent, and a merge leaves the range with two: no entry ever moves, and none has to be found again.

const (
	// The padding stands where the slot and the table's id of a longer key would. No table has the id 0.
	journalPadding    = PrefixSize - 1
	sectionLengthSize = 2
)

// Journal spans the sections of the ranges that have begun in a span of entities.
func Journal(entities Span) Span { return spanBeside(journalPrefix, entities) }

// JournalAfter returns the least order key of the changes after a time. A change's is a Change with its entity's whole key.
func JournalAfter[T ~int64](time T) []byte { return Change(ExpiryAt(time+1), nil) }

// JournalOrder returns a change's order key.
func JournalOrder(change *clusterpb.JournalChange) []byte {
	return Change(Moment(change.Moment), change.Key)
}

// JournalThrough returns the last time of which an order key is after every change.
func JournalThrough(orderKey []byte) int64 {
	at, _ := SplitChange(orderKey)
	return at.Ticks() - 1
}

// JournalSection returns the prefix of the entries of a range with some start. It is the first that a span with that start can have.
func JournalSection(start []byte) []byte { return appendSection(nil, start) }

func appendSection(dst, start []byte) []byte {
	return append(append(append(dst, journalPrefix), start[1:]...), make([]byte, journalPadding)...)
}

// AppendJournalEntry appends the key of a change's entry, in the section of a range with some start.
func AppendJournalEntry(dst, start []byte, at Moment, key []byte) []byte {
	return binary.BigEndian.AppendUint16(append(at.Append(appendSection(dst, start)), key...), uint16(len(start)+journalPadding))
}

// SplitJournalEntry returns the prefix that an entry shares with its section, and its order key.
func SplitJournalEntry(entry []byte) (section, orderKey []byte) {
	end := len(entry) - sectionLengthSize
	length := binary.BigEndian.Uint16(entry[end:])
	return entry[:length], entry[length:end]
}
