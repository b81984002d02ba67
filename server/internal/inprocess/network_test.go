package inprocess

import (
	"context"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"trestle/proto/clusterpb"
)

var errCut = errors.New("the network is cut")

func (c *cluster) dial(from string, n *node, to string) (grpc.ClientConnInterface, error) {
	if conn, ok := n.conns.Load(to); ok {
		return conn.(*grpc.ClientConn), nil
	}
	conn, err := grpc.NewClient("passthrough:///"+to,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 10 * time.Millisecond, Multiplier: 1, MaxDelay: 10 * time.Millisecond}, MinConnectTimeout: time.Second}),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			if target := c.node(to); target != nil {
				return target.listener.DialContext(ctx)
			}
			return nil, errCut
		}),
		grpc.WithStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			target := c.node(to)
			stream, err := open(ctx, desc, cc, method, opts...)
			return lossyStream{stream, c.noteSent, func() bool {
				c.mu.Lock()
				defer c.mu.Unlock()
				return c.nodes[from] == n && target != nil && c.nodes[to] == target && !c.isolated[from] && !c.isolated[to] &&
					!c.severed[[2]string{from, to}]
			}}, err
		}))
	if err != nil {
		return nil, err
	}
	first, lost := n.conns.LoadOrStore(to, conn)
	if lost {
		_ = conn.Close()
	}
	return first.(*grpc.ClientConn), nil
}

// lossyStream silently drops what is sent while the network is cut, and fails on what then arrives.
type lossyStream struct {
	grpc.ClientStream
	sent      func(any)
	connected func() bool
}

func (s lossyStream) SendMsg(m any) error {
	if !s.connected() {
		return nil
	}
	s.sent(m)
	return s.ClientStream.SendMsg(m)
}

func (s lossyStream) RecvMsg(m any) error {
	if err := s.ClientStream.RecvMsg(m); err != nil || s.connected() {
		return err
	}
	return errCut
}

// traffic counts the calls that have passed between nodes.
type traffic struct{ pings, preVotes, votes, forRanges int }

func (c *cluster) noteSent(message any) {
	frame, _ := message.(*clusterpb.ExchangeRequest)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, call := range frame.GetCalls() {
		switch call.Kind.(type) {
		case nil:
			c.sent.pings++
			continue
		case *clusterpb.RaftCall_PreVote:
			c.sent.preVotes++
		case *clusterpb.RaftCall_Vote:
			c.sent.votes++
		}
		c.sent.forRanges++
	}
}

func (c *cluster) traffic() traffic {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sent
}

// sever cuts or mends the way that one node's calls take to another.
func (c *cluster) sever(from, to string, severed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.severed[[2]string{from, to}] = severed
}
