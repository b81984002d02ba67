package integrity

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"trestle/test/must"
)

func storeOn(disk vfs.FS) Store { return Store{Disk: disk, Folder: "/", Name: "state"} }

// busyStore is a sealed store whose logs and MANIFEST are replaced often.
type busyStore struct {
	*pebble.DB
	t      *testing.T
	disk   vfs.FS
	seals  *Seals
	random *rand.Rand
	want   map[string]string
}

func openBusy(t *testing.T, disk vfs.FS, seed uint64) *busyStore {
	s := &busyStore{t: t, disk: disk, random: rand.New(rand.NewPCG(seed, 0)), want: make(map[string]string)}
	var err error
	s.seals, err = ReadSeals(disk, "/")
	must.OK(t, errors.Join(err, s.seals.Begin()))
	sealing := s.seals.FS("state")
	s.DB, err = pebble.Open("/state", &pebble.Options{
		FS: sealing, FormatMajorVersion: pebble.FormatTableFormatV6, MemTableSize: 256 << 10, MaxManifestFileSize: 1, Logger: silent{},
	})
	must.OK(t, err)
	must.OK(t, sealing.Adopt())
	return s
}

func (s *busyStore) close() { must.OK(s.t, errors.Join(s.Close(), s.seals.Close())) }

func (s *busyStore) key() string { return fmt.Sprintf("%04d", s.random.IntN(2000)) }

func (s *busyStore) work(steps int) {
	for step := range steps {
		options, key := &pebble.WriteOptions{Sync: step%10 == 9}, s.key()
		switch s.random.IntN(50) {
		case 0:
			end := key[:3] + "9x"
			maps.DeleteFunc(s.want, func(k, _ string) bool { return key <= k && k < end })
			must.OK(s.t, s.DeleteRange([]byte(key), []byte(end), options))
		case 1, 2, 3, 4, 5:
			delete(s.want, key)
			must.OK(s.t, s.Delete([]byte(key), options))
		default:
			var value strings.Builder
			for range 50 {
				fmt.Fprintf(&value, "%x", s.random.Uint64())
			}
			s.want[key] = value.String()
			must.OK(s.t, s.Set([]byte(key), []byte(s.want[key]), options))
		}
	}
}

func brokenOn(t *testing.T, disk vfs.FS) (names []string, found bool) {
	t.Helper()
	seals, err := ReadSeals(disk, "/")
	must.OK(t, err)
	broken, err := seals.Check(AtFullSpeed)
	must.OK(t, err)
	for _, file := range broken {
		names = append(names, file.Name)
	}
	return names, seals.Found()
}

func TestAPowerCutAtAnyMomentIsNoDamage(t *testing.T) {
	disk, random := vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 2))
	var mu sync.Mutex
	cuts, sealed := 0, 0
	cutting := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind.ReadOrWrite() == errorfs.OpIsRead || op.Kind >= errorfs.OpFileClose && random.IntN(4) > 0 {
			return nil
		}
		left := disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * random.IntN(3), RNG: random})
		broken, found := brokenOn(t, left)
		if cuts++; len(broken) > 0 {
			t.Errorf("a power cut before %v broke %q", op, broken)
		} else if found {
			sealed++
		}
		return nil
	}))
	for run := range uint64(3) {
		s := openBusy(t, cutting, run)
		s.work(1000)
		s.close()
	}
	if cuts < 300 || sealed < cuts*2/3 {
		t.Errorf("%d of %d cuts left seals", sealed, cuts)
	}
}

func rewrite(t *testing.T, disk vfs.FS, path string, change func([]byte) []byte) {
	t.Helper()
	content, err := readFile(disk, path)
	must.OK(t, err)
	file, err := disk.Create(path, vfs.WriteCategoryUnspecified)
	must.OK(t, err)
	_, err = file.Write(change(content))
	must.OK(t, errors.Join(err, file.Close()))
}

func flipAt(at func(length int) int) func([]byte) []byte {
	return func(content []byte) []byte {
		content[at(len(content))] ^= 1
		return content
	}
}

func middle(length int) int { return length / 2 }

// killed is what kill -9 leaves.
func killed(disk *vfs.MemFS) *vfs.MemFS {
	return disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(1, 1))})
}

func newest(t *testing.T, disk vfs.FS, is func(string) bool) string {
	names, err := disk.List("/state")
	must.OK(t, err)
	return slices.Max(slices.DeleteFunc(names, func(name string) bool { return !is(name) }))
}

func isManifest(name string) bool { return strings.HasPrefix(name, "MANIFEST") }

