package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/encryption"
)

// unfinishedFolder holds a recovery's stores until they are whole. A directory that has it is refused as foreign.
const unfinishedFolder = "unfinished-recovery"

// scratchFolder holds what a recovery has read from damaged survivors.
const scratchFolder = "unfinished-scavenging"

// OpenSurvivor locks the directory of a node that was in a production cluster. It never makes or mends one.
func OpenSurvivor(path string, keys *encryption.Keys) (*Dir, error) {
	f := folder{vfs.Default, path}
	development := errors.New(`was made by "trestle dev" and holds the published development account, so it cannot become a real cluster`)
	switch _, err := f.fs.Stat(f.join(identityFile)); {
	case f.has(developmentFile):
		return nil, f.explain(development)
	case f.has(spareIdentityFile):
	case errors.Is(err, fs.ErrNotExist):
		return nil, f.explain(fmt.Errorf("is not a node's: it has no %s", identityFile))
	case err != nil:
		return nil, f.explain(unusable(err))
	}
	d, err := lock(f)
	if err != nil {
		return nil, err
	}
	switch err := d.readIdentity(); {
	case err != nil:
		return nil, errors.Join(f.explain(err), d.Close())
	case d.identity.Development:
		return nil, errors.Join(f.explain(development), d.Close())
	case d.identity.Cluster == "" && len(SetAsideStores(path)) > 0:
		return nil, errors.Join(f.explain(fmt.Errorf("holds only what it has set aside: name %s in its place", strings.Join(SetAsideStores(path), " or "))), d.Close())
	case d.identity.Cluster == "":
		return nil, errors.Join(f.explain(errors.New("was never in a cluster, and holds nothing")), d.Close())
	}
	d.readOnly = true
	if err := d.Decrypt(keys); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// CheckUnused fails unless path is missing or empty. It makes nothing.
func CheckUnused(path string) error { return folder{vfs.Default, path}.checkUnused() }

func (f folder) checkUnused(except ...string) error {
	names, err := f.fs.List(f.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return f.explain(unusable(err))
	}
	if name := firstForeign(names, except); name != "" {
		return f.explain(fmt.Errorf("must be empty or missing, but holds %q", name))
	}
	return nil
}

// Scratch is room for a recovery's work, within the directory that it is to fill.
type Scratch struct {
	Path string
	// used is set once the room has been made, and made if the directory had to be too.
	used, made bool
}

// Folder returns a new, empty folder.
func (s *Scratch) Folder() (string, error) {
	f := folder{vfs.Default, s.Path}
	s.used, s.made = true, s.made || !f.has(".")
	if err := (folder{f.fs, f.join(scratchFolder)}).make(); err != nil {
		return "", f.explain(unusable(err))
	}
	return os.MkdirTemp(f.join(scratchFolder), "")
}

// Close leaves the directory as it was, unless Bootstrap has filled it.
func (s *Scratch) Close() error {
	if !s.used {
		return nil
	}
	err := os.RemoveAll(filepath.Join(s.Path, scratchFolder))
	if s.made {
		_ = os.Remove(s.Path) // It fails unless it is empty.
	}
	return err
}

// Bootstrap turns an unused directory into that of a new cluster's only node. fill must write the stores durably.
// The identity comes last, so what a crash leaves is refused by Open, rather than served.
func Bootstrap(path string, keys *encryption.Keys, fill func(node string, disk vfs.FS, storePath string) error) (node, cluster string, err error) {
	f := folder{vfs.Default, path}
	lock, err := f.claim(identityFile, scratchFolder)
	if err != nil {
		return "", "", f.explain(err)
	}
	d := &Dir{folder: f, lock: lock, identity: identity{Format: Format, Node: NewID()}}
	defer func() { err = errors.Join(err, d.Close()) }()
	if err := f.checkUnused(scratchFolder); err != nil {
		return "", "", err
	}
	if keys != nil {
		d.identity = d.identity.needing([]string{keys.First()})
	}
	if err := d.Decrypt(keys); err != nil {
		return "", "", err
	}
	unfinished := folder{f.fs, f.join(unfinishedFolder)}
	if err := unfinished.make(); err != nil {
		return "", "", f.explain(unusable(err))
	}
	if err = fill(d.identity.Node, d.FS(), unfinished.path); err == nil {
		err = f.fs.Rename(unfinished.path, d.StorePath())
	}
	if err != nil {
		return "", "", errors.Join(err, f.fs.RemoveAll(unfinished.path))
	}
	if err = f.sync(); err == nil {
		err = d.SetCluster(NewID())
	}
	return d.identity.Node, d.identity.Cluster, err
}
