package partition

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
)

// A merge gives a range's keys to its left neighbour, on the same nodes. No entity moves. The left range's leader
// takes these steps, in this order:
//
//  1. The left range begins. Only its log can now decide the merge, and it remembers that it has to.
//  2. The right range freezes. It then serves nothing, whoever leads it.
//  3. Every node that holds the left range, and not just a majority, syncs its frozen replica of the right.
//     Each keeps that replica for as long as its left one is at step 1, since the commit needs it.
//  4. The left range commits, unless its members have changed.
//
// After any failure or change of leader, the left range cancels. Only then may the right one thaw.

// frozenTimeout bounds how long one slow node can keep the right range from serving.
const frozenTimeout = time.Second

var errRangesChanged = errors.New("the ranges have changed since the merge was asked for")

func (n *Node) merge(ctx context.Context, left *replica.Replica, m *clusterpb.Merge) error {
	s := n.slot(left.RangeID)
	if !s.merging.TryLock() {
		return consensus.ErrBusy
	}
	defer n.dataRanges.UpkeepDue.Raise()
	defer s.merging.Unlock()
	// The right range must exist at this generation of the left, and not just have a replica left over. Otherwise it might never thaw.
	right, err := n.stateOf(ctx, m.RightId)
	if err != nil {
		return err
	}
	if state := left.State(); state.GetRange().GetGeneration() != m.LeftGeneration || right.Range.Generation != m.RightGeneration ||
		right.Merge != nil || !bytes.Equal(left.Span().End, right.Range.Span.Start) || !n.agree(m) {
		return errRangesChanged
	}

	if err := proposeStep(ctx, left, m.At(clusterpb.Merge_STEP_BEGIN)); err != nil {
		return err
	}
	begun := left.State()
	if !begun.IsAt(clusterpb.Merge_STEP_BEGIN, m) {
		return errRangesChanged
	}
	frozen, err := n.sendStep(ctx, m.At(clusterpb.Merge_STEP_FREEZE))
	if err != nil {
		return err
	}
	if err := n.awaitAllFrozen(ctx, begun, &clusterpb.AwaitFrozenRequest{Merge: m, LeftIndex: begun.Index, RightIndex: frozen.Index}); err != nil {
		return err
	}
	// Neither range's settings can change any more.
	commit := m.At(clusterpb.Merge_STEP_COMMIT)
	if commit.Right = n.frozenState(m); commit.Right == nil || !n.agree(m) {
		return errRangesChanged
	}
	if err := proposeStep(ctx, left, commit); err != nil {
		return err
	}
	if left.State().MergedAt <= begun.Index {
		return errRangesChanged
	}
	n.metrics.mergesCommitted.Inc()
	return nil
}

func (n *Node) agree(m *clusterpb.Merge) bool {
	left, right := n.dataRange(m.LeftId), n.dataRange(m.RightId)
	return left != nil && right != nil && table.Agree(left.Tables, right.Tables, left.Span(), right.Span())
}

// proposeStep has the followers apply the step at once too.
func proposeStep(ctx context.Context, left *replica.Replica, step *clusterpb.Merge) error {
	if _, err := left.Machine.Propose(ctx, step.Command()); err != nil {
		return err
	}
	_ = left.Group.Announce(ctx) // It only saves them a wait.
	return nil
}

// sendStep is for the right range's steps.
func (n *Node) sendStep(ctx context.Context, step *clusterpb.Merge) (*clusterpb.CallResponse, error) {
	return n.cfg.CallLeader(ctx, step.RightId, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Command{Command: step.Command()}})
}

func (n *Node) awaitAllFrozen(ctx context.Context, left *clusterpb.RangeState, ask *clusterpb.AwaitFrozenRequest) error {
	ctx, cancel := context.WithTimeout(ctx, frozenTimeout)
	defer cancel()
	asking, ctx := errgroup.WithContext(ctx)
	for _, member := range left.Range.Members {
		asking.Go(func() error {
			req := &clusterpb.CallRequest{RangeId: left.Range.Id, Kind: &clusterpb.CallRequest_AwaitFrozen{AwaitFrozen: ask}}
			if resp, err := n.cfg.CallNode(ctx, member.Node, req); err != nil || resp.Refusal != clusterpb.Refusal_REFUSAL_UNSPECIFIED {
				return fmt.Errorf("node %s is not ready for the merge", member.Node)
			}
			return nil
		})
	}
	return asking.Wait()
}

// awaitFrozen is each node's part of step 3.
func (n *Node) awaitFrozen(ctx context.Context, left *replica.Replica, req *clusterpb.AwaitFrozenRequest) error {
	if err := errors.Join(left.Group.AwaitApplied(ctx, req.LeftIndex), n.AwaitApplied(ctx, req.Merge.RightId, req.RightIndex)); err != nil {
		return err
	}
	if !left.State().IsAt(clusterpb.Merge_STEP_BEGIN, req.Merge) || n.frozenState(req.Merge) == nil {
		return errRangesChanged
	}
	n.must(n.store.MakeDurable())
	return nil
}

// frozenState returns the state of this node's replica of the right range, if that is frozen for the merge.
// It waits for any removal that began too early to see that the replica is needed.
func (n *Node) frozenState(m *clusterpb.Merge) *clusterpb.RangeState {
	s := n.slot(m.RightId)
	s.mu.Lock()
	defer s.mu.Unlock()
	if state := n.storedState(m.RightId); !s.record.GetRemoved() && state.IsAt(clusterpb.Merge_STEP_FREEZE, m) {
		return state
	}
	return nil
}

// cancelMerges undoes the merges that the ranges led here have begun, and that nobody is carrying out.
func (n *Node) cancelMerges() (found, _ bool) {
	for _, r := range n.ledDataRanges() {
		m := r.State().GetMerge()
		if m.GetLeftId() != r.RangeID {
			continue
		}
		found = true
		if s := n.slot(r.RangeID); s.merging.TryLock() {
			n.shared.Go(func() {
				defer s.merging.Unlock()
				if err := n.cancelMerge(r.Replica, m); err != nil {
					n.cfg.Logger.Debug("a merge is not yet canceled", "range", r.RangeID, "error", err)
				}
			})
		}
	}
	return found, false
}

func (n *Node) cancelMerge(left *replica.Replica, m *clusterpb.Merge) error {
	ctx, cancel := context.WithTimeout(n.ctx, replica.UpkeepTimeout)
	defer cancel()
	// An earlier leader's commit may come first.
	if !left.State().IsAt(clusterpb.Merge_STEP_CANCEL, m) {
		if err := proposeStep(ctx, left, m.At(clusterpb.Merge_STEP_CANCEL)); err != nil || !left.State().IsAt(clusterpb.Merge_STEP_CANCEL, m) {
			return err
		}
	}
	if _, err := n.sendStep(ctx, m.At(clusterpb.Merge_STEP_THAW)); err != nil {
		return err
	}
	if err := proposeStep(ctx, left, m.At(clusterpb.Merge_STEP_END)); err != nil {
		return err
	}
	n.metrics.mergesCanceled.Inc()
	return nil
}
