package garbage

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	rows     = 8000
	rowBytes = 2 << 10
)

// trial is a store of 16 MiB in small files, which Pebble never compacts by itself.
type trial struct {
	t  *testing.T
	fs vfs.FS
	*Collector
}

func (x *trial) check(err error) {
	x.t.Helper()
	if err != nil {
		x.t.Fatal(err)
	}
}

func (x *trial) open() {
	options := &pebble.Options{FS: x.fs, FormatMajorVersion: pebble.FormatTableFormatV6, DisableAutomaticCompactions: true}
	options.TargetFileSizes[0] = 128 << 10
	options.EnsureDefaults()
	db, err := pebble.Open("store", options)
	x.check(err)
	x.Collector = &Collector{DB: db, FS: x.fs, Path: "store", Reading: options.MakeReaderOptions()}
}

func key(n int) []byte { return fmt.Appendf(nil, "%05d", n) }

func newTrial(t *testing.T, compacted bool) *trial {
	x := &trial{t: t, fs: vfs.NewMem()}
	x.open()
	t.Cleanup(func() { x.check(x.DB.Close()) })
	random, value := rand.NewChaCha8([32]byte{}), make([]byte, rowBytes)
	for n := range rows {
		_, _ = random.Read(value)
		x.check(x.DB.Set(key(n), value, pebble.NoSync))
	}
	if x.check(x.DB.Flush()); compacted {
		x.check(x.DB.Compact(t.Context(), key(0), key(rows), false))
	}
	return x
}

// collect restarts the store, and returns how many rows' worth it then keeps, and has written to get there.
func (x *trial) collect() (kept, written int) {
	x.check(x.DB.Close())
	x.open()
	for !x.DB.Metrics().Table.InitialStatsCollectionComplete || x.DB.Metrics().Table.PendingStatsCollectionCount > 0 {
		runtime.Gosched()
	}
	_, err := x.Collect(x.t.Context())
	x.check(err)
	total := x.DB.Metrics().Total()
	return int(total.TablesSize) / rowBytes, int(total.TableBytesCompacted) / rowBytes
}

func TestDeletedKeysGiveBackTheirSpace(t *testing.T) {
	ways := map[string]func(db *pebble.DB, n int) error{
		"range":   func(db *pebble.DB, n int) error { return db.DeleteRange(key(n), key(n+1), pebble.NoSync) },
		"sized":   func(db *pebble.DB, n int) error { return db.DeleteSized(key(n), rowBytes, pebble.NoSync) },
		"unsized": func(db *pebble.DB, n int) error { return db.Delete(key(n), pebble.NoSync) },
	}
	for _, c := range []struct {
		name              string
		deleted           func(n int) bool
		compacted         bool
		maxKept, maxWrite int
	}{
		{"all, from level 0", func(int) bool { return true }, false, 10, 10},
		{"every fourth", func(n int) bool { return n%4 == 0 }, true, 6200, 6200},
		{"a stretch", func(n int) bool { return n >= 4000 && n < 4300 }, true, 7950, 400},
		{"a few all over", func(n int) bool { return n%100 == 0 }, true, 8250, 0},
		{"too little", func(n int) bool { return n < 30 }, true, 8250, 0},
	} {
		for way, remove := range ways {
			// What a range tombstone covers is known only to the nearest blocks.
			if way == "range" && c.name == "a few all over" {
				continue
			}
			t.Run(c.name+"/"+way, func(t *testing.T) {
				x := newTrial(t, c.compacted)
				for n := range rows {
					if c.deleted(n) {
						x.check(remove(x.DB, n))
					}
				}
				if kept, written := x.collect(); kept > c.maxKept || written > c.maxWrite {
					t.Errorf("the store keeps %d rows' worth after writing %d, want at most %d and %d", kept, written, c.maxKept, c.maxWrite)
				}
			})
		}
	}
}

// The tombstones' file spans the whole store, and could go down only by rewriting all of it.
func TestASmallDeletionIsLeftIfItsFileWouldTakeALargeStoreAlong(t *testing.T) {
	x := newTrial(t, true)
	x.check(x.DB.Close())
	options := &pebble.Options{FS: x.fs, DisableAutomaticCompactions: true}
	for level := range options.TargetFileSizes {
		options.TargetFileSizes[level] = 64 << 20
	}
	var err error
	x.DB, err = pebble.Open("store", options)
	x.check(err)
	x.check(x.DB.Set(key(0), nil, pebble.NoSync))
	x.check(x.DB.DeleteRange(key(4000), key(4150), pebble.NoSync))
	x.check(x.DB.Set(key(rows), nil, pebble.NoSync))
	x.check(x.DB.Flush())
	if _, written := x.collect(); written > 0 {
		t.Errorf("%d rows' worth were written to free 150", written)
	}
}
