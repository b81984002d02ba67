package partition

import (
	"context"
	"errors"
	"slices"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/outcomes"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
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
		r.load.record(ops[0].Key, len(ops))
		cmd.GetWrite().MayStage = len(ops) > 1 && r.node.cfg.ClusterVersion() >= clusterpb.FourthVersion
	}
	outcome, err := r.proposeInTurn(ctx, cmd)
	if cmd.GetChecksum() != nil && err == nil {
		_ = r.group.Announce(ctx) // It only saves the followers a wait.
	}
	if refusal := outcome.GetRefusal(); refusal != clusterpb.Refusal_REFUSAL_UNSPECIFIED {
		return nil, refusedError(refusal)
	}
	return outcome, err
}

// proposeInTurn proposes a command once the node can afford to apply it, and returns once it is wholly applied.
func (r *replica) proposeInTurn(ctx context.Context, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	if r.table == nil {
		return r.propose(ctx, cmd)
	}
	cost, tableID, t := r.costOf(cmd).Total(), table.Changes(cmd), &turn{ctx: ctx}
	defer t.end()
	err := r.awaitTurn(t, cmd, tableID, cost)
	var outcome *clusterpb.Outcome
	if err == nil {
		outcome, err = r.propose(consensus.WithCost(ctx, tableID, cost), cmd)
	}
	if errors.Is(err, consensus.ErrBusy) {
		r.node.budget.refused.Inc()
	} else if err == nil && cmd.GetWrite().GetMayStage() {
		_ = r.awaitWhole(ctx, tableID) // The outcome stands, and reads wait for the rest.
	}
	return outcome, err
}

func (r *replica) awaitTurn(t *turn, cmd *clusterpb.Command, tableID uint64, cost int) error {
	n, b, bytes := r.node, r.node.budget, cmd.SizeVT()
	lane, weight := &b.small, max(cost, bytes)
	if weight > smallCommandBytes {
		lane = &b.large
	}
	err := t.join(lane, int64(bytes))
	if err == nil && cost > 0 && n.pacer.active.Load() {
		err = t.wait(func(ctx context.Context) error { return n.pacer.wait(ctx, cost) })
	}
	// A split has to finish any staged write first.
	heavy := cost > table.StagedBytes
	if err == nil && (heavy || cmd.GetSplit() != nil) {
		err, weight = t.acquire(b.heavy, 1), bytes+stepCost
	}
	if err == nil && tableID != 0 {
		if err = t.lock(&b.tables, tableInRange{r.rangeID, tableID}, heavy); err == nil {
			err = r.awaitWhole(t.ctx, tableID)
		}
	}
	if err == nil {
		err = t.acquire(lane.proposing, min(int64(weight), lane.size))
	}
	if err == nil && weight > table.LargeBytes {
		err = t.wait(n.store.awaitFlushes)
	}
	return err
}

func needsSpace(op *clusterpb.Write_Op) bool { return entity.OpKind(op.Kind) != entity.Delete }
