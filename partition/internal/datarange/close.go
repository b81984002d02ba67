package datarange

import (
	"context"
	"sync"
	"sync/atomic"

	"trestle/partition/internal/consensus"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// closer is what a leader knows of the closing of its range.
type closer struct {
	// mu lets one close go at a time, so that those who wait share the next.
	mu sync.RWMutex
	// at is the time of the last close that this replica proposed and has applied.
	at atomic.Int64
	// caughtUp is the last term in which a leader of version 3 is known to have applied all earlier terms.
	caughtUp atomic.Uint64
}

// closeAt returns once this replica's store has the range closed at a time or later: no write that is not yet in
// the store will be judged before that time, or get a Timestamp at or below it. The time must come from r.Now.
func (r *Range) closeAt(ctx context.Context, at entity.Ticks) error {
	if !r.Group.IsLeader() {
		return consensus.ErrNotLeader
	}
	r.closer.mu.Lock()
	defer r.closer.mu.Unlock()
	if r.closer.at.Load() >= int64(at) {
		return nil
	}
	cmd := &clusterpb.Command{Kind: &clusterpb.Command_Close{Close: &clusterpb.Close{}}}
	if !r.canClose() {
		cmd = closeInVersion3()
	}
	if err := r.stamp(ctx, cmd, at); err != nil {
		return err
	}
	// Whatever became of the command, the caller can only try again.
	if outcome, err := r.Commit(ctx, cmd); err != nil || outcome.Refusal != clusterpb.Refusal_REFUSAL_UNSPECIFIED {
		return consensus.ErrNotLeader
	}
	r.closer.at.Store(cmd.Time)
	r.shared.closes.Inc()
	return nil
}

// canClose reports whether every replica knows how to close the range.
func (r *Range) canClose() bool {
	return r.State().GetClosed() != 0 || r.shared.ClusterVersion() >= clusterpb.FourthVersion
}
