package client_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"trestle/client"
	"trestle/test/must"
)

func TestAggregates(t *testing.T) {
	table, ctx := tableWith(t, client.TableOptions{ExtendedTypes: true, IgnorePropertyCase: true}), t.Context()
	show := func(value any, err error) string { return fmt.Sprint(must.Get(value, err)) }
	must.Equal(t, show(table.Aggregate(ctx, client.Query{}, client.Sum("N"))), "{<nil> 0 [<nil>]}")
	must.Equal(t, show(table.GroupBy(ctx, client.Query{}, "Status")), "[]")
	fill(t, table,
		entityWith("a", "1", "Status", "open", "N", int32(0), "Price", client.NewDecimal(110, 2)), entityWith("b", "2", "STATUS", "open", "n", 5, "Price", client.NewDecimal(2, 1)),
		entityWith("c", "3", "Status", "", "N", 0.5), entityWith("c", "4", "Status", false), entityWith("d", "5", "N", "text"))
	must.OK(t, errors.Join(table.SetHistory(ctx, time.Hour), table.CreateIndex(ctx, "Status", nil)))
	then := must.Get(table.Insert(ctx, entityWith("e", "6"))).Timestamp
	must.OK(t, table.Delete(ctx, "c", "3", client.AnyETag))

	figures := []client.Aggregate{client.Sum("n"), client.Avg("price"), client.Min("N"), client.Max("rowkey")}
	must.Equal(t, show(table.Where().AsOf(then).GroupBy(ctx, "status", figures...)),
		"[{false 1 [<nil> <nil> <nil> 4]} { 1 [0.5 <nil> 0.5 3]} {open 2 [5 0.65 0 2]} {<nil> 2 [<nil> <nil> text 6]}]")
	var stats client.Stats
	open := must.Get(table.Aggregate(ctx, client.Query{Filter: "Status eq 'open'", Explain: &stats}, figures...))
	must.Equal(t, fmt.Sprintf("%T %T %T %v %d", open.Results[0], open.Results[1], open.Results[2], stats.Plans, stats.RowsRead), "int64 client.Decimal int32 [index on Status] 2")
	must.Equal(t, show(table.Where(client.Lt("PartitionKey", "")).Aggregate(ctx, client.Max("N"))), "{<nil> 0 [<nil>]}")

	for mention, err := range map[string]error{
		"limit is 16": must.ErrorOf(table.Aggregate(ctx, client.Query{}, slices.Repeat(figures, 5)...)),
		`"a b"`:       must.ErrorOf(table.Aggregate(ctx, client.Query{}, client.Sum("a b"))),
		`"a,b"`:       must.ErrorOf(table.GroupBy(ctx, client.Query{}, "a,b")),
		"is empty":    must.ErrorOf(table.GroupBy(ctx, client.Query{}, "")),
		"function":    must.ErrorOf(table.Aggregate(ctx, client.Query{}, client.Aggregate{})),
		"no token":    must.ErrorOf(table.Aggregate(ctx, client.Query{Segments: 2})),
		"Take":        must.ErrorOf(table.Where().Take(1).Aggregate(ctx)),
	} {
		expectFailure(t, err, client.ErrInvalid, mention)
	}
}

func TestTenThousandGroupsAndKeys(t *testing.T) {
	table, ctx := emptyTable(t), t.Context()
	var entities []client.Entity
	var keys []client.Key
	for i := range client.MaxGroups + 1 {
		e := entityWith(fmt.Sprint(i%101), fmt.Sprint(i), "N", i, "Other", true)
		entities, keys = append(entities, e), append(keys, client.Key{PartitionKey: e.PartitionKey, RowKey: e.RowKey})
	}
	fill(t, table, entities...)
	figures := []client.Aggregate{client.Sum("N"), client.Avg("N"), client.Min("N"), client.Max("N")}
	groups := must.Get(table.Where(client.Gt("N", 0)).GroupBy(ctx, "N", figures...))
	must.Equal(t, fmt.Sprint(len(groups), groups[9]), "10000 {10 1 [10 10 10 10]}")
	expectFailure(t, must.ErrorOf(table.Where().GroupBy(ctx, "N")), client.ErrInvalid, "over 10000 groups")

	asked := slices.Concat(keys[:2500], keys[:3], []client.Key{{PartitionKey: "0", RowKey: "1"}, {}})
	found := must.Get(table.GetMany(ctx, asked, "N"))
	must.Equal(t, []int{len(found), len(must.Get(table.GetMany(ctx, nil)))}, []int{2500, 0})
	for i, key := range keys[:2500] {
		must.Equal(t, found[key].Properties, []client.Property{{Name: "N", Value: int64(i)}})
	}
	asked[1500].RowKey = "a/b"
	expectFailure(t, must.ErrorOf(table.GetMany(ctx, asked)), client.ErrInvalid, "operation 1500")

	type row struct {
		PartitionKey, RowKey string
		N                    int
	}
	typed := must.Get(must.Get(client.NewTyped[row](table)).GetMany(ctx, keys[7:8]))
	must.Equal(t, slices.Collect(maps.Values(typed)), []row{{"7", "7", 7}})
}
