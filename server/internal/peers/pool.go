// Package peers connects a node to the others, by node id, over mutual TLS.
package peers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"trestle/proto/tablepb"
	"trestle/server/secret"
)

const (
	// The largest message is the whole catalog, at some 100 bytes for each table.
	maxMessageBytes = 256 << 20
	// Fixed windows spare gRPC its pings to measure the link, which cost more than small calls do.
	streamWindowBytes = 4 << 20
	connWindowBytes   = 16 << 20

	// A connection that has been silent for keepaliveIdle, which is gRPC's least, is probed.
	keepaliveIdle    = 10 * time.Second
	keepaliveTimeout = 3 * time.Second
	connectTimeout   = 2 * time.Second
	// A connection that nothing has used for this long stops dialing, so a node that has left costs nothing.
	idleTimeout = time.Minute
)

// The wait between dials is kept short, rather than reset when an address changes: gRPC's reset has a data race.
var nodeDialing = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 250 * time.Millisecond},
	MinConnectTimeout: connectTimeout,
}

// Config describes a Pool.
type Config struct {
	Secrets secret.Ring
	// Cluster returns the id of this node's cluster, or "".
	Cluster func() string
	// Resolve returns a node's address. It is asked at each dial, since addresses change.
	Resolve func(node string) (address string, ok bool)
	// Gone is told each time that a node's address refuses a connection.
	Gone func(node string)
}

// Pool keeps connections to other nodes.
type Pool struct {
	cfg Config

	mu    sync.RWMutex
	conns map[connKey]*grpc.ClientConn // Nil once closed.
	// links maps a node to its *forwardLink.
	links sync.Map
}

type connKey struct{ node, lane string }

// NewPool returns an empty Pool.
func NewPool(cfg Config) *Pool { return &Pool{cfg: cfg, conns: make(map[connKey]*grpc.ClientConn)} }

// Conn returns the connection to a node for one kind of traffic. It doesn't wait for it to be up.
func (p *Pool) Conn(node, lane string) (*grpc.ClientConn, error) {
	key := connKey{node, lane}
	p.mu.RLock()
	conn := p.conns[key]
	p.mu.RUnlock()
	if conn != nil {
		return conn, nil
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns == nil {
		return nil, net.ErrClosed
	}
	if p.conns[key] == nil {
		tlsConfig, err := p.cfg.Secrets.ClientTLS(node)
		if err != nil {
			return nil, err
		}
		conn, err := newClient(fromNode, credentials.NewTLS(tlsConfig), func(ctx context.Context, _ string) (net.Conn, error) { return p.dial(ctx, node) },
			grpc.WithConnectParams(nodeDialing), grpc.WithPerRPCCredentials(clusterName(p.cfg.Cluster)))
		if err != nil {
			return nil, err
		}
		p.conns[key] = conn
	}
	return p.conns[key], nil
}

func (p *Pool) dial(ctx context.Context, node string) (net.Conn, error) {
	address, ok := p.cfg.Resolve(node)
	if !ok {
		return nil, fmt.Errorf("the address of node %s is not known", node)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if errors.Is(err, errRefused) {
		p.cfg.Gone(node)
	}
	return conn, err
}

// Watch keeps a connection up until ctx ends or the pool closes, so that Gone hears at once when the node dies.
func (p *Pool) Watch(ctx context.Context, node, lane string) {
	conn, err := p.Conn(node, lane)
	if err != nil {
		return
	}
	for state := conn.GetState(); state != connectivity.Shutdown && ctx.Err() == nil; state = conn.GetState() {
		if state == connectivity.Idle {
			conn.Connect()
		}
		conn.WaitForStateChange(ctx, state)
	}
}

// Prune drops what is kept for the nodes whose address is no longer known, and that nothing has called recently.
func (p *Pool) Prune() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key, conn := range p.conns {
		if _, known := p.cfg.Resolve(key.node); !known && conn.GetState() == connectivity.Idle {
			_ = conn.Close() // It has no socket.
			if delete(p.conns, key); key.lane == RequestLane {
				p.links.Delete(key.node)
			}
		}
	}
}

// Close closes the connections.
func (p *Pool) Close() error {
	p.mu.Lock()
	conns := p.conns
	p.conns = nil
	p.mu.Unlock()
	var errs []error
	for _, conn := range conns {
		errs = append(errs, conn.Close())
	}
	return errors.Join(errs...)
}

// Dial returns an operator's connection to whichever node of the cluster listens at an address.
func Dial(proof secret.Proof, address string) (*grpc.ClientConn, error) {
	tlsConfig, err := proof.DialTLS()
	if err != nil {
		return nil, err
	}
	serverName, transport := fromCommand, credentials.NewTLS(tlsConfig)
	if name := proof.Operator(); name != "" {
		serverName, transport = name+operatorDomain, explaining{transport}
	}
	return newClient(serverName, transport, dialerOf(address), grpc.WithConnectParams(nodeDialing))
}

type dialer func(context.Context, string) (net.Conn, error)

func dialerOf(address string) dialer {
	return func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
}

func newClient(serverName string, transport credentials.TransportCredentials, dial dialer, more ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+serverName, append(more,
		grpc.WithContextDialer(dial),
		grpc.WithIdleTimeout(idleTimeout),
		grpc.WithTransportCredentials(transport),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: keepaliveIdle, Timeout: keepaliveTimeout, PermitWithoutStream: true}),
		grpc.WithStaticStreamWindowSize(streamWindowBytes),
		grpc.WithStaticConnWindowSize(connWindowBytes),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes), grpc.ForceCodecV2(tablepb.Codec())),
	)...)
}
