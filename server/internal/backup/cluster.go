package backup

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/proto/wait"
	"trestle/server/internal/peers"
)

const (
	// A call is given up once it has failed for this long, and this often: one try of an export may take longer.
	patience   = 2 * time.Minute
	leastTries = 5

	minPause = 20 * time.Millisecond
	maxPause = time.Second
)

// Cluster makes calls through one node until that fails, and then through the next.
type Cluster struct {
	ID string
	// Nodes are connections to cluster ports.
	Nodes []*grpc.ClientConn

	current atomic.Int64
}

// try repeats a call through failovers and restarts. An error that is not a gRPC status ends it at once.
func (c *Cluster) try(ctx context.Context, call func(context.Context, clusterpb.BackupServiceClient) error) error {
	var firstFailure time.Time
	for tries, pause := 1, minPause; ; tries, pause = tries+1, min(2*pause, maxPause) {
		node := c.current.Load()
		err := call(peers.InCluster(ctx, c.ID), clusterpb.NewBackupServiceClient(c.Nodes[node]))
		failure, isStatus := status.FromError(err)
		if err == nil || !isStatus {
			return err
		}
		switch failure.Code() {
		// FailedPrecondition is from a node of another cluster, or of none.
		case codes.Unavailable, codes.Canceled, codes.DeadlineExceeded, codes.FailedPrecondition:
		case codes.Unimplemented:
			return errors.New("the node has a release of Trestle that has no backups")
		default:
			return errors.New(failure.Message())
		}
		if tries == 1 {
			firstFailure = time.Now()
		}
		if tries >= leastTries && time.Since(firstFailure) > patience {
			return fmt.Errorf("gave up on the cluster after %v: %s", patience, peers.Explain(err))
		}
		c.current.CompareAndSwap(node, (node+1)%int64(len(c.Nodes)))
		if !wait.Pause(ctx, pause) {
			return ctx.Err()
		}
	}
}

// ask is try for one method.
func ask[Request, Response any](ctx context.Context, c *Cluster,
	method func(clusterpb.BackupServiceClient, context.Context, Request, ...grpc.CallOption) (Response, error), req Request,
) (resp Response, err error) {
	err = c.try(ctx, func(ctx context.Context, node clusterpb.BackupServiceClient) error {
		resp, err = method(node, ctx, req)
		return err
	})
	return resp, err
}
