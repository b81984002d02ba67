package client_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"trestle/client"
	layout "trestle/proto/keys"
	"trestle/test/harness"
	"trestle/test/must"
)

const scanPartitions, scanRows = 400, 3

func tableToScan(t *testing.T) *client.Table {
	table := emptyTable(t)
	var entities []client.Entity
	for i := range scanPartitions * scanRows {
		entities = append(entities, entityWith(fmt.Sprintf("%03d", i/scanRows), fmt.Sprint(i%scanRows), "N", i))
	}
	fill(t, table, entities...)
	return table
}

func keysOf(entities []client.Entity) (found []string) {
	for _, e := range entities {
		found = append(found, keyOf(e))
	}
	return found
}

func TestSegmentsDivideATable(t *testing.T) {
	must.Equal(t, client.ScanSegments, layout.DefaultSlots)
	table := tableToScan(t)
	for _, filter := range []string{"", "PartitionKey ge '100' and N lt 900", "PartitionKey eq '007'", "PartitionKey eq '007' or PartitionKey eq '300'"} {
		want := keysOf(queryAll(t, table, client.Query{Filter: filter}))
		for _, segments := range []int{1, 2, 3, 16, 256} {
			var got []string
			filled := 0
			for segment := range segments {
				part := keysOf(queryAll(t, table, client.Query{Filter: filter, PageSize: 50, Segment: segment, Segments: segments}))
				if !slices.IsSorted(part) {
					t.Errorf("segment %d of %d is out of order: %v", segment, segments, part)
				}
				got, filled = append(got, part...), filled+min(len(part), 1)
			}
			slices.Sort(got)
			must.Equal(t, got, want)
			if filter == "" {
				must.Equal(t, filled, min(segments, client.ScanSegments))
			}
		}
	}
	for _, bad := range [][2]int{{1, 0}, {2, 2}, {-1, 2}, {0, -1}, {0, 257}} {
		expectFailure(t, must.ErrorOf(table.QueryPage(t.Context(), client.Query{Segment: bad[0], Segments: bad[1]})), client.ErrInvalid, "no segment")
	}
}

func TestATableMayHaveAnyPowerOfTwoOfSlots(t *testing.T) {
	c, ctx := harness.Connect(t, connectionString()), t.Context()
	for _, bad := range []int{-16, 3, 48, 512} {
		expectFailure(t, c.CreateTableWith(ctx, "never", client.TableOptions{Slots: bad}), client.ErrInvalid, "power of two")
	}
	for _, slots := range []int{1, 256} {
		table := tableWith(t, client.TableOptions{Slots: slots})
		d, err := table.Describe(ctx)
		must.OK(t, err)
		must.Equal(t, d.Slots, slots)
		var entities []client.Entity
		for i := range 1500 {
			entities = append(entities, entityWith(fmt.Sprintf("%04d", i), "", "N", i))
		}
		fill(t, table, entities...)
		must.Equal(t, keysOf(queryAll(t, table, client.Query{PageSize: 170})), keysOf(entities))

		var got []string
		filled := 0
		for segment := range 256 {
			part := keysOf(queryAll(t, table, client.Query{Segment: segment, Segments: 256}))
			got, filled = append(got, part...), filled+min(len(part), 1)
		}
		must.Equal(t, slices.Sorted(slices.Values(got)), keysOf(entities))
		if filled > slots || filled <= slots/2 {
			t.Errorf("%d segments have entities, with %d slots", filled, slots)
		}

		expectCount := func(want int) {
			t.Helper()
			count, err := table.Count(ctx, client.Query{Filter: "N ge 500"})
			must.OK(t, err)
			must.Equal(t, count, want)
		}
		must.OK(t, table.DeletePartition(ctx, "0700"))
		expectCount(999)
		must.OK(t, table.Truncate(ctx))
		expectCount(0)
	}
}

func TestScanVisitsEachEntityOnceAndInParallel(t *testing.T) {
	const parallel = 3
	var mu sync.Mutex
	var running, arrived atomic.Int32
	rows, allThere := map[string]string{}, make(chan struct{})
	must.OK(t, tableToScan(t).Scan(t.Context(), client.Query{PageSize: 20}, parallel, func(e client.Entity) error {
		defer running.Add(-1)
		if now := running.Add(1); now > parallel {
			return fmt.Errorf("%d visits at once", now)
		}
		if arrived.Add(1) == parallel {
			close(allThere)
		}
		<-allThere
		mu.Lock()
		defer mu.Unlock()
		rows[e.PartitionKey] += e.RowKey
		return nil
	}))
	must.Equal(t, len(rows), scanPartitions)
	for _, visited := range rows {
		must.Equal(t, visited, "012")
	}
}

func TestScanEndsAtTheFirstError(t *testing.T) {
	table, errEnough, visits := tableToScan(t), errors.New("enough"), 0
	expectFailure(t, table.Where().Scan(t.Context(), 1, func(client.Entity) error { visits++; return errEnough }), errEnough, "")
	must.Equal(t, visits, 1)
	expectFailure(t, table.Scan(t.Context(), client.Query{Filter: "N eq"}, 4, nil), client.ErrInvalid, "filter")
	expectFailure(t, table.Scan(t.Context(), client.Query{}, 0, nil), client.ErrInvalid, "at least 1")
	expectFailure(t, table.Scan(t.Context(), client.Query{Token: "t"}, 1, nil), client.ErrInvalid, "tokens")
	expectFailure(t, table.Where().Take(1).Scan(t.Context(), 1, nil), client.ErrInvalid, "Take")
}

func BenchmarkScan(b *testing.B) {
	const count = 100_000
	table, entities := emptyTable(b), make([]client.Entity, count)
	for i := range entities {
		entities[i] = entityWith(fmt.Sprint(i/100), fmt.Sprint(i), "Name", "a few words", "Count", i)
	}
	fill(b, table, entities...)
	for _, parallel := range []int{1, 2, 4} {
		b.Run(fmt.Sprint(parallel, " at once"), func(b *testing.B) {
			for b.Loop() {
				must.OK(b, table.Scan(b.Context(), client.Query{}, parallel, func(client.Entity) error { return nil }))
			}
			b.ReportMetric(float64(b.N*count)/b.Elapsed().Seconds(), "entities/s")
		})
	}
}
