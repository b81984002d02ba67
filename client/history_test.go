package client_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"trestle/client"
	"trestle/test/harness"
	"trestle/test/must"
)

func tableWithHistory(t testing.TB) *client.Table {
	t.Helper()
	table := emptyTable(t)
	must.OK(t, table.SetHistory(t.Context(), time.Hour))
	return table
}

func put(t *testing.T, table *client.Table, partitionKey, rowKey string, n int) time.Time {
	t.Helper()
	version, err := table.InsertOrReplace(t.Context(), entityWith(partitionKey, rowKey, "N", n))
	must.OK(t, err)
	return version.Timestamp
}

func TestEveryWayOfReadingTakesATime(t *testing.T) {
	table, ctx := tableWithHistory(t), t.Context()
	put(t, table, "o'a", "1", 1)
	put(t, table, "b", "1", 1)
	then := put(t, table, "c", "1", 1)
	before := queryAll(t, table, client.Query{})
	put(t, table, "o'a", "1", 2)
	put(t, table, "d", "1", 2)
	must.OK(t, table.DeletePartition(ctx, "b"))

	must.Equal(t, queryAll(t, table, client.Query{AsOf: then, PageSize: 1}), before)
	must.Equal(t, must.Get(table.GetAsOf(ctx, then, "o'a", "1")), before[2])
	must.Equal(t, len(must.Get(table.GetAsOf(ctx, then, "o'a", "1", "RowKey")).Properties), 0)
	expectFailure(t, must.ErrorOf(table.GetAsOf(ctx, then, "d", "1")), client.ErrEntityNotFound, "ResourceNotFound")

	type row struct {
		PartitionKey, RowKey string
		N                    int
	}
	rows := must.Get(client.NewTyped[row](table))
	must.Equal(t, must.Get(rows.GetAsOf(ctx, then, "b", "1")), row{"b", "1", 1})
	ones := rows.Where(client.Eq("N", 1)).AsOf(then)
	must.Equal(t, must.Get(ones.Count(ctx)), 3)
	var scanned atomic.Int32
	must.OK(t, ones.Scan(ctx, 4, func(row) error {
		scanned.Add(1)
		return nil
	}))
	must.Equal(t, scanned.Load(), 3)

	expectFailure(t, must.ErrorOf(table.Count(ctx, client.Query{AsOf: then.Add(-time.Minute)})), client.ErrMomentNotKept, "earliest")
	expectFailure(t, must.ErrorOf(table.GetAsOf(ctx, then.AddDate(58_455, 0, 0), "b", "1")), client.ErrInvalid, "9999")
	expectFailure(t, must.ErrorOf(emptyTable(t).GetAsOf(ctx, then, "b", "1")), client.ErrNoHistory, "--history")
}

func TestVersionsGoOnAcrossPages(t *testing.T) {
	table := tableWithHistory(t)
	var want []string
	for n := range client.MaxPageSize + 1 {
		put(t, table, "p", "r", n)
		want = append(want, fmt.Sprintf("update p/r %d>%d", n-1, n))
	}
	put(t, table, "p", "other", 0)
	want[0] = "insert p/r <nil>>0"
	must.Equal(t, tell(t, table.Versions(t.Context(), "p", "r")), want)
}

func TestARestoreKeepsETagsAndTakesAFilter(t *testing.T) {
	table, ctx := tableWithHistory(t), t.Context()
	put(t, table, "a", "1", 1)
	then := put(t, table, "b", "1", 2)
	before := queryAll(t, table, client.Query{Filter: "N eq 2L"})
	put(t, table, "b", "1", 3)

	name, told := table.Name()+"restored", 0
	restored, err := table.Restore(ctx, then, name, client.RestoreOptions{Filter: "N eq 2L", Progress: func(n int) { told = n }})
	must.OK(t, err)
	must.Equal(t, []int{restored, told}, []int{1, 1})
	must.Equal(t, queryAll(t, harness.Connect(t, connectionString()).Table(name), client.Query{}), before)
	expectFailure(t, must.ErrorOf(table.Restore(ctx, then, name, client.RestoreOptions{})), client.ErrTableExists, "")
	expectFailure(t, must.ErrorOf(table.Restore(ctx, time.Time{}, name+"2", client.RestoreOptions{})), client.ErrInvalid, "as_of")
}
