package keys

import (
	"encoding/binary"
	"slices"

	"trestle/proto/clusterpb"
	"trestle/proto/keytext"
)

const (
	// DefaultSlots is how many of the 256 slots a new table spreads its partitions over.
	DefaultSlots = 16
	allSlots     = 256

	// PrefixSize is the length of an entity's key before its position.
	PrefixSize = 1 + 1 + 8
)

// Table places one table's partitions in the key space.
type Table struct {
	ID   uint64
	Seed uint64
	// Slots is a power of two, up to 256.
	Slots int
}

// TableOf converts a layout from its wire form.
func TableOf(layout *clusterpb.TableLayout) Table {
	return Table{ID: layout.GetId(), Seed: layout.GetSeed(), Slots: int(layout.GetSlots())}
}

// Valid reports whether the number of slots is one that a table can have.
func (t Table) Valid() bool { return t.Slots > 0 && allSlots%t.Slots == 0 }

func (t Table) nthSlot(n int) byte {
	return keytext.SlotByte(t.Seed, t.Slots, n)
}

func (t Table) slotOf(partition []byte) byte {
	return t.nthSlot(keytext.Slot(t.Seed, t.Slots, partition))
}

func (t Table) keyIn(slot byte, position []byte) []byte {
	key := append(make([]byte, 0, PrefixSize+len(position)), entityPrefix, slot)
	return append(binary.BigEndian.AppendUint64(key, t.ID), position...)
}

// Key returns the key of the entity at position, which must come from Position.
func (t Table) Key(position []byte) []byte {
	partition, _ := keytext.PartitionOf(position)
	return t.keyIn(t.slotOf(partition), position)
}

// PartitionKeys returns the keys of the partition that holds an entity's key. A range is cut only at their ends.
func PartitionKeys(key []byte) Span {
	partition, _ := keytext.PartitionOf(key[PrefixSize:])
	start := slices.Clone(key[:PrefixSize+len(partition)])
	return Span{start, After(start)}
}

// NamePartition returns the table and the PartitionKey of an entity's key, or of the start of PartitionKeys.
func NamePartition(key []byte) (tableID uint64, partitionKey string, err error) {
	text, _, err := keytext.Cut(key[PrefixSize:])
	return TableID(key), string(text), err
}

// TableInSlot returns the table of an entity's key, and the keys that the table has in that slot.
func TableInSlot(key []byte) (tableID uint64, span Span) {
	return TableID(key), WithPrefix(slices.Clone(key[:PrefixSize]))
}

// SlotSpans is the positions that a query needs from one slot of a table.
type SlotSpans struct {
	Prefix    []byte
	Positions Spans
}

// Keys returns the least span of keys that covers s.
func (s SlotSpans) Keys() Span { return s.Positions.Hull().Under(s.Prefix) }

// maxSpanCopies bounds the memory that goes on giving each slot its own list of spans.
const maxSpanCopies = 4096

// Locate returns, in key order, the slots that may hold the given positions. Their Positions must not be changed.
func (t Table) Locate(positions Spans) []SlotSpans {
	var bySlot [allSlots]Spans
	copies := 0
	for _, span := range positions {
		if partition, ok := span.partition(); ok {
			slot := t.slotOf(partition)
			bySlot[slot] = append(bySlot[slot], span)
			continue
		}
		// Every slot needs this span. If they share one list, each also looks for partitions that it doesn't have.
		copies += t.Slots
		share := len(positions) == 1 || copies > maxSpanCopies
		for n := range t.Slots {
			if slot := t.nthSlot(n); share {
				bySlot[slot] = positions
			} else {
				bySlot[slot] = append(bySlot[slot], span)
			}
		}
		if share {
			break
		}
	}
	located := make([]SlotSpans, 0, min(t.Slots, copies+len(positions)))
	for slot := range bySlot {
		if len(bySlot[slot]) > 0 {
			located = append(located, SlotSpans{t.keyIn(byte(slot), nil), bySlot[slot]})
		}
	}
	return located
}

// KeySpans returns the keys that may hold the given positions, as one span for each slot.
func (t Table) KeySpans(positions Spans) Spans {
	var spans Spans
	for _, slot := range t.Locate(positions) {
		spans = append(spans, slot.Keys())
	}
	return spans
}

// AllEntities spans the entities of every table.
func AllEntities() Span { return Span{[]byte{entityPrefix}, []byte{entityPrefix + 1}} }

// MaxEvenSpans is the most spans that EvenSpans can make.
const MaxEvenSpans = allSlots

// EvenSpans cuts AllEntities into n spans with about as many slots in each.
func EvenSpans(n int) []Span {
	spans := slices.Repeat([]Span{AllEntities()}, n)
	for i := 1; i < n; i++ {
		cut := []byte{entityPrefix, byte(i * allSlots / n)}
		spans[i-1].End, spans[i].Start = cut, cut
	}
	return spans
}

// IsEvenCut reports whether a range's start is one that EvenSpans makes, and so not one that a split chose.
func IsEvenCut(start []byte) bool { return len(start) < PrefixSize }

// AllKeys returns the table's keys, as a span for each slot.
func (t Table) AllKeys() Spans { return t.KeySpans(Spans{AllPositions()}) }
