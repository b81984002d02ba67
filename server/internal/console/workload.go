package console

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/filter"
	"trestle/proto/registry"
	"trestle/router"
	"trestle/server/internal/human"
	"trestle/server/internal/monitor"
)

const (
	workloadLifetime = time.Second
	workloadTimeout  = 2 * time.Second
	// The page has this many of each list by time, and as many by failures.
	shownUsages = 50
	// An index is advised for a query that reads over this many rows for each that it returns.
	wastefulReads = 2
)

// workloadView is the recent requests of all nodes.
type workloadView struct {
	Seconds  float64     `json:"seconds"`
	Partial  bool        `json:"partial"`
	Gaps     []gapView   `json:"gaps"`
	Accounts []usageView `json:"accounts"`
	Tables   []usageView `json:"tables"`
	Queries  []usageView `json:"queries"`
}

// gapView is a node whose requests are missing, or some of them.
type gapView struct {
	Node string `json:"node"`
	Why  string `json:"why"`
}

type usageView struct {
	Account      string           `json:"account"`
	Table        string           `json:"table"`
	Filter       string           `json:"filter"`
	OrderBy      string           `json:"orderBy"`
	Past         bool             `json:"past"`
	Requests     int64            `json:"requests"`
	Seconds      float64          `json:"seconds"`
	Slow         int64            `json:"slow"`
	RowsRead     int64            `json:"rowsRead"`
	RowsReturned int64            `json:"rowsReturned"`
	Failures     int64            `json:"failures"`
	Errors       map[string]int64 `json:"errors"`
	// Advice and Commands are a query's.
	Advice   string   `json:"advice"`
	Commands []string `json:"commands"`
}

func (c *console) describeWorkload(ctx context.Context) any {
	return c.workload.Get(ctx, func(ctx context.Context) (*workloadView, time.Duration) {
		var answers map[string]*clusterpb.WorkloadResponse
		var asking sync.WaitGroup
		asking.Go(func() { answers = askAll(ctx, c.Cluster.Nodes(), workloadTimeout, c.Cluster.Workload) })
		s := c.survey(ctx)
		asking.Wait()
		return viewWorkload(s.catalog, s.Nodes, answers), workloadLifetime
	})
}

func viewWorkload(catalog *registry.Registry, nodes []*clusterpb.NodeStatus, answers map[string]*clusterpb.WorkloadResponse) *workloadView {
	all := monitor.MergeWorkloads(slices.Collect(maps.Values(answers)))
	view := &workloadView{
		Seconds: time.Duration(all.Window).Seconds(), Partial: all.Partial,
		Accounts: viewUsages(all.Accounts), Tables: viewUsages(all.Tables), Queries: viewUsages(all.Queries),
	}
	for i := range view.Queries {
		q := &view.Queries[i]
		q.Advice, q.Commands = advise(catalog.Table(q.Account, q.Table), q)
	}
	for _, n := range nodes {
		if why := gapOf(n, answers[n.Node.Id], time.Duration(all.Window)); why != "" {
			view.Gaps = append(view.Gaps, gapView{n.Node.ShortLabel(), why})
		}
	}
	slices.SortFunc(view.Gaps, func(a, b gapView) int { return cmp.Compare(a.Node, b.Node) })
	return view
}

func gapOf(n *clusterpb.NodeStatus, answer *clusterpb.WorkloadResponse, longest time.Duration) string {
	switch window := time.Duration(answer.GetWindow()); {
	case answer != nil && window < min(monitor.FullWindow, longest-time.Minute):
		return "started only " + human.Duration(max(time.Second, window.Round(time.Second))).String() + " ago"
	case answer != nil:
		return ""
	case !n.Up:
		return "is down"
	case n.Node.Version < clusterpb.FourthVersion:
		return "runs an earlier release, which keeps no figures"
	default:
		return "did not answer"
	}
}

func viewUsages(usages []*clusterpb.Usage) (views []usageView) {
	for _, u := range monitor.Heaviest(usages, shownUsages) {
		views = append(views, usageView{
			Account: u.Account, Table: u.Table, Filter: u.Filter, OrderBy: u.OrderBy, Past: u.Past,
			Requests: u.Requests, Seconds: time.Duration(u.Time).Seconds(), Slow: u.SlowRequests,
			RowsRead: u.RowsRead, RowsReturned: u.RowsReturned, Failures: monitor.Failures(u), Errors: u.Errors,
		})
	}
	return views
}

// advise plans a query's shape with the indexes that the table has now, so its advice ends once it has been taken.
func advise(table *clusterpb.Table, q *usageView) (advice string, commands []string) {
	switch {
	case table == nil || table.Deleting:
		return "The table is gone, or has another name.", nil
	case q.Past:
		return "No index serves a table's past.", nil
	}
	rules := entity.RulesOf(table.Layout)
	match, err := filter.ParseShape(q.Filter, rules)
	wasteful := q.RowsRead > wastefulReads*max(q.RowsReturned, q.Requests)
	if err != nil && !wasteful && q.OrderBy == "" {
		return "", nil
	} else if err != nil {
		return "Unknown: this shape can't be planned without the rest of its filter.", nil
	}
	onePartition := match.Bounds().OnePartition()
	order, err := router.ParseOrder(q.OrderBy, rules, onePartition)
	if err != nil {
		return "No index gives this order.", nil
	}
	property := order.GetProperty()
	if property == entity.RowKey && onePartition {
		property = ""
	}
	plan := match.Advise(rules, table.Settings.GetIndexes(), property)
	lacksOrder := property != "" && len(plan.Has) == 0
	switch {
	case len(plan.Wants) > 0 && lacksOrder:
		advice = "This order needs an index:"
	case len(plan.Wants) > 0 && wasteful && plan.IfFew:
		advice = "The planner would use this where few entities match:"
	case len(plan.Wants) > 0 && wasteful:
		advice = "The planner would use this:"
	case len(plan.Has) > 0:
		return "It has the index on " + strings.Join(plan.Has, " and that on ") + ".", nil
	case wasteful:
		return "No index would narrow it.", nil
	default:
		return "", nil
	}
	for _, index := range plan.Wants {
		commands = append(commands, "trestle index create "+human.ShellWord(table.Name)+" "+human.ShellWord(index))
	}
	return advice, commands
}
