// Package replica joins one Raft group to its state machine and to the node's store. It has what all ranges have in
// common: applying the log, answering each request once, and checksums.
package replica

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/outcomes"
	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// Machine is what differs between a data range and the catalog: its state machine, and the requests that it serves.
type Machine interface {
	// Serve answers a read.
	Serve(ctx context.Context, req *clusterpb.CallRequest, resp *clusterpb.CallResponse) error
	// Propose takes a command through Replica.Commit, and returns once it is wholly applied.
	Propose(ctx context.Context, cmd *clusterpb.Command) (*clusterpb.Outcome, error)

	// The rest are called by one goroutine, for one batch at a time, in this order.

	// Reserve waits until the node has the memory for the batch to hold so many bytes.
	Reserve(bytes int)
	// Unblock takes one step of earlier work that must end before an encoded command, and reports whether there was any.
	Unblock(batch *pebble.Batch, state *clusterpb.RangeState, command []byte) (stepped bool, err error)
	// Apply adds a command's effects to the batch and to state.
	Apply(batch *pebble.Batch, state *clusterpb.RangeState, cmd *clusterpb.Command) (*clusterpb.Outcome, error)
	// Committing precedes the batch's commit, and Committed follows it.
	Committing(batch *pebble.Batch) error
	Committed()
}

// Replica is one member of a range. Whoever opens it sets Machine and then Group, before it is used.
type Replica struct {
	*Node
	RangeID uint64
	Self    *clusterpb.Member
	Machine Machine
	Group   *consensus.Group
	Load    LoadMeter

	// Both state and stopped change before the store does. So a reader that checks them
	// after it has read knows that the keys were this replica's when it read them.
	state   atomic.Pointer[clusterpb.RangeState]
	stopped atomic.Bool

	outcomes  *outcomes.Keeper
	checksums checksums
}

// Open reads what the node's store has of a replica.
func Open(n *Node, rangeID uint64, self *clusterpb.Member) (*Replica, error) {
	r, state := &Replica{Node: n, RangeID: rangeID, Self: self}, new(clusterpb.RangeState)
	found, err := records.Get(n.Store.State, keys.State(rangeID), state)
	if err != nil {
		return nil, err
	}
	if found {
		r.state.Store(state)
	}
	r.outcomes = outcomes.NewKeeper(r.State())
	return r, r.readScrubs()
}

// State is nil until the replica has had a snapshot, unless it was seeded. The caller must not change it.
func (r *Replica) State() *clusterpb.RangeState { return r.state.Load() }

// Span returns the keys of the range's entities.
func (r *Replica) Span() keys.Span { return keys.SpanOf(r.State().GetRange().GetSpan()) }

// Stop stops the replica for good. Its state is then final.
func (r *Replica) Stop() error {
	r.stopped.Store(true)
	return r.Group.Stop()
}

// Stopped reports whether Stop has been called.
func (r *Replica) Stopped() bool { return r.stopped.Load() }

// MakeDurable syncs all that has been applied.
func (r *Replica) MakeDurable() { r.Store.Must(r.Store.MakeDurable()) }

// Snapshot returns a view of all that has been applied.
func (r *Replica) Snapshot() (consensus.Snapshot, error) { return r.Store.View(r.RangeID) }

// Commit puts a command in the log as it is, and returns its outcome.
func (r *Replica) Commit(ctx context.Context, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	data, err := cmd.MarshalVT()
	if err == nil && cmd.GetWrite() == nil {
		// The fast encoder lets invalid UTF-8 through, which would stop every replica when it came to be stored.
		_, err = proto.Marshal(cmd)
	}
	if err != nil {
		return errcode.New(errcode.InvalidInput, "The request cannot be stored: %v.", err).Outcome(), nil
	}
	return r.Group.Propose(ctx, data)
}

// UpkeepTimeout limits each step of a node's background work.
const UpkeepTimeout = 3 * time.Second

// ProposeUpkeep proposes a command that a later round would propose again, and reports only whether it was applied.
func (r *Replica) ProposeUpkeep(cmd *clusterpb.Command) bool {
	ctx, cancel := context.WithTimeout(r.Ctx, UpkeepTimeout)
	defer cancel()
	outcome, err := r.Machine.Propose(ctx, cmd)
	return err == nil && outcome.Refusal == clusterpb.Refusal_REFUSAL_UNSPECIFIED
}
