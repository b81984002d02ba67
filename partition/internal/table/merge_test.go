package table

import (
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/filter"
	"trestle/proto/keys"
)

// BenchmarkMergeSlots reads a page of 1,000 rows of 1 KiB, each in a partition of its own, from 16 slots.
func BenchmarkMergeSlots(b *testing.B) {
	store, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem()})
	if err != nil {
		b.Fatal(err)
	}
	defer store.Close()
	layout := &clusterpb.TableLayout{Id: 1, Slots: keys.DefaultSlots}
	value := entity.AppendValue(nil, 1, entity.EncodeProperties([]entity.Property{{Name: "Payload", Value: entity.Binary(make([]byte, 1000))}}))
	for i := range 2000 {
		if err := store.Set(keys.TableOf(layout).Key(keys.Position(fmt.Sprint(i), "")), value, pebble.NoSync); err != nil {
			b.Fatal(err)
		}
	}
	everything, _ := filter.Parse("")
	req := &clusterpb.ScanRequest{Table: layout, Positions: []*clusterpb.Span{keys.AllPositions().Proto()}, MaxRows: 1000, MaxBytes: 16 << 20}
	for b.Loop() {
		if chunk, err := new(Machine).Scan(b.Context(), store, Scan{ScanRequest: req, Span: keys.AllEntities(), Match: everything, Late: func() bool { return false }}); err != nil || len(chunk.Rows) != 1000 {
			b.Fatal(len(chunk.GetRows()), err)
		}
	}
}

func TestCopiesOfSelectedPropertiesHoldNoRoomForTheRest(t *testing.T) {
	const rows = 100
	properties := entity.EncodeProperties([]entity.Property{
		{Name: "Large", Value: entity.Binary(make([]byte, 2*maxCopiesBytes))}, {Name: "Small", Value: entity.Int32(1)},
	})
	row := &entity.Row{Position: keys.Position("p", "r"), Value: entity.AppendValue(nil, 1, properties)}
	var copies rowCopies
	for range rows {
		if found := copies.of(row, entity.Select([]string{"Small"})); cap(found.Value) > rows*(len(found.Position)+len(found.Value)) {
			t.Fatalf("a row of %d bytes holds %d", len(found.Value), cap(found.Value))
		}
	}
}
