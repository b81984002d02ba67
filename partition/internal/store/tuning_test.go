package store

import (
	"log/slog"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/test/must"
)

func openInMemory(t *testing.T) *Store {
	s, err := Open(Config{FS: vfs.NewMem(), Logger: slog.Default()})
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, s.Close()) })
	return s
}

func TestMemTablesKeepWithinTheirCaches(t *testing.T) {
	for _, memory := range []int64{256 << 20, 1 << 30, 16 << 30} {
		state, log := new(pebble.Options), new(pebble.Options)
		tuneStores(Config{Memory: memory, FS: vfs.Default}, state, log)
		for options, share := range map[*pebble.Options]int64{state: StateCacheShare, log: LogCacheShare} {
			if used := max(options.CacheSize, int64(options.MemTableStopWritesThreshold+1)*int64(options.MemTableSize)); used != memory/share {
				t.Errorf("of %d MiB, a store with the share 1/%d takes %d", memory>>20, share, used>>20)
			}
		}
	}
}

func TestTheStoresKeepAQuarterOfTheOpenFiles(t *testing.T) {
	for limit, want := range map[int]int{600: 150, 1024: 256, 8192: 2048, 1 << 20: maxOpenFiles} {
		if state, log := shareOpenFiles(limit); state+log != want || pebble.FileCacheSize(min(state, log)) >= min(state, log) {
			t.Errorf("of %d files, the stores keep %d and %d", limit, state, log)
		}
	}
	state, log := new(pebble.Options), new(pebble.Options)
	if tuneStores(Config{FS: vfs.Default}, state, log); log.MaxOpenFiles == 0 || state.MaxOpenFiles+log.MaxOpenFiles > openFileLimit()/4 {
		t.Errorf("the stores keep %d and %d", state.MaxOpenFiles, log.MaxOpenFiles)
	}
}
