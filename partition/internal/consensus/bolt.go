package consensus

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"trestle/partition/encryption"
	"trestle/partition/integrity"
)

// boltLog is a Storage in a file of its own, where other groups' writes can't hold it up.
//
// Bolt has no checksums on its data, goes back one transaction if its newest header is damaged, and panics or faults
// on a page that makes no sense. So this keeps a hash of each entry, checks each read against it, and seals their sum.
type boltLog struct {
	path, name string
	seal       integrity.Digest
	disk       *encryption.FS
	// written is called after each write.
	written func()

	mu      sync.RWMutex
	store   *raftboltdb.BoltStore
	records encryption.Records
	// hashes has one for each entry from first on.
	first  uint64
	hashes []uint64
	// vote is the only value that is ever set.
	vote []byte
	// digest is the sum of the hashes and of the vote's.
	digest uint64
	closed bool
}

// Bolt is a Storage in a file of its own.
type Bolt interface {
	Storage
	// Rewrite brings the file under the first key of its encryption.FS, and reports whether it is. It can't once it is closed.
	Rewrite() (done bool, err error)
}

// OpenBolt opens a log for writing, and makes it if need be. If it may be damaged, ReadBolt must have checked it.
// disk only supplies the keys, and is nil without encryption.
func OpenBolt(path string, seal integrity.Digest, disk *encryption.FS, written func()) (Bolt, error) {
	if err := ensureBolt(path); err != nil {
		return nil, err
	}
	log, err := openBolt(path, seal, disk, &bbolt.Options{})
	if err != nil {
		return nil, err
	}
	log.written = written
	// A killed process may have left writes that can be read but would not survive a power cut.
	err = errors.Join(log.store.Sync(), seal.Adopt(log.digest))
	// A new file must be encrypted before it takes an entry.
	if err == nil && disk != nil && len(log.hashes) == 0 {
		_, err = log.Rewrite()
	}
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return log, nil
}

// ensureBolt makes a missing or empty file under another name first. Bolt refuses for good one whose first write was
// torn, and that can't be told from a damaged one that held a vote.
func ensureBolt(path string) error {
	if info, err := os.Stat(path); err == nil && info.Size() > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := new(boltLog).copyTo(path+copySuffix, encryption.Records{}); err != nil {
		return err
	}
	return adoptCopy(path)
}

// ReadBolt opens and checks the file of an OpenBolt that is not in use, and never changes it.
func ReadBolt(path string, seal integrity.Digest, disk *encryption.FS) (Storage, error) {
	// Bolt would create the file, or fill an empty one, even to read it.
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, integrity.Damaged("%s is missing", filepath.Base(path))
	case err != nil:
		return nil, err
	case info.Size() == 0:
		return nil, integrity.Damaged("%s is empty", filepath.Base(path))
	}
	log, err := openBolt(path, seal, disk, &bbolt.Options{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	return log, nil
}

func openBolt(path string, seal integrity.Digest, disk *encryption.FS, options *bbolt.Options) (*boltLog, error) {
	l := &boltLog{path: path, name: filepath.Base(path), seal: seal, disk: disk}
	err := l.guard(func() (err error) {
		if options.ReadOnly {
			if err := checkBoltPages(path); err != nil {
				return l.unreadable(err)
			}
		}
		if l.store, err = raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: options}); err != nil {
			return err
		}
		return l.unreadable(l.load())
	})
	if err == nil && !seal.Allows(l.digest) {
		err = l.changed()
	}
	if err != nil && l.store != nil {
		err = errors.Join(err, l.Close())
	}
	return l, err
}

func (l *boltLog) changed() error {
	return integrity.Damaged("%s has changed since it was written", l.name)
}

// guard takes a panic or a fault in Bolt for damage.
func (l *boltLog) guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = integrity.Damaged("%s has a page that cannot be read", l.name)
		}
	}()
	return use()
}

// unreadable takes a read's failure for damage too, unless it comes from the system, a missing key or a Rewrite that failed.
// A write's is never taken so: Bolt tells of a full disk only in words.
func (l *boltLog) unreadable(err error) error {
	_, key := errors.AsType[*encryption.KeyError](err)
	_, system := errors.AsType[syscall.Errno](err)
	if err != nil && !system && !key && !errors.Is(err, bolterrors.ErrDatabaseNotOpen) {
		return integrity.Damaged("%s cannot be read: %v", l.name, err)
	}
	return err
}

