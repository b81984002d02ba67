package datarange

import (
	"context"

	"trestle/partition/clock"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// In a cluster of version 3, apply judges a write at whatever time it carries, so the leader has to keep the times in
// order. It closes the range with a write of nothing, once the writes that it has stamped are through, and stamps
// none earlier from then on. That write raises the last Timestamp, which tells the next leader where to go on from.
//
// One case stays open: a write that fails because its entity has expired leaves no trace, so a write that was
// stamped just before it, or the next leader, can still find that entity.

// maxInheritedLead is how far two clocks that each agree with the rest can differ. A last Timestamp further ahead
// than this came from a wrong clock, and must expire nothing.
const maxInheritedLead = entity.Ticks(2 * clock.MaxOffset / entity.Tick)

func closeInVersion3() *clusterpb.Command {
	return &clusterpb.Command{Kind: &clusterpb.Command_Write{Write: &clusterpb.Write{}}}
}

// inheritedTime raises the time to where a leader of version 3 may have closed the range.
func (r *Range) inheritedTime(now entity.Ticks) entity.Ticks {
	if state := r.State(); state.GetClosed() == 0 && entity.Ticks(state.GetClock()) <= now+maxInheritedLead {
		now = max(now, entity.Ticks(state.GetClock()))
	}
	return max(now, entity.Ticks(r.closer.at.Load()))
}

// judgesExpiry reports whether a command's time decides what has expired.
func (r *Range) judgesExpiry(cmd *clusterpb.Command) bool {
	return cmd.GetConfigureTable() != nil || cmd.GetWrite() != nil && r.Tables.State(cmd.GetWrite().TableId).Expires()
}

// catchUpOnce makes sure that inheritedTime sees every close by an earlier leader.
func (r *Range) catchUpOnce(ctx context.Context) error {
	if term := r.Group.Term(); r.closer.caughtUp.Load() != term {
		if err := r.Group.Read(ctx); err != nil {
			return err
		}
		r.closer.caughtUp.Store(term)
	}
	return nil
}
