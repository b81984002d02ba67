package monitor

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// A survey calls every node, and anyone who reaches the admin port can scrape. So one serves for this long.
const surveyLifetime = time.Second

// Cluster collects the health of the whole cluster, as "trestle cluster status" would show it through this node.
//
// No one node could report it. A range without a leader has nobody to speak for it, its replicas may all be gone, and
// the catalog's leader is lost with a majority. So every node reports all that it can see. One that is cut off
// sees only more trouble than there is, and so the true count of a trouble is the least that any node gives.
type Cluster struct {
	self   string
	survey func() *clusterpb.StatusResponse
	status Recent[*clusterpb.StatusResponse]
}

// NewCluster returns the collector of the node with the id self.
func NewCluster(self string, survey func() *clusterpb.StatusResponse) *Cluster {
	return &Cluster{self: self, survey: survey}
}

// The label keeps a healthy cluster from hiding another's trouble, if the two are scraped as one job.
func gauge(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"cluster_id"}, nil)
}

var rangeGauges = map[*prometheus.Desc]func(*clusterpb.RangeStatus) bool{
	gauge("trestle_cluster_ranges", "Ranges in the cluster, the catalog included."):                    func(*clusterpb.RangeStatus) bool { return true },
	gauge("trestle_cluster_leaderless_ranges", "Ranges with no leader that has a majority behind it."): (*clusterpb.RangeStatus).Leaderless,
	// If the leaderless were left out, a node that is cut off would report too few.
	gauge("trestle_cluster_under_replicated_ranges", "Ranges with too few replicas up and caught up, the leaderless included."): func(r *clusterpb.RangeStatus) bool {
		return r.Leaderless() || r.UnderReplicated()
	},
	gauge("trestle_cluster_differing_ranges", "Ranges whose replicas are known not to hold the same."): (*clusterpb.RangeStatus).Differs,
	gauge("trestle_cluster_ranges_ahead", "Ranges whose clock is over a minute ahead of their leader's."): func(r *clusterpb.RangeStatus) bool {
		return r.ClockAhead > 0
	},
	gauge("trestle_cluster_unsplittable_ranges", "Ranges in which one partition is too hot or too large."): func(r *clusterpb.RangeStatus) bool {
		return r.HotPartition != nil || r.LargePartition != nil
	},
}

var (
	nodesDown  = gauge("trestle_cluster_nodes_down", "Nodes that hold replicas and don't answer.")
	dataBytes  = gauge("trestle_cluster_data_bytes", "Size of one copy of all keys and values, before compression.")
	clockWrong = gauge("trestle_clock_wrong", "1 while this node's clock is far from most others'.")
	lastBackup = gauge("trestle_cluster_last_backup_timestamp_seconds", "The moment that the last good backup holds, or 0 if none has been recorded.")
)

// Describe implements prometheus.Collector.
func (*Cluster) Describe(descs chan<- *prometheus.Desc) {
	for desc := range rangeGauges {
		descs <- desc
	}
	descs <- nodesDown
	descs <- dataBytes
	descs <- clockWrong
	descs <- lastBackup
}

// Collect implements prometheus.Collector. It takes a second if a node is frozen.
func (c *Cluster) Collect(metrics chan<- prometheus.Metric) {
	status := c.status.Get(context.Background(), func(context.Context) (*clusterpb.StatusResponse, time.Duration) { return c.survey(), surveyLifetime })
	// A node that knows of no range would report that none is in trouble.
	if len(status.Ranges) == 0 {
		return
	}
	report := func(desc *prometheus.Desc, value int64) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), status.Cluster)
	}
	for desc, counts := range rangeGauges {
		report(desc, count(status.Ranges, counts))
	}
	report(nodesDown, count(status.Nodes, func(n *clusterpb.NodeStatus) bool { return !n.Up && n.Replicas > 0 }))
	report(clockWrong, count(status.Nodes, func(n *clusterpb.NodeStatus) bool { return n.Node.Id == c.self && n.ClockWrong }))
	var size int64
	for _, r := range status.Ranges {
		size += r.Size
	}
	report(dataBytes, size)
	report(lastBackup, entity.Ticks(status.LastBackup).Time().Unix())
}

func count[T any](items []T, counts func(T) bool) (n int64) {
	for _, item := range items {
		if counts(item) {
			n++
		}
	}
	return n
}

// Recent caches an answer that was gathered from every node, so that many viewers cost no more than one.
type Recent[T any] struct {
	mu    sync.Mutex
	value T
	until time.Time
}

// Get returns the cached answer, or calls gather if that has expired. gather also says how long to keep its answer.
func (r *Recent[T]) Get(ctx context.Context, gather func(context.Context) (T, time.Duration)) T {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !time.Now().Before(r.until) {
		// A viewer who leaves must not cancel the gathering, or the other viewers would see nodes as down.
		value, lifetime := gather(context.WithoutCancel(ctx))
		r.value, r.until = value, time.Now().Add(lifetime)
	}
	return r.value
}
