package datadir

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"trestle/partition/integrity"
	"trestle/test/must"
)

func wantLine(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v, want one line with %q", err, want)
	}
}

func join(t *testing.T, d *Dir) {
	for _, name := range []string{"data", "log"} {
		store := folder{d.FS(), d.FS().PathJoin(d.StorePath(), name)}
		must.OK(t, store.make())
		must.OK(t, store.writeJSON("content", name))
	}
	must.OK(t, d.SetCluster("c1"))
}

func TestIdentityLasts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a", "b")
	d := must.Get(Open(path))
	node := d.Node()
	must.OK(t, d.Close())

	d = must.Get(Open(path))
	if d.Node() != node || d.Cluster() != "" || !nodeIDPattern.MatchString(node) {
		t.Errorf("node %q came back as %q of %q", node, d.Node(), d.Cluster())
	}
	join(t, d)
	must.OK(t, d.Close())

	d = must.Get(Open(path))
	defer d.Close()
	if d.Node() != node || d.Cluster() != "c1" {
		t.Errorf("node %q of c1 came back as %q of %q", node, d.Node(), d.Cluster())
	}
	if InMemory().Node() == node {
		t.Error("two new nodes have one id")
	}
}

func TestFilesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	path := t.TempDir()
	must.OK(t, os.Chmod(path, 0o755))
	dev := must.Get(OpenDevelopment(path, 1, nil))
	defer dev.Close()
	must.OK(t, Prepare(dev.NodePath(1), true))
	for _, name := range []string{".", developmentFile, "node1", "node1/" + identityFile, "node1/" + storeFolder} {
		if mode := must.Get(os.Stat(filepath.Join(path, name))).Mode(); mode&0o077 != 0 {
			t.Errorf("%s has mode %v", name, mode)
		}
	}
}

func TestLocked(t *testing.T) {
	path := t.TempDir()
	defer must.Get(Open(path)).Close()
	_, err := Open(path)
	wantLine(t, err, "is locked")
}

func TestForeignDirectoryIsLeftAlone(t *testing.T) {
	path := t.TempDir()
	must.OK(t, os.Mkdir(filepath.Join(path, "lost+found"), 0o700))
	must.OK(t, os.WriteFile(filepath.Join(path, "notes.txt"), nil, 0o600))
	_, err := Open(path)
	wantLine(t, err, `is not Trestle's: it holds "notes.txt"`)
	_, err = Open(filepath.Join(path, "notes.txt"))
	wantLine(t, err, "cannot be used")
	if entries := must.Get(os.ReadDir(path)); len(entries) != 2 {
		t.Errorf("the directory now holds %v", entries)
	}
	must.OK(t, os.Remove(filepath.Join(path, "notes.txt")))
	must.OK(t, must.Get(Open(path)).Close())
}

func joined(t *testing.T) (path, node string) {
	path = t.TempDir()
	d := must.Get(Open(path))
	defer d.Close()
	join(t, d)
	return path, d.Node()
}

func TestALostStoreIsDamage(t *testing.T) {
	for lost, want := range map[string]string{"store": "data is missing", "store/log": "log is missing", "store/log/content": "log is missing"} {
		path, node := joined(t)
		must.OK(t, os.RemoveAll(filepath.Join(path, lost)))
		for range 2 { // Opening must not hide the loss from the next time.
			d := must.Get(Open(path))
			err := d.CheckStores()
			if wantLine(t, err, want); !integrity.IsDamage(err) || d.Node() != node {
				t.Errorf("without %s, node %s opened as %s with %v", lost, node, d.Node(), err)
			}
			must.OK(t, d.Close())
		}
	}
}

func TestEitherCopyOfTheIdentityMendsTheOther(t *testing.T) {
	path, node := joined(t)
	for _, name := range []string{identityFile, spareIdentityFile} {
		file := filepath.Join(path, name)
		whole := must.Get(os.ReadFile(file))
		damaged := [][]byte{nil, {}, whole[:len(whole)/2]}
		for i := range whole {
			flipped := slices.Clone(whole)
			flipped[i] ^= 1 << (i % 3)
			damaged = append(damaged, flipped)
		}
		for _, content := range damaged {
			if must.OK(t, os.Remove(file)); content != nil {
				must.OK(t, os.WriteFile(file, content, 0o600))
			}
			d := must.Get(Open(path))
			if must.OK(t, d.Close()); d.Node() != node || d.Cluster() != "c1" || !bytes.Equal(must.Get(os.ReadFile(file)), whole) {
				t.Fatalf("with %s as %q, node %s opened as %s of %q, and left %q", name, content, node, d.Node(), d.Cluster(), must.Get(os.ReadFile(file)))
			}
		}
	}
}

func TestAnIdentityWithNoCopyLeftIsRefused(t *testing.T) {
	for identity, want := range map[string]string{
		"":                  "has lost its identity.json",
		`{"format": 1, "no`: "damaged",
		`{"format": 1}`:     "names no node",
		`{}`:                "names no format",
	} {
		path, _ := joined(t)
		must.OK(t, errors.Join(os.Remove(filepath.Join(path, identityFile)), os.Remove(filepath.Join(path, spareIdentityFile))))
		if identity != "" {
			must.OK(t, os.WriteFile(filepath.Join(path, identityFile), []byte(identity), 0o600))
		}
		for range 2 { // A refusal must not mend the directory, nor keep it locked.
			_, err := Open(path)
			wantLine(t, err, want)
		}
	}
}

