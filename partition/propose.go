package partition

import (
	"context"

	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
)

// propose commits a command, with the time if it needs one.
func (r *replica) propose(ctx context.Context, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	if !table.NeedsTime(cmd) {
		return r.commit(ctx, cmd)
	}
	if r.state.Load().GetClosed() == 0 && r.judgesExpiry(cmd) {
		if err := r.catchUpOnce(ctx); err != nil {
			return nil, err
		}
		r.closer.mu.RLock()
		defer r.closer.mu.RUnlock()
	}
	if err := r.stamp(ctx, cmd, entity.Ticks(cmd.GetExpire().GetCutoff())); err != nil {
		return nil, err
	}
	return r.commit(ctx, cmd)
}

// stamp gives a command the present time, or notBefore if that is later.
func (r *replica) stamp(ctx context.Context, cmd *clusterpb.Command, notBefore entity.Ticks) error {
	now, err := r.now(ctx)
	cmd.Time, cmd.Closes, cmd.LatestTime = int64(max(now.Earliest, notBefore)), r.canClose(), 0
	if cmd.Closes && int64(now.Latest) > cmd.Time {
		cmd.LatestTime = int64(now.Latest)
	}
	return err
}

func (r *replica) commit(ctx context.Context, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	data, err := cmd.MarshalVT()
	if err == nil && cmd.GetWrite() == nil {
		// The fast encoder lets invalid UTF-8 through, which would stop every replica when it came to be stored.
		_, err = proto.Marshal(cmd)
	}
	if err != nil {
		return errcode.New(errcode.InvalidInput, "The request cannot be stored: %v.", err).Outcome(), nil
	}
	return r.group.Propose(ctx, data)
}
