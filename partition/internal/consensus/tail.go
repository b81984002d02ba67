package consensus

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"trestle/partition/integrity"
)

// Tail is the entries that a stopped replica holds beyond its state. They may or may not be committed.
type Tail struct {
	storage                 Storage
	applied, lastTerm, last uint64
	// patchy is set if entries may be missing.
	patchy bool
}

// ReadTail returns what openLog would keep after a state with the given index and term. A nil storage is empty.
func ReadTail(storage Storage, index, term uint64) (Tail, error) {
	tail := Tail{storage: storage, applied: index, lastTerm: term, last: index}
	if storage == nil {
		return tail, nil
	}
	first, err := storage.FirstIndex()
	if err != nil {
		return tail, err
	}
	if first > index {
		return tail, integrity.Damaged("the log starts at %d, but the state ends at %d", first, index)
	}
	var entry raft.Log
	if err = storage.GetLog(index, &entry); errors.Is(err, raft.ErrLogNotFound) || err == nil && entry.Term != term {
		return tail, nil
	}
	if err == nil {
		tail.last, err = storage.LastIndex()
	}
	if err == nil {
		err = storage.GetLog(tail.last, &entry)
	}
	tail.lastTerm = entry.Term
	return tail, err
}

// ReadPatchyTail returns whichever entries a damaged log has after a state. It reports whether none between is missing.
func ReadPatchyTail(storage Storage, index, term uint64) (tail Tail, gapless bool, err error) {
	first, firstErr := storage.FirstIndex()
	last, lastErr := storage.LastIndex()
	tail = Tail{storage: storage, applied: max(index+1, first) - 1, lastTerm: term, last: index, patchy: true}
	gapless, err = tail.applied == index, errors.Join(firstErr, lastErr)
	for next := tail.applied + 1; next <= last && err == nil; next++ {
		var entry raft.Log
		if err = storage.GetLog(next, &entry); errors.Is(err, raft.ErrLogNotFound) {
			gapless, err = false, nil
		} else if entry.Term < tail.lastTerm {
			break // The rest is from before a snapshot, or was overwritten.
		} else {
			tail.last, tail.lastTerm = next, entry.Term
		}
	}
	return tail, gapless, err
}

// Last returns the index that the replica reaches with its tail.
func (t Tail) Last() uint64 { return t.last }

// Compare orders two replicas of a range as an election does: the one that is more up to date is greater.
func (t Tail) Compare(other Tail) int {
	return cmp.Or(cmp.Compare(t.lastTerm, other.lastTerm), cmp.Compare(t.last, other.last))
}

// Each visits, in order, the entries that a state machine would be given.
func (t Tail) Each(visit func(*Entry) error) error {
	for index := t.applied + 1; index <= t.last; index++ {
		var log raft.Log
		err := t.storage.GetLog(index, &log)
		if t.patchy && errors.Is(err, raft.ErrLogNotFound) {
			continue
		}
		if err == nil && (log.Type == raft.LogCommand || log.Type == raft.LogConfiguration) {
			var entry *Entry
			if entry, err = entryOf(&log); err == nil {
				err = visit(entry)
			}
		}
		if err != nil {
			return fmt.Errorf("entry %d: %w", index, err)
		}
	}
	return nil
}
