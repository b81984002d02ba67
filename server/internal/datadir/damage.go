package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/integrity"
)

const (
	setAsidePrefix = "damaged-"
	rangeCopyInfix = "-range-"
)

// CheckStores fails with a DamageError if a whole folder of the node's data is missing or empty.
func (d *Dir) CheckStores() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range d.identity.Stores {
		name = d.fs.PathJoin(storeFolder, name)
		entries, err := d.fs.List(d.join(name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return d.explain(unusable(err))
		}
		if len(entries) == 0 {
			return integrity.Damaged("all that was in %s is missing", name)
		}
	}
	return nil
}

// SetAside moves the node's identity and stores to a new folder within the directory, which is then a data directory of
// its own, and returns its path. What is left is a new node's. A crash leaves either that, or the old node without its stores.
func (d *Dir) SetAside(now time.Time) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	aside, err := d.makeAside(now, "")
	if err == nil && d.has(storeFolder) {
		err = d.fs.Rename(d.StorePath(), aside.join(storeFolder))
	}
	if err == nil {
		err = errors.Join(aside.sync(), d.sync())
	}
	if err == nil {
		err = d.create(d.identity.Development)
	}
	if err != nil {
		return "", d.explain(unusable(err))
	}
	return aside.path, nil
}

// makeAside makes a folder with the node's identity. It needs d.mu.
func (d *Dir) makeAside(now time.Time, suffix string) (folder, error) {
	name := setAsidePrefix + now.UTC().Format("20060102T150405Z-") + d.identity.Node + suffix
	if d.has(name) {
		return d.makeAside(now.Add(time.Second), suffix)
	}
	aside := folder{d.fs, d.join(name)}
	if err := aside.make(); err != nil {
		return aside, err
	}
	return aside, aside.writeJSON(identityFile, d.identity)
}

// SetAsideCopy is SetAside for a copy of one range, and the node runs on. fill must write the copy's store durably.
func (d *Dir) SetAsideCopy(now time.Time, rangeID uint64, fill func(storePath string) error) (string, error) {
	d.mu.Lock()
	aside, err := d.makeAside(now, fmt.Sprint(rangeCopyInfix, rangeID))
	before := d.identity
	d.mu.Unlock()
	store := folder{d.fs, aside.join(storeFolder)}
	if err == nil {
		err = store.make()
	}
	if err == nil {
		err = fill(store.path)
	}
	if err == nil {
		// The keys may have changed meanwhile.
		err = aside.writeJSON(identityFile, before.needing(union(before.neededKeys(), d.encrypted.State().Needed)))
	}
	if err != nil {
		return "", errors.Join(d.explain(unusable(err)), d.fs.RemoveAll(aside.path))
	}
	return aside.path, nil
}

// setAsideNames lists what has been set aside, oldest first. Whoever opens the directory reports a failure to list it.
func (f folder) setAsideNames() []string {
	names, _ := f.fs.List(f.path)
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, setAsidePrefix) })
}

// SetAsideStores returns the folders in a data directory that each hold all that it had under an earlier node's id.
// It leaves out those of a node that was never in a cluster.
func SetAsideStores(path string) (paths []string) {
	f := folder{vfs.Default, path}
	for _, name := range f.setAsideNames() {
		aside := &Dir{folder: folder{f.fs, f.join(name)}}
		if !strings.Contains(name, rangeCopyInfix) && (aside.readIdentity() != nil || aside.identity.Cluster != "") {
			paths = append(paths, aside.path)
		}
	}
	return paths
}

// SetAsideBytes returns the size of all that has been set aside, and nobody has deleted yet.
func (d *Dir) SetAsideBytes() (bytes int64) {
	for _, name := range d.setAsideNames() {
		bytes += d.sizeOf(d.join(name))
	}
	return bytes
}

func (f folder) sizeOf(path string) (bytes int64) {
	info, err := f.fs.Stat(path)
	if err != nil {
		return 0
	}
	if !info.IsDir() {
		return info.Size()
	}
	names, _ := f.fs.List(path)
	for _, name := range names {
		bytes += f.sizeOf(f.fs.PathJoin(path, name))
	}
	return bytes
}
