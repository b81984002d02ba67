package consensus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/semaphore"

	"trestle/proto/clusterpb"
)

// Raft reads entries by count, whatever their size: thousands ahead of the state machine, and a full append for each
// follower that is behind, in every group at once. So it is given large entries without their data, which is
// loaded only when it is applied or sent, by a few of a node's groups at a time.
const (
	maxEagerBytes = 16 << 10
	// How many groups may load entries to apply them, and how many to send them to any one node.
	loadsAtOnce = 2
	// A replica with more entries than this still to apply keeps none of them in memory.
	maxCachedAhead = 2 * maxEntriesInFlight
)

// unloaded stands in for an entry's data, cut to the same size as far as that matters. It is never read or written.
var unloaded [maxAppendBytes]byte

func isUnloaded(data []byte) bool { return len(data) > 0 && &data[0] == &unloaded[0] }

// backlog bounds the entries that a node's groups have loaded from their logs. The zero value is ready to use.
type backlog struct {
	// byNode has a semaphore for each receiver, so that a slow one holds up no other. This node's is under "".
	byNode sync.Map
}

func (b *backlog) admit(ctx context.Context, node string) (release func(), err error) {
	found, _ := b.byNode.LoadOrStore(node, semaphore.NewWeighted(loadsAtOnce))
	loads, _ := found.(*semaphore.Weighted)
	return func() { loads.Release(1) }, loads.Acquire(ctx, 1)
}

// lazyLog is the log as Raft reads it.
type lazyLog struct {
	*raftLog
	group *Group
}

func (l lazyLog) GetLog(index uint64, entry *raft.Log) error {
	err := l.raftLog.GetLog(index, entry)
	if err == nil && entry.Type == raft.LogCommand && len(entry.Data) > maxEagerBytes && !l.isCached(index) {
		entry.Data = unloaded[:min(len(entry.Data), len(unloaded))]
	}
	return err
}

func (l lazyLog) StoreLogs(entries []*raft.Log) error {
	err := l.raftLog.StoreLogs(entries)
	if last := entries[len(entries)-1].Index; last > l.group.applied.Load()+maxCachedAhead && l.cachedBytes() > maxCachedAhead*maxEagerBytes {
		l.uncacheBefore(last + 1)
	}
	return err
}

func (l *raftLog) isCached(index uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return index <= l.last && l.last-index < uint64(len(l.cache))
}

func (l *raftLog) cachedBytes() (bytes int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.cache {
		bytes += len(l.cache[i].Data)
	}
	return bytes
}

var errEntryGone = errors.New("the entry is no longer in the log")

// load returns an entry's data. Its index and term together name it, whatever has become of the log.
func (l *raftLog) load(index, term uint64) ([]byte, error) {
	entry, found := l.entry(index)
	if !found || entry.Term != term {
		return nil, fmt.Errorf("entry %d: %w", index, errEntryGone)
	}
	return entry.Data, nil
}

// sendAppend makes one try of an append, with the data of any entries that lack it.
func (g *Group) sendAppend(to *clusterpb.Member, term uint64, try *clusterpb.Append) (*clusterpb.RaftReply, error) {
	if slices.ContainsFunc(try.Entries, func(entry *clusterpb.Append_Entry) bool { return isUnloaded(entry.Data) }) {
		release, err := g.cfg.Transport.backlog.admit(g.ctx, to.Node)
		if err != nil {
			return nil, err
		}
		defer release()
		try.Entries = slices.Clone(try.Entries)
		for i, entry := range try.Entries {
			if isUnloaded(entry.Data) {
				try.Entries[i] = &clusterpb.Append_Entry{Term: entry.Term, Type: entry.Type}
				if try.Entries[i].Data, err = g.log.load(try.PreviousIndex+1+uint64(i), entry.Term); err != nil {
					return nil, err
				}
			}
		}
	}
	return g.call(g.ctx, to, &clusterpb.RaftCall{Term: term, Kind: &clusterpb.RaftCall_Append{Append: try}})
}