func TestTheLastSyncedByteIsSealed(t *testing.T) {
	disk := vfs.NewCrashableMem()
	s := openBusy(t, disk, 1)
	defer s.close()
	s.work(20)
	for _, name := range []string{"state/" + newest(t, disk, IsWAL), "state/" + newest(t, disk, isManifest)} {
		for _, change := range []func([]byte) []byte{flipAt(func(length int) int { return length - 1 }), func(b []byte) []byte { return b[:len(b)-1] }} {
			left := killed(disk)
			rewrite(t, left, "/"+name, change)
			if broken, _ := brokenOn(t, left); !slices.Equal(broken, []string{name}) {
				t.Errorf("with the end of %s damaged, %q are broken", name, broken)
			}
		}
	}
}

func TestFilesOfEarlierRunsAreSealedToo(t *testing.T) {
	disk := vfs.NewCrashableMem()
	db, err := pebble.Open("/state", &pebble.Options{FS: disk, FormatMajorVersion: pebble.FormatTableFormatV6, Logger: silent{}})
	must.OK(t, errors.Join(err, db.Close()))
	openBusy(t, disk, 1).close()
	name := newest(t, disk, func(name string) bool { return strings.HasPrefix(name, "marker.format") })
	must.OK(t, disk.Remove("/state/"+name))
	if broken, _ := brokenOn(t, disk); !slices.Equal(broken, []string{"state/" + name}) {
		t.Errorf("%q are broken", broken)
	}
}

func TestSealsAreVoidOnceAReleaseWithoutThemHasRun(t *testing.T) {
	disk := vfs.NewMem()
	s := openBusy(t, disk, 1)
	s.work(100)
	s.close()
	db, err := pebble.Open("/state", &pebble.Options{FS: disk, Logger: silent{}})
	must.OK(t, errors.Join(err, db.Close()))
	if broken, found := brokenOn(t, disk); found || len(broken) > 0 {
		t.Errorf("seals were found: %v, and %q are broken", found, broken)
	}
	if _, err := storeOn(disk).CheckUnsealed(); err != nil {
		t.Error(err)
	}
}

