package consensus

import (
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"trestle/proto/clusterpb"
)

// Entry is a committed entry of the log.
type Entry struct {
	Index, Term uint64
	// Members is set if the entry changes the group's configuration.
	Members  []*clusterpb.Member
	Commands [][]byte
	// Outcomes has one item for each command, once the entry is applied.
	Outcomes []*clusterpb.Outcome
}

func entryOf(log *raft.Log) (*Entry, error) {
	if log.Type == raft.LogConfiguration {
		return &Entry{Index: log.Index, Term: log.Term, Members: membersOf(raft.DecodeConfiguration(log.Data))}, nil
	}
	var proposals clusterpb.Proposals
	err := proposals.UnmarshalVTUnsafe(log.Data)
	return &Entry{Index: log.Index, Term: log.Term, Commands: proposals.Commands}, err
}

// fsm hands Raft's committed entries to the state machine.
type fsm struct{ *Group }

var _ raft.BatchingFSM = fsm{}

func (f fsm) ApplyBatch(logs []*raft.Log) []any {
	entries := make([]*Entry, len(logs))
	responses := make([]any, len(logs))
	for i, log := range logs {
		entry, err := entryOf(log)
		if err != nil {
			f.cfg.Fail(fmt.Errorf("range %d: entry %d: %w", f.cfg.RangeID, log.Index, err))
		}
		entries[i], responses[i] = entry, entry
	}
	f.cfg.Machine.Apply(entries)
	f.applied.Store(logs[len(logs)-1].Index)
	f.advanced.Raise()
	return responses
}

func (f fsm) Apply(log *raft.Log) any { return f.ApplyBatch([]*raft.Log{log})[0] }

var errOwnSnapshots = errors.New("snapshots are taken and installed outside Raft")

func (fsm) Snapshot() (raft.FSMSnapshot, error) { return nil, errOwnSnapshots }

func (fsm) Restore(io.ReadCloser) error { return errOwnSnapshots }
