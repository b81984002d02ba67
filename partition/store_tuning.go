package partition

import (
	"runtime"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

const (
	// Memtables count against their store's cache.
	stateCacheBytes    = 256 << 20
	stateMemTableBytes = 64 << 20
	logCacheBytes      = 64 << 20
	logMemTableBytes   = 16 << 20
)

// tuneStores sets the sizes and the pace of the two Pebble stores.
func tuneStores(_ *Config, state, log *pebble.Options) {
	for _, options := range []*pebble.Options{state, log} {
		options.MemTableStopWritesThreshold, options.L0StopWritesThreshold = 3, stopDepth
		options.CompactionConcurrencyRange = func() (int, int) { return 1, max(2, runtime.GOMAXPROCS(0)/2) }
		// Space comes back soon after a table's deletion or a log's truncation, even on an idle node.
		options.FlushDelayDeleteRange = 10 * time.Second
	}
	state.CacheSize, state.MemTableSize = stateCacheBytes, stateMemTableBytes
	state.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	// Each block is a system call to write, and each compaction writes its input again.
	state.Levels[0].BlockSize = 16 << 10
	state.L0CompactionThreshold, state.LBaseMaxBytes = 8, 256<<20

	log.CacheSize, log.MemTableSize = logCacheBytes, logMemTableBytes
	// Entries are soon deleted, so compressing them would cost more than it saved.
	log.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
}

type storeReading struct {
	bytes, compactionDebt uint64
	// depth is the sublevels in level 0 of the state, which grow while compaction is behind.
	depth int
}

// measure keeps its reading for scrapes. Asking Pebble can hang with the disk, which is when they matter most.
func (s *store) measure() *storeReading {
	state := s.state.Metrics()
	reading := &storeReading{
		bytes: state.DiskSpaceUsage() + s.log.Metrics().DiskSpaceUsage(), compactionDebt: state.Compact.EstimatedDebt,
		depth: int(state.Levels[0].Sublevels),
	}
	s.reading.Store(reading)
	return reading
}
