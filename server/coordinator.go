package server

import (
	"context"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/router"
)

// coordinator is the node's router as its replicas see it. They start before it does.
type coordinator struct{ node *Node }

func (c coordinator) IsRunning(ctx context.Context, attempt *clusterpb.Attempt) bool {
	return c.node.awaitStart(ctx) == nil && c.node.router.IsRunning(ctx, attempt)
}

func (c coordinator) Decide(ctx context.Context, decide *clusterpb.Decide) (*clusterpb.Resolve, error) {
	if err := c.node.awaitStart(ctx); err != nil {
		return nil, err
	}
	return c.node.router.Decide(ctx, decide)
}

func (c coordinator) OldestLock(ctx context.Context, spans keys.Spans) (entity.Ticks, error) {
	if err := c.node.awaitStart(ctx); err != nil {
		return 0, err
	}
	return c.node.router.OldestLock(ctx, spans)
}

// withAttempts has the router answer for its attempts, and leaves all else to the replicas.
func (n *Node) withAttempts(replicas router.Handler) router.Handler {
	return func(ctx context.Context, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
		if req.GetAttempt() == 0 {
			return replicas(ctx, req)
		}
		return &clusterpb.CallResponse{Kind: &clusterpb.CallResponse_Running{Running: n.router.IsMaking(req.GetAttempt())}}, nil
	}
}
