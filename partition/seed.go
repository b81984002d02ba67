package partition

import (
	"context"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/catalog"
	"trestle/partition/internal/records"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// Genesis returns what SetGenesis last stored, or nil.
func (n *Node) Genesis() *clusterpb.Genesis {
	genesis := new(clusterpb.Genesis)
	found, err := records.Get(n.store.state, keys.Genesis(), genesis)
	if n.must(err); !found {
		return nil
	}
	return genesis
}

// SetGenesis durably stores the cluster that this node is founding, or with nil forgets it.
func (n *Node) SetGenesis(genesis *clusterpb.Genesis) {
	n.must(n.store.write(pebble.Sync, func(batch *pebble.Batch) error {
		if genesis == nil {
			return batch.Delete(keys.Genesis(), nil)
		}
		return records.Put(batch, keys.Genesis(), genesis)
	}))
}

// Bootstrap starts this node's share of a new cluster, whose catalog begins with the given records.
// It skips the replicas that it already has. With campaign, it starts an election in each range
// whose first member is here.
func (n *Node) Bootstrap(ctx context.Context, first []*clusterpb.Record, campaign bool) error {
	_, leave, err := n.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	for _, record := range first {
		descriptor := record.GetRange()
		self := descriptor.MemberOn(n.cfg.ID)
		if self == nil {
			continue
		}
		n.seed(descriptor, self, first)
		if r := n.replica(descriptor.Id); campaign && r != nil && self == descriptor.Members[0] && r.group.Leader() == "" {
			r.group.Campaign()
		}
	}
	return nil
}

// seed keeps the vote of a replica that was made without state, since that is in the log's store.
func (n *Node) seed(descriptor *clusterpb.RangeDescriptor, self *clusterpb.Member, first []*clusterpb.Record) {
	s := n.seat(descriptor.Id)
	s.mu.Lock()
	defer s.mu.Unlock()
	// If another replica has some of the keys, the cluster has moved on, and this one needs a snapshot.
	if !s.awaitsState(self.Replica) || n.claim(s, keys.SpanOf(descriptor.Span)) != nil {
		return
	}
	n.must(s.stop())
	s.record = &clusterpb.ReplicaRecord{Replica: self.Replica}
	n.must(n.store.write(pebble.Sync, func(batch *pebble.Batch) error {
		state := table.SeedState(descriptor)
		if s.rangeID == keys.CatalogID {
			if err := catalog.Seed(batch, state, first); err != nil {
				return err
			}
		}
		if err := records.Put(batch, keys.State(s.rangeID), state); err != nil {
			return err
		}
		return records.Put(batch, keys.Replica(s.rangeID), s.record)
	}))
	n.must(n.open(s))
}

// awaitsState reports whether the given replica is new to the seat, or is there without state. It needs s.mu.
func (s *seat) awaitsState(replica uint64) bool {
	if s.admits(replica) {
		return true
	}
	// A replica that isn't running is one that a starting node has yet to open. If it had state,
	// its keys could not be the caller's to give.
	r := s.replica.Load()
	return s.record.Replica == replica && !s.record.Removed && (r == nil || r.state.Load() == nil)
}

// admits reports whether the seat is free for a replica that it has never held. It needs s.mu.
func (s *seat) admits(replica uint64) bool {
	return s.record == nil || s.record.Removed && replica > s.record.Replica
}
