package partition

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/partition/internal/replica"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// removeIfLeftOut deletes a replica that its range no longer has. This is the only way that one is deleted.
//
// A replica that is removed while its node is down never hears of it, and even one that is up may not.
// So it asks, and believes only committed members that are at least as new as its own.
func (n *Node) removeIfLeftOut(r *replica.Replica) {
	ctx, cancel := context.WithTimeout(n.ctx, replica.UpkeepTimeout)
	defer cancel()
	resp, err := n.cfg.CallLeader(ctx, r.RangeID, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_State{State: &clusterpb.StateRequest{}}})
	current := resp.GetState()
	if err != nil || clusterpb.FindReplica(current.Range.Members, r.Self.Replica) != nil {
		return
	}

	s := n.slot(r.RangeID)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replica.Load() != r {
		return
	}
	// Once it has stopped, neither its members nor its span can change.
	n.must(s.stop())
	if r.State().GetMembersIndex() > current.MembersIndex || n.retireState(n.ctx, r) != nil {
		n.must(n.open(s))
		return
	}

	// The tombstone goes in with the deletion, and before the vote is dropped with the log.
	// Otherwise a late call could make the same replica anew, and it could vote twice in one term.
	s.record = &clusterpb.ReplicaRecord{Replica: r.Self.Replica, Removed: true}
	n.must(n.store.Write(pebble.Sync, func(batch *pebble.Batch) error {
		return errors.Join(
			records.Clear(batch, keys.RangeRecords(s.rangeID)),
			records.Clear(batch, r.Span()),
			records.Put(batch, keys.Replica(s.rangeID), s.record),
		)
	}))
	n.must(n.claim(s, keys.Span{}))
	n.must(n.store.DropLog(s.rangeID, r.Self.Replica))
	n.cfg.Logger.Info("removed replica", "range", s.rangeID)
}
