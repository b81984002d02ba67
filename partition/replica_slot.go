package partition

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/datarange"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// replicaSlot is where a node keeps its replica of one range. It outlives the replicas that occupy it.
type replicaSlot struct {
	rangeID uint64
	// span is the entities in the store that are this range's. No two slots' spans overlap.
	// Node.mu guards it.
	span keys.Span

	// mu is held while the replica is made, replaced or stopped. Whoever needs two takes that of the lower keys first.
	mu      sync.Mutex
	record  *clusterpb.ReplicaRecord
	replica atomic.Pointer[replica.Replica]
	// inheritance is for the child that a split is about to open.
	inheritance *table.Inheritance

	// merging is held while a leader carries out a merge, or cancels one.
	merging sync.Mutex
	// merged is the record's, for those that can't wait for mu. sweeps counts the sweeps since, and belongs to them.
	merged atomic.Bool
	sweeps int
}

// open starts the replica that a slot's record names, from what is in the store. It needs s.mu.
func (n *Node) open(s *replicaSlot) error {
	r, err := replica.Open(n.shared, s.rangeID, &clusterpb.Member{Node: n.cfg.ID, Replica: s.record.Replica})
	if err == nil {
		err = n.claim(s, r.Span())
	}
	if err != nil {
		return err
	}
	if s.rangeID == keys.CatalogID {
		r.Machine, err = openCatalog(r)
	} else {
		r.Machine, err = n.dataRanges.Open(r, s.inheritance)
		s.inheritance = nil
	}
	if err != nil {
		return err
	}

	log, err := n.store.OpenLog(n.lineage, s.rangeID, r.Self.Replica, r.State().GetIndex() > table.SeedIndex)
	if err != nil {
		return err
	}
	r.Group, err = consensus.Open(consensus.Config{
		RangeID: s.rangeID, Self: r.Self, State: r.State(), Machine: r, Storage: log, Transport: n.transport,
		LogBytes: n.cfg.LogBytes, Logger: n.cfg.Logger.With("range", s.rangeID), Fail: n.fail,
		Metrics: n.metrics.groups, Events: events{n, r},
	})
	if err != nil {
		return err
	}
	s.replica.Store(r)
	n.opened.Raise()
	n.dataRanges.UpkeepDue.Raise()
	return nil
}

// stop stops the slot's replica, if it is running. It needs s.mu.
func (s *replicaSlot) stop() error {
	r := s.replica.Swap(nil)
	if r == nil {
		return nil
	}
	return r.Stop()
}

// awaitsState reports whether the given replica is new to the slot, or is there without state. It needs s.mu.
func (s *replicaSlot) awaitsState(id uint64) bool {
	if s.admits(id) {
		return true
	}
	// A replica that isn't running is one that a starting node has yet to open. If it had state,
	// its keys could not be the caller's to give.
	r := s.replica.Load()
	return s.record.Replica == id && !s.record.Removed && (r == nil || r.State() == nil)
}

// admits reports whether the slot is free for a replica that it has never held. It needs s.mu.
func (s *replicaSlot) admits(id uint64) bool {
	return s.record == nil || s.record.Removed && !s.record.Merged && id > s.record.Replica
}

// hasRemoved reports whether a replica is gone from the slot for good.
func (s *replicaSlot) hasRemoved(id uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record.GetRemoved() && !s.admits(id)
}

// slot returns the slot of a range, and makes it if need be.
func (n *Node) slot(rangeID uint64) *replicaSlot {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.slots[rangeID] == nil {
		n.slots[rangeID] = &replicaSlot{rangeID: rangeID}
	}
	return n.slots[rangeID]
}

func (n *Node) allSlots() []*replicaSlot {
	n.mu.RLock()
	defer n.mu.RUnlock()
	slots := make([]*replicaSlot, 0, len(n.slots))
	for _, s := range n.slots {
		slots = append(slots, s)
	}
	return slots
}

// replica returns the running replica of a range, or nil.
func (n *Node) replica(rangeID uint64) *replica.Replica {
	n.mu.RLock()
	defer n.mu.RUnlock()
	if s := n.slots[rangeID]; s != nil {
		return s.replica.Load()
	}
	return nil
}

func (n *Node) replicas() []*replica.Replica {
	var running []*replica.Replica
	for _, s := range n.allSlots() {
		if r := s.replica.Load(); r != nil {
			running = append(running, r)
		}
	}
	return running
}

// claim gives a slot a span of entities, unless another slot has part of it.
func (n *Node) claim(s *replicaSlot, span keys.Span) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.checkFree(span, s); err != nil {
		return err
	}
	s.span = span
	return nil
}

// checkFree fails if any slot but the given ones has part of a span. It needs n.mu.
func (n *Node) checkFree(span keys.Span, owners ...*replicaSlot) error {
	for _, other := range n.slots {
		if other.span.Overlaps(span) && !slices.Contains(owners, other) {
			return fmt.Errorf("range %d overlaps this node's replica of range %d", owners[0].rangeID, other.rangeID)
		}
	}
	return nil
}

// dataRange returns the running replica of a range of entities, or nil.
func (n *Node) dataRange(rangeID uint64) (found *datarange.Range) {
	if r := n.replica(rangeID); r != nil {
		found, _ = r.Machine.(*datarange.Range)
	}
	return found
}

func (n *Node) ledDataRanges() (led []*datarange.Range) {
	for _, r := range n.replicas() {
		if data, ok := r.Machine.(*datarange.Range); ok && r.Group.IsLeader() {
			led = append(led, data)
		}
	}
	return led
}
