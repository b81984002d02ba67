package store

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

func TestTableSizesAreExactUnlessLargeOnDisk(t *testing.T) {
	s := openInMemory(t)
	state := table.SeedState(&clusterpb.RangeDescriptor{Id: 1, Span: keys.AllEntities().Proto()})
	store, random := s.State, rand.NewChaCha8([32]byte{})
	want := make(map[uint64]int64)
	write := func(table uint64, rows int) {
		value := make([]byte, 1000)
		for row := range rows {
			_, _ = random.Read(value) // It never fails.
			key := keys.Table{ID: table, Slots: 1}.Key(keys.Position("p", fmt.Sprint(row)))
			s.Must(store.Set(key, value, pebble.NoSync))
			want[table] += int64(len(key) + len(value))
		}
		state.Size += want[table]
	}
	write(1, 3000)
	write(2, 5)
	write(3, 1000)
	s.Must(store.Flush())
	write(4, 500)
	batch := store.NewBatch()
	s.Must(records.Put(batch, keys.State(1), state))
	s.Must(batch.Commit(pebble.NoSync))

	got, err := s.TableSizes(t.Context(), 1)
	s.Must(err)
	for table, tolerance := range map[uint64]float64{1: 0.1, 2: 0, 3: 0.1, 4: 0} {
		if math.Abs(float64(got[table]-want[table])) > tolerance*float64(want[table]) {
			t.Errorf("table %d has %d bytes, want %d", table, got[table], want[table])
		}
	}
}
