package partition

import (
	"context"

	"google.golang.org/protobuf/proto"

	"trestle/partition/errcode"
	"trestle/proto/clusterpb"
)

// propose stamps a command with this node's clock and commits it.
func (r *replica) propose(ctx context.Context, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	now := r.node.now()
	if cmd.Time = int64(now); r.expiresBy(cmd) {
		if err := r.node.checkTime(ctx, now); err != nil {
			return nil, err
		}
	}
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
