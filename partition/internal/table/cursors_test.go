package table

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/filter"
	"trestle/proto/keys"
	"trestle/test/must"
)

// BenchmarkMergeSlots reads rows that each have a partition of their own, from three overlapping files.
func BenchmarkMergeSlots(b *testing.B) {
	everything, _ := filter.Parse("")
	for _, data := range []struct{ rows, bytes int }{{120_000, 50}, {24_000, 1000}, {1500, 32 << 10}, {600, 256 << 10}} {
		for _, slots := range []uint32{keys.DefaultSlots, 256} {
			options := &pebble.Options{FS: vfs.NewMem(), CacheSize: 512 << 20, MemTableSize: 128 << 20, DisableAutomaticCompactions: true}
			options.Levels[0].BlockSize = 16 << 10
			store := must.Get(pebble.Open("", options))
			layout := &clusterpb.TableLayout{Id: 1, Slots: slots}
			value := entity.AppendValue(nil, 1, entity.EncodeProperties([]entity.Property{{Name: "Payload", Value: entity.Binary(make([]byte, data.bytes))}}))
			for i := range data.rows {
				must.OK(b, store.Set(keys.TableOf(layout).Key(keys.Position(fmt.Sprint(i), "")), value, pebble.NoSync))
				if (i+1)%(data.rows/3) == 0 {
					must.OK(b, store.Flush())
				}
			}
			// This fills the cache.
			must.OK(b, records.Each(store, keys.AllEntities(), func(_, _ []byte) error { return nil }))
			// A page of 0 rows stands for a count.
			for _, page := range []uint32{10, 1000, 0} {
				req := &clusterpb.ScanRequest{Table: layout, Positions: []*clusterpb.Span{keys.AllPositions().Proto()}, MaxRows: page, MaxBytes: 4 << 20, Count: page == 0}
				b.Run(fmt.Sprintf("bytes=%d/slots=%d/page=%d", data.bytes, slots, page), func(b *testing.B) {
					for b.Loop() {
						r := new(Machine).read(b.Context(), store, Scan{ScanRequest: req, Span: keys.AllEntities(), Match: everything, Late: func() bool { return false }})
						b.ReportMetric(float64(len(r.iters)), "iterators")
						if err := r.close(); err != nil || r.chunk.Looked == 0 {
							b.Fatal(r.chunk.Looked, err)
						}
					}
				})
			}
			must.OK(b, store.Close())
		}
	}
}

func TestAMergeOfManySlotsKeepsItsOrderInLittleMemory(t *testing.T) {
	x, random := newTrial(t), rand.New(rand.NewPCG(1, 2))
	x.layout.Slots = 256
	type row struct {
		partition       int
		position, value []byte
	}
	var rows []row
	for partition := range 8000 {
		// Most partitions have one row, as when keys rise. Most rows are small, and a few are too large to copy.
		for n := range 1 + random.IntN(100)/97*random.IntN(40) {
			payload := make([]byte, []int{10, 1500, 1500, 9000, parkedValueBytes}[min(random.IntN(3)+random.IntN(100)/98*2, 4)])
			binary.BigEndian.PutUint32(payload, uint32(len(rows)))
			value := entity.AppendValue(nil, 1, entity.EncodeProperties([]entity.Property{{Name: "B", Value: entity.Binary(payload)}}))
			position := keys.Position(fmt.Sprintf("%04d", partition), fmt.Sprintf("%02d", n))
			x.check(x.store.Set(keys.TableOf(x.layout).Key(position), value, pebble.NoSync))
			rows = append(rows, row{partition, position, value})
		}
	}
	for text, wanted := range map[string]func(partition int) bool{
		"": func(int) bool { return true },
		"PartitionKey lt '0100' or PartitionKey eq '3000' or PartitionKey ge '5000' and PartitionKey lt '7000'": func(p int) bool {
			return p < 100 || p == 3000 || p >= 5000 && p < 7000
		},
	} {
		scan := x.scanOf(text, nil, 1)
		r := &reader{Scan: scan, view: view{store: x.store}, ctx: t.Context()}
		r.open(scan.Span)
		want, mostHeld := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !wanted(r.partition) }), 0
		for c := range r.merge(scan.Span, keys.TableOf(x.layout).Locate(keys.SpansOf(scan.Positions))) {
			if value, _ := r.valueOf(c); len(want) == 0 || !bytes.Equal(c.position, want[0].position) || !bytes.Equal(value, want[0].value) {
				t.Fatalf("%q: got the wrong row, or value, at %q with %d rows to go", text, c.position, len(want))
			}
			if want, mostHeld = want[1:], max(mostHeld, len(c.copies)); len(r.iters) > 2 {
				t.Fatalf("%q: %d iterators are open", text, len(r.iters))
			}
		}
		if x.check(r.close()); len(want) > 0 || mostHeld == 0 || mostHeld > aheadBytes/256 {
			t.Errorf("%q: %d rows were missed, and a cursor held %d bytes", text, len(want), mostHeld)
		}
	}
}

func TestOpeningManySlotsLetsOtherScansRun(t *testing.T) {
	x, pauses := newTrial(t), 0
	x.layout.Slots = 256
	for n := range 1000 {
		x.check(x.store.Set(keys.TableOf(x.layout).Key(keys.Position(fmt.Sprint(n), "")), entity.AppendValue(nil, 1, entity.EncodeProperties(nil)), pebble.NoSync))
	}
	scan := x.scanOf("", nil, 1)
	scan.Late = func() bool { pauses++; return false }
	if chunk, err := x.Scan(t.Context(), x.store, scan); err != nil || len(chunk.Rows) != 1 || pauses == 0 {
		t.Errorf("got %d rows and %v, after %d pauses", len(chunk.GetRows()), err, pauses)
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
