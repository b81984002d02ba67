package store

import (
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/encryption"
	"trestle/partition/integrity"
	"trestle/partition/internal/consensus"
	"trestle/partition/internal/records"
	"trestle/proto/keys"
)

const boltPrefix = "catalog-"

// The catalog's log has a file of its own, so that a flood of writes doesn't delay it.
// Bolt needs a real disk, so elsewhere the catalog shares the others' log.
func (s *Store) UsesBolt(rangeID uint64) bool {
	return rangeID == keys.CatalogID && encryption.Beneath(s.FS) == vfs.Default
}

// Bolt returns the path and the seal of the catalog's log.
func (s *Store) Bolt(replica uint64) (string, integrity.Digest) {
	name := fmt.Sprintf("%s%d.db", boltPrefix, replica)
	return s.FS.PathJoin(s.Path, name), s.Seals.Digest(name)
}

// OpenLog is told whether the replica has run before. If so, it must not start afresh with its vote forgotten.
func (s *Store) OpenLog(lineage *consensus.Lineage, rangeID, replica uint64, hasRun bool) (consensus.Storage, error) {
	if !s.UsesBolt(rangeID) {
		return lineage.SharedLog(rangeID, replica), nil
	}
	s.boltsMu.Lock()
	defer s.boltsMu.Unlock()
	path, seal := s.Bolt(replica)
	if hasRun || seal.Exists() {
		log, err := consensus.ReadBolt(path, seal, encryption.Of(s.FS))
		if err == nil {
			err = log.Close()
		}
		if err != nil {
			return nil, err
		}
	}
	log, err := consensus.OpenBolt(path, seal, encryption.Of(s.FS), lineage.WroteElsewhere)
	if err == nil {
		s.bolts[path] = log
	}
	return log, err
}

// DropLog deletes the log of a removed replica. It need not be durable, since each start does it again.
func (s *Store) DropLog(rangeID, replica uint64) error {
	if s.UsesBolt(rangeID) {
		s.boltsMu.Lock()
		defer s.boltsMu.Unlock()
		path, seal := s.Bolt(replica)
		delete(s.bolts, path)
		if err := seal.Forget(); err != nil {
			return err
		}
		return s.FS.RemoveAll(path)
	}
	start, end := consensus.SharedLogKeys(rangeID, replica)
	if occupied, err := records.Occupied(s.Log, keys.Span{Start: start, End: end}); !occupied || err != nil {
		return err
	}
	return s.Log.DeleteRange(start, end, pebble.NoSync)
}
