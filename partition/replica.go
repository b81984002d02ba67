package partition

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"trestle/partition/catalog"
	"trestle/partition/consensus"
	"trestle/partition/entity"
	"trestle/partition/keys"
	"trestle/partition/outcomes"
	"trestle/partition/records"
	"trestle/partition/rounds"
	"trestle/partition/table"
	"trestle/proto/clusterpb"
)

// replica joins one Raft group to its state machine and the store.
type replica struct {
	node    *Node
	rangeID uint64
	self    *clusterpb.Member
	group   *consensus.Group

	// One of these is set.
	table   *table.Machine
	catalog *catalog.Machine

	// state is nil until the replica has had a snapshot, unless it was seeded.
	//
	// Both state and stopped change before the store does. So a reader that checks them
	// after it has read knows that the keys were this replica's when it read them.
	state   atomic.Pointer[clusterpb.RangeState]
	stopped atomic.Bool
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
	if err := n.claim(s, r.span()); err != nil {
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

	log, err := n.store.openLog(s.rangeID, r.self.Replica)
	if err != nil {
		return err
	}
	r.group, err = consensus.Open(consensus.Config{
		RangeID: s.rangeID, Self: r.self, State: state, Machine: r, Storage: log, Transport: n.transport,
		LogBytes: n.cfg.LogBytes, Logger: n.cfg.Logger.With("range", s.rangeID), Fail: n.fail,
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

// Apply writes the entries' effects and the new state record in one batch, which it doesn't sync:
// after a crash, the log brings the state back from wherever that record says it is.
func (r *replica) Apply(entries []*consensus.Entry) {
	state := proto.CloneOf(r.state.Load())
	r.node.must(r.node.store.write(pebble.NoSync, func(batch *pebble.Batch) error {
		for _, entry := range entries {
			if err := r.applyEntry(batch, state, entry); err != nil {
				return fmt.Errorf("range %d: apply entry %d: %w", r.rangeID, entry.Index, err)
			}
		}
		r.state.Store(state)
		return records.Put(batch, keys.State(r.rangeID), state)
	}))
}

func (r *replica) applyEntry(batch *pebble.Batch, state *clusterpb.RangeState, entry *consensus.Entry) error {
	if entry.Index <= state.Index {
		panic(fmt.Sprintf("range %d: entry %d arrived after %d", r.rangeID, entry.Index, state.Index))
	}
	state.Index, state.Term = entry.Index, entry.Term
	if entry.Members != nil {
		state.Range.Members, state.MembersIndex = entry.Members, entry.Index
		state.Range.Generation++
	}
	entry.Outcomes = make([]*clusterpb.Outcome, len(entry.Commands))
	for i, data := range entry.Commands {
		cmd := new(clusterpb.Command)
		err := proto.Unmarshal(data, cmd)
		if err == nil {
			entry.Outcomes[i], err = outcomes.Once(batch, state, cmd, func() (*clusterpb.Outcome, error) {
				return r.applyCommand(batch, state, cmd)
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *replica) applyCommand(batch *pebble.Batch, state *clusterpb.RangeState, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	switch {
	case cmd.GetSweep() != nil:
		return &clusterpb.Outcome{}, outcomes.Sweep(batch, state)
	case r.catalog != nil:
		return r.catalog.Apply(batch, state, cmd)
	default:
		return r.table.Apply(batch, state, cmd)
	}
}

// MakeDurable syncs all that has been applied.
func (r *replica) MakeDurable() { r.node.must(r.node.store.makeDurable()) }

// propose stamps a command with this node's clock and commits it.
func (r *replica) propose(ctx context.Context, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	cmd.Time = int64(entity.TicksOf(time.Now()))
	data, err := proto.Marshal(cmd)
	if err != nil {
		return nil, err
	}
	return r.group.Propose(ctx, data)
}

// sweepOutcomes sweeps the ranges that this node leads. A range must have gone a whole interval
// without a sweep from anyone, or a change of leader could bring two sweeps close together.
func (n *Node) sweepOutcomes() {
	lastSweep := make(map[uint64]uint64)
	for rounds.Pause(n.ctx, n.cfg.SweepInterval) {
		for _, r := range n.replicas() {
			before, seen := lastSweep[r.rangeID]
			if state := r.state.Load(); seen && r.group.IsLeader() && before == state.GetSweepNext() && outcomes.Any(state) {
				ctx, cancel := context.WithTimeout(n.ctx, time.Second)
				_, _ = r.propose(ctx, &clusterpb.Command{Kind: &clusterpb.Command_Sweep{Sweep: &clusterpb.Sweep{}}}) // The next round tries again.
				cancel()
			}
			lastSweep[r.rangeID] = r.state.Load().GetSweepNext()
		}
	}
}
