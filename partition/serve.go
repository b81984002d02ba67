package partition

import (
	"context"
	"errors"
	"fmt"
	"time"

	"trestle/partition/internal/consensus"
	"trestle/proto/clusterpb"
)

// syncWait is how long a router's watch waits for a change before it is told that there is none.
const syncWait = 5 * time.Second

// refusedError carries a refusal as an error.
type refusedError clusterpb.Refusal

func (r refusedError) Error() string { return clusterpb.Refusal(r).String() }

// Call serves one request of a router. What a router can mend by retrying is a Refusal, not an error.
func (n *Node) Call(ctx context.Context, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	resp := &clusterpb.CallResponse{Refusal: clusterpb.Refusal_REFUSAL_NOT_LEADER}
	// This is enter without a context of its own, which every request would pay for.
	// A closing node ends these calls by stopping their replicas, and the servers that they came through.
	if !n.inUse.TryRLock() {
		return resp, nil
	}
	defer n.inUse.RUnlock()
	r := n.replica(req.RangeId)
	if r == nil {
		return resp, nil
	}

	var err error
	resp.Refusal, err = refusalFor(r.serve(ctx, req, resp))
	if resp.Refusal != clusterpb.Refusal_REFUSAL_UNSPECIFIED {
		resp.Kind = nil
	}
	state := r.state.Load()
	resp.Leader, resp.Range, resp.Index = r.group.Leader(), state.GetRange(), state.GetIndex()
	return resp, err
}

func refusalFor(err error) (clusterpb.Refusal, error) {
	if refusal, ok := errors.AsType[refusedError](err); ok {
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

func (r *replica) serve(ctx context.Context, req *clusterpb.CallRequest, resp *clusterpb.CallResponse) error {
	switch kind := req.Kind.(type) {
	case *clusterpb.CallRequest_Locate:
		resp.Kind = &clusterpb.CallResponse_Locate{Locate: &clusterpb.LocateResponse{Holder: r.node.holderOf(kind.Locate.Key)}}
		return nil
	case *clusterpb.CallRequest_State:
		err := r.group.Read(ctx)
		resp.Kind = &clusterpb.CallResponse_State{State: r.state.Load()}
		return err
	case *clusterpb.CallRequest_Split:
		err := r.split(ctx, kind.Split)
		if r.node.replica(kind.Split.ChildId) != nil {
			r.node.metrics.splits.Inc()
		}
		return err
	case *clusterpb.CallRequest_ChangeMembers:
		return r.group.ChangeMembers(ctx, kind.ChangeMembers)
	case *clusterpb.CallRequest_Transfer:
		return r.group.Transfer(ctx, kind.Transfer)
	case *clusterpb.CallRequest_Checksum:
		sum, err := r.checksum(ctx, kind.Checksum)
		resp.Kind = &clusterpb.CallResponse_Checksum{Checksum: sum}
		return err
	case *clusterpb.CallRequest_Dispute:
		r.dispute(kind.Dispute.Copies)
		return nil
	case *clusterpb.CallRequest_Command:
		outcome, err := r.command(ctx, kind.Command, req.InDoubt)
		resp.Kind = &clusterpb.CallResponse_Outcome{Outcome: outcome}
		return err
	case *clusterpb.CallRequest_Get:
		found, err := r.get(ctx, kind.Get)
		resp.Kind = &clusterpb.CallResponse_Get{Get: found}
		return err
	case *clusterpb.CallRequest_Scan:
		chunk, err := r.scan(ctx, kind.Scan)
		resp.Kind = &clusterpb.CallResponse_Scan{Scan: chunk}
		return err
	case *clusterpb.CallRequest_Sync:
		update, err := r.sync(ctx, kind.Sync)
		resp.Kind = &clusterpb.CallResponse_Sync{Sync: update}
		return err
	case *clusterpb.CallRequest_TableState:
		err := r.group.Read(ctx)
		resp.Kind = &clusterpb.CallResponse_TableState{TableState: r.table.State(kind.TableState).TableState}
		return err
	case *clusterpb.CallRequest_Demand:
		if !r.group.IsLeader() {
			return consensus.ErrNotLeader
		}
		resp.Kind = &clusterpb.CallResponse_Demand{Demand: r.demands.exchange(kind.Demand, time.Now())}
		return nil
	default:
		return fmt.Errorf("unknown request %T", kind)
	}
}

// holderOf returns the descriptor of this node's replica that holds key, or nil.
func (n *Node) holderOf(key []byte) *clusterpb.RangeDescriptor {
	if key == nil {
		return nil
	}
	for _, r := range n.replicas() {
		if r.span().Contains(key) {
			return r.state.Load().Range
		}
	}
	return nil
}

// sync confirms its leadership last, so that "nothing has changed" is as true as any other answer.
func (r *replica) sync(ctx context.Context, req *clusterpb.SyncRequest) (*clusterpb.SyncResponse, error) {
	if revision, changed := r.catalog.Revision(); req.Wait && revision == req.Revision && r.group.IsLeader() {
		select {
		case <-changed:
		case <-time.After(syncWait):
		case <-ctx.Done():
		case <-r.node.ctx.Done():
		}
	}
	if err := r.group.Read(ctx); err != nil {
		return nil, err
	}
	return r.catalog.Since(req.Revision), nil
}
