package store

import (
	"cmp"
	"context"
	"runtime"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/proto/wait"
)

const (
	// The caches take these parts of Config.Memory.
	StateCacheShare = 4
	LogCacheShare   = 16
	offlineMemory   = 1 << 30

	// A store may have three memtables and a spare, which count against its cache.
	memTablesPerCache  = 4
	maxStateMemTable   = 64 << 20
	maxLogMemTable     = 16 << 20
	flushCheckInterval = 5 * time.Millisecond

	// The two stores together keep this part of the files that the process may open.
	openFilesShare = 4
	maxOpenFiles   = 4000
	// Pebble keeps this many open whatever it is told.
	minOpenFiles = 74
)

// tuneStores sets the sizes and the pace of the two Pebble stores.
func tuneStores(cfg Config, state, log *pebble.Options) {
	for _, options := range []*pebble.Options{state, log} {
		options.MemTableStopWritesThreshold, options.L0StopWritesThreshold = memTablesPerCache-1, stopDepth
		options.CompactionConcurrencyRange = func() (int, int) { return 1, max(2, runtime.GOMAXPROCS(0)/2) }
		// The space that a range tombstone frees can be had only once it is flushed.
		options.FlushDelayDeleteRange = 10 * time.Second
	}
	state.MaxOpenFiles, log.MaxOpenFiles = shareOpenFiles(openFileLimit())
	// Writing over an old WAL makes a sync cheaper. The state is seldom synced, and in memory a sync is free.
	if state.Cleaner = (keepNoWALs{}); inMemory(cfg.FS) {
		log.Cleaner = keepNoWALs{}
	}

	state.CacheSize = cmp.Or(cfg.Memory, offlineMemory) / StateCacheShare
	state.MemTableSize = uint64(min(state.CacheSize/memTablesPerCache, maxStateMemTable))
	state.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	// Each block is a system call to write, and each compaction writes its input again.
	state.Levels[0].BlockSize = 16 << 10
	state.L0CompactionThreshold, state.LBaseMaxBytes = 8, 256<<20

	log.CacheSize = cmp.Or(cfg.Memory, offlineMemory) / LogCacheShare
	log.MemTableSize = uint64(min(log.CacheSize/memTablesPerCache, maxLogMemTable))
	// Entries are soon deleted, so compressing them would cost more than it saved.
	log.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
}

func shareOpenFiles(limit int) (state, log int) {
	both := min(limit/openFilesShare, maxOpenFiles)
	log = max(both/4, minOpenFiles)
	return max(both-log, minOpenFiles), log
}

func inMemory(fs vfs.FS) bool {
	_, is := vfs.Root(fs).(*vfs.MemFS)
	return is
}

// keepNoWALs deletes obsolete files. Pebble keeps four old WALs for reuse, each the size of a memtable, unless its
// cleaner is a kind of ArchiveCleaner.
type keepNoWALs struct {
	pebble.DeleteCleaner
	archiver
}

// archiver puts ArchiveCleaner's methods a level down, so that those of DeleteCleaner win.
type archiver struct{ pebble.ArchiveCleaner }

// AwaitFlushes waits while two memtables are full. The last is for small writes: Pebble stops them all once that is too.
func (s *Store) AwaitFlushes(ctx context.Context) error {
	for s.State.Metrics().MemTable.Size > 2*s.stateOptions.MemTableSize {
		if !wait.Pause(ctx, flushCheckInterval) {
			return ctx.Err()
		}
	}
	return nil
}

type storeReading struct {
	bytes, compactionDebt uint64
	// depth is the sublevels in level 0 of the state, which grow while compaction is behind.
	depth int
}

// measure keeps its reading for scrapes. Asking Pebble can hang with the disk, which is when they matter most.
func (s *Store) measure() *storeReading {
	state := s.State.Metrics()
	reading := &storeReading{
		bytes: state.DiskSpaceUsage() + s.Log.Metrics().DiskSpaceUsage(), compactionDebt: state.Compact.EstimatedDebt,
		depth: int(state.Levels[0].Sublevels),
	}
	s.reading.Store(reading)
	return reading
}
