package partition

import (
	"errors"
	"sync/atomic"

	"trestle/partition/internal/catalog"
	"trestle/partition/internal/consensus"
	"trestle/partition/internal/outcomes"
	"trestle/partition/internal/records"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// replica joins one Raft group to its state machine and the store.
type replica struct {
	node    *Node
	rangeID uint64
	self    *clusterpb.Member
	group   *consensus.Group

	// One of these is set.
	table    *table.Machine
	catalog  *catalog.Machine
	outcomes *outcomes.Keeper

	// state is nil until the replica has had a snapshot, unless it was seeded.
	//
	// Both state and stopped change before the store does. So a reader that checks them
	// after it has read knows that the keys were this replica's when it read them.
	state   atomic.Pointer[clusterpb.RangeState]
	stopped atomic.Bool

	closer    closer
	staged    stagedWrites
	load      loadMeter
	checksums checksums
	demands   demands
}

// open starts the replica that a seat's record names, from what is in the store. It needs s.mu.
func (n *Node) open(s *seat) error {
	r := &replica{node: n, rangeID: s.rangeID, self: &clusterpb.Member{Node: n.cfg.ID, Replica: s.record.Replica}}
	state := new(clusterpb.RangeState)
	found, err := records.Get(n.store.state, keys.State(s.rangeID), state)
	if err != nil {
		return err
	}
	if !found {
		state = nil
	}
	r.state.Store(state)
	r.outcomes = outcomes.NewKeeper(state)
	if err := errors.Join(r.loadScrubs(), n.claim(s, r.span())); err != nil {
		return err
	}
	if s.rangeID == keys.CatalogID {
		r.catalog, err = catalog.Load(n.store.state, state)
	} else {
		r.table, err = table.Load(n.store.state, s.rangeID)
	}
	if err != nil {
		return err
	}

	log, err := n.store.openLog(n.lineage, s.rangeID, r.self.Replica, state.GetIndex() > table.SeedIndex)
	if err != nil {
		return err
	}
	r.group, err = consensus.Open(consensus.Config{
		RangeID: s.rangeID, Self: r.self, State: state, Machine: r, Storage: log, Transport: n.transport,
		LogBytes: n.cfg.LogBytes, Logger: n.cfg.Logger.With("range", s.rangeID), Fail: n.fail, Room: n.disk.room,
		Metrics: n.metrics.groups, Elected: func() { n.cfg.Elected(s.rangeID) },
	})
	if err != nil {
		return err
	}
	s.replica.Store(r)
	n.opened.Raise()
	return nil
}

// stop stops the seat's replica, if it is running. It needs s.mu.
func (s *seat) stop() error {
	r := s.replica.Swap(nil)
	if r == nil {
		return nil
	}
	r.stopped.Store(true)
	return r.group.Stop()
}

func (r *replica) span() keys.Span { return keys.SpanOf(r.state.Load().GetRange().GetSpan()) }

// MakeDurable syncs all that has been applied.
func (r *replica) MakeDurable() { r.node.must(r.node.store.makeDurable()) }
