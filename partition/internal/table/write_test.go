package table

import (
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/proto/clusterpb"
)

func TestSeeksOverTombstonesCostNoMoreThanTheWrites(t *testing.T) {
	const tombstones, batches, batchSize = 5000, 200, 100
	store, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem()})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	for i := range tombstones {
		if err := store.Delete(fmt.Appendf(nil, "%05d", i), pebble.NoSync); err != nil {
			t.Fatal(err)
		}
	}
	ops := make([]*clusterpb.Write_Op, batchSize)
	for i := range ops {
		ops[i] = &clusterpb.Write_Op{Key: fmt.Appendf(nil, "%05d", i*tombstones/batchSize)}
	}
	m, seeks := new(Machine), 0
	for range batches {
		if vacant, err := m.vacantSpan(store, ops); err != nil {
			t.Fatal(err)
		} else if !vacant.Empty() {
			seeks++
		}
	}
	if most := batches*batchSize/tombstones + 1; seeks == 0 || seeks > most {
		t.Errorf("it stepped over the tombstones %d times, want 1 to %d", seeks, most)
	}
}
