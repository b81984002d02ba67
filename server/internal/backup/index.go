package backup

import (
	"context"
	"errors"
	"fmt"
)

// An index has the key and the Timestamp of each entity in a backup's parts, and each key that they delete. The next
// backup compares the cluster with the indexes of the chain. It looks for a Timestamp that differs, rather than for a
// late one, so no clock has to be right, and nothing stays in the cluster between two backups. Audit records are found in the same way.
//
// The machine that takes an encrypted backup can't read it. So that backup's index is encrypted with a key from the
// cluster secret or the operator's credential, whose holder can read the entities anyway.

const timestampBytes = 8

func (c *Cluster) packIndex(name string, pairs []byte, encrypted bool) ([]byte, error) {
	switch content := compressor().EncodeAll(pairs, nil); {
	case !encrypted:
		return content, nil
	case len(c.IndexKeys) == 0:
		return nil, errors.New("an encrypted backup needs the cluster secret")
	default:
		return newAEAD(c.IndexKeys[0]).Seal(nil, nil, content, []byte(name)), nil
	}
}

func (c *Cluster) unpackIndex(name string, content []byte, encrypted bool) ([]byte, error) {
	if !encrypted {
		return unpack(name, content, nil)
	}
	for _, key := range c.IndexKeys {
		if compressed, err := newAEAD(key).Open(nil, nil, content, []byte(name)); err == nil {
			return unpack(name, compressed, nil)
		}
	}
	return nil, errors.New("it was made under another cluster secret or credential")
}

// loadIndex returns the Timestamp of every key that a chain has. The caller must close it.
func (c *Cluster) loadIndex(ctx context.Context, last *Backup) (*sorter, error) {
	index := newSorter(sortBytes)
	for _, b := range last.chain() {
		err := inOrder(ctx, b.Index, func(ctx context.Context, file File) ([]byte, error) {
			content, err := b.read(ctx, file)
			if err != nil {
				return nil, err
			}
			return c.unpackIndex(file.Name, content, b.EncryptedTo != "")
		}, func(_ int, pairs []byte) error { return eachPair(pairs, index.add) })
		if err != nil {
			index.close()
			return nil, fmt.Errorf("the index of backup %s cannot be read: %w", b.ID, err)
		}
	}
	index.finish()
	return index, nil
}
