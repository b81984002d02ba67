// Package client is Trestle's Go SDK. It speaks gRPC, and links no server code.
//
// A call moves on to another endpoint whenever that is safe: always for a read, and for a write that certainly
// had no effect. A write that may have had one is never repeated, and fails with [ErrOutcomeUnknown].
package client

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"trestle/proto/tablepb"
)

// DefaultRetryTime is the default of [WithRetryTime]. It outlasts an election or a quick restart.
const DefaultRetryTime = 10 * time.Second

// Client reaches the tables of one account. It is safe for concurrent use, and meant to be kept.
type Client struct {
	endpoints []*link
	// preferred is the index of the endpoint that calls try first. It moves on when that one fails.
	preferred   atomic.Int32
	retryTime   time.Duration
	readTimeout time.Duration
	closed      atomic.Bool
}

// Option changes how [New] makes a client.
type Option func(*options)

type options struct {
	tls       *tls.Config
	retryTime time.Duration
}

// WithTLS sets the TLS configuration of https endpoints. By default they are verified against the system's roots.
func WithTLS(config *tls.Config) Option { return func(o *options) { o.tls = config } }

// WithRetryTime sets how long a call goes on retrying, unless its context ends first.
// With 0, a call tries each endpoint at most once.
func WithRetryTime(limit time.Duration) Option { return func(o *options) { o.retryTime = limit } }

// New returns a client for a connection string, such as "UseDevelopmentStorage=true". It connects on first use.
func New(connectionString string, opts ...Option) (*Client, error) {
	o := options{retryTime: DefaultRetryTime}
	for _, apply := range opts {
		apply(&o)
	}
	parsed, err := parseConnectionString(connectionString)
	if err != nil {
		return nil, fmt.Errorf("trestle: connection string: %w", err)
	}
	c := &Client{retryTime: o.retryTime, readTimeout: readTimeout}
	for _, e := range parsed.endpoints {
		conn, err := dial(e, o.tls)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("trestle: endpoint %s: %w", e.address, err), c.Close())
		}
		c.endpoints = append(c.endpoints, &link{ClientConn: conn, credentials: parsed.credentials})
	}
	return c, nil
}

func dial(e endpoint, tlsConfig *tls.Config) (*grpc.ClientConn, error) {
	transport := insecure.NewCredentials()
	if e.secure {
		transport = credentials.NewTLS(tlsConfig)
	} else if tlsConfig != nil {
		return nil, errors.New("a TLS configuration was given, but the endpoint is http; use https")
	}
	// With passthrough the name is looked up at every dial, so a node that has moved is found at once.
	target := url.URL{Scheme: "passthrough", Path: "/" + e.address}
	return grpc.NewClient(target.String(),
		grpc.WithTransportCredentials(transport),
		// A retry policy could repeat a write. gRPC still resends what the server provably never saw.
		grpc.WithDisableRetry(),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 3 * time.Second,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(tablepb.MaxResponseBytes), grpc.ForceCodecV2(tablepb.Codec())),
		// Fixed windows spare gRPC its pings to measure the link, which cost more than small calls do.
		grpc.WithStaticStreamWindowSize(tablepb.MaxResponseBytes),
		grpc.WithStaticConnWindowSize(tablepb.MaxResponseBytes),
	)
}

// Close ends the client's connections, and any calls in flight.
func (c *Client) Close() error {
	if c.closed.Swap(true) {
		return nil
	}
	var err error
	for _, conn := range c.endpoints {
		err = errors.Join(err, conn.Close())
	}
	return err
}
