package partition

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/integrity"
	"trestle/partition/internal/datarange"
	"trestle/partition/internal/records"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// An absorbed replica stops, and its slot gets a tombstone. Its outcomes stay in the store for a while. They can no longer
// change, so any node that absorbed the range can tell a router what became of a write, with no leader and no log.

// sweepsOfAbsorbed is how many sweeps the outcomes wait for. The first may come at once.
const sweepsOfAbsorbed = 3

// applyMerge is every replica's part of a step.
func (n *Node) applyMerge(r *replica.Replica, batch *pebble.Batch, state *clusterpb.RangeState, step *clusterpb.Merge) (afterwards func(), err error) {
	if table.StepMerge(state, step) {
		return n.absorb(r, batch, state, step)
	}
	// A leader may have just been left a merge to cancel.
	return n.dataRanges.UpkeepDue.Raise, nil
}

// absorb widens the left range and buries the right, in one batch.
func (n *Node) absorb(left *replica.Replica, batch *pebble.Batch, state *clusterpb.RangeState, commit *clusterpb.Merge) (afterwards func(), err error) {
	data, _ := left.Machine.(*datarange.Range)
	right := n.slot(commit.RightId)
	right.mu.Lock()
	if n.must(right.stop()); right.record.GetRemoved() || !n.storedState(right.rangeID).IsAt(clusterpb.Merge_STEP_FREEZE, commit) {
		return nil, integrity.Damaged("range %d has lost range %d, which it is to absorb", left.RangeID, right.rangeID)
	}
	left.InheritDispute(n.storedDispute(right.rangeID))
	tombstone := right.tombstone(true)
	done, err := data.Absorb(batch, state, commit.Right.Range)
	return func() {
		defer right.mu.Unlock()
		done()
		n.must(n.store.MakeDurable())
		n.bury(right, tombstone, n.slot(left.RangeID))
		left.Load.Reset()
	}, errors.Join(err, records.Put(batch, keys.Replica(right.rangeID), tombstone))
}

// absorbedSince returns the slot of the frozen replica that a range has absorbed between one of its states and a later descriptor, or nil.
func (n *Node) absorbedSince(left *clusterpb.RangeState, later *clusterpb.RangeDescriptor) *replicaSlot {
	if m := left.GetMerge(); m.GetStep() == clusterpb.Merge_STEP_BEGIN {
		if right := n.storedState(m.RightId); right.IsAt(clusterpb.Merge_STEP_FREEZE, m) && later.Supersedes(right.Range) {
			return n.slot(m.RightId)
		}
	}
	return nil
}

// isAwaited reports whether another of the node's replicas may yet absorb one in the given state.
func (n *Node) isAwaited(right *clusterpb.RangeState) bool {
	return right.IsFrozen() && n.storedState(right.Merge.LeftId).IsAt(clusterpb.Merge_STEP_BEGIN, right.Merge)
}

// storedState returns a range's state record, whether or not its replica is running, or nil.
func (n *Node) storedState(rangeID uint64) *clusterpb.RangeState {
	state := new(clusterpb.RangeState)
	found, err := records.Get(n.store.State, keys.State(rangeID), state)
	if n.must(err); !found {
		return nil
	}
	return state
}

func (n *Node) hasMerged(rangeID uint64) bool {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.slots[rangeID] != nil && n.slots[rangeID].merged.Load()
}

// answerForMerged answers a request for a range that is gone.
func (n *Node) answerForMerged(req *clusterpb.CallRequest) *clusterpb.CallResponse {
	resp := &clusterpb.CallResponse{Merged: true, Refusal: clusterpb.Refusal_REFUSAL_WRONG_RANGE}
	cmd := req.GetCommand()
	if len(cmd.GetRequestId()) == 0 || !req.InDoubt {
		return resp
	}
	outcome := new(clusterpb.Outcome)
	found, err := records.Get(n.store.State, keys.Outcome(req.RangeId, cmd.BaseIndex, cmd.RequestId), outcome)
	// The state goes with the outcomes, so if it is still there, they were.
	switch state := n.storedState(req.RangeId); {
	case found:
		resp.Refusal, resp.Kind = clusterpb.Refusal_REFUSAL_UNSPECIFIED, &clusterpb.CallResponse_Outcome{Outcome: outcome}
	case state == nil:
		resp.Refusal = clusterpb.Refusal_REFUSAL_NOT_LEADER // Another node may know.
	case cmd.BaseIndex < state.SweptBelow:
		resp.Refusal = clusterpb.Refusal_REFUSAL_STALE_BASE
	}
	n.must(err)
	return resp
}

// sweepAbsorbed is called once in each interval between sweeps.
func (n *Node) sweepAbsorbed() {
	for _, s := range n.allSlots() {
		if !s.merged.Load() || s.sweeps == sweepsOfAbsorbed {
			continue
		}
		if s.sweeps++; s.sweeps == sweepsOfAbsorbed {
			n.must(n.store.Write(pebble.NoSync, func(batch *pebble.Batch) error {
				return records.Clear(batch, keys.RangeRecords(s.rangeID), keys.WithPrefix(keys.Scrubs(s.rangeID)))
			}))
		}
	}
}
