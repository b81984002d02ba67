package partition

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/store"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// removeIfLeftOut deletes a replica that its range no longer has, or whose range has merged away without it.
//
// A replica that is removed while its node is down never hears of it, and even one that is up may not.
// So it asks, and believes only committed members that are at least as new as its own.
func (n *Node) removeIfLeftOut(r *replica.Replica) {
	ctx, cancel := context.WithTimeout(n.ctx, replica.UpkeepTimeout)
	defer cancel()
	current, err := n.stateOf(ctx, r.RangeID)
	merged := errors.Is(err, clusterpb.ErrMerged)
	if !merged && (err != nil || clusterpb.FindReplica(current.Range.Members, r.Self.Replica) != nil) {
		return
	}

	s := n.slot(r.RangeID)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replica.Load() != r {
		return
	}
	if n.isAwaited(r.State()) {
		n.cfg.Logger.Debug("keeping a frozen replica", "range", s.rangeID, "for", r.State().GetMerge().GetLeftId())
		return
	}
	// Once it has stopped, neither its members nor its span can change.
	n.must(s.stop())
	if !merged && r.State().GetMembersIndex() > current.MembersIndex || n.retireState(n.ctx, r) != nil {
		n.must(n.open(s))
		return
	}
	tombstone := s.tombstone(merged)
	n.must(n.store.Write(pebble.Sync, func(batch *pebble.Batch) error {
		return errors.Join(records.Clear(batch, store.SpansOf(s.rangeID, r.Span())...), records.Put(batch, keys.Replica(s.rangeID), tombstone))
	}))
	n.bury(s, tombstone, nil)
	n.cfg.Logger.Info("removed replica", "range", s.rangeID)
}

// stateOf returns a range's state as its leader confirms it.
func (n *Node) stateOf(ctx context.Context, rangeID uint64) (*clusterpb.RangeState, error) {
	resp, err := n.cfg.CallLeader(ctx, rangeID, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_State{State: &clusterpb.StateRequest{}}})
	return resp.GetState(), err
}

// tombstone returns the record of a slot whose replica is gone. It needs s.mu.
func (s *replicaSlot) tombstone(merged bool) *clusterpb.ReplicaRecord {
	return &clusterpb.ReplicaRecord{Replica: s.record.Replica, Removed: true, Merged: merged}
}

// bury empties a slot, and gives its keys to the slot on its left, if that is not nil. It needs s.mu.
//
// The tombstone must be durable already, since the vote is dropped with the log. Otherwise a late call could make
// the same replica anew, and it could vote twice in one term.
func (n *Node) bury(s *replicaSlot, tombstone *clusterpb.ReplicaRecord, left *replicaSlot) {
	s.record = tombstone
	s.merged.Store(tombstone.Merged)
	n.mu.Lock()
	if left != nil {
		left.span.End = s.span.End
	}
	s.span = keys.Span{}
	n.mu.Unlock()
	n.must(n.store.DropLog(s.rangeID, tombstone.Replica))
}
