package peers

import (
	"context"
	"crypto/tls"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
)

// Another site is further away than another node, and may be down for days.
var linkDialing = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
	MinConnectTimeout: 5 * time.Second,
}

// DialLink returns a standby's connection to a cluster port of its primary.
func DialLink(link string, tlsConfig *tls.Config, address string) (*grpc.ClientConn, error) {
	return newClient(link+linkDomain, credentials.NewTLS(tlsConfig), dialerOf(address), grpc.WithConnectParams(linkDialing))
}

// LinkOf returns the link whose key a call's connection has proved, if it is a standby's.
func LinkOf(ctx context.Context) (link string, found bool) {
	if from := callerOf(ctx); from.kind == holdsLink {
		return from.name, true
	}
	return "", false
}
