package datarange

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"trestle/partition/internal/consensus"
	"trestle/partition/internal/replica"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// Propose proposes a command once it is free of locks and the node can afford to apply it, and returns once it is wholly applied.
func (r *Range) Propose(ctx context.Context, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	for _, write := range cmd.Writes() {
		if ops := write.Ops; len(ops) > 0 {
			if r.Group.ShortOfRoom() && slices.ContainsFunc(ops, needsSpace) {
				return nil, replica.RefusedError(clusterpb.Refusal_REFUSAL_DISK_FULL)
			}
			r.Load.Record(ops[0].Key, len(ops))
			write.MayStage = len(ops) > 1 && r.shared.ClusterVersion() >= clusterpb.FourthVersion
		}
	}
	if at := cmd.SettlesAt(); at != 0 {
		if err := r.awaitPast(ctx, entity.Ticks(at), false); err != nil {
			return nil, err
		}
	}
	return r.proposeUnlocked(ctx, cmd)
}

func (r *Range) proposeInTurn(ctx context.Context, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	cost, tableIDs, t := r.costOf(cmd).Total(), r.Tables.AppendChanges(make([]uint64, 0, 1), cmd), &turn{ctx: ctx}
	defer t.end()
	err := r.awaitTurn(t, cmd, tableIDs, cost)
	var outcome *clusterpb.Outcome
	if err == nil {
		if r.lookAhead(cmd); cmd.GetResolve() != nil && cost <= smallCommandBytes {
			ctx = r.queue.atLeisure(ctx)
		}
		outcome, err = r.stampAndCommit(consensus.WithCost(ctx, cmp.Or(tableIDs...), cost), cmd)
	}
	if errors.Is(err, consensus.ErrBusy) {
		r.shared.budget.refused.Inc()
	} else if err == nil && (cmd.GetWrite() == nil || cmd.GetWrite().MayStage) {
		_ = r.awaitWhole(ctx, tableIDs...) // The outcome stands, and reads wait for the rest.
	}
	return outcome, err
}

func (r *Range) awaitTurn(t *turn, cmd *clusterpb.Command, tableIDs []uint64, cost int) error {
	b, pacer, bytes := r.shared.budget, r.Store.Pacer, cmd.SizeVT()
	lane, weight := &b.small, max(cost, bytes)
	if weight > smallCommandBytes {
		lane = &b.large
	}
	err := t.join(lane, int64(bytes))
	if err == nil && cost > 0 && pacer.Active() {
		err = t.wait(func(ctx context.Context) error { return pacer.Wait(ctx, cost) })
	}
	heavy := cost > table.StagedBytes
	if err == nil && (heavy || table.GivesKeysAway(cmd)) {
		err, weight = t.acquire(b.heavy, 1), bytes+stepCost
	}
	// A transaction takes its turn with its first table.
	if tableID := cmp.Or(tableIDs...); err == nil && tableID != 0 {
		if err = t.lock(&b.tables, tableInRange{r.RangeID, tableID}, heavy); err == nil {
			err = r.awaitWhole(t.ctx, tableIDs...)
		}
	}
	if err == nil {
		err = t.acquire(lane.proposing, min(int64(weight), lane.size))
	}
	if err == nil && weight > table.LargeBytes {
		err = t.wait(r.Store.AwaitFlushes)
	}
	return err
}

// lookAhead looks an insert's keys up once, for all the replicas, and likewise a transaction's decision.
func (r *Range) lookAhead(cmd *clusterpb.Command) {
	// The router may have tried another range with this very command. A leader of version 3 would leave that one's index in it.
	if write := cmd.GetWrite(); write != nil {
		write.AbsentAt = r.absentAt(func() (bool, error) { return table.AllAbsent(r.Store.State, write) })
	} else if t := cmd.GetTransact(); t != nil && !t.Prepare {
		t.UndecidedAt = r.absentAt(func() (bool, error) { return table.IsUndecided(r.Store.State, t.Attempt) })
	}
}

// absentAt returns an entry after which a lookup has found nothing, or 0.
func (r *Range) absentAt(look func() (absent bool, err error)) uint64 {
	if len(r.State().GetRange().GetMembers()) == 1 || r.shared.ClusterVersion() < clusterpb.FourthVersion {
		return 0
	}
	// The state's own index is no good, since it rises before the store holds the entry.
	applied := r.Group.Applied()
	absent, err := look()
	if r.Store.Must(err); !absent {
		return 0
	}
	return applied
}

// needsSpace counts a check that returns its entity, since that is stored with the outcome and nothing is freed.
func needsSpace(op *clusterpb.Write_Op) bool {
	kind := entity.OpKind(op.Kind)
	return kind.Stores() || op.Decision != nil || kind == entity.Check && entity.Returns(op.Returns) != entity.ReturnsNothing
}
