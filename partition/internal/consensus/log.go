package consensus

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sort"
	"sync"

	"github.com/hashicorp/raft"

	"trestle/partition/integrity"
)

const (
	// entryOverhead makes empty entries count towards the log's size.
	entryOverhead = 64

	maxCachedEntries = 64
	maxCachedBytes   = 4 << 20
)

// raftLog is a replica's log as Raft sees it. It adds to Storage a cache of the newest entries,
// and a measure of size: each stored entry's Extensions hold the bytes appended up to its end,
// so that the size of any part of the log is a difference of two of them.
//
// Raft appends and cuts the tail from one goroutine, while another may cut the head.
type raftLog struct {
	storage Storage
	fail    func(error)

	mu                      sync.Mutex
	first, last             uint64 // Both 0 if the log is empty.
	lastTerm                uint64
	firstOffset, lastOffset int64
	cache                   []raft.Log // Ends at last.
}

func offsetOf(entry *raft.Log) int64 { return int64(binary.BigEndian.Uint64(entry.Extensions)) }

// openLog opens a log and mends it to follow a state whose last entry had the given index and term.
//
// A snapshot and the log can't change together, so the log may end before the state or disagree
// with it. Then none of it is of use, and a no-op takes its place: without an entry at the state's
// index, the replica would reject every append.
func openLog(storage Storage, index, term uint64, fail func(error)) (*raftLog, error) {
	l := &raftLog{storage: storage, fail: fail}
	var firstErr, lastErr error
	l.first, firstErr = storage.FirstIndex()
	l.last, lastErr = storage.LastIndex()
	if err := errors.Join(firstErr, lastErr); err != nil {
		return nil, err
	}
	if l.first > index {
		return nil, integrity.Damaged("the log starts at %d, but the state ends at %d", l.first, index)
	}
	if index == 0 {
		return l, nil
	}
	if entry, found := l.stored(index); found && entry.Term == term {
		last := l.entryAt(l.last)
		l.firstOffset, l.lastOffset, l.lastTerm = l.offsetAt(l.first), offsetOf(last), last.Term
		return l, nil
	}
	if err := storage.DeleteRange(l.first, l.last); err != nil {
		return nil, err
	}
	l.first, l.last = 0, 0
	return l, l.StoreLog(&raft.Log{Index: index, Term: term, Type: raft.LogNoop})
}

// check stops the node on a storage error. Raft would only log it and go on.
func (l *raftLog) check(err error) error {
	if err != nil {
		l.fail(fmt.Errorf("raft log: %w", err))
	}
	return err
}

func (l *raftLog) stored(index uint64) (entry raft.Log, found bool) {
	err := l.storage.GetLog(index, &entry)
	return entry, !errors.Is(err, raft.ErrLogNotFound) && l.check(err) == nil
}

func (l *raftLog) offsetAt(index uint64) int64 { return offsetOf(l.entryAt(index)) }

// entryAt returns an entry that must be there.
func (l *raftLog) entryAt(index uint64) *raft.Log {
	entry, found := l.entry(index)
	if !found {
		l.fail(integrity.Damaged("entry %d of a range's log is missing", index))
	}
	return &entry
}

func (l *raftLog) bounds() (first, last uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.first, l.last
}

func (l *raftLog) size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lastOffset - l.firstOffset
}

func (l *raftLog) FirstIndex() (uint64, error) {
	first, _ := l.bounds()
	return first, nil
}

func (l *raftLog) LastIndex() (uint64, error) {
	_, last := l.bounds()
	return last, nil
}

func (l *raftLog) entry(index uint64) (entry raft.Log, found bool) {
	l.mu.Lock()
	found = l.first <= index && index <= l.last
	cached := found && l.last-index < uint64(len(l.cache))
	if cached {
		entry = l.cache[uint64(len(l.cache))-1-(l.last-index)]
	}
	l.mu.Unlock()
	if found && !cached {
		return l.stored(index)
	}
	return entry, found
}

// GetLog returns raft.ErrLogNotFound itself, because Raft compares it with ==.
func (l *raftLog) GetLog(index uint64, entry *raft.Log) error {
	var found bool
	if *entry, found = l.entry(index); !found {
		return raft.ErrLogNotFound
	}
	entry.Extensions = nil
	return nil
}

func (l *raftLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l *raftLog) StoreLogs(entries []*raft.Log) error {
	l.mu.Lock()
	last, offset := l.last, l.lastOffset
	l.mu.Unlock()
	if last != 0 && entries[0].Index != last+1 {
		panic(fmt.Sprintf("raft log: entry %d arrived after %d", entries[0].Index, last))
	}

	measured := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		offset += int64(len(entry.Data)) + entryOverhead
		measured[i] = &raft.Log{
			Index: entry.Index, Term: entry.Term, Type: entry.Type, Data: entry.Data,
			Extensions: binary.BigEndian.AppendUint64(nil, uint64(offset)),
		}
	}
	if err := l.check(l.storage.StoreLogs(measured)); err != nil {
		return err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if last == 0 {
		l.first, l.firstOffset = measured[0].Index, offsetOf(measured[0])
	}
	l.last, l.lastTerm, l.lastOffset = entries[len(entries)-1].Index, entries[len(entries)-1].Term, offset
	for _, entry := range measured {
		l.cache = append(l.cache, *entry)
	}
	for len(l.cache) > maxCachedEntries || offset-offsetOf(&l.cache[0]) > maxCachedBytes {
		l.cache[0] = raft.Log{}
		l.cache = l.cache[1:]
	}
	return nil
}

// DeleteRange cuts off a tail that conflicts with the leader's log. Raft never cuts the head:
// it takes no snapshots here.
func (l *raftLog) DeleteRange(from, to uint64) error {
	if first, last := l.bounds(); from <= first || to != last {
		panic(fmt.Sprintf("raft log: %d to %d is not a tail of %d to %d", from, to, first, last))
	}
	kept := l.entryAt(from - 1)
	l.mu.Lock()
	l.last, l.lastTerm, l.lastOffset, l.cache = from-1, kept.Term, offsetOf(kept), nil
	l.mu.Unlock()
	return l.check(l.storage.DeleteRange(from, to))
}

// indexKeeping returns the highest index, up to limit, that has at least the given bytes after it.
// Entries up to limit must be committed, so that they stay as they are during the search.
func (l *raftLog) indexKeeping(bytes int64, limit uint64) uint64 {
	l.mu.Lock()
	first, lastOffset := l.first, l.lastOffset
	l.mu.Unlock()
	if limit <= first {
		return first
	}
	return first + uint64(sort.Search(int(limit-first), func(i int) bool {
		return lastOffset-l.offsetAt(first+uint64(i)+1) < bytes
	}))
}

// sizeBefore returns the bytes that dropBefore would free. The entry must be committed.
func (l *raftLog) sizeBefore(index uint64) int64 {
	l.mu.Lock()
	first, firstOffset := l.first, l.firstOffset
	l.mu.Unlock()
	if index <= first {
		return 0
	}
	return l.offsetAt(index) - firstOffset
}

// dropBefore makes index the log's first entry.
func (l *raftLog) dropBefore(index uint64) {
	offset := l.offsetAt(index)
	l.mu.Lock()
	first := l.first
	l.first, l.firstOffset = index, offset
	l.mu.Unlock()
	_ = l.check(l.storage.DeleteRange(first, index-1))
}

// uncacheBefore frees the cached entries before index. A follower that still needs them is served from storage.
func (l *raftLog) uncacheBefore(index uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.cache) > 0 && l.cache[0].Index < index {
		l.cache[0] = raft.Log{}
		l.cache = l.cache[1:]
	}
}