func TestAnUnsealedManifestMayBeTornButNotFlipped(t *testing.T) {
	disk := vfs.NewCrashableMem()
	s := openBusy(t, disk, 1)
	s.work(500)
	s.close()
	path := "/state/" + newest(t, disk, isManifest)
	for name, c := range map[string]struct {
		change  func([]byte) []byte
		damaged bool
	}{
		"a torn header":     {func(b []byte) []byte { return append(b, 1, 2, 3) }, false},
		"a torn record":     {func(b []byte) []byte { return append(b, 1, 2, 3, 4, 90, 0, 1, 7, 7, 0, 0) }, false},
		"a flip":            {flipAt(middle), true},
		"a flip at its end": {flipAt(func(length int) int { return length - 2 }), true},
		"nothing left":      {func([]byte) []byte { return nil }, true},
	} {
		left := killed(disk)
		rewrite(t, left, path, c.change)
		if _, err := storeOn(left).CheckUnsealed(); IsDamage(err) != c.damaged || !c.damaged && err != nil {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

// scavenged returns how many keys have not the value that they should.
func scavenged(t *testing.T, plan Scavenge, want map[string]string) (wrong int, allRead bool) {
	t.Helper()
	db, allRead, err := plan.Into(t.Context(), vfs.NewMem(), "/")
	must.OK(t, err)
	defer db.Close()
	iter, err := db.NewIter(nil)
	must.OK(t, err)
	defer iter.Close()
	wrong = len(want)
	for valid := iter.First(); valid; valid = iter.Next() {
		if value, wanted := want[string(iter.Key())]; !wanted {
			wrong++
		} else if value == string(iter.Value()) {
			wrong--
		}
	}
	return wrong, allRead
}

func TestAStoreIsRebuiltWithoutItsManifest(t *testing.T) {
	for seed := range uint64(5) {
		disk := vfs.NewMem()
		s := openBusy(t, disk, seed)
		s.work(3000)
		s.close()
		must.OK(t, disk.Remove("/state/"+newest(t, disk, isManifest)))
		if wrong, allRead := scavenged(t, Scavenge{Store: storeOn(disk)}, s.want); wrong > 0 || !allRead {
			t.Errorf("seed %d: %d of %d keys are wrong, and all was read: %v", seed, wrong, len(s.want), allRead)
		}
	}
}

func TestABadBlockCostsOnlyItsKeys(t *testing.T) {
	disk := vfs.NewMem()
	s := openBusy(t, disk, 1)
	s.work(2000)
	must.OK(t, s.Compact(t.Context(), nil, []byte("x"), false))

	// A snapshot's file replaces older keys, though its own have no sequence number.
	file, err := disk.Create("/snapshot", vfs.WriteCategoryUnspecified)
	must.OK(t, err)
	writer := sstable.NewWriter(objstorageprovider.NewFileWritable(file), sstable.WriterOptions{TableFormat: s.TableFormat()})
	must.OK(t, errors.Join(writer.DeleteRange([]byte("01"), []byte("03")), writer.Set([]byte("0200"), []byte("new")), writer.Close()))
	must.OK(t, s.Ingest(t.Context(), []string{"/snapshot"}))
	maps.DeleteFunc(s.want, func(key, _ string) bool { return "01" <= key && key < "03" })
	s.want["0200"] = "new"

	listed, err := tablesOf(s.DB)
	must.OK(t, err)
	name := slices.MaxFunc(slices.Collect(maps.Keys(listed)), func(a, b string) int { return int(listed[a][0].Size) - int(listed[b][0].Size) })
	must.OK(t, storeOn(disk).CheckTables(s.DB, AtFullSpeed))
	if wrong, _ := scavenged(t, Scavenge{Store: storeOn(disk), ManifestIsWhole: true}, s.want); wrong > 0 {
		t.Errorf("%d keys are wrong before any damage", wrong)
	}
	rewrite(t, disk, "/state/"+name, flipAt(middle))
	if err := storeOn(disk).CheckTables(s.DB, AtFullSpeed); !IsDamage(err) || !strings.Contains(err.Error(), name) {
		t.Errorf("checking the tables gave %v", err)
	}
	s.close()
	// The spent logs would make up for the block.
	names, err := disk.List("/state")
	must.OK(t, err)
	for _, log := range slices.DeleteFunc(names, func(name string) bool { return !IsWAL(name) }) {
		must.OK(t, disk.Remove("/state/"+log))
	}
	if wrong, allRead := scavenged(t, Scavenge{Store: storeOn(disk), ManifestIsWhole: true}, s.want); wrong == 0 || wrong > 10 || allRead {
		t.Errorf("%d of %d keys are wrong, and all was read: %v", wrong, len(s.want), allRead)
	}
}

func TestALogIsReadOnAfterAFault(t *testing.T) {
	disk := vfs.NewMem()
	s := openBusy(t, disk, 1)
	s.work(200)
	s.close()
	name := newest(t, disk, IsWAL)
	rewrite(t, disk, "/state/"+name, flipAt(func(int) int { return walBlockBytes + 5000 }))
	past, allRead := scavenged(t, Scavenge{Store: storeOn(disk)}, s.want)
	upTo, _ := scavenged(t, Scavenge{Store: storeOn(disk), LastWAL: name}, s.want)
	if allRead || past == 0 || past > 45 || upTo < 100 {
		t.Errorf("%d keys are wrong when reading past the fault, and %d when stopping at it", past, upTo)
	}
}

func TestABadSectorIsDamageAndCostsOnlyItsBlock(t *testing.T) {
	disk := vfs.NewMem()
	s := openBusy(t, disk, 1)
	s.work(200)
	must.OK(t, s.Flush())
	s.close()
	table, manifest := newest(t, disk, IsTable), newest(t, disk, isManifest)
	failing := func(name string, from, to int64) Store {
		return storeOn(errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileReadAt && strings.HasSuffix(op.Path, name) && from <= op.Offset && op.Offset < to {
				return &fs.PathError{Op: "read", Path: op.Path, Err: syscall.EIO}
			}
			return nil
		})))
	}
	if broken, _ := brokenOn(t, failing(manifest, 0, 1).Disk); !slices.Equal(broken, []string{"state/" + manifest}) {
		t.Errorf("%q are broken", broken)
	}
	store := failing(table, 50_000, 54_096)
	db, err := store.OpenToRead()
	must.OK(t, err)
	defer db.Close()
	if err := store.CheckTables(db, AtFullSpeed); !IsDamage(err) || !strings.Contains(err.Error(), table+" has a part that the disk cannot read") {
		t.Errorf("checking the tables gave %v", err)
	}
	if wrong, allRead := scavenged(t, Scavenge{Store: store, ManifestIsWhole: true}, s.want); wrong > 15 || allRead {
		t.Errorf("%d keys are wrong, and all was read: %v", wrong, allRead)
	}
	if IsDamage(&fs.PathError{Op: "write", Err: syscall.EIO}) {
		t.Error("a failed write is taken for damage")
	}
}
