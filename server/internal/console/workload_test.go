package console

import (
	"testing"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/registry"
	"trestle/test/must"
)

func TestAWorkloadIsMergedAndNamesTheNodesThatItLacks(t *testing.T) {
	node := func(name string, up bool, version uint32) *clusterpb.NodeStatus {
		return &clusterpb.NodeStatus{Node: &clusterpb.Node{Id: "id-" + name, Name: name, Version: version}, Up: up}
	}
	answer := func(window time.Duration, errors map[string]int64) *clusterpb.WorkloadResponse {
		return &clusterpb.WorkloadResponse{Window: int64(window), Accounts: []*clusterpb.Usage{{Account: "shop", Requests: 5, Time: 1e9, Errors: errors}}}
	}
	const now, last = clusterpb.FourthVersion, clusterpb.ThirdVersion
	view := viewWorkload(new(registry.Registry),
		[]*clusterpb.NodeStatus{node("a", true, now), node("b", true, now), node("f", true, now), node("c", false, now), node("d", true, last), node("e", true, now)},
		map[string]*clusterpb.WorkloadResponse{
			"id-a": answer(59*time.Minute, map[string]int64{"busy": 1, "not_found": 2}),
			"id-b": answer(50*time.Minute, map[string]int64{"busy": 3}),
			"id-f": answer(2*time.Minute, nil),
		})
	must.Equal(t, view, &workloadView{
		Seconds:  59 * 60,
		Gaps:     []gapView{{"c", "is down"}, {"d", "runs an earlier release, which keeps no figures"}, {"e", "did not answer"}, {"f", "started only 2m ago"}},
		Accounts: []usageView{{Account: "shop", Requests: 15, Seconds: 3, Failures: 4, Errors: map[string]int64{"busy": 4, "not_found": 2}}},
	})
}

func TestAnIndexIsAdvisedOnlyWhereItWouldHelp(t *testing.T) {
	table := &clusterpb.Table{Name: "Orders", Settings: &clusterpb.TableSettings{Indexes: []*clusterpb.Index{{Property: "Status"}}}}
	for _, c := range []struct {
		query usageView
		want  []string
	}{
		{usageView{Filter: "Name eq ?", RowsRead: 100}, []string{"The planner would use this:", "trestle index create Orders Name"}},
		{usageView{Filter: "Name eq ?", RowsRead: 100, RowsReturned: 50}, []string{""}},
		{usageView{Filter: "Name eq ?", RowsRead: 100, Requests: 100}, []string{""}},
		{usageView{Filter: "Größe gt ? and Status eq ?", RowsRead: 100}, []string{"The planner would use this where few entities match:", "trestle index create Orders 'Status,Größe'"}},
		{usageView{OrderBy: "Total desc"}, []string{"This order needs an index:", "trestle index create Orders Total"}},
		{usageView{Filter: "PartitionKey eq ?", OrderBy: "RowKey desc"}, []string{""}},
		{usageView{Filter: "PartitionKey eq ? and RowKey lt ? and RowKey ge ?", OrderBy: "RowKey desc"}, []string{""}},
		{usageView{Filter: "PartitionKey eq ? and ? gt RowKey and ? le RowKey", OrderBy: "RowKey desc"}, []string{""}},
		{usageView{Filter: "PartitionKey eq ? and RowKey gt ? and startswith(RowKey, ?)", OrderBy: "RowKey desc"}, []string{""}},
		{usageView{Filter: "Status eq ?", RowsRead: 100}, []string{"It has the index on Status."}},
		{usageView{Filter: "Name ne ?", RowsRead: 100}, []string{"No index would narrow it."}},
		{usageView{Filter: "Name eq ?", RowsRead: 100, Past: true}, []string{"No index serves a table's past."}},
		{usageView{Filter: "Name eq ? or Na…"}, []string{""}},
		{usageView{Filter: "Name eq ? or Na…", RowsRead: 100}, []string{"Unknown: this shape can't be planned without the rest of its filter."}},
	} {
		advice, commands := advise(table, &c.query)
		must.Equal(t, append([]string{advice}, commands...), c.want)
	}
	advice, _ := advise(nil, &usageView{Filter: "Name eq ?", RowsRead: 100})
	must.Equal(t, advice, "The table is gone, or has another name.")
}
