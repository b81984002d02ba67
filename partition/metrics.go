package partition

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"trestle/partition/internal/consensus"
)

// metrics is what a node counts as it happens.
type metrics struct {
	groups                               *consensus.Metrics
	splits                               prometheus.Counter
	snapshotsInstalled, snapshotsRefused prometheus.Counter
	fileScrubs, rangeScrubs              prometheus.Counter
	scrubbedBytes, mendedFiles           prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) metrics {
	with := promauto.With(registry)
	snapshots := with.NewCounterVec(prometheus.CounterOpts{
		Name: "trestle_snapshots_received_total", Help: "Snapshots that this node installed, or refused or failed to receive.",
	}, []string{"result"})
	scrubs := with.NewCounterVec(prometheus.CounterOpts{
		Name: "trestle_scrubs_total", Help: "Times that this node has checked all its files, or one of its replicas.",
	}, []string{"of"})
	return metrics{
		fileScrubs: scrubs.WithLabelValues("files"), rangeScrubs: scrubs.WithLabelValues("replica"),
		scrubbedBytes: with.NewCounter(prometheus.CounterOpts{Name: "trestle_scrubbed_bytes_total", Help: "Bytes that this node has read to check them."}),
		mendedFiles: with.NewCounter(prometheus.CounterOpts{
			Name: "trestle_mended_files_total", Help: "Write-ahead logs that were damaged while the node ran, and whose content it saved from memory.",
		}),
		groups:             consensus.NewMetrics(registry),
		splits:             with.NewCounter(prometheus.CounterOpts{Name: "trestle_splits_total", Help: "Ranges that this node split as their leader."}),
		snapshotsInstalled: snapshots.WithLabelValues("installed"), snapshotsRefused: snapshots.WithLabelValues("refused"),
	}
}

// registerGauges adds what is read at each scrape. None of it touches the disk.
func (n *Node) registerGauges() {
	gauge := func(name, help string, read func() uint64) {
		promauto.With(n.cfg.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	n.store.measure()
	gauge("trestle_replicas", "Replicas on this node, the catalog's included.", func() uint64 { return uint64(len(n.replicas())) })
	gauge("trestle_leaders", "Ranges that this node leads.", func() uint64 { return n.countGroups((*consensus.Group).IsLeader) })
	gauge("trestle_replication_lag_entries", "Log entries that the furthest voter lacks, in the ranges that this node leads.", func() (most uint64) {
		for _, r := range n.replicas() {
			most = max(most, r.group.ReplicationLag())
		}
		return most
	})

	gauge("trestle_store_bytes", "Space that the data and the ranges' logs take on disk.", func() uint64 {
		return n.store.reading.Load().bytes
	})
	gauge("trestle_compaction_debt_bytes", "Bytes that compaction has yet to rewrite, by Pebble's estimate.", func() uint64 {
		return n.store.reading.Load().compactionDebt
	})
	gauge("trestle_compaction_depth", "Sublevels in level 0 of the store. Writes are slowed when there are many.", func() uint64 {
		return uint64(n.store.reading.Load().depth)
	})
	gauge("trestle_write_pacing", "1 while writes are slowed to let compaction catch up.", func() uint64 { return oneIf(n.pacer.active.Load()) })

	gauge("trestle_disk_size_bytes", "Size of the data directory's file system.", func() uint64 { return n.disk.reading().TotalBytes })
	gauge("trestle_disk_free_bytes", "Free space on that file system.", func() uint64 { return n.disk.reading().AvailBytes })
	gauge("trestle_disk_low", "1 while the free space is below the node's reserve.", func() uint64 { return oneIf(n.disk.low()) })
	gauge("trestle_disk_stalled", "1 while a write to a Raft log hangs.", func() uint64 {
		return oneIf(n.countGroups((*consensus.Group).Stalled) > 0)
	})
}

func (n *Node) countGroups(holds func(*consensus.Group) bool) (count uint64) {
	for _, r := range n.replicas() {
		count += oneIf(holds(r.group))
	}
	return count
}

func oneIf(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}
