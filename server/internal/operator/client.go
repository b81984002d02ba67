// Package operator is the operator's end of the calls that package admin serves. It has the work of
// "trestle cluster" and "trestle account" that takes more than one call: choosing, repeating and waiting.
package operator

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/proto/wait"
	"trestle/server"
	"trestle/server/internal/backup"
	"trestle/server/internal/peers"
	"trestle/server/secret"
)

const (
	describeTimeout = 3 * time.Second
	statusTimeout   = 15 * time.Second
	pollInterval    = 250 * time.Millisecond
	// A wait outlasts a restart of the nodes that it asks, but not their loss.
	silenceTimeout = time.Minute
)

var errNoCatalog = errors.New(`the node has had no word from the catalog: see "trestle cluster status"`)

// Client makes each call through the first of its nodes that answers. Every call is safe to repeat.
type Client struct {
	// Waiting is told what a call that takes long is waiting for, each time that changes.
	Waiting func(left string)

	proof secret.Proof
	nodes []string
	conns []*grpc.ClientConn

	mu sync.Mutex
	// answered is the last node that answered.
	answered server.NodeInfo
}

// Dial takes nodes as HOST:PORT, each with its --port.
func Dial(proof secret.Proof, nodes []string) (*Client, error) {
	c := &Client{proof: proof, nodes: nodes, Waiting: func(string) {}}
	for _, node := range nodes {
		conn, err := server.Dial(proof, node)
		if err != nil {
			c.Close()
			return nil, err
		}
		c.conns = append(c.conns, conn)
	}
	return c, nil
}

// Close closes the connections.
func (c *Client) Close() {
	for _, conn := range c.conns {
		_ = conn.Close() // It fails only if it is closed already.
	}
}

func (c *Client) call(ctx context.Context, do func(clusterpb.AdminServiceClient) error) error {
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
			if status.Code(err) == codes.Unimplemented {
				return fmt.Errorf(`node %s has an older release, which can't do this: give every node the new one, and run "trestle cluster upgrade"`, c.nodes[i])
			}
			if code := status.Code(err); code != codes.Unavailable && code != codes.DeadlineExceeded && code != codes.Canceled {
				return errors.New(status.Convert(err).Message())
			}
		}
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		if status.Code(err) == codes.Unauthenticated {
			return errors.New(status.Convert(err).Message())
		}
		causes = append(causes, fmt.Sprintf("node %s: %s", c.nodes[i], peers.Explain(err)))
	}
	return fmt.Errorf("cannot use %s", strings.Join(causes, "; nor "))
}

// ask is call for one method.
func ask[Request, Response any](ctx context.Context, c *Client,
	method func(clusterpb.AdminServiceClient, context.Context, Request, ...grpc.CallOption) (Response, error), req Request,
) (resp Response, err error) {
	err = c.call(ctx, func(admin clusterpb.AdminServiceClient) error {
		resp, err = method(admin, ctx, req)
		return err
	})
	return resp, err
}

// tell is ask for a method whose response is empty.
func tell[Request, Response any](ctx context.Context, c *Client,
	method func(clusterpb.AdminServiceClient, context.Context, Request, ...grpc.CallOption) (Response, error), req Request,
) error {
	_, err := ask(ctx, c, method, req)
	return err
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

// Status works without a quorum.
func (c *Client) Status(ctx context.Context) (resp *clusterpb.StatusResponse, err error) {
	err = c.call(ctx, func(admin clusterpb.AdminServiceClient) error {
		ctx, cancel := context.WithTimeout(ctx, statusTimeout)
		defer cancel()
		resp, err = admin.Status(ctx, &clusterpb.StatusRequest{})
		return err
	})
	return resp, err
}

// fullStatus fails unless the status includes what the catalog knows.
func (c *Client) fullStatus(ctx context.Context) (*clusterpb.StatusResponse, error) {
	resp, err := c.Status(ctx)
	if err == nil && resp.Replicas == 0 {
		return nil, errNoCatalog
	}
	return resp, err
}

// Nodes returns the nodes as they were named, but with the last that answered first.
func (c *Client) Nodes() []server.NodeInfo {
	c.mu.Lock()
	defer c.mu.Unlock()
	nodes := []server.NodeInfo{c.answered}
	for _, address := range c.nodes {
		if address != c.answered.Address {
			nodes = append(nodes, server.NodeInfo{Address: address, TLS: c.answered.TLS})
		}
	}
	return nodes
}

// ForBackups fails at once if no node can be used, whereas calls through its result retry for minutes.
func (c *Client) ForBackups(ctx context.Context) (*backup.Cluster, error) {
	resp, err := c.Status(ctx)
	return &backup.Cluster{ID: resp.GetCluster(), Nodes: c.conns, IndexKeys: c.proof.BackupKeys()}, err
}

// await polls the status until check finds nothing left to do.
func (c *Client) await(ctx context.Context, check func(*clusterpb.StatusResponse) (left string, err error)) error {
	return poll(ctx, c, pollInterval, c.fullStatus, check)
}

// poll reads something of the cluster until check finds nothing left to do.
func poll[T any](ctx context.Context, c *Client, interval time.Duration, read func(context.Context) (T, error), check func(T) (left string, err error)) error {
	var last string
	for heardAt := time.Now(); ; {
		var left string
		switch resp, err := read(ctx); {
		case ctx.Err() != nil:
			return errors.New("stopped waiting, but the cluster goes on with the change")
		case errors.Is(err, errNoCatalog):
			left = "the node that was asked has yet to hear from the catalog"
		case err != nil && time.Since(heardAt) > silenceTimeout:
			return fmt.Errorf("stopped waiting, but the cluster goes on with the change: %w", err)
		case err != nil:
			left = err.Error()
		default:
			if left, err = check(resp); left == "" || err != nil {
				return err
			}
			heardAt = time.Now()
		}
		if left != last {
			c.Waiting(left)
		}
		last = left
		wait.Pause(ctx, interval)
	}
}
