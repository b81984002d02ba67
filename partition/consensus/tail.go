package consensus

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

// ReadBolt opens the file of an OpenBolt that is not in use, and never changes it.
func ReadBolt(path string) (Storage, error) {
	// Bolt would create the file, even to read it.
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	store, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &bbolt.Options{ReadOnly: true}})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return store, nil
}

// Tail is the entries that a stopped replica holds beyond its state. They may or may not be committed.
type Tail struct {
	storage                 Storage
	applied, lastTerm, last uint64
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
		return tail, fmt.Errorf("the log starts at %d, but the state ends at %d", first, index)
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

// Compare orders two replicas of a range as an election does: the one that is more up to date is greater.
func (t Tail) Compare(other Tail) int {
	return cmp.Or(cmp.Compare(t.lastTerm, other.lastTerm), cmp.Compare(t.last, other.last))
}

// Each visits, in order, the entries that a state machine would be given.
func (t Tail) Each(visit func(*Entry) error) error {
	for index := t.applied + 1; index <= t.last; index++ {
		var log raft.Log
		err := t.storage.GetLog(index, &log)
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
