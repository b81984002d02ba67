package partition

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// removeIfLeftOut deletes a replica that its range no longer has. This is the only way that one is deleted.
//
// A replica that is removed while its node is down never hears of it, and even one that is up may not.
// So it asks, and believes only committed members that are at least as new as its own.
func (n *Node) removeIfLeftOut(r *replica) {
	ctx, cancel := context.WithTimeout(n.ctx, upkeepTimeout)
	defer cancel()
	current, err := n.cfg.AskLeader(ctx, r.rangeID)
	if err != nil || clusterpb.FindReplica(current.Range.Members, r.self.Replica) != nil {
		return
	}

	s := n.seat(r.rangeID)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replica.Load() != r {
		return
	}
	// Once it has stopped, neither its members nor its span can change.
	n.must(s.stop())
	if r.state.Load().GetMembersIndex() > current.MembersIndex || r.retireState(n.ctx) != nil {
		n.must(n.open(s))
		return
	}

	// The tombstone goes in with the deletion, and before the vote is dropped with the log.
	// Otherwise a late call could make the same replica anew, and it could vote twice in one term.
	s.record = &clusterpb.ReplicaRecord{Replica: r.self.Replica, Removed: true}
	n.must(n.store.write(pebble.Sync, func(batch *pebble.Batch) error {
		return errors.Join(
			records.Clear(batch, keys.RangeRecords(s.rangeID)),
			records.Clear(batch, r.span()),
			records.Put(batch, keys.Replica(s.rangeID), s.record),
		)
	}))
	n.must(n.claim(s, keys.Span{}))
	n.must(n.store.dropLog(s.rangeID, r.self.Replica))
	n.cfg.Logger.Info("removed replica", "range", s.rangeID)
}
