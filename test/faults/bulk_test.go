//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"time"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/internal/history"
	"trestle/test/must"
)

const (
	clearedTable = "cleared"
	// A deletion's cost counts each entity once for each index. With this many indexes, one batch is large enough
	// for a range tombstone, which leaves the index entries to be cleaned up.
	clearedIndexes = 21
	bystanders     = 16
)

// startLargeDeletions fills and deletes a partition, among others that have to stay. A try in doubt moves it to the next.
func startLargeDeletions(w *workload) {
	indexes := []string{"Round"}
	for len(indexes) < clearedIndexes {
		indexes = append(indexes, fmt.Sprint("Absent", len(indexes)))
	}
	table := w.createTable(clearedTable, client.TableOptions{}, indexes...)
	row := func(partitionKey string, number, round int) client.Entity {
		return client.Entity{PartitionKey: partitionKey, RowKey: fmt.Sprint(number), Properties: []client.Property{{Name: "Round", Value: int32(round)}}}
	}
	for number := range bystanders {
		// Each of these keys sorts just after one that is deleted.
		must.OK(w.t, must.ErrorOf(table.Insert(w.t.Context(), row(fmt.Sprint("c", number+1, " "), 0, 0))))
	}
	round, partition := 0, 1
	w.writeEvery(time.Second, func(a *actor) {
		round++
		key, ofRound := fmt.Sprint("c", partition), fmt.Sprint("Round eq ", round)
		ops := make([]driver.Op, client.MaxBatchOperations)
		for number := range ops {
			ops[number] = driver.Op{Kind: driver.InsertOrReplace, Entity: row(key, number, round)}
		}
		ok, doubted := a.write(clearedTable, ops...)
		if !ok || !a.expectCount(clearedTable, ofRound, len(ops)) {
			return
		}
		left := []int{0}
		if doubted {
			left = append(left, len(ops))
		}
		outcome, deletionDoubted := a.insist(func(ctx context.Context, _ driver.Driver) error {
			return a.anyTable(clearedTable).DeletePartition(ctx, key)
		})
		if doubted || deletionDoubted {
			partition++
		}
		if a.expect("deleting the partition "+key, outcome, history.OK) &&
			a.expectCount(clearedTable, "PartitionKey eq "+client.Quote(key), left...) && a.expectCount(clearedTable, "Round eq 0", bystanders) {
			a.counts.add("large partition deletions", 1)
		}
	})
}
