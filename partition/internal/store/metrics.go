package store

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	fileScrubs, rangeScrubs               prometheus.Counter
	scrubbedBytes, mendedFiles, reclaimed prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) metrics {
	with := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	scrubs := with.NewCounterVec(prometheus.CounterOpts{
		Name: "trestle_scrubs_total", Help: "Times that this node has checked all its files, or one of its replicas.",
	}, []string{"of"})
	return metrics{
		fileScrubs: scrubs.WithLabelValues("files"), rangeScrubs: scrubs.WithLabelValues("replica"),
		scrubbedBytes: counter("trestle_scrubbed_bytes_total", "Bytes that this node has read to check them."),
		mendedFiles:   counter("trestle_mended_files_total", "Write-ahead logs that were damaged while the node ran, and whose content it saved from memory."),
		reclaimed:     counter("trestle_reclaimed_bytes_total", "Space of deleted data that the node has compacted away ahead of need, by its estimate."),
	}
}

// registerGauges adds what is read at each scrape. None of it touches the disk.
func (s *Store) registerGauges() {
	gauge := func(name, help string, read func() uint64) {
		promauto.With(s.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	gauge("trestle_store_bytes", "Space that the data and the ranges' logs take on disk.", func() uint64 {
		return s.reading.Load().bytes
	})
	gauge("trestle_compaction_debt_bytes", "Bytes that compaction has yet to rewrite, by Pebble's estimate.", func() uint64 {
		return s.reading.Load().compactionDebt
	})
	gauge("trestle_compaction_depth", "Sublevels in level 0 of the store. Writes are slowed when there are many.", func() uint64 {
		return uint64(s.reading.Load().depth)
	})
	gauge("trestle_write_pacing", "1 while writes are slowed to let compaction catch up.", func() uint64 { return oneIf(s.Pacer.Active()) })

	gauge("trestle_disk_size_bytes", "Size of the data directory's file system.", func() uint64 { return s.Usage().TotalBytes })
	gauge("trestle_disk_free_bytes", "Free space on that file system.", func() uint64 { return s.Usage().AvailBytes })
	gauge("trestle_disk_low", "1 while the free space is below the node's reserve.", func() uint64 { return oneIf(s.Low()) })
}

func oneIf(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}
