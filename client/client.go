// Package client is Trestle's Go SDK. It speaks gRPC, and links no server code.
//
// A call moves on to another endpoint whenever that is safe: always for a read, and for a write that certainly
// had no effect or that the servers will recognize. Any other write is never repeated, and fails with [ErrOutcomeUnknown].
package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"trestle/proto/tablepb"
)

// DefaultRetryTime is the default of [WithRetryTime]. It outlasts an election or a quick restart.
const DefaultRetryTime = 10 * time.Second

// Client reaches the tables of one account. It is safe for concurrent use, and meant to be kept.
type Client struct {
	nodes  nodes
	routes routes
	// tokens is nil for a client with a key or a SAS.
	tokens *tokens
	// traceOf is nil for a client that passes on no traces.
	traceOf func(context.Context) *tablepb.TraceContext
	// preferred is the index of the link that a call tries first, if it has no node of its own. It moves on when that link fails.
	preferred                  atomic.Int32
	retryTime                  time.Duration
	readTimeout, leaderTimeout time.Duration
	closed                     atomic.Bool
}

// Option changes how [New] makes a client.
type Option func(*options)

type options struct {
	tls       *tls.Config
	retryTime time.Duration
	tokens    TokenSource
	traceOf   func(context.Context) *tablepb.TraceContext
	// err is what is wrong with an option.
	err error
}

func optionsOf(opts []Option) options {
	o := options{retryTime: DefaultRetryTime}
	for _, apply := range opts {
		apply(&o)
	}
	return o
}

// WithTLS sets the TLS configuration of https endpoints. By default they are verified against the system's roots.
func WithTLS(config *tls.Config) Option { return func(o *options) { o.tls = config } }

// WithRetryTime sets how long a call goes on retrying, unless its context ends first.
// With 0, a call tries each endpoint at most once.
func WithRetryTime(limit time.Duration) Option { return func(o *options) { o.retryTime = limit } }

// New returns a client for a connection string, such as "UseDevelopmentStorage=true". It connects on first use.
func New(connectionString string, opts ...Option) (*Client, error) {
	o := optionsOf(opts)
	if o.err != nil {
		return nil, fmt.Errorf("trestle: %w", o.err)
	}
	parsed, err := parseConnectionString(connectionString, o.tokens)
	if err != nil {
		return nil, fmt.Errorf("trestle: connection string: %w", err)
	}
	c := &Client{tokens: parsed.tokens, traceOf: o.traceOf, retryTime: o.retryTime, readTimeout: readTimeout, leaderTimeout: leaderTimeout}
	c.nodes.given, c.nodes.lookup, c.nodes.retired = parsed.endpoints, net.DefaultResolver.LookupHost, make(map[*link]bool)
	c.nodes.dial = func(e endpoint, address string) (*link, error) {
		watch, err := newTLSWatch(endpoint{address: address, secure: e.secure}, o.tls)
		if err != nil {
			return nil, err
		}
		conn, err := dial(e, address, watch, o.tls)
		return &link{ClientConn: conn, tls: watch, address: address, credentials: parsed.credentials}, err
	}
	known := new(directory)
	c.nodes.known.Store(known)
	for _, e := range parsed.endpoints {
		l, err := c.nodes.dial(e, e.address)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("trestle: endpoint %s: %w", e.address, err), c.Close())
		}
		known.links = append(known.links, l)
	}
	return c, nil
}

// dial takes an endpoint's own address, or one that its name resolves to.
func dial(e endpoint, address string, transport credentials.TransportCredentials, tlsConfig *tls.Config) (*grpc.ClientConn, error) {
	// With passthrough the name is looked up at every dial, so a node that has moved is found at once.
	target := url.URL{Scheme: "passthrough", Path: "/" + address}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		// A retry policy could repeat a write. gRPC still resends what the server provably never saw.
		grpc.WithDisableRetry(),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 3 * time.Second,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(tablepb.MaxResponseBytes), grpc.ForceCodecV2(tablepb.Codec())),
		grpc.WithWriteBufferSize(tablepb.SocketBufferBytes), grpc.WithReadBufferSize(tablepb.SocketBufferBytes),
		// Fixed windows spare gRPC its pings to measure the link, which cost more than small calls do.
		grpc.WithStaticStreamWindowSize(tablepb.MaxResponseBytes),
		grpc.WithStaticConnWindowSize(tablepb.MaxResponseBytes),
	}
	if address != e.address && (tlsConfig == nil || tlsConfig.ServerName == "") {
		// The certificate must be for the name.
		options = append(options, grpc.WithAuthority(e.address))
	}
	return grpc.NewClient(target.String(), options...)
}

// Close ends the client's connections, and any calls in flight.
func (c *Client) Close() error {
	c.closed.Store(true)
	c.nodes.close()
	return nil
}
