package consensus

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"
	"github.com/hashicorp/raft"
)

// Storage keeps one replica's log and vote. Every write is on disk when it returns.
type Storage interface {
	FirstIndex() (uint64, error)
	LastIndex() (uint64, error)
	GetLog(index uint64, entry *raft.Log) error
	StoreLogs(entries []*raft.Log) error
	DeleteRange(first, last uint64) error
	// Vote returns nil if none was ever set.
	Vote() ([]byte, error)
	SetVote(vote []byte) error
	Close() error
}

// sharedLog is one replica's part of a Pebble store that many replicas share, and so share fsyncs.
//
//	range id · replica id · 'e' · index → term · type · extensions length · extensions · data
//	range id · replica id · 'v' · "vote" → vote
type sharedLog struct {
	db     *pebble.DB
	prefix []byte
	// synced is told the number of each write.
	synced func(uint64)
}

const entryHeaderSize = 8 + 1 + 1

// SharedLog returns the Storage of one replica within the store of a node that is not running.
func SharedLog(db *pebble.DB, rangeID, replica uint64) Storage {
	return &sharedLog{db, logPrefix(rangeID, replica), func(uint64) {}}
}

// SharedLog returns the Storage of one of the node's replicas.
func (l *Lineage) SharedLog(rangeID, replica uint64) Storage {
	return &sharedLog{l.db, logPrefix(rangeID, replica), l.synced}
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

func (s *sharedLog) voteKey() []byte { return slices.Concat(s.prefix, []byte("v"+keyVote)) }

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
	value, err := read(s.db, s.entryKey(index), raft.ErrLogNotFound)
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
	return s.sync(batch, nil)
}

func (s *sharedLog) DeleteRange(first, last uint64) error {
	batch := s.db.NewBatch()
	return s.sync(batch, batch.DeleteRange(s.entryKey(first), s.entryKey(last+1), nil))
}

func (s *sharedLog) Vote() ([]byte, error) { return read(s.db, s.voteKey(), nil) }

func (s *sharedLog) SetVote(vote []byte) error {
	batch := s.db.NewBatch()
	return s.sync(batch, batch.Set(s.voteKey(), vote, nil))
}

func (s *sharedLog) Close() error { return nil }

func (s *sharedLog) sync(batch *pebble.Batch, filling error) error {
	number, err := commit(batch, filling, pebble.Sync)
	if err == nil {
		s.synced(number)
	}
	return err
}

// commit commits a batch unless filling it failed, closes it, and returns its sequence number.
func commit(batch *pebble.Batch, filling error, options *pebble.WriteOptions) (uint64, error) {
	// Pebble takes the bytes of a large batch away from it, and with them its number.
	content, err := batch.Repr(), filling
	if err == nil {
		err = batch.Commit(options)
	}
	number := uint64(batchrepr.ReadSeqNum(content))
	return number, errors.Join(err, batch.Close())
}

func read(db *pebble.DB, key []byte, notFound error) ([]byte, error) {
	value, closer, err := db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, notFound
	}
	if err != nil {
		return nil, err
	}
	return slices.Clone(value), closer.Close()
}
