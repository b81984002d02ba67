package ranges

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"trestle/proto/clusterpb"
	"trestle/router/admission"
)

// metered returns a Cluster that counts the calls that don't serve.
func metered(cluster Cluster, registry prometheus.Registerer) Cluster {
	retries := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "trestle_router_retries_total", Help: "Calls to ranges that did not serve, and were made again if there was time.",
	}, []string{"reason"})
	return &meteredCluster{Cluster: cluster, unreachable: retries.WithLabelValues("unreachable"), refusals: map[clusterpb.Refusal]prometheus.Counter{
		clusterpb.Refusal_REFUSAL_NOT_LEADER:  retries.WithLabelValues("not_leader"),
		clusterpb.Refusal_REFUSAL_WRONG_RANGE: retries.WithLabelValues("wrong_range"),
		clusterpb.Refusal_REFUSAL_IN_DOUBT:    retries.WithLabelValues("in_doubt"),
		clusterpb.Refusal_REFUSAL_STALE_BASE:  retries.WithLabelValues("stale_base"),
		clusterpb.Refusal_REFUSAL_DISK_FULL:   retries.WithLabelValues("disk_full"),
		clusterpb.Refusal_REFUSAL_MERGING:     retries.WithLabelValues("merging"),
		clusterpb.Refusal_REFUSAL_LOCKED:      retries.WithLabelValues("locked"),
		// A leader that is busy is not asked again.
		clusterpb.Refusal_REFUSAL_BUSY: promauto.With(registry).NewCounter(admission.RefusalsOf("range")),
	}}
}

type meteredCluster struct {
	Cluster
	unreachable prometheus.Counter
	refusals    map[clusterpb.Refusal]prometheus.Counter
}

func (c *meteredCluster) Call(ctx context.Context, node string, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	resp, err := c.Cluster.Call(ctx, node, req)
	switch {
	case req.GetLocate() != nil || req.FollowerRead || req.GetAwaitChange() != nil || req.GetAttempt() != 0: // These are only for hints, or an offer.
	case err != nil:
		c.unreachable.Inc()
	case resp.Refusal != clusterpb.Refusal_REFUSAL_UNSPECIFIED && c.refusals[resp.Refusal] != nil:
		c.refusals[resp.Refusal].Inc()
	}
	return resp, err
}
