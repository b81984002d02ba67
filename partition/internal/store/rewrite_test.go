package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"trestle/partition/encryption"
	"trestle/partition/integrity"
	"trestle/partition/internal/consensus"
	"trestle/partition/internal/records"
	"trestle/proto/keys"
	"trestle/test/must"
)

const planted = "a planted value"

var keyA, keyB = strings.Repeat("a1", 32), strings.Repeat("b2", 32)

func keysOf(lines ...string) *encryption.Keys {
	return must.Get(encryption.ParseKeys(strings.Join(lines, "\n")))
}

func openEncrypted(disk vfs.FS, path string, keys *encryption.Keys, needed []string, record func([]string) error) (*Store, error) {
	encrypted, err := encryption.NewFS(disk, keys, needed, record)
	if err != nil {
		return nil, err
	}
	return Open(Config{FS: encrypted, Path: path, Logger: slog.New(slog.DiscardHandler), Memory: 32 << 20, Fail: func(err error) { panic(err) }})
}

func forget([]string) error { return nil }

// storedUnder counts the files with any content by the id of their key, as their first bytes tell it.
func storedUnder(t *testing.T, disk vfs.FS) map[string]int {
	counts := make(map[string]int)
	for _, folder := range []string{"/", "/incoming", "/state", "/log"} {
		for _, name := range must.Get(disk.List(folder)) {
			if info := must.Get(disk.Stat(disk.PathJoin(folder, name))); info.IsDir() || info.Size() == 0 {
				continue
			}
			file := must.Get(disk.Open(disk.PathJoin(folder, name)))
			content, id := must.Get(io.ReadAll(file)), encryption.Plain
			must.OK(t, file.Close())
			if rest, ok := bytes.CutPrefix(content, []byte("trestle\x00enc\x01")); ok && !bytes.Contains(rest, []byte(planted)) {
				id = fmt.Sprintf("%x", rest[:8])
			}
			counts[id]++
		}
	}
	return counts
}

// A cut must leave all that was synced, readable with only the keys that were recorded as needed.
func TestAPowerCutWhileTheKeysChange(t *testing.T) {
	type cut struct {
		disk   *vfs.MemFS
		needed []string
		synced int
	}
	var (
		mu      sync.Mutex
		now     = cut{disk: vfs.NewCrashableMem()}
		cuts    []cut
		cutting bool
	)
	disk, random := now.disk, rand.New(rand.NewPCG(1, 2))
	change := func(edit func()) {
		mu.Lock()
		defer mu.Unlock()
		edit()
	}
	cutPower := func(kept int) {
		cuts = append(cuts, cut{disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: kept, RNG: random}), now.needed, now.synced})
	}
	watched := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		change(func() {
			if cutting && (op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData) && random.IntN(2) == 0 {
				cutPower(50 * random.IntN(2))
			}
		})
		return nil
	}))
	s := must.Get(openEncrypted(watched, "/", keysOf(encryption.Plain), nil, func(needed []string) error {
		change(func() { now.needed = needed })
		return nil
	}))
	keyOf := func(number int) []byte { return fmt.Appendf(nil, "k%04d", number) }
	write := func() {
		for _, db := range []*pebble.DB{s.State, s.Log} {
			must.OK(t, db.Set(keyOf(now.synced), []byte(strings.Repeat(planted, 400)), pebble.Sync))
		}
		change(func() { now.synced++ })
	}

	for round, lines := range [][]string{{keyA}, {keyB, keyA}, {encryption.Plain, keyB}} {
		write()
		must.OK(t, s.flush())
		write()
		// A snapshot is on its way meanwhile.
		snapshot, key := &Incoming{Store: s}, fmt.Append(nil, "s", round)
		spans, pairs := []keys.Span{{Start: key, End: keys.Successor(key)}}, [][]*consensus.Pair{{{Key: key, Value: []byte(planted)}}}
		must.OK(t, snapshot.Receive(spans, func() (next []*consensus.Pair, err error) {
			if len(pairs) == 0 {
				return nil, io.EOF
			}
			next, pairs = pairs[0], nil
			return next, nil
		}))

		change(func() { cutting = true })
		must.OK(t, encryption.Of(s.FS).Use(keysOf(lines...)))
		must.OK(t, s.RewriteFiles(t.Context()))
		must.Equal(t, now.needed, keysOf(lines[0]).IDs())
		change(func() { cutPower(0) })
		if found := storedUnder(t, cuts[len(cuts)-1].disk); len(found) != 1 || found[now.needed[0]] == 0 {
			t.Errorf("once all is under %s, a power cut leaves %v", now.needed, found)
		}
		write()
		change(func() { cutPower(0); cutting = false })
		must.OK(t, snapshot.Ingest(spans))
		if found := storedUnder(t, disk); len(found) != 1 {
			t.Errorf("after a snapshot, the files are under %v", found)
		}
	}
	must.OK(t, s.Close())

	lineOf := map[string]string{keysOf(keyA).First(): keyA, keysOf(keyB).First(): keyB, encryption.Plain: encryption.Plain}
	for i, left := range cuts {
		var lines []string
		for _, id := range left.needed {
			lines = append([]string{lineOf[id]}, lines...)
		}
		s, err := openEncrypted(left.disk, "/", keysOf(lines...), left.needed, forget)
		if err != nil {
			t.Fatalf("cut %d: %v", i, err)
		}
		for _, db := range []*pebble.DB{s.State, s.Log} {
			count := 0
			must.OK(t, records.Each(db, keys.Span{Start: keyOf(0), End: keyOf(left.synced)}, func(_, _ []byte) error { count++; return nil }))
			must.Equal(t, count, left.synced)
		}
		must.OK(t, s.Close())
	}
	if len(cuts) < 30 {
		t.Errorf("there were only %d cuts", len(cuts))
	}
}

