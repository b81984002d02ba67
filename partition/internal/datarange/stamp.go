package datarange

import (
	"context"
	"slices"

	"trestle/partition/clock"
	"trestle/partition/internal/consensus"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// stampAndCommit commits a command, with the time if it needs one.
func (r *Range) stampAndCommit(ctx context.Context, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	if !table.NeedsTime(cmd) {
		return r.Commit(ctx, cmd)
	}
	if r.State().GetClosed() == 0 && r.judgesExpiry(cmd) {
		if err := r.catchUpOnce(ctx); err != nil {
			return nil, err
		}
		r.closer.mu.RLock()
		defer r.closer.mu.RUnlock()
	}
	if err := r.stamp(ctx, cmd, entity.Ticks(max(cmd.GetExpire().GetCutoff(), cmd.SettlesAt()))); err != nil {
		return nil, err
	}
	return r.Commit(ctx, cmd)
}

// stamp gives a command the present time, or notBefore if that is later.
func (r *Range) stamp(ctx context.Context, cmd *clusterpb.Command, notBefore entity.Ticks) error {
	now, err := r.Now(ctx)
	// A router may hear of an upgrade before this node does.
	cmd.Time, cmd.Closes, cmd.LatestTime = int64(max(now.Earliest, notBefore)), r.canClose() || cmd.Version() >= clusterpb.FourthVersion, 0
	if cmd.Closes && int64(now.Latest) > cmd.Time {
		cmd.LatestTime = int64(now.Latest)
	}
	return err
}

// Now returns the time for a leader to go by. If the node can't tell, it fails with ErrNotLeader, and the router tries again.
func (r *Range) Now(ctx context.Context) (clock.Reading, error) {
	hasOtherVoter := slices.ContainsFunc(r.State().GetRange().GetMembers(), func(m *clusterpb.Member) bool {
		return m.Voter && m.Node != r.Self.Node
	})
	now, err := r.shared.Clock.Now(ctx, hasOtherVoter)
	if err != nil {
		return now, consensus.ErrNotLeader
	}
	now.Earliest = r.inheritedTime(now.Earliest)
	return now, nil
}
