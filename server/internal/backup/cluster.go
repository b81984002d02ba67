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

// A call is given up once it has failed both for retryTime and leastTries times, since one read of a range may take longer.
const (
	retryTime  = 2 * time.Minute
	leastTries = 5
)

var errUpgraded = errors.New("the cluster has been upgraded beyond this release of Trestle: take the backup with a newer one")

// notKeptError says that the cluster has let go of a hold or a pin.
type notKeptError string

func (e notKeptError) Error() string { return string(e) }

func isNotKept(err error) bool { return errors.As(err, new(notKeptError)) }

// refusedError says that the caller's credential has ended, or does not allow a call.
type refusedError string

func (e refusedError) Error() string { return string(e) }

func isRefused(err error) bool { return errors.As(err, new(refusedError)) }

// Cluster makes calls through one node until that fails, and then through the next.
type Cluster struct {
	ID string
	// Nodes are connections to cluster ports.
	Nodes []*grpc.ClientConn
	// IndexKeys are from the cluster secrets, or the operator's credential. The first encrypts the index of an encrypted backup, and any decrypts one.
	IndexKeys [][]byte

	current atomic.Int64
	// version is the cluster's, as readCatalog last found it.
	version atomic.Uint32
}

// try repeats a call through failovers and restarts. An error that is not a gRPC status ends it at once.
func (c *Cluster) try(ctx context.Context, call func(context.Context, clusterpb.BackupServiceClient) error) error {
	var firstFailure time.Time
	backoff := wait.Backoff{First: 20 * time.Millisecond, Longest: time.Second}
	for tries := 1; ; tries++ {
		node := c.current.Load()
		err := call(peers.InCluster(ctx, c.ID), clusterpb.NewBackupServiceClient(peers.AtVersion(c.Nodes[node], c.version.Load())))
		failure, isStatus := status.FromError(err)
		if err == nil || !isStatus {
			return err
		}
		switch failure.Code() {
		// FailedPrecondition is from a node of another cluster, or of none.
		case codes.Unavailable, codes.Canceled, codes.DeadlineExceeded, codes.FailedPrecondition:
		case codes.Unauthenticated, codes.PermissionDenied:
			return refusedError(failure.Message())
		case codes.OutOfRange:
			return notKeptError(failure.Message())
		default:
			return errors.New(failure.Message())
		}
		if tries == 1 {
			firstFailure = time.Now()
		}
		if tries >= leastTries && time.Since(firstFailure) > retryTime {
			return fmt.Errorf("gave up on the cluster after %v: %s", retryTime, peers.Explain(err))
		}
		c.current.CompareAndSwap(node, (node+1)%int64(len(c.Nodes)))
		if !backoff.Pause(ctx) {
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

func (c *Cluster) readCatalog(ctx context.Context, withKeys bool) (*clusterpb.ReadCatalogResponse, error) {
	catalog, err := ask(ctx, c, clusterpb.BackupServiceClient.ReadCatalog, &clusterpb.ReadCatalogRequest{WithKeys: withKeys})
	c.version.Store(catalog.GetVersion())
	return catalog, err
}
