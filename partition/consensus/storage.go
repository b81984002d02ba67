package consensus

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

// Storage keeps one replica's log and vote. Every write is on disk when it returns.
type Storage interface {
	FirstIndex() (uint64, error)
	LastIndex() (uint64, error)
	GetLog(index uint64, entry *raft.Log) error
	StoreLogs(entries []*raft.Log) error
	DeleteRange(first, last uint64) error
	// Get fails with raftboltdb.ErrKeyNotFound if the key was never set.
	Get(key []byte) ([]byte, error)
	Set(key, value []byte) error
	Close() error
}

// OpenBolt returns a Storage in a file of its own, where other groups' writes can't hold it up.
func OpenBolt(path string) (Storage, error) {
	store, err := raftboltdb.NewBoltStore(path)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	// A killed process may have left writes that can be read but would not survive a power cut.
	if err := store.Sync(); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return store, nil
}

// sharedLog is one replica's part of a Pebble store that many replicas share, and so share fsyncs.
//
//	range id · replica id · 'e' · index → term · type · extensions length · extensions · data
//	range id · replica id · 'v' · key   → value
type sharedLog struct {
	db     *pebble.DB
	prefix []byte
}

const entryHeaderSize = 8 + 1 + 1

// SharedLog returns the Storage of one replica within db.
func SharedLog(db *pebble.DB, rangeID, replica uint64) Storage {
	return &sharedLog{db: db, prefix: logPrefix(rangeID, replica)}
}

// SharedLogKeys returns the keys that a replica's SharedLog takes up.
func SharedLogKeys(rangeID, replica uint64) (start, end []byte) {
	return logPrefix(rangeID, replica), logPrefix(rangeID, replica+1)
}

func logPrefix(rangeID, replica uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, rangeID), replica)
}

func (s *sharedLog) entryKey(index uint64) []byte {
	key := append(make([]byte, 0, len(s.prefix)+9), s.prefix...)
	return binary.BigEndian.AppendUint64(append(key, 'e'), index)
}

func (s *sharedLog) valueKey(key []byte) []byte { return slices.Concat(s.prefix, []byte{'v'}, key) }

func (s *sharedLog) FirstIndex() (uint64, error) { return s.edge((*pebble.Iterator).First) }

func (s *sharedLog) LastIndex() (uint64, error) { return s.edge((*pebble.Iterator).Last) }

func (s *sharedLog) edge(seek func(*pebble.Iterator) bool) (index uint64, err error) {
	iter, err := s.db.NewIter(&pebble.IterOptions{LowerBound: s.entryKey(0), UpperBound: s.entryKey(math.MaxUint64)})
	if err != nil {
		return 0, err
	}
	if seek(iter) {
		index = binary.BigEndian.Uint64(iter.Key()[len(s.prefix)+1:])
	}
	return index, iter.Close()
}

func (s *sharedLog) GetLog(index uint64, entry *raft.Log) error {
	value, err := s.read(s.entryKey(index), raft.ErrLogNotFound)
	if err != nil {
		return err
	}
	dataStart := entryHeaderSize + int(value[9])
	*entry = raft.Log{
		Index: index, Term: binary.BigEndian.Uint64(value), Type: raft.LogType(value[8]),
		Extensions: value[entryHeaderSize:dataStart], Data: value[dataStart:],
	}
	return nil
}

func (s *sharedLog) StoreLogs(entries []*raft.Log) error {
	bytes := 0
	for _, entry := range entries {
		bytes += len(entry.Data) + entryOverhead
	}
	batch := s.db.NewBatchWithSize(bytes+entryOverhead, pebble.WithMaxRetainedSizeBytes(maxAppendBytes))
	for _, entry := range entries {
		key := s.entryKey(entry.Index)
		op := batch.SetDeferred(len(key), entryHeaderSize+len(entry.Extensions)+len(entry.Data))
		copy(op.Key, key)
		value := binary.BigEndian.AppendUint64(op.Value[:0], entry.Term)
		value = append(append(value, byte(entry.Type), byte(len(entry.Extensions))), entry.Extensions...)
		copy(op.Value[len(value):], entry.Data)
		if err := op.Finish(); err != nil {
			return errors.Join(err, batch.Close())
		}
	}
	return errors.Join(batch.Commit(pebble.Sync), batch.Close())
}

func (s *sharedLog) DeleteRange(first, last uint64) error {
	return s.db.DeleteRange(s.entryKey(first), s.entryKey(last+1), pebble.Sync)
}

func (s *sharedLog) Get(key []byte) ([]byte, error) {
	return s.read(s.valueKey(key), raftboltdb.ErrKeyNotFound)
}

func (s *sharedLog) Set(key, value []byte) error {
	return s.db.Set(s.valueKey(key), value, pebble.Sync)
}

func (s *sharedLog) Close() error { return nil }

func (s *sharedLog) read(key []byte, notFound error) ([]byte, error) {
	value, closer, err := s.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, notFound
	}
	if err != nil {
		return nil, err
	}
	return slices.Clone(value), closer.Close()
}
