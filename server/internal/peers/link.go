package peers

import (
	"context"
	"crypto/tls"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
)

// linkDomain follows a link's id in the server name of a handshake. It is never looked up.
const linkDomain = ".link.trestle.invalid"

// Another site is further away than another node, and may be down for days.
var linkDialing = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
	MinConnectTimeout: 5 * time.Second,
}

// DialLink returns a standby's connection to a cluster port of its primary.
func DialLink(link string, tlsConfig *tls.Config, address string) (*grpc.ClientConn, error) {
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	return newClientOf(link+linkDomain, tlsConfig, dial, grpc.WithConnectParams(linkDialing))
}

// LinkOf returns the link whose key a call's connection has proved, if it has not proved the cluster secret.
func LinkOf(ctx context.Context) (link string, found bool) {
	if caller, known := peer.FromContext(ctx); known {
		if info, secure := caller.AuthInfo.(credentials.TLSInfo); secure {
			return strings.CutSuffix(info.State.ServerName, linkDomain)
		}
	}
	return "", false
}