func TestAnEncryptedManifestThatEndsInZerosIsOnlyTorn(t *testing.T) {
	disk := vfs.NewMem()
	must.OK(t, must.Get(openEncrypted(disk, "/", keysOf(keyA), nil, forget)).Close())
	must.OK(t, disk.Remove("/SEALS"))
	file := must.Get(disk.OpenReadWrite("/state/MANIFEST-000001", vfs.WriteCategoryUnspecified))
	must.Get(file.WriteAt(make([]byte, 70_000), must.Get(file.Stat()).Size()))
	s, err := openEncrypted(disk, "/", keysOf(keyA), nil, forget)
	must.OK(t, err)
	must.OK(t, s.Close())
}

func TestNoKeyIsForgottenWhileAFileMayNeedIt(t *testing.T) {
	dir := t.TempDir()
	s := must.Get(openEncrypted(vfs.Default, dir, keysOf(keyA), nil, forget))
	defer s.Close()
	disk, lineage := encryption.Of(s.FS), must.Get(consensus.OpenLineage("n", s.Log, s.Fail))
	settles := func() bool {
		must.OK(t, s.RewriteFiles(t.Context()))
		return disk.State().Settled()
	}
	must.OK(t, errors.Join(must.Get(s.OpenLog(lineage, keys.CatalogID, 1, false)).Close(), disk.Use(keysOf(keyB, keyA))))
	if settles() {
		t.Error("the catalog's log was closed, and so could not be rewritten")
	}

	log := must.Get(s.OpenLog(lineage, keys.CatalogID, 1, true))
	defer log.Close()
	leftover := must.WriteFile(t, dir+"/catalog-1.db.tmp", planted)
	must.OK(t, disk.Use(keysOf(encryption.Plain, keyB, keyA)))
	s.usage.Store(&vfs.DiskUsage{TotalBytes: 1 << 30, AvailBytes: 1 << 20})
	if settles() || s.StaleBytes() == 0 {
		t.Error("there was no room for a copy")
	}
	s.usage.Store(nil)
	if !settles() || s.StaleBytes() != 0 || must.ErrorOf(vfs.Default.Stat(leftover)) == nil {
		t.Errorf("%v are needed, for %d bytes", disk.State().Needed, s.StaleBytes())
	}
}

func TestTheKeysChangeUnderFlushesCompactionsAndReads(t *testing.T) {
	disk, lines := vfs.NewCrashableMem(), []string{encryption.Plain}
	s := must.Get(openEncrypted(disk, "/", keysOf(lines...), nil, forget))
	count := func(db *pebble.DB) (found int) {
		must.OK(t, records.Each(db, keys.Span{Start: []byte("k"), End: []byte("l")}, func(_, _ []byte) error { found++; return nil }))
		return found
	}
	var written atomic.Int64
	var work sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	work.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			s.Must(s.State.Set(fmt.Appendf(nil, "k%d-%d", i%7, i), []byte(planted), pebble.Sync))
			if written.Add(1); i%20 == 0 {
				s.Must(s.flush())
			}
		}
	})
	work.Go(func() {
		for ctx.Err() == nil {
			s.Must(s.State.Compact(t.Context(), []byte("k"), []byte("l"), false))
			s.Must(errors.Join(s.Files(StateFolder).CheckTables(s.State, integrity.AtFullSpeed), s.checkSealed(integrity.AtFullSpeed)))
		}
	})
	for round := int64(1); round <= 10; round++ {
		must.Await(t, "more writes", func() bool { return written.Load() >= 30*round })
		lines = []string{fmt.Sprintf("%064x", round), lines[0]}
		must.OK(t, encryption.Of(s.FS).Use(keysOf(lines...)))
		must.Await(t, "the files to be rewritten", func() bool {
			must.OK(t, s.RewriteFiles(t.Context()))
			return encryption.Of(s.FS).State().Settled()
		})
	}
	stop()
	work.Wait()
	after := must.Get(openEncrypted(disk.CrashClone(vfs.CrashCloneCfg{}), "/", keysOf(lines[0]), nil, forget))
	must.Equal(t, []int{count(s.State), count(after.State)}, []int{int(written.Load()), int(written.Load())})
	must.OK(t, errors.Join(s.Close(), after.Close()))
}

func TestGoingBackToTheFormerKeyRewritesOnlyWhatHadLeftIt(t *testing.T) {
	var s *Store
	copies := 0
	watched := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpCreate && strings.HasSuffix(op.Path, "rewrite.dbtmp") {
			if copies++; copies == 2 {
				return encryption.Of(s.FS).Use(keysOf(keyA, keyB))
			}
		}
		return nil
	}))
	s = must.Get(openEncrypted(watched, "/", keysOf(keyA), nil, forget))
	defer s.Close()
	must.OK(t, encryption.Of(s.FS).Use(keysOf(keyB, keyA)))
	must.OK(t, errors.Join(s.RewriteFiles(t.Context()), s.RewriteFiles(t.Context())))
	must.Equal(t, encryption.Of(s.FS).State().Needed, keysOf(keyA).IDs())
	must.Equal(t, copies, 3)
}
