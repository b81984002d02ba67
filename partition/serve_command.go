package partition

import (
	"context"
	"slices"

	"trestle/partition/consensus"
	"trestle/partition/entity"
	"trestle/partition/outcomes"
	"trestle/proto/clusterpb"
)

// command leaves every other check to apply, since only apply can tell what became of an earlier try.
func (r *replica) command(ctx context.Context, cmd *clusterpb.Command, inDoubt bool) (*clusterpb.Outcome, error) {
	if !r.group.IsLeader() {
		return nil, consensus.ErrNotLeader
	}
	if len(cmd.RequestId) > 0 && !inDoubt && !outcomes.Lasts(r.state.Load(), cmd.BaseIndex) {
		return nil, refusedError(clusterpb.Refusal_REFUSAL_STALE_BASE)
	}
	if ops := cmd.GetWrite().GetOps(); len(ops) > 0 {
		if r.group.ShortOfRoom() && slices.ContainsFunc(ops, needsSpace) {
			return nil, refusedError(clusterpb.Refusal_REFUSAL_DISK_FULL)
		}
		if r.node.pacer.wait(ctx, cmd.SizeVT()) != nil {
			return nil, consensus.ErrBusy
		}
		r.load.record(ops[0].Key, len(ops))
	}
	outcome, err := r.propose(ctx, cmd)
	if cmd.GetChecksum() != nil && err == nil {
		_ = r.group.Announce(ctx) // It only saves the followers a wait.
	}
	if refusal := outcome.GetRefusal(); refusal != clusterpb.Refusal_REFUSAL_UNSPECIFIED {
		return nil, refusedError(refusal)
	}
	return outcome, err
}

func needsSpace(op *clusterpb.Write_Op) bool { return entity.OpKind(op.Kind) != entity.Delete }
