package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/proto/wait"
	"trestle/server"
	"trestle/server/internal/peers"
	"trestle/server/secret"
)

const (
	describeTimeout = 3 * time.Second
	statusTimeout   = 15 * time.Second
	progressPoll    = 250 * time.Millisecond
	// A wait outlasts a restart of the nodes that it asks, but not their loss.
	silencePatience = time.Minute
)

var errNoCatalog = errors.New(`the node has had no word from the catalog: see "trestle cluster status"`)

// adminClient makes each call through the first of its nodes that answers. Every call is safe to repeat.
type adminClient struct {
	nodes []string
	conns []*grpc.ClientConn
	// answered is the node that last did.
	answered server.NodeInfo
	mu       sync.Mutex
}

func dialAdmin(secrets secret.Ring, nodes []string) (*adminClient, error) {
	c := &adminClient{nodes: nodes}
	for _, node := range nodes {
		conn, err := server.Dial(secrets, node)
		if err != nil {
			c.close()
			return nil, err
		}
		c.conns = append(c.conns, conn)
	}
	return c, nil
}

func (c *adminClient) close() {
	for _, conn := range c.conns {
		_ = conn.Close() // It fails only if it is closed already.
	}
}

func (c *adminClient) call(ctx context.Context, do func(clusterpb.AdminServiceClient) error) error {
	var causes []string
	for i, conn := range c.conns {
		described, err := checkMember(ctx, conn)
		if err == nil {
			c.mu.Lock()
			c.answered = server.NodeInfo{Address: c.nodes[i], TLS: described.Tls}
			c.mu.Unlock()
			if err = do(clusterpb.NewAdminServiceClient(conn)); err == nil {
				return nil
			}
			if code := status.Code(err); code != codes.Unavailable && code != codes.DeadlineExceeded && code != codes.Canceled {
				return errors.New(status.Convert(err).Message())
			}
		}
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		causes = append(causes, fmt.Sprintf("node %s: %s", c.nodes[i], peers.Explain(err)))
	}
	return fmt.Errorf("cannot use %s", strings.Join(causes, "; nor "))
}

// ask is call for one method.
func ask[Request, Response any](ctx context.Context, c *adminClient,
	method func(clusterpb.AdminServiceClient, context.Context, Request, ...grpc.CallOption) (Response, error), req Request,
) (resp Response, err error) {
	err = c.call(ctx, func(admin clusterpb.AdminServiceClient) error {
		resp, err = method(admin, ctx, req)
		return err
	})
	return resp, err
}

// checkMember is a quick call, so that a frozen or empty node is passed over before a slow one is given to it.
func checkMember(ctx context.Context, conn *grpc.ClientConn) (*clusterpb.DescribeResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	described, err := clusterpb.NewNodeServiceClient(conn).Describe(ctx, &clusterpb.DescribeRequest{})
	if err == nil && described.Cluster == "" {
		return nil, errors.New("it is not in a cluster yet")
	}
	return described, err
}

func (c *adminClient) status(ctx context.Context) (resp *clusterpb.StatusResponse, err error) {
	err = c.call(ctx, func(admin clusterpb.AdminServiceClient) error {
		ctx, cancel := context.WithTimeout(ctx, statusTimeout)
		defer cancel()
		resp, err = admin.Status(ctx, &clusterpb.StatusRequest{})
		return err
	})
	return resp, err
}

// await polls the status until check finds nothing left to do, and shows what is left each time that changes.
func (c *adminClient) await(ctx context.Context, progress io.Writer, check func(*clusterpb.StatusResponse) (left string, err error)) error {
	var last string
	for heardAt := time.Now(); ; {
		var left string
		switch resp, err := c.status(ctx); {
		case ctx.Err() != nil:
			return errors.New("stopped waiting, but the cluster goes on with the change")
		case err != nil && time.Since(heardAt) > silencePatience:
			return fmt.Errorf("stopped waiting, but the cluster goes on with the change: %w", err)
		case err != nil:
			left = err.Error()
		case resp.Replicas == 0:
			left = "the node that was asked has yet to hear from the catalog"
		default:
			if left, err = check(resp); left == "" || err != nil {
				return err
			}
			heardAt = time.Now()
		}
		if left != last {
			fmt.Fprintf(progress, "Waiting: %s\n", shown(left))
		}
		last = left
		wait.Pause(ctx, progressPoll)
	}
}
