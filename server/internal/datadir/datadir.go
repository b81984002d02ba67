// Package datadir owns a node's directory: its lock, its identity, and the folder for its stores.
//
// A node that came back under its old id without its stores would have forgotten its votes, and could help to
// elect two leaders. So a node runs only if it has both.
package datadir

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/encryption"
)

const (
	// Format is the layout of a directory that is not encrypted.
	Format = 1
	// encryptedFormat is the newest that this build reads.
	encryptedFormat = 2
)

const (
	identityFile = "identity.json"
	storeFolder  = "store"
	// The identity has a copy, which stands in for it if it is damaged.
	spareIdentityFile = storeFolder + "/" + identityFile
)

var nodeIDPattern = regexp.MustCompile(`^[0-9a-f]{16}$`)

type identity struct {
	Format  int    `json:"format"`
	Node    string `json:"node"`
	Cluster string `json:"cluster,omitempty"`
	// ClusterVersion is the highest that the node has seen its cluster reach.
	ClusterVersion uint32 `json:"cluster_version,omitempty"`
	// Stores names the folders that held data when the node joined its cluster. None may go missing.
	Stores []string `json:"stores,omitempty"`
	// Development marks a node that holds the published development account.
	Development bool `json:"development,omitempty"`
	// Keys has the id of every encryption key that a file may be under. It is empty if all files are plain.
	Keys []string `json:"encryption_keys,omitempty"`
}

// Dir is a node's directory, which stays locked until Close.
type Dir struct {
	folder
	lock io.Closer
	// readOnly is set for a survivor.
	readOnly bool
	// encrypted is set by Decrypt, if that is given keys.
	encrypted *encryption.FS

	mu       sync.Mutex
	identity identity
}

// Open locks and checks the directory at path. If it is missing or empty, it becomes that of a new node.
// An identity that is damaged is mended from its copy.
func Open(path string) (*Dir, error) { return open(folder{vfs.Default, path}, false) }

// InMemory returns a new node's directory on a file system of its own, in memory.
func InMemory() *Dir {
	d, err := open(folder{vfs.NewMem(), "/trestle"}, false)
	if err != nil {
		panic(fmt.Sprintf("an empty memory file system was refused: %v", err))
	}
	return d
}

// Prepare makes sure that path is the directory of a development node, or of a production node, creating it
// if need be. One kind never becomes the other, since everyone knows the development account's key.
func Prepare(path string, development bool) error {
	d, err := open(folder{vfs.Default, path}, development)
	if err != nil {
		return err
	}
	if d.identity.Development != development {
		err = d.explain(madeBy(d.identity.Development))
	}
	return errors.Join(err, d.Close())
}

func madeBy(development bool) error {
	if development {
		return errors.New(`was made by "trestle dev" and holds the published development account, so "trestle serve" will not use it`)
	}
	return errors.New(`is a single node's, as "trestle serve" makes, so "trestle dev" will not use it`)
}

func open(f folder, development bool) (*Dir, error) {
	d, err := lock(f)
	if err != nil {
		return nil, err
	}
	if !f.has(identityFile) && !f.has(spareIdentityFile) {
		err = d.create(development)
	} else if err = d.readIdentity(); err == nil && (!d.holds(identityFile, d.identity) || !d.holds(spareIdentityFile, d.identity)) {
		err = d.writeIdentity(d.identity)
	}
	if err != nil {
		return nil, errors.Join(f.explain(err), d.Close())
	}
	return d, nil
}

func lock(f folder) (*Dir, error) {
	if f.has(developmentFile) {
		return nil, f.explain(madeBy(true))
	}
	marker := identityFile
	if f.has(spareIdentityFile) {
		marker = storeFolder
	}
	lock, err := f.claim(marker, storeFolder)
	if err != nil {
		return nil, f.explain(err)
	}
	return &Dir{folder: f, lock: lock}, nil
}

// create leaves, if it crashes, either the identity or only what the next try takes for an empty directory.
func (d *Dir) create(development bool) error {
	if stores, err := d.fs.List(d.StorePath()); len(stores) > 0 {
		return fmt.Errorf("has data but has lost its %s: %s", identityFile, startAfresh)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return unusable(err)
	}
	d.identity = identity{Format: Format, Node: NewID(), Development: development}
	return d.writeIdentity(d.identity)
}

