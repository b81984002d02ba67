package replica

import (
	"context"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/outcomes"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
)

// RefusedError carries a refusal as an error.
type RefusedError clusterpb.Refusal

func (r RefusedError) Error() string { return clusterpb.Refusal(r).String() }

// Serve answers a router's request.
func (r *Replica) Serve(ctx context.Context, req *clusterpb.CallRequest, resp *clusterpb.CallResponse) error {
	switch kind := req.Kind.(type) {
	case *clusterpb.CallRequest_State:
		err := r.Group.Read(ctx)
		resp.Kind = &clusterpb.CallResponse_State{State: r.State()}
		return err
	case *clusterpb.CallRequest_ChangeMembers:
		if r.State().GetMerge() != nil {
			return RefusedError(clusterpb.Refusal_REFUSAL_MERGING)
		}
		return r.Group.ChangeMembers(ctx, kind.ChangeMembers)
	case *clusterpb.CallRequest_Transfer:
		return r.Group.Transfer(kind.Transfer)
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
	default:
		return r.Machine.Serve(ctx, req, resp)
	}
}

// command leaves every final refusal to apply, since only apply can tell what became of an earlier try.
func (r *Replica) command(ctx context.Context, cmd *clusterpb.Command, inDoubt bool) (*clusterpb.Outcome, error) {
	if !r.Group.IsLeader() {
		return nil, consensus.ErrNotLeader
	}
	if table.Postpones(r.State(), cmd) {
		return nil, RefusedError(clusterpb.Refusal_REFUSAL_MERGING)
	}
	// A client may choose the base. It must be committed, or the command could land before it, where no later try would look.
	// Only a leader that is confirmed knows all that is.
	if cmd.BaseIndex > r.Group.Committed() {
		if err := r.Group.Read(ctx); err != nil {
			return nil, err
		}
	}
	if len(cmd.RequestId) > 0 && (cmd.BaseIndex > r.Group.Committed() || !inDoubt && !outcomes.Lasts(r.State(), cmd.BaseIndex)) {
		return nil, RefusedError(clusterpb.Refusal_REFUSAL_STALE_BASE)
	}
	outcome, err := r.Machine.Propose(ctx, cmd)
	if (cmd.GetChecksum() != nil || cmd.GetMerge() != nil) && err == nil {
		_ = r.Group.Announce(ctx) // It only saves the followers a wait.
	}
	if refusal := outcome.GetRefusal(); refusal != clusterpb.Refusal_REFUSAL_UNSPECIFIED {
		return nil, RefusedError(refusal)
	}
	return outcome, err
}