func TestANewerFormatIsRefusedWhateverTheCopySays(t *testing.T) {
	path, _ := joined(t)
	must.OK(t, folder{vfs.Default, path}.writeJSON(identityFile, map[string]any{"format": 3, "node": struct{}{}}))
	_, err := Open(path)
	wantLine(t, err, "has format 3, which is newer")
}

func TestAFailedCopyLeavesAnotherOfTheSameSecond(t *testing.T) {
	d := must.Get(open(folder{vfs.NewMem(), "/trestle"}, false))
	join(t, d)
	first := must.Get(d.SetAsideCopy(time.Unix(0, 0), 1, func(string) error { return nil }))
	_, err := d.SetAsideCopy(time.Unix(0, 0), 1, func(string) error { return errors.New("it failed") })
	wantLine(t, err, "it failed")
	must.Equal(t, folder{d.fs, first}.has(identityFile), true)
}

func TestAPowerCutWhileSettingAsideLosesNothing(t *testing.T) {
	var cuts []*vfs.MemFS
	disk, random, cutting := vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 2)), false
	cutPower := func(errorfs.Op) error {
		for _, kept := range []int{0, 100} {
			if cutting {
				cuts = append(cuts, disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: kept, RNG: random}))
			}
		}
		return nil
	}
	d := must.Get(open(folder{errorfs.Wrap(disk, errorfs.InjectorFunc(cutPower)), "/trestle"}, false))
	join(t, d)
	old := d.Node()
	cutting = true
	aside := must.Get(d.SetAside(time.Unix(0, 0)))
	must.OK(t, cutPower(errorfs.Op{}))
	if cutting = false; d.Node() == old || d.Cluster() != "" || d.SetAsideBytes() == 0 {
		t.Errorf("node %s became %s of %q, with %d bytes set aside", old, d.Node(), d.Cluster(), d.SetAsideBytes())
	}
	for i, disk := range cuts {
		d := must.Get(open(folder{disk, "/trestle"}, false))
		here, there := d.has("store/log/content"), folder{disk, aside}.has("store/log/content")
		if !here && !there || here && d.Node() != old || !here && d.Node() == old && d.CheckStores() == nil {
			t.Fatalf("cut %d: node %s came back as %s; its data is here: %v, and set aside: %v", i, old, d.Node(), here, there)
		}
	}
}

func TestPowerCutAtEveryStep(t *testing.T) {
	type cut struct {
		disk          *vfs.MemFS
		node, cluster string // what had been promised by then
	}
	var cuts []cut
	var node, cluster string
	disk, random := vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 2))
	cutPower := func(errorfs.Op) error {
		for _, kept := range []int{0, 50, 50, 50, 100} {
			cuts = append(cuts, cut{disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: kept, RNG: random}), node, cluster})
		}
		return nil
	}
	d := must.Get(open(folder{errorfs.Wrap(disk, errorfs.InjectorFunc(cutPower)), "/var/trestle"}, false))
	node = d.Node()
	join(t, d)
	cluster = d.Cluster()
	must.OK(t, cutPower(errorfs.Op{}))

	for i, c := range cuts {
		d, err := open(folder{c.disk, "/var/trestle"}, false)
		if err != nil {
			t.Fatalf("cut %d: %v", i, err)
		}
		if c.node != "" && d.Node() != c.node || c.cluster != "" && d.Cluster() != c.cluster {
			t.Fatalf("cut %d: node %q of %q came back as %q of %q", i, c.node, c.cluster, d.Node(), d.Cluster())
		}
	}
}

func TestDevelopmentAndProductionStayApart(t *testing.T) {
	devPath, servePath := t.TempDir(), t.TempDir()
	dev := must.Get(OpenDevelopment(devPath, 3, nil))
	must.OK(t, Prepare(dev.NodePath(1), true))
	must.OK(t, dev.Close())
	must.OK(t, Prepare(servePath, false))

	wantLine(t, Prepare(devPath, false), `made by "trestle dev"`)
	wantLine(t, Prepare(dev.NodePath(1), false), `made by "trestle dev"`)
	wantLine(t, Prepare(servePath, true), `"trestle dev" will not use it`)
	_, err := OpenDevelopment(servePath, 1, nil)
	wantLine(t, err, `"trestle dev" will not use it`)
	_, err = OpenDevelopment(devPath, 1, nil)
	wantLine(t, err, "made with --nodes 3")

	again := must.Get(OpenDevelopment(devPath, 3, nil))
	defer again.Close()
	if again.Secret() != dev.Secret() {
		t.Error("the secret changed")
	}
}

func TestARecoveryNamesWhatANodeSetAsideBeforeItCouldJoinAgain(t *testing.T) {
	path := t.TempDir()
	d := must.Get(open(folder{vfs.Default, path}, false))
	join(t, d)
	aside := must.Get(d.SetAside(time.Unix(0, 0)))
	must.Get(d.SetAside(time.Unix(1, 0))) // This one holds nothing.
	must.OK(t, d.Close())
	wantLine(t, must.ErrorOf(OpenSurvivor(path, nil)), "name "+aside+" in its place")
	must.OK(t, must.Get(OpenSurvivor(aside, nil)).Close())
}
