package partition

import (
	"context"
	"errors"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/replica"
	"trestle/proto/clusterpb"
)

// Call serves one request of a router. What a router can mend by retrying is a Refusal, not an error.
func (n *Node) Call(ctx context.Context, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	resp := &clusterpb.CallResponse{Refusal: clusterpb.Refusal_REFUSAL_NOT_LEADER}
	// This is Enter without a context of its own, which every request would pay for.
	// A closing node ends these calls by stopping their replicas, and the servers that they came through.
	if !n.shared.InUse.TryRLock() {
		return resp, nil
	}
	defer n.shared.InUse.RUnlock()
	r := n.replica(req.RangeId)
	if r == nil {
		if n.hasMerged(req.RangeId) {
			resp = n.answerForMerged(req)
		}
		return resp, nil
	}

	var err error
	resp.Refusal, err = refusalFor(n.serve(ctx, r, req, resp))
	if resp.Refusal != clusterpb.Refusal_REFUSAL_UNSPECIFIED {
		resp.Kind = nil
	}
	state := r.State()
	resp.Leader, resp.Range, resp.Index = r.Group.Leader(), state.GetRange(), state.GetIndex()
	return resp, err
}

func refusalFor(err error) (clusterpb.Refusal, error) {
	if refusal, ok := errors.AsType[replica.RefusedError](err); ok {
		return clusterpb.Refusal(refusal), nil
	}
	switch {
	case errors.Is(err, consensus.ErrOutcomeUnknown):
		return clusterpb.Refusal_REFUSAL_IN_DOUBT, nil
	case errors.Is(err, consensus.ErrBusy):
		return clusterpb.Refusal_REFUSAL_BUSY, nil
	case errors.Is(err, consensus.ErrNotLeader), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return clusterpb.Refusal_REFUSAL_NOT_LEADER, nil
	default:
		return clusterpb.Refusal_REFUSAL_UNSPECIFIED, err
	}
}

// serve answers what concerns the node's other replicas too, and leaves the rest to this one.
func (n *Node) serve(ctx context.Context, r *replica.Replica, req *clusterpb.CallRequest, resp *clusterpb.CallResponse) error {
	switch kind := req.Kind.(type) {
	case *clusterpb.CallRequest_Locate:
		resp.Kind = &clusterpb.CallResponse_Locate{Locate: &clusterpb.LocateResponse{Holder: n.holderOf(kind.Locate.Key)}}
		return nil
	case *clusterpb.CallRequest_Split:
		return n.split(ctx, r, kind.Split)
	case *clusterpb.CallRequest_Merge:
		return n.merge(ctx, r, kind.Merge)
	case *clusterpb.CallRequest_AwaitFrozen:
		return n.awaitFrozen(ctx, r, kind.AwaitFrozen)
	default:
		return r.Serve(ctx, req, resp)
	}
}

// holderOf returns the descriptor of this node's replica that holds key, or nil.
func (n *Node) holderOf(key []byte) *clusterpb.RangeDescriptor {
	if key == nil {
		return nil
	}
	for _, r := range n.replicas() {
		if r.Span().Contains(key) {
			return r.State().Range
		}
	}
	return nil
}

// ReadRange sends the entities of a range that this node leads, for a backup. After any error, another try may succeed.
func (n *Node) ReadRange(ctx context.Context, req *clusterpb.ReadRangeRequest, send func(*clusterpb.ReadRangeResponse) error) error {
	ctx, leave, err := n.shared.Enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	r := n.dataRange(req.RangeId)
	if r == nil {
		return consensus.ErrNotLeader
	}
	return r.ReadRange(ctx, req, send)
}