func (l *boltLog) load() (err error) {
	if err := l.loadRecords(); err != nil {
		return err
	}
	if l.vote, err = l.store.Get([]byte(keyVote)); err != nil && !errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return err
	}
	l.digest = xxhash.Sum64(l.vote)
	first, firstErr := l.store.FirstIndex()
	last, lastErr := l.store.LastIndex()
	if err := errors.Join(firstErr, lastErr); err != nil {
		return err
	}
	for l.first = first; first != 0 && first <= last; first++ {
		var entry raft.Log
		if err := l.readEntry(first, &entry); err != nil {
			return err
		}
		if entry.Index != first {
			return raft.ErrLogNotFound
		}
		hash := hashOf(&entry)
		l.hashes, l.digest = append(l.hashes, hash), l.digest+hash
	}
	return nil
}

func hashOf(entry *raft.Log) uint64 {
	var header []byte
	for _, number := range []uint64{entry.Index, entry.Term, uint64(entry.Type), xxhash.Sum64(entry.Extensions), xxhash.Sum64(entry.Data)} {
		header = binary.BigEndian.AppendUint64(header, number)
	}
	return xxhash.Sum64(header)
}

func (l *boltLog) FirstIndex() (uint64, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if len(l.hashes) == 0 {
		return 0, nil
	}
	return l.first, nil
}

func (l *boltLog) LastIndex() (uint64, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if len(l.hashes) == 0 {
		return 0, nil
	}
	return l.end() - 1, nil
}

func (l *boltLog) end() uint64 { return l.first + uint64(len(l.hashes)) }

func (l *boltLog) GetLog(index uint64, entry *raft.Log) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if index < l.first || index >= l.end() {
		return raft.ErrLogNotFound
	}
	return l.getChecked(index, entry)
}

// getChecked needs l.mu.
func (l *boltLog) getChecked(index uint64, entry *raft.Log) error {
	*entry = raft.Log{}
	err := l.guard(func() error { return l.unreadable(l.readEntry(index, entry)) })
	if err == nil && hashOf(entry) != l.hashes[index-l.first] {
		return l.changed()
	}
	return err
}

// change makes a write that adds to the digest. It needs l.mu.
func (l *boltLog) change(added uint64, write func() error) error {
	defer l.written()
	from := l.digest
	l.digest += added
	return l.seal.Change(from, l.digest, func() error { return l.guard(write) })
}

// StoreLogs takes entries that follow the last.
func (l *boltLog) StoreLogs(entries []*raft.Log) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.hashes) == 0 {
		l.first = entries[0].Index
	}
	var added uint64
	for _, entry := range entries {
		hash := hashOf(entry)
		l.hashes, added = append(l.hashes, hash), added+hash
	}
	return l.change(added, func() error { return l.store.StoreLogs(encrypted(entries, l.records)) })
}

// DeleteRange takes a head or a tail of the log.
func (l *boltLog) DeleteRange(first, last uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	from, to := max(first, l.first), min(last+1, l.end())
	if from >= to {
		return nil
	}
	var added uint64
	for _, hash := range l.hashes[from-l.first : to-l.first] {
		added -= hash
	}
	if l.hashes = slices.Delete(l.hashes, int(from-l.first), int(to-l.first)); from == l.first {
		l.first = to
	}
	return l.change(added, func() error { return l.store.DeleteRange(first, last) })
}

func (l *boltLog) Vote() ([]byte, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.vote, nil
}

func (l *boltLog) SetVote(vote []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	added := xxhash.Sum64(vote) - xxhash.Sum64(l.vote)
	l.vote = vote
	return l.change(added, func() error { return l.store.Set([]byte(keyVote), vote) })
}

// check reads the whole file again.
func (l *boltLog) check() error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.closed {
		return nil
	}
	again := &boltLog{store: l.store, name: l.name, disk: l.disk}
	err := l.guard(func() error {
		if err := checkBoltPages(l.path); err != nil {
			return l.unreadable(err)
		}
		return l.unreadable(again.load())
	})
	if err == nil && again.digest != l.digest {
		return l.changed()
	}
	return err
}

// CheckLog reads all of the replica's log, if that has a file of its own.
func (g *Group) CheckLog() error {
	if own, ok := g.cfg.Storage.(*boltLog); ok {
		return own.check()
	}
	return nil
}

func (l *boltLog) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return l.store.Close()
}
