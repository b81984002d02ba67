package datadir

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func wantLine(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v, want one line with %q", err, want)
	}
}

func join(d *Dir) {
	for _, name := range []string{"data", "log"} {
		store := folder{d.FS(), d.FS().PathJoin(d.StorePath(), name)}
		check(store.make())
		check(store.writeJSON("content", name))
	}
	check(d.SetCluster("c1"))
}

func TestIdentityLasts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a", "b")
	d := must(Open(path))
	node := d.Node()
	check(d.Close())

	d = must(Open(path))
	if d.Node() != node || d.Cluster() != "" || !nodeIDPattern.MatchString(node) {
		t.Errorf("node %q came back as %q of %q", node, d.Node(), d.Cluster())
	}
	join(d)
	check(d.Close())

	d = must(Open(path))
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
	check(os.Chmod(path, 0o755))
	dev := must(OpenDevelopment(path, 1))
	defer dev.Close()
	check(Prepare(dev.NodePath(1), true))
	for _, name := range []string{".", developmentFile, "node1", "node1/" + identityFile, "node1/" + storeFolder} {
		if mode := must(os.Stat(filepath.Join(path, name))).Mode(); mode&0o077 != 0 {
			t.Errorf("%s has mode %v", name, mode)
		}
	}
}

func TestLocked(t *testing.T) {
	path := t.TempDir()
	defer must(Open(path)).Close()
	_, err := Open(path)
	wantLine(t, err, "is locked")
}

func TestForeignDirectoryIsLeftAlone(t *testing.T) {
	path := t.TempDir()
	check(os.Mkdir(filepath.Join(path, "lost+found"), 0o700))
	check(os.WriteFile(filepath.Join(path, "notes.txt"), nil, 0o600))
	_, err := Open(path)
	wantLine(t, err, `is not Trestle's: it holds "notes.txt"`)
	_, err = Open(filepath.Join(path, "notes.txt"))
	wantLine(t, err, "cannot be used")
	if entries := must(os.ReadDir(path)); len(entries) != 2 {
		t.Errorf("the directory now holds %v", entries)
	}
	check(os.Remove(filepath.Join(path, "notes.txt")))
	check(must(Open(path)).Close())
}

func TestDamageIsRefused(t *testing.T) {
	for _, c := range []struct {
		remove         []string
		identity, want string
	}{
		{remove: []string{"store"}, want: `lost its data in "store"`},
		{remove: []string{"store/data", "store/log"}, want: `lost its data in "store"`},
		{remove: []string{"store/log"}, want: `log"`},
		{remove: []string{"store/log/content"}, want: `log"`},
		{remove: []string{identityFile}, want: "has lost its identity.json"},
		{identity: `{"format": 2, "node": {}}`, want: "has format 2, which is newer"},
		{identity: `{"format": 1, "no`, want: "damaged"},
		{identity: `{"format": 1}`, want: "names no node"},
		{identity: `{}`, want: "names no format"},
	} {
		path := t.TempDir()
		d := must(Open(path))
		join(d)
		check(d.Close())
		for _, name := range c.remove {
			check(os.RemoveAll(filepath.Join(path, name)))
		}
		if c.identity != "" {
			check(os.WriteFile(filepath.Join(path, identityFile), []byte(c.identity), 0o600))
		}
		for range 2 { // A refusal must not mend the directory, nor keep it locked.
			_, err := Open(path)
			wantLine(t, err, c.want)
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
	d := must(open(folder{errorfs.Wrap(disk, errorfs.InjectorFunc(cutPower)), "/var/trestle"}, false))
	node = d.Node()
	join(d)
	cluster = d.Cluster()
	check(cutPower(errorfs.Op{}))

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
	dev := must(OpenDevelopment(devPath, 3))
	check(Prepare(dev.NodePath(1), true))
	check(dev.Close())
	check(Prepare(servePath, false))

	wantLine(t, Prepare(devPath, false), `made by "trestle dev"`)
	wantLine(t, Prepare(dev.NodePath(1), false), `made by "trestle dev"`)
	wantLine(t, Prepare(servePath, true), `"trestle dev" will not use it`)
	_, err := OpenDevelopment(servePath, 1)
	wantLine(t, err, `"trestle dev" will not use it`)
	_, err = OpenDevelopment(devPath, 1)
	wantLine(t, err, "made with --nodes 3")

	again := must(OpenDevelopment(devPath, 3))
	defer again.Close()
	if again.Secret() != dev.Secret() {
		t.Error("the secret changed")
	}
}
