package partition

import (
	"context"
	"errors"
	"fmt"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/store"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// InstallSnapshot replaces a replica's state. Raft's own way can loop for ever, so this goes around it:
//
//  1. The pairs are written to files while the replica runs on, so that it still votes.
//  2. The replica is stopped, and what it has applied and what it spans are final.
//  3. One ingest, which is atomic and durable, deletes the old state and adds the new.
//  4. The replica is opened, which mends its log and keeps its vote.
//
// A crash after step 3 is no special case, since starting the node is step 4.
func (h host) InstallSnapshot(ctx context.Context, header *clusterpb.SnapshotRequest_Header, next func() ([]*consensus.Pair, error)) (_ uint64, err error) {
	defer func() {
		if err != nil {
			h.metrics.snapshotsRefused.Inc()
		}
	}()
	ctx, leave, err := h.shared.Enter(ctx)
	if err != nil {
		return 0, err
	}
	defer leave()
	state := header.State
	if _, err := h.Group(ctx, state.Range.Id, header.To); err != nil {
		return 0, err
	}
	s, span := h.slot(state.Range.Id), keys.SpanOf(state.Range.Span)
	if term, needed, err := h.needsSnapshot(s, header); !needed {
		return term, err
	}

	isVoter := clusterpb.FindReplica(state.Range.Members, header.To.Replica).GetVoter()
	files := &store.Incoming{Store: h.store}
	defer files.Discard()
	err = files.Receive(store.SpansOf(s.rangeID, span), func() ([]*consensus.Pair, error) {
		// A voter may be needed for a majority, so it goes further into the reserve than a new replica does.
		if room := h.store.Room(); room == consensus.RoomScarce || room == consensus.RoomLow && !isVoter {
			return nil, store.ErrDiskLow
		}
		return next()
	})
	if err != nil {
		return 0, err
	}
	// The sender has checked too. If it was wrong, that is no damage of this node's.
	if store.CheckSum(state, files.Sum) != nil {
		return 0, errors.New("the snapshot's entities do not match their sum")
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	term, needed, err := h.needsSnapshot(s, header)
	if !needed {
		return term, err
	}
	old := s.replica.Load()
	h.must(s.stop())
	defer func() { h.must(h.open(s)) }()
	if old.State().GetIndex() >= state.Index {
		return term, nil
	}
	if err := h.replaceState(ctx, s, old, state.Range, files); err != nil {
		return 0, err
	}
	h.metrics.snapshotsInstalled.Inc()
	h.cfg.Logger.Info("installed snapshot", "range", s.rangeID, "index", state.Index)
	return term, nil
}

// replaceState is step 3. It also deletes the old keys that the range has since split off.
//
// No merge commits until every member has begun it, so a replica can have missed only one. It still has the frozen
// neighbour then, which must go in the same ingest: its own log may hold the commit.
func (n *Node) replaceState(ctx context.Context, s *replicaSlot, old *replica.Replica, next *clusterpb.RangeDescriptor, files *store.Incoming) error {
	replaced, absorbed := keys.SpanOf(next.Span), n.absorbedSince(old.State(), next)
	if absorbed != nil || old.Span().Contains(replaced.End) {
		replaced = old.Span()
	}
	if err := n.claim(s, replaced); err != nil {
		return err
	}
	// A frozen replica's entities don't change, so it can be copied while it runs.
	if absorbed != nil && len(n.storedDispute(absorbed.rangeID)) > 0 {
		if err := n.setAsideSparingReserve(ctx, absorbed.rangeID); err != nil {
			return err
		}
	}
	if err := n.retireState(ctx, old); err != nil {
		return err
	}
	if absorbed == nil {
		n.must(files.Ingest(store.SpansOf(s.rangeID, replaced)))
		return nil
	}
	absorbed.mu.Lock()
	defer absorbed.mu.Unlock()
	n.must(absorbed.stop())
	replaced.End = n.storedState(absorbed.rangeID).Range.Span.End
	tombstone := absorbed.tombstone(true)
	n.must(files.Put(keys.Replica(absorbed.rangeID), tombstone))
	n.must(files.Ingest(store.SpansOf(s.rangeID, replaced)))
	n.bury(absorbed, tombstone, s)
	return nil
}

// needsSnapshot returns the replica's term, and whether the snapshot can and should be installed.
func (n *Node) needsSnapshot(s *replicaSlot, header *clusterpb.SnapshotRequest_Header) (term uint64, needed bool, err error) {
	r := s.replica.Load()
	if r == nil || r.Self.Replica != header.To.Replica {
		return 0, false, fmt.Errorf("replica %d of range %d is not running", header.To.Replica, s.rangeID)
	}
	if term = r.Group.Term(); term > header.Term || r.State().GetIndex() >= header.State.Index {
		return term, false, nil
	}
	absorbed := n.absorbedSince(r.State(), header.State.Range)
	n.mu.RLock()
	defer n.mu.RUnlock()
	err = n.checkFree(keys.SpanOf(header.State.Range.Span), s, absorbed)
	return term, err == nil, err
}
