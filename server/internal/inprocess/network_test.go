package inprocess

import (
	"context"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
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
			return lossyStream{stream, func() bool {
				c.mu.Lock()
				defer c.mu.Unlock()
				return c.nodes[from] == n && target != nil && c.nodes[to] == target && !c.isolated[from] && !c.isolated[to]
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
	connected func() bool
}

func (s lossyStream) SendMsg(m any) error {
	if !s.connected() {
		return nil
	}
	return s.ClientStream.SendMsg(m)
}

func (s lossyStream) RecvMsg(m any) error {
	if err := s.ClientStream.RecvMsg(m); err != nil || s.connected() {
		return err
	}
	return errCut
}
