package keys

import (
	"testing"

	"trestle/test/must"
)

func TestEachKindOfCutIsReadAsABound(t *testing.T) {
	table := Table{ID: 7, Seed: 3, Slots: DefaultSlots}
	must.Equal(t, ReadBound(AllEntities().Start), Bound{})
	must.Equal(t, ReadBound(AllEntities().End), Bound{Slot: 256})
	must.Equal(t, ReadBound(EvenSpans(4)[1].Start), Bound{Slot: 64})
	for _, partitionKey := range []string{"", "acme", "a\x00", "\x00\x01", "😀"} {
		key := table.Key(Position(partitionKey, "row"))
		partition, slot := PartitionKeys(key), int(key[1])
		must.Equal(t, ReadBound(key[:PrefixSize]), Bound{Slot: slot, Table: &table.ID})
		must.Equal(t, ReadBound(partition.Start), Bound{slot, &table.ID, &partitionKey, false})
		must.Equal(t, ReadBound(partition.End), Bound{slot, &table.ID, &partitionKey, true})
	}
}
