package consensus

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics is shared by all of a node's groups, so that there are no more series for more ranges.
type Metrics struct {
	leaderChanges                  prometheus.Counter
	fsyncs                         prometheus.Histogram
	snapshotsSent, snapshotsFailed prometheus.Counter
}

// NewMetrics registers the metrics, unless registry is nil.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	with := promauto.With(registry)
	snapshots := with.NewCounterVec(prometheus.CounterOpts{
		Name: "trestle_snapshots_sent_total", Help: "Snapshots that this node's leaders tried to send to other replicas.",
	}, []string{"result"})
	return &Metrics{
		leaderChanges: with.NewCounter(prometheus.CounterOpts{
			Name: "trestle_leader_changes_total", Help: "Times that a replica on this node became its range's leader.",
		}),
		fsyncs: with.NewHistogram(prometheus.HistogramOpts{
			Name: "trestle_fsync_duration_seconds", Help: "Time to write to a Raft log and sync it.",
			Buckets: []float64{.00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10},
		}),
		snapshotsSent: snapshots.WithLabelValues("delivered"), snapshotsFailed: snapshots.WithLabelValues("failed"),
	}
}

// ReplicationLag returns how many entries the furthest voter is not known to hold, or 0 if this replica doesn't lead.
func (g *Group) ReplicationLag() (entries uint64) {
	if !g.IsLeader() {
		return 0
	}
	first, last := g.log.bounds()
	for _, voter := range g.voters() {
		if voter.Replica != g.cfg.Self.Replica {
			// A voter that has never answered this leader is taken to lack all that the log still has.
			held := cmp.Or(g.progressOf(voter).match, first)
			entries = max(entries, last-min(held, last))
		}
	}
	return entries
}
