package consensus

import (
	"errors"
	"fmt"
	"io"
	"slices"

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
	responses := make([]any, 0, len(logs))
	for len(logs) > 0 {
		// An entry that has to be loaded goes by itself.
		count := slices.IndexFunc(logs, func(log *raft.Log) bool { return isUnloaded(log.Data) })
		if count < 0 {
			count = len(logs)
		}
		for _, entry := range f.apply(logs[:max(1, count)]) {
			entry.Commands, responses = nil, append(responses, entry)
		}
		logs = logs[max(1, count):]
	}
	return responses
}

func (f fsm) apply(logs []*raft.Log) []*Entry {
	if isUnloaded(logs[0].Data) {
		// A group that stops must still apply what it was handed. It waits for no turn, since a merge that has one may be stopping it.
		if release, err := f.cfg.Transport.backlog.admit(f.ctx, ""); err == nil {
			defer release()
		}
		data, err := f.log.load(logs[0].Index, logs[0].Term)
		if err != nil {
			f.cfg.Fail(fmt.Errorf("range %d: %w", f.cfg.RangeID, err))
		}
		logs = []*raft.Log{{Index: logs[0].Index, Term: logs[0].Term, Type: raft.LogCommand, Data: data}}
	}
	entries := make([]*Entry, len(logs))
	for i, log := range logs {
		var err error
		if entries[i], err = entryOf(log); err != nil {
			f.cfg.Fail(fmt.Errorf("range %d: entry %d: %w", f.cfg.RangeID, log.Index, err))
		}
	}
	f.cfg.Machine.Apply(entries)
	f.applied.Store(logs[len(logs)-1].Index)
	f.advanced.Raise()
	return entries
}

func (f fsm) Apply(log *raft.Log) any { return f.ApplyBatch([]*raft.Log{log})[0] }

var errOwnSnapshots = errors.New("snapshots are taken and installed outside Raft")

func (fsm) Snapshot() (raft.FSMSnapshot, error) { return nil, errOwnSnapshots }

func (fsm) Restore(io.ReadCloser) error { return errOwnSnapshots }
