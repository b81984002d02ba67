package console

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/server/internal/balance"
	"trestle/server/internal/monitor"
)

const (
	overviewLifetime = 500 * time.Millisecond
	activityTimeout  = time.Second
	shownPartitions  = 10
)

// overview is the cluster at about one moment. Times are in milliseconds since 1970.
type overview struct {
	Time           int64           `json:"time"`
	Health         string          `json:"health"`
	Problems       []string        `json:"problems"`
	Replicas       uint32          `json:"replicas"`
	Nodes          []nodeView      `json:"nodes"`
	Ranges         []rangeView     `json:"ranges"`
	Hottest        []partitionView `json:"hottest"`
	Events         []eventView     `json:"events"`
	DurationBounds []float64       `json:"durationBounds"`
}

type nodeView struct {
	ID            string  `json:"id"`
	Label         string  `json:"label"`
	Zone          string  `json:"zone"`
	State         string  `json:"state"`
	Up            bool    `json:"up"`
	DiskLow       bool    `json:"diskLow"`
	ClockWrong    bool    `json:"clockWrong"`
	SetAside      bool    `json:"setAside"`
	Replicas      uint32  `json:"replicas"`
	Leaders       uint32  `json:"leaders"`
	Bytes         int64   `json:"bytes"`
	Load          float64 `json:"load"`
	DiskFreeBytes uint64  `json:"diskFreeBytes"`
	// Traffic is nil if the node did not answer. The page finds rates from the differences.
	Traffic *trafficView `json:"traffic"`
}

type trafficView struct {
	Since     int64    `json:"since"`
	Reads     uint64   `json:"reads"`
	Writes    uint64   `json:"writes"`
	Failed    uint64   `json:"failed"`
	Refused   uint64   `json:"refused"`
	Durations []uint64 `json:"durations"`
}

type rangeView struct {
	ID         uint64  `json:"id"`
	Bytes      int64   `json:"bytes"`
	Load       float64 `json:"load"`
	Leaderless bool    `json:"leaderless"`
	// Replicas says, for each node that has one, whether it is the leader, a follower, joining, behind, waiting or down.
	Replicas map[string]string `json:"replicas"`
	// Differing is empty unless the replicas differ. It then says what each node holds.
	Differing map[string]copyView `json:"differing"`
}

type copyView struct {
	Checksum string  `json:"checksum"`
	Entities *uint64 `json:"entities"`
}

type partitionView struct {
	Account      string  `json:"account"`
	Table        string  `json:"table"`
	PartitionKey string  `json:"partitionKey"`
	Range        uint64  `json:"range"`
	Load         float64 `json:"load"`
}

type eventView struct {
	Time int64  `json:"time"`
	Kind string `json:"kind"`
	Node string `json:"node"`
	Text string `json:"text"`
}

// describeCluster never waits for the catalog, since it matters most when there is no quorum.
func (c *console) describeCluster(ctx context.Context) any {
	return c.overview.Get(ctx, func(ctx context.Context) (*overview, time.Duration) {
		o := &overview{Time: time.Now().UnixMilli(), DurationBounds: monitor.DurationBounds}
		var activities map[string]*clusterpb.ActivityResponse
		var asking sync.WaitGroup
		asking.Go(func() { activities = askAll(ctx, c.Cluster.Nodes(), activityTimeout, c.Cluster.Activity) })
		status := balance.TakeSurvey(ctx, c.Cluster, c.Router.Catalog()).Status(c.Router.Catalog())
		asking.Wait()

		o.Replicas = status.Replicas
		o.Health, o.Problems = status.Health()
		up := make(map[string]bool)
		for _, n := range status.Nodes {
			up[n.Node.Id] = n.Up
			o.addNode(n, activities[n.Node.Id])
		}
		for _, r := range status.Ranges {
			o.addRange(r, up)
		}
		slices.SortStableFunc(o.Nodes, func(a, b nodeView) int { return cmp.Compare(a.Label, b.Label) })
		slices.SortStableFunc(o.Hottest, func(a, b partitionView) int { return cmp.Compare(b.Load, a.Load) })
		slices.SortStableFunc(o.Events, func(a, b eventView) int { return cmp.Compare(b.Time, a.Time) })
		o.Hottest, o.Events = o.Hottest[:min(len(o.Hottest), shownPartitions)], o.Events[:min(len(o.Events), monitor.KeptEvents)]
		return o, overviewLifetime
	})
}

func milliseconds(ticks int64) int64 { return entity.Ticks(ticks).Time().UnixMilli() }

func (o *overview) addNode(n *clusterpb.NodeStatus, activity *clusterpb.ActivityResponse) {
	view := nodeView{
		ID: n.Node.Id, Label: cmp.Or(n.Node.Name, n.Node.Address, n.Node.Id), Zone: n.Node.Zone, State: n.State(),
		Up: n.Up, DiskLow: n.DiskLow, ClockWrong: n.ClockWrong, SetAside: n.SetAsideBytes > 0,
		Replicas: n.Replicas, Leaders: n.Leaders, Bytes: n.Size, Load: n.Load, DiskFreeBytes: n.DiskFreeBytes,
	}
	if t := activity.GetTraffic(); t != nil {
		view.Traffic = &trafficView{milliseconds(t.Since), t.Reads, t.Writes, t.Failed, t.Refused, t.Durations}
	}
	o.Nodes = append(o.Nodes, view)
	for _, e := range activity.GetEvents() {
		o.Events = append(o.Events, eventView{milliseconds(e.Time), e.Kind, e.Node, e.Text})
	}
}

func (o *overview) addRange(r *clusterpb.RangeStatus, up map[string]bool) {
	view := rangeView{ID: r.Range.Id, Bytes: r.Size, Load: r.Load, Leaderless: r.Leaderless(), Replicas: make(map[string]string)}
	for _, member := range r.Range.Members {
		view.Replicas[member.Node] = replicaState(r, member, up[member.Node])
	}
	view.Differing = make(map[string]copyView)
	for _, held := range r.Differing {
		view.Differing[held.Node] = copyView{strconv.FormatUint(held.Checksum, 16), held.Entities}
	}
	o.Ranges = append(o.Ranges, view)
	for _, busy := range r.Busiest {
		p := busy.Partition
		o.Hottest = append(o.Hottest, partitionView{p.Account, p.Table, p.PartitionKey, r.Range.Id, busy.Load})
	}
}

func replicaState(r *clusterpb.RangeStatus, member *clusterpb.Member, up bool) string {
	switch {
	case !up:
		return "down"
	case !member.Voter:
		return "joining"
	case r.Leader == "": // Only a leader knows who is behind.
		return "waiting"
	case member.Node == r.Leader:
		return "leader"
	case slices.Contains(r.Healthy, member.Node):
		return "follower"
	default:
		return "behind"
	}
}

// askAll returns the answers of the nodes that give one in time.
func askAll[T any](ctx context.Context, nodes []string, timeout time.Duration, ask func(context.Context, string) (T, error)) map[string]T {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var mu sync.Mutex
	var asking sync.WaitGroup
	answers := make(map[string]T)
	for _, node := range nodes {
		asking.Go(func() {
			if answer, err := ask(ctx, node); err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers[node] = answer
			}
		})
	}
	asking.Wait()
	return answers
}
