package partition

import (
	"context"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// seedTimeout is how long a call for an unknown replica waits in case it is about to be seeded.
// A replica made without state needs a snapshot.
const seedTimeout = time.Second

// host is the node as other nodes' Raft groups see it.
type host struct{ *Node }

// Group makes the replica if the node has never held it: a call to it shows that it is a member.
func (h host) Group(ctx context.Context, rangeID uint64, to *clusterpb.Member) (*consensus.Group, error) {
	if to.GetNode() != h.cfg.ID {
		return nil, fmt.Errorf("this is node %s, not %s", h.cfg.ID, to.GetNode())
	}
	r := h.replica(rangeID)
	if r == nil {
		if err := h.admit(ctx, rangeID, to.Replica); err != nil {
			return nil, err
		}
		r = h.replica(rangeID)
	}
	if r == nil || r.Self.Replica != to.Replica {
		return nil, fmt.Errorf("replica %d of range %d is not here", to.Replica, rangeID)
	}
	return r.Group, nil
}

func (n *Node) admit(ctx context.Context, rangeID, id uint64) error {
	ctx, leave, err := n.shared.Enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	// A follower that asks after its old leader would not wait for the refusal.
	s := n.slot(rangeID)
	if s.hasRemoved(id) {
		return nil
	}
	seeding, cancel := context.WithTimeout(ctx, seedTimeout)
	defer cancel()
	if n.opened.Until(seeding, func() bool { return n.replica(rangeID) != nil }) == nil || ctx.Err() != nil {
		return ctx.Err()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.admits(id) {
		s.record = &clusterpb.ReplicaRecord{Replica: id}
		n.must(n.store.Write(pebble.Sync, func(batch *pebble.Batch) error {
			return records.Put(batch, keys.Replica(rangeID), s.record)
		}))
		n.must(n.open(s))
	}
	return nil
}