func (d *Dir) writeIdentity(id identity) error {
	if err := (folder{d.fs, d.StorePath()}).make(); err != nil {
		return unusable(err)
	}
	if err := d.writeJSON(identityFile, id); err != nil {
		return err
	}
	return folder{d.fs, d.StorePath()}.writeJSON(identityFile, id)
}

// NewID returns a random id for a node or a cluster.
func NewID() string {
	id := make([]byte, 8)
	rand.Read(id)
	return hex.EncodeToString(id)
}

const startAfresh = "if that is gone for good, empty the directory to start as a new node"

func (d *Dir) readIdentity() error {
	err := d.readIdentityFrom(identityFile)
	if err != nil && !errors.Is(err, errNewerFormat) && d.readIdentityFrom(spareIdentityFile) == nil {
		return nil
	}
	// The copy goes with the stores, so it knows their keys if either they or the original were put back from another time.
	if spare := (&Dir{folder: d.folder}); err == nil && spare.readIdentityFrom(spareIdentityFile) == nil && !slices.Equal(spare.identity.Keys, d.identity.Keys) {
		d.identity = d.identity.needing(union(d.identity.neededKeys(), spare.identity.neededKeys()))
	}
	return err
}

func (d *Dir) readIdentityFrom(name string) error {
	d.identity = identity{}
	if err := d.readJSON(name, &d.identity); err != nil {
		return err
	}
	if !nodeIDPattern.MatchString(d.identity.Node) {
		return fmt.Errorf("has a damaged %s: it names no node", name)
	}
	return nil
}

// Node returns the node's id, which is 16 lower-case hex digits.
func (d *Dir) Node() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.identity.Node
}

// Cluster returns the id of the node's cluster, or "" if it has none yet.
func (d *Dir) Cluster() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.identity.Cluster
}

// SetCluster durably records the node's cluster. The stores must exist by then: from now on, CheckStores fails
// if any of their folders is missing or empty.
func (d *Dir) SetCluster(id string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if id == d.identity.Cluster {
		return nil
	}
	stores, err := folder{d.fs, d.StorePath()}.syncFolders()
	if err != nil {
		return d.explain(unusable(err))
	}
	next := d.identity
	next.Cluster, next.Stores = id, stores
	return d.replaceIdentity(next)
}

// ClusterVersion returns what SetClusterVersion last recorded.
func (d *Dir) ClusterVersion() uint32 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.identity.ClusterVersion
}

// SetClusterVersion durably records the cluster's version, so that an older release can refuse before it opens the stores.
func (d *Dir) SetClusterVersion(version uint32) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := d.identity
	next.ClusterVersion = version
	return d.replaceIdentity(next)
}

// replaceIdentity needs d.mu.
func (d *Dir) replaceIdentity(next identity) error {
	if err := d.writeIdentity(next); err != nil {
		return d.explain(err)
	}
	d.identity = next
	return nil
}

// FS returns the file system for the stores.
func (d *Dir) FS() vfs.FS {
	if d.encrypted != nil {
		return d.encrypted
	}
	return d.fs
}

// StorePath returns the folder in which the stores live.
func (d *Dir) StorePath() string { return d.join(storeFolder) }

// Close unlocks the directory.
func (d *Dir) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	lock := d.lock
	if lock == nil {
		return nil
	}
	d.lock = nil
	return lock.Close()
}

const peersFile = "peers.json"

type peerList struct {
	Format int      `json:"format"`
	Peers  []string `json:"peers"`
}

// Peers returns what SetPeers last stored. They are only a hint, so a file that can't be read counts as none.
func (d *Dir) Peers() []string {
	var list peerList
	_ = d.readJSON(peersFile, &list)
	return list.Peers
}

// SetPeers stores where the cluster's other nodes were last seen, each as HOST:PORT.
func (d *Dir) SetPeers(peers []string) error { return d.writeJSON(peersFile, peerList{Format, peers}) }
