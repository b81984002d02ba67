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
	found, err := records.Get(n.store.State, keys.Genesis(), genesis)
	if n.must(err); !found {
		return nil
	}
	return genesis
}

// SetGenesis durably stores the cluster that this node is bootstrapping, or with nil forgets it.
func (n *Node) SetGenesis(genesis *clusterpb.Genesis) {
	n.must(n.store.Write(pebble.Sync, func(batch *pebble.Batch) error {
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
	_, leave, err := n.shared.Enter(ctx)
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
		if r := n.replica(descriptor.Id); campaign && r != nil && self == descriptor.Members[0] && r.Group.Leader() == "" {
			r.Group.Campaign()
		}
	}
	return nil
}

// seed keeps the vote of a replica that was made without state, since that is in the log's store.
func (n *Node) seed(descriptor *clusterpb.RangeDescriptor, self *clusterpb.Member, first []*clusterpb.Record) {
	s := n.slot(descriptor.Id)
	s.mu.Lock()
	defer s.mu.Unlock()
	// If another replica has some of the keys, the cluster has moved on, and this one needs a snapshot.
	if !s.awaitsState(self.Replica) || n.claim(s, keys.SpanOf(descriptor.Span)) != nil {
		return
	}
	n.must(s.stop())
	s.record = &clusterpb.ReplicaRecord{Replica: self.Replica}
	n.must(n.store.Write(pebble.Sync, func(batch *pebble.Batch) error {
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
