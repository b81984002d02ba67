package client_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"trestle/client"
	"trestle/test/must"
)

// numberedTable has the N from 0 to count-1, spread over ten partitions.
func numberedTable(t *testing.T, count int) *client.Table {
	table, entities := emptyTable(t), make([]client.Entity, count)
	for n := range entities {
		entities[n] = entityWith(fmt.Sprint(n%10), fmt.Sprintf("%04d", n), "N", int32(n), "Text", fmt.Sprint("t", n))
	}
	fill(t, table, entities...)
	return table
}

func expectRows(t *testing.T, query client.Selection[client.Entity], want string) {
	t.Helper()
	found, err := query.Collect(t.Context())
	must.OK(t, err)
	rows := make([]string, len(found))
	for i, e := range found {
		rows[i] = e.RowKey
	}
	must.Equal(t, strings.Join(rows, " "), want)
}

func expectCount(t *testing.T, query client.Selection[client.Entity], want int) {
	t.Helper()
	got, err := query.Count(t.Context())
	must.OK(t, err)
	must.Equal(t, got, want)
}

func TestAnIndexNarrowsAndOrdersQueries(t *testing.T) {
	const entities = 5000
	table, ctx := numberedTable(t, entities), t.Context()
	explain := func(filter client.Filter) string {
		stats, err := table.Where(filter).Explain(ctx)
		must.OK(t, err)
		return fmt.Sprintf("%q: %d of %d", stats.Plans, stats.RowsReturned, stats.RowsRead)
	}
	must.Equal(t, explain(client.Eq("N", 7)), `["scan"]: 1 of 5000`)
	expectFailure(t, must.ErrorOf(table.Where().OrderBy("N").First(ctx)), client.ErrInvalid, "needs an index")
	expectRows(t, table.Where(client.Eq("PartitionKey", "3")).OrderByDescending("RowKey").Take(2), "4993 4983")

	var last client.Index
	must.OK(t, table.CreateIndex(ctx, "N", func(index client.Index) { last = index }))
	must.OK(t, table.CreateIndex(ctx, "Text", nil))
	indexes, err := table.Indexes(ctx)
	must.OK(t, err)
	must.Equal(t, indexes, []client.Index{last, {Property: "Text", Ranges: 2, RangesReady: 2}})
	expectFailure(t, table.CreateIndex(ctx, "N", nil), client.ErrIndexExists, `"N"`)
	must.Equal(t, explain(client.Eq("N", 7)), `["index on N"]: 1 of 1`)
	must.Equal(t, explain(client.HasPrefix("Text", "t499")), `["index on Text"]: 11 of 11`)
	expectRows(t, table.Where(client.HasSuffix("Text", "999"), client.Not(client.Contains("Text", "t2"))).OrderByDescending("N"), "4999 3999 1999 0999")

	want := int32(entities)
	for e, err := range table.Where().OrderByDescending("N").All(ctx) {
		if want--; err != nil || e.Get("N") != want {
			t.Fatalf("got %v and %v, want %d", e, err, want)
		}
	}
	must.Equal(t, want, 0)
	expectFailure(t, must.ErrorOf(table.Where().OrderBy("N desc").First(ctx)), client.ErrInvalid, "cannot be ordered")
	expectFailure(t, table.Where().OrderBy("N").Scan(ctx, 2, nil), client.ErrInvalid, "neither ordered")

	must.OK(t, table.DropIndex(ctx, "N"))
	must.Equal(t, explain(client.Eq("N", 7)), `["scan"]: 1 of 5000`)
	expectFailure(t, table.DropIndex(ctx, "N"), client.ErrIndexNotFound, `"N"`)
	expectFailure(t, table.WaitForIndex(ctx, "text", nil), client.ErrIndexNotFound, `"text"`)
}

func TestCountsAndBulkDeletes(t *testing.T) {
	table, ctx := numberedTable(t, 2000), t.Context()
	var stats client.Stats
	count, err := table.Count(ctx, client.Query{Filter: "N ge 500", Explain: &stats})
	must.OK(t, err)
	must.Equal(t, []int{count, stats.RowsReturned, stats.RowsRead, stats.Pages}, []int{1500, 1500, 2000, 1})
	expectCount(t, table.Where().Take(3), 3)
	expectFailure(t, must.ErrorOf(table.Count(ctx, client.Query{Segments: 2})), client.ErrInvalid, "no token or segment")

	must.OK(t, table.DeletePartition(ctx, "3"))
	must.OK(t, table.DeletePartition(ctx, "absent"))
	expectCount(t, table.Where(), 1800)
	expectCount(t, table.Where(client.Eq("PartitionKey", "3")), 0)
	must.OK(t, table.Truncate(ctx))
	expectCount(t, table.Where(), 0)
}

func TestExpiryIsCountedFirstAndNeverUndone(t *testing.T) {
	table, ctx := tableWith(t, extendedTypes), t.Context()
	past, future := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	fill(t, table, entityWith("p", "past", "Until", past), entityWith("p", "future", "Until", future), entityWith("p", "text", "Until", "2000"),
		entityWith("p", "offset", "Until", client.DateTimeOffset{Time: past.In(time.FixedZone("", 5*3600))}))
	byProperty, byAge := client.Expiry{Property: "Until"}, client.Expiry{TimeToLive: 720 * time.Hour}
	for rule, want := range map[client.Expiry]int{byProperty: 2, byAge: 0, {}: 0, {TimeToLive: time.Nanosecond}: 4} {
		got, err := table.CountExpiring(ctx, rule)
		must.OK(t, err)
		must.Equal(t, got, want)
	}
	for _, rule := range []client.Expiry{byProperty, byAge, {}} {
		must.OK(t, table.SetExpiry(ctx, rule))
		d, err := table.Describe(ctx)
		must.OK(t, err)
		must.Equal(t, d, client.Description{Name: table.Name(), ID: d.ID, TableOptions: client.TableOptions{ExtendedTypes: true, Slots: 16}, Expiry: rule, Now: d.Now})
		expectRows(t, table.Where(), "future text")
	}
	for _, rule := range []client.Expiry{{TimeToLive: -time.Hour}, {TimeToLive: time.Hour, Property: "Until"}, {Property: "Timestamp"}, {Property: "a b"}} {
		expectFailure(t, table.SetExpiry(ctx, rule), client.ErrInvalid, "")
		expectFailure(t, must.ErrorOf(table.CountExpiring(ctx, rule)), client.ErrInvalid, "")
	}
}
