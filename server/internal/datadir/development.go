package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/encryption"
	"trestle/server/secret"
)

const developmentFile = "development.json"

type developmentSettings struct {
	Format int `json:"format"`
	Nodes  int `json:"nodes"`
	// Secret is empty once the directory has been encrypted. Each run then has its own.
	Secret string `json:"clusterSecret,omitempty"`
}

// Development is the directory of "trestle dev". It holds a random cluster secret, and a directory for each node.
type Development struct {
	folder
	lock   io.Closer
	secret string
}

// OpenDevelopment locks and checks the directory of a development cluster, creating it if need be.
func OpenDevelopment(path string, nodes int, keys *encryption.Keys) (*Development, error) {
	f := folder{vfs.Default, path}
	if f.has(identityFile) {
		return nil, f.explain(madeBy(false))
	}
	lock, err := f.claim(developmentFile)
	if err != nil {
		return nil, f.explain(err)
	}
	d := &Development{folder: f, lock: lock}
	var settings developmentSettings
	if f.has(developmentFile) {
		err = f.readJSON(developmentFile, &settings)
	} else {
		settings = developmentSettings{Format: Format, Nodes: nodes, Secret: secret.Generate()}
	}
	if err == nil && settings.Nodes != nodes {
		err = fmt.Errorf("was made with --nodes %d: give that again, or choose another directory with --data", settings.Nodes)
	}
	for number := 1; number <= nodes && err == nil; number++ {
		err = keys.Check(folder{f.fs, d.NodePath(number)}.neededKeys()...)
	}
	if keys != nil {
		settings.Format, settings.Secret = encryptedFormat, ""
	}
	if err == nil && (!f.has(developmentFile) || keys != nil && !f.holds(developmentFile, settings)) {
		err = f.writeJSON(developmentFile, settings)
	}
	if err != nil {
		return nil, errors.Join(f.explain(err), lock.Close())
	}
	d.secret = cmp.Or(settings.Secret, secret.Generate())
	return d, nil
}

// Secret returns the cluster secret.
func (d *Development) Secret() string { return d.secret }

// NodePath returns the directory of a node, counting from 1.
func (d *Development) NodePath(number int) string { return d.join("node" + strconv.Itoa(number)) }

// Close unlocks the directory.
func (d *Development) Close() error { return d.lock.Close() }
