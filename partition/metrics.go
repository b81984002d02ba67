package partition

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"trestle/partition/internal/consensus"
)

// metrics is what a node counts as it happens.
type metrics struct {
	groups                               *consensus.Metrics
	splits, abandoned                    prometheus.Counter
	journalBytes                         prometheus.Gauge
	pinsDropped                          prometheus.Counter
	mergesCommitted, mergesCanceled      prometheus.Counter
	snapshotsInstalled, snapshotsRefused prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) metrics {
	with := promauto.With(registry)
	snapshots := with.NewCounterVec(prometheus.CounterOpts{
		Name: "trestle_snapshots_received_total", Help: "Snapshots that this node installed, or refused or failed to receive.",
	}, []string{"result"})
	merges := with.NewCounterVec(prometheus.CounterOpts{
		Name: "trestle_merges_total", Help: "Merges that this node committed or canceled, as the left range's leader.",
	}, []string{"result"})
	return metrics{
		mergesCommitted: merges.WithLabelValues("committed"), mergesCanceled: merges.WithLabelValues("canceled"),
		groups: consensus.NewMetrics(registry),
		splits: with.NewCounter(prometheus.CounterOpts{Name: "trestle_splits_total", Help: "Ranges that this node split as their leader."}),
		abandoned: with.NewCounter(prometheus.CounterOpts{
			Name: "trestle_locks_abandoned_total", Help: "Attempts of transactions whose locks this node resolved as their leader, because their router had not.",
		}),
		journalBytes: with.NewGauge(prometheus.GaugeOpts{
			Name: "trestle_journal_bytes", Help: "What the changes that a standby or a continuous backup has yet to read take on this node's disk.",
		}),
		pinsDropped: with.NewCounter(prometheus.CounterOpts{
			Name: "trestle_journal_readers_dropped_total", Help: "Times that this node stopped keeping changes for a reader, because they took too much room.",
		}),
		snapshotsInstalled: snapshots.WithLabelValues("installed"), snapshotsRefused: snapshots.WithLabelValues("refused"),
	}
}

// registerGauges adds what is read at each scrape. None of it touches the disk.
func (n *Node) registerGauges() {
	gauge := func(name, help string, read func() uint64) {
		promauto.With(n.cfg.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	gauge("trestle_replicas", "Replicas on this node, the catalog's included.", func() uint64 { return uint64(len(n.replicas())) })
	gauge("trestle_leaders", "Ranges that this node leads.", func() uint64 { return n.countGroups((*consensus.Group).IsLeader) })
	gauge("trestle_replication_lag_entries", "Log entries that the furthest voter lacks, in the ranges that this node leads.", func() (most uint64) {
		for _, r := range n.replicas() {
			most = max(most, r.Group.ReplicationLag())
		}
		return most
	})
	gauge("trestle_lock_holders", "Attempts of transactions that hold locks, in each range that this node leads, added up.", func() (count uint64) {
		for _, r := range n.ledDataRanges() {
			count += uint64(len(r.Tables.Holders()))
		}
		return count
	})
	gauge("trestle_disk_stalled", "1 while a write to a Raft log hangs.", func() uint64 {
		return min(n.countGroups((*consensus.Group).Stalled), 1)
	})
}

func (n *Node) countGroups(holds func(*consensus.Group) bool) (count uint64) {
	for _, r := range n.replicas() {
		if holds(r.Group) {
			count++
		}
	}
	return count
}
