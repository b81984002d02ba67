package partition

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/datarange"
	"trestle/partition/internal/records"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// split is the leader's part: it chooses the key, and gets the child going without an election timeout.
func (n *Node) split(ctx context.Context, r *replica.Replica, req *clusterpb.SplitRequest) error {
	key, _ := r.Load.Verdict()
	if req.Reason == clusterpb.SplitReason_SPLIT_REASON_SIZE {
		var err error
		if key, err = n.store.Middle(ctx, r.RangeID); err != nil {
			return err
		}
	}
	if key == nil {
		return errors.New("there is no key to split at")
	}
	split := &clusterpb.Split{Key: key, ChildId: req.ChildId, Generation: req.Generation}
	if _, err := r.Machine.Propose(ctx, &clusterpb.Command{Kind: &clusterpb.Command_Split{Split: split}}); err != nil {
		return err
	}
	child := n.replica(req.ChildId)
	if child == nil {
		return errors.New("the range has changed since the split was asked for")
	}
	n.metrics.splits.Inc()
	child.Group.Campaign()
	return r.Group.Announce(ctx)
}

// applySplit is every replica's part. The steps come in this order:
//
//  1. The child's slot is locked, and stays so. It may hold a replica without state, made by a call
//     from a node that was quicker to split. That is stopped, and its vote stays in the log's store.
//  2. One batch shrinks the parent and seeds the child.
//  3. The batch is synced. The child may vote and acknowledge entries as soon as it starts,
//     so a crash must not bring back a parent that still claims its keys.
//  4. The child is opened.
//
// The child can't have state already: until now its keys were the parent's, so no snapshot of it was let in.
func (n *Node) applySplit(r *replica.Replica, batch *pebble.Batch, parent *clusterpb.RangeState, split *clusterpb.Split) (afterwards func(), err error) {
	data, ok := r.Machine.(*datarange.Range)
	if !ok {
		return nil, nil
	}
	child := table.Split(parent, split)
	if child == nil {
		return nil, nil
	}
	s, span := n.slot(split.ChildId), keys.SpanOf(child.Range.Span)
	s.mu.Lock()
	// This replica may have been removed from the parent, or from the child, before it got this far.
	kept := clusterpb.FindReplica(child.Range.Members, r.Self.Replica) != nil && s.awaitsState(r.Self.Replica)

	afterwards = func() {
		defer s.mu.Unlock()
		n.must(n.store.MakeDurable())
		n.mu.Lock()
		if n.slots[r.RangeID].span.End = span.Start; kept {
			s.span = span
		}
		n.mu.Unlock()
		r.Load.Reset()
		n.dataRanges.UpkeepDue.Raise()
		if kept {
			n.must(n.open(s))
		}
	}
	if !kept {
		return afterwards, errors.Join(
			n.setAsideBeforeSplit(r.RangeID),
			records.Clear(batch, keys.WithEntities(span)...), data.Tables.AfterSplit(batch, parent.Range, child.Range, false))
	}
	if s.record = (&clusterpb.ReplicaRecord{Replica: r.Self.Replica}); batch.Empty() {
		s.inheritance = data.Tables.Bequeath(n.store.State)
	}
	return afterwards, errors.Join(
		s.stop(), table.SeedChild(batch, r.RangeID, child), data.Tables.AfterSplit(batch, parent.Range, child.Range, true),
		n.passOnDispute(batch, r.RangeID, s.rangeID), records.Put(batch, keys.Replica(s.rangeID), s.record))
}
