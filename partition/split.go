package partition

import (
	"context"
	"errors"

	"trestle/partition/internal/records"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// split is the leader's part: it chooses the key, and gets the child going without an election timeout.
func (r *replica) split(ctx context.Context, req *clusterpb.SplitRequest) error {
	key, _ := r.load.verdict()
	if req.Reason == clusterpb.SplitReason_SPLIT_REASON_SIZE {
		var err error
		if key, err = r.middle(ctx); err != nil {
			return err
		}
	}
	if key == nil {
		return errors.New("there is no key to split at")
	}
	split := &clusterpb.Split{Key: key, ChildId: req.ChildId, Generation: req.Generation}
	if _, err := r.proposeInTurn(ctx, &clusterpb.Command{Kind: &clusterpb.Command_Split{Split: split}}); err != nil {
		return err
	}
	child := r.node.replica(req.ChildId)
	if child == nil {
		return errors.New("the range has changed since the split was asked for")
	}
	child.group.Campaign()
	return r.group.Announce(ctx)
}

// applySplit is every replica's part. The steps come in this order:
//
//  1. The child's seat is locked, and stays so. It may hold a replica without state, made by a call
//     from a node that was quicker to split. That is stopped, and its vote stays in the log's store.
//  2. One batch shrinks the parent and seeds the child.
//  3. The batch is synced. The child may vote and acknowledge entries as soon as it starts,
//     so a crash must not bring back a parent that still claims its keys.
//  4. The child is opened.
//
// The child can't have state already: until now its keys were the parent's, so no snapshot of it was let in.
func (a *application) applySplit(split *clusterpb.Split) (*clusterpb.Outcome, error) {
	child := table.Split(a.next, split)
	if child == nil {
		return &clusterpb.Outcome{}, nil
	}
	n, s, span := a.node, a.node.seat(split.ChildId), keys.SpanOf(child.Range.Span)
	s.mu.Lock()
	// This replica may have been removed from the parent, or from the child, before it got this far.
	kept := clusterpb.FindReplica(child.Range.Members, a.self.Replica) != nil && s.awaitsState(a.self.Replica)

	a.afterwards = func() {
		defer s.mu.Unlock()
		n.must(n.store.makeDurable())
		n.mu.Lock()
		if n.seats[a.rangeID].span.End = span.Start; kept {
			s.span = span
		}
		n.mu.Unlock()
		a.load.reset()
		if kept {
			n.must(n.open(s))
		}
	}
	if !kept {
		return &clusterpb.Outcome{}, errors.Join(records.Clear(a.batch, span), a.table.AfterSplit(a.batch, a.next.Range, child.Range, false))
	}
	s.record = &clusterpb.ReplicaRecord{Replica: a.self.Replica}
	return &clusterpb.Outcome{}, errors.Join(
		s.stop(), table.SeedChild(a.batch, a.rangeID, child), a.table.AfterSplit(a.batch, a.next.Range, child.Range, true),
		records.Put(a.batch, keys.Replica(s.rangeID), s.record))
}
